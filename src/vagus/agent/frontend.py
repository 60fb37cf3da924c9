"""The interface between a run and its user: the terminal, the browser or a Python program."""

from vagus.events import Answer, ApprovalRequired, Event
from vagus.protocol.result import Json


class Frontend:
    """Shows a run's events to a user, and collects the user's answers.

    The defaults suit an unattended run: they ignore events, leave approvals unanswered and
    cancel elicitations.
    """

    def show(self, event: Event) -> None:
        """Show an event as it happens. This must not block."""

    async def approve(self, approval: ApprovalRequired) -> Answer | None:
        """Ask for one approval. Return None if nobody can be asked, which pauses the run."""
        return None

    async def elicit(self, server: str, request: Json) -> Json:
        """Answer a server's `elicitation/create` request, in form or URL mode."""
        return {"action": "cancel"}
