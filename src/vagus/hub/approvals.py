"""Gateway calls that wait, still open, for an admin's approval. The inbox answers them."""

import asyncio
import os
import time
from collections.abc import Callable

from msgspec import Struct

from vagus.events import Answer
from vagus.guard.caller import Caller
from vagus.hub.hub import ApprovalRequest


class PendingApproval(Struct, frozen=True, rename={"request": "question"}):
    """A gateway call that waits for an admin. Replicas send it to each other."""

    id: str
    caller: Caller
    request: ApprovalRequest
    since: float  # seconds since the epoch
    expires: float


class ApprovalSettled(Struct, frozen=True):
    """A message that a call waits no longer. Its answer is for the replica that holds the call."""

    id: str
    answer: Answer | None = None


class PendingApprovals:
    """The calls that wait in this process, and those that other replicas have announced."""

    def __init__(self) -> None:
        self.publish: Callable[[PendingApproval | ApprovalSettled], None] = lambda _: None
        self.elsewhere: dict[str, PendingApproval] = {}
        self._local: dict[str, tuple[PendingApproval, asyncio.Future[Answer]]] = {}

    async def wait_for(self, caller: Caller, request: ApprovalRequest, seconds: float) -> Answer:
        """Return an admin's answer, or a denial if none comes in time."""
        id, now = os.urandom(8).hex(), time.time()
        answered: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._local[id] = (PendingApproval(id, caller, request, now, now + seconds), answered)
        self.publish(self._local[id][0])
        try:
            return await asyncio.wait_for(answered, seconds)
        except TimeoutError:
            return Answer(False, reason=f"no admin approved it within {seconds:g} s.", by="")
        finally:
            del self._local[id]
            self.publish(ApprovalSettled(id))

    def waiting(self) -> list[PendingApproval]:
        """Return the calls that wait on any replica, dropping those that have expired."""
        self.elsewhere = {id: c for id, c in self.elsewhere.items() if c.expires > time.time()}
        here = [call for call, answered in self._local.values() if not answered.done()]
        return [*here, *self.elsewhere.values()]

    def answer(self, id: str, answer: Answer) -> None:
        """Deliver an answer to its call, on whichever replica that waits."""
        if self.elsewhere.pop(id, None):
            self.publish(ApprovalSettled(id, answer))
        elif id in self._local and not (answered := self._local[id][1]).done():
            answered.set_result(Answer(answer.approved, reason=answer.reason, by=answer.by))

    def publish_all(self) -> None:
        """Announce every call that waits here, for a replica that has just connected."""
        for call, _ in self._local.values():
            self.publish(call)

    def receive(self, message: PendingApproval | ApprovalSettled) -> None:
        """Take in what another replica has published."""
        if isinstance(message, PendingApproval):
            self.elsewhere[message.id] = message
        elif not self.elsewhere.pop(message.id, None) and message.answer:
            self.answer(message.id, message.answer)
