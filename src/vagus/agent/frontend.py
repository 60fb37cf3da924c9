"""What a run needs of whoever attends it: the terminal, the browser or a Python program."""

from vagus.events import Answer, ApprovalRequired, Event
from vagus.protocol.result import Json


class Frontend:
    """Nobody. A front end overrides what it can do."""

    def show(self, event: Event) -> None:
        """Take each event as it happens. This must not block."""

    async def approve(self, question: ApprovalRequired) -> Answer | None:
        """Answer one question at a time. None: nobody can be asked, so the run pauses."""
        return None

    async def elicit(self, server: str, request: Json) -> Json:
        """Answer a server's `elicitation/create` parameters, in form or URL mode."""
        return {"action": "cancel"}
