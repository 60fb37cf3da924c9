"""Where a run stands, as its owner would say it.

A run's record has the status of its last turn, and the tokens of its finished ones. But an undo is
a turn too, a turn that was interrupted is "paused", and one that was killed stays "running".
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

from msgspec import Struct

from vagus import events
from vagus.agent.state import UNDO
from vagus.events import Event, RunFinished, Usage
from vagus.hub.undo import NOT_UNDONE
from vagus.runs.service import LiveStatus
from vagus.store.journal import Journal, RunRecord, RunStatus

REMEMBERED_RUNS = 1000
_PAGE_SIZE = 200

Undone = Literal["", "undone", "partly undone", "not undone", "nothing to undo"]


class RunStanding(Struct, frozen=True):
    """A run's record, with what only its events tell."""

    record: RunRecord
    status: LiveStatus  # "paused" waits for a person; "stopped" was interrupted or killed
    usage: Usage  # with that of an unfinished turn
    undone: Undone = ""


class _Tally(Struct):
    """What a run's first `length` events add up to."""

    length: int = 0
    usage: Usage = Usage()
    ended: LiveStatus = "stopped"  # how the last turn but an undo did
    undoing: bool = False  # an undo has begun since that turn
    took_back: bool = False  # that undo has taken back a call
    left: bool = False  # there is a call that it could not take back

    def take(self, event: Event) -> None:
        self.length += 1
        match event:
            case events.Reply() | events.Spent() | events.Compacted():
                self.usage += event.usage
            case events.UndoBegun():
                self.undoing = self.left = True
            case events.UserMessage(by="user" | "prompt") | events.Rewound():
                self.ended, self.undoing, self.took_back = "stopped", False, False
            case events.ToolResult() if UNDO in event.id:
                self.took_back |= not event.is_error
            case RunFinished() if self.undoing:
                self.left = event.status != "done" or NOT_UNDONE in event.answer
            case RunFinished():
                self.ended = _status_after(event)

    @property
    def undone(self) -> Undone:
        if not self.undoing:
            return ""
        if self.took_back:
            return "partly undone" if self.left else "undone"
        return "not undone" if self.left else "nothing to undo"


class Standings:
    """Works out where runs stand. It reads each event once, so a list can be polled."""

    def __init__(
        self, journal: Journal, live_status: Callable[[RunRecord], Awaitable[LiveStatus]]
    ) -> None:
        self._journal = journal
        self._live_status = live_status
        self._tallies: dict[str, _Tally] = {}

    async def of(self, records: Sequence[RunRecord]) -> list[RunStanding]:
        with_undo = await self._journal.with_undo([record.id for record in records])
        return [await self._of(record, record.id in with_undo) for record in records]

    async def page(
        self, status: LiveStatus, *, caller: str | None, before: str | None, limit: int
    ) -> list[RunStanding]:
        """List the runs that stand at a status, newest first."""
        stored: list[RunStatus] = ["running", "paused"] if status == "stopped" else [status]
        found: dict[str, RunStanding] = {}
        for each in stored:
            matches: list[RunStanding] = []
            last = before
            while len(matches) < limit and (
                records := await self._journal.runs(
                    caller=caller, status=each, or_undone=True, before=last, limit=_PAGE_SIZE
                )
            ):
                matches += [it for it in await self.of(records) if it.status == status]
                last = records[-1].id
            found |= {it.record.id: it for it in matches}
        newest = sorted(found.values(), key=lambda it: (it.record.created, it.record.id))[::-1]
        return newest[:limit]

    async def _of(self, record: RunRecord, has_undo: bool) -> RunStanding:
        status = await self._live_status(record)
        if status == "paused":
            last = await self._journal.read(record.id, after=record.length - 1)
            status = _status_after(last[0].event) if last else "stopped"
        if not (has_undo or record.status == "running"):
            return RunStanding(record, status, record.usage)
        tally = await self._tally(record)
        if not tally.undoing or status in ("running", "paused"):
            return RunStanding(record, status, tally.usage)
        status = "stopped" if tally.ended == "paused" else tally.ended  # it waits no longer
        return RunStanding(record, status, tally.usage, tally.undone)

    async def _tally(self, record: RunRecord) -> _Tally:
        tally = self._tallies.pop(record.id, None) or _Tally()
        if tally.length < record.length:
            for entry in await self._journal.read(record.id, after=tally.length):
                tally.take(entry.event)
        self._tallies[record.id] = tally
        if len(self._tallies) > REMEMBERED_RUNS:
            del self._tallies[next(iter(self._tallies))]
        return tally


def _status_after(last: Event) -> LiveStatus:
    return last.status if isinstance(last, RunFinished) and last.cause != "interrupt" else "stopped"
