"""Calls that wait for an admin's approval, which the console gives."""

import asyncio
import os
import time
from collections.abc import Callable

from msgspec import Struct

from vagus.events import Answer
from vagus.guard.caller import Caller
from vagus.hub.hub import ApprovalRequest


class PendingApproval(Struct, frozen=True):
    id: str
    caller: Caller
    question: ApprovalRequest
    since: float  # seconds since the epoch
    expires: float


class ApprovalSettled(Struct, frozen=True):
    """A call waits no longer. An answer is for the replica that holds it."""

    id: str
    answer: Answer | None = None


class PendingApprovals:
    def __init__(self) -> None:
        self.attended = False  # whether there is a console to answer in
        self.share: Callable[[PendingApproval | ApprovalSettled], None] = lambda _: (
            None
        )  # with other replicas
        self.elsewhere: dict[str, PendingApproval] = {}  # those that other replicas hold
        self._calls: dict[str, tuple[PendingApproval, asyncio.Future[Answer]]] = {}

    def waiting(self) -> list[PendingApproval]:
        self.elsewhere = {id: c for id, c in self.elsewhere.items() if c.expires > time.time()}
        return [*(call for call, _ in self._calls.values()), *self.elsewhere.values()]

    def share_all(self) -> None:
        for call, _ in self._calls.values():
            self.share(call)

    def hear(self, news: PendingApproval | ApprovalSettled) -> None:
        if isinstance(news, PendingApproval):
            self.elsewhere[news.id] = news
        elif not self.elsewhere.pop(news.id, None) and news.answer:
            self.answer(news.id, news.answer)

    def answer(self, id: str, answer: Answer) -> bool:
        """False if no such call waits, or if the approval is its own caller's."""
        call, answered = self._calls.get(id, (self.elsewhere.get(id), None))
        if call is None or (answered and answered.done()):
            return False
        if answer.approved and answer.by == call.caller.name:
            return False
        if answered is None:
            self.share(ApprovalSettled(self.elsewhere.pop(id).id, answer))
            return True
        # Its continuations repeat the caller's arguments, so edited ones could not be kept to.
        answered.set_result(Answer(answer.approved, reason=answer.reason, by=answer.by))
        return True

    async def hold(
        self, caller: Caller, question: ApprovalRequest, seconds: float
    ) -> Answer | None:
        if not self.attended:
            return None
        id, now = os.urandom(8).hex(), time.time()
        answered: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._calls[id] = (PendingApproval(id, caller, question, now, now + seconds), answered)
        self.share(self._calls[id][0])
        try:
            return await asyncio.wait_for(answered, seconds)
        except TimeoutError:
            return Answer(False, reason=f"no admin approved it within {seconds:g} s.")
        finally:
            del self._calls[id]
            self.share(ApprovalSettled(id))
