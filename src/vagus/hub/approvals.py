"""Gateway calls that wait, still open, for an admin's approval. The inbox answers them."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from msgspec import Struct

from vagus.background import BackgroundTasks, wait_first
from vagus.events import Answer
from vagus.guard.caller import Caller
from vagus.hub.holding import CallWithdrawn
from vagus.hub.hub import ApprovalRequest

# Returns once the client that made a request has disconnected.
UntilLeft = Callable[[], Coroutine[Any, Any, None]]

_Value = TypeVar("_Value")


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
        self._stopping = asyncio.Event()

    async def while_wanted(self, asking: Awaitable[_Value], until_left: UntilLeft | None) -> _Value:
        """Wait for an answer. Raise CallWithdrawn if the client leaves or this process stops.

        A client that has hung up will call again, so approving its first call would act twice.
        """
        tasks, answered = BackgroundTasks(), asyncio.ensure_future(asking)
        try:
            stopping = tasks.start(self._stopping.wait())
            left = tasks.start(until_left()) if until_left else stopping
            await wait_first(answered, stopping, left)
            if not left.done() and not stopping.done():
                return answered.result()
            cause = "the gateway is stopping" if stopping.done() else "its client has left"
            raise CallWithdrawn(f"The call was withdrawn before it was approved, as {cause}.")
        finally:
            answered.cancel()
            await asyncio.gather(answered, tasks.close(), return_exceptions=True)

    def start(self) -> None:
        """Let calls wait again after `stop`, as a host may outlive its gateway."""
        self._stopping.clear()

    def stop(self) -> None:
        """Withdraw the calls that wait in this process, and any that come later."""
        self._stopping.set()

    async def wait_for(self, caller: Caller, request: ApprovalRequest, seconds: float) -> Answer:
        """Return an admin's answer, or a denial if none comes in time."""
        id, now = request.held_id or os.urandom(8).hex(), time.time()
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
            answered.set_result(
                Answer(answer.approved, reason=answer.reason, by=answer.by, display=answer.display)
            )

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
