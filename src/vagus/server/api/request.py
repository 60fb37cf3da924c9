"""Whoever makes a request, and what is theirs to see."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request

from vagus.agent.spec import RunSpec
from vagus.agent.state import RunState
from vagus.background import BackgroundTasks
from vagus.events import ApprovalRequired, RunFinished
from vagus.guard.caller import Caller
from vagus.host import Host
from vagus.hub.hub import Hub
from vagus.runs.inbox import Forms
from vagus.runs.turns import Runner
from vagus.server.api.conversations import Conversations
from vagus.server.api.endpoints import ApiError
from vagus.server.mcp.handler import McpHandler
from vagus.store.journal import JournalEntry, RunNotFound, RunRecord

ADMIN = "admin"
HEARTBEAT_SECONDS = 10

_POLL_SECONDS = (0.005, 0.25)  # while events come, and after a silence
_REMEMBERED_RUNS = 2000

# "stopped": its process ended in the middle of a turn.
Status = Literal["running", "done", "failed", "paused", "stopped"]


class ApiState:
    """What all visitors share."""

    def __init__(self, host: Host, gateway: McpHandler, runner: Runner) -> None:
        self.host = host
        self.journal = host.store.journal
        self.runner = runner
        self.pending = gateway.pending
        self.tenants = gateway.tenants
        self.background = BackgroundTasks()
        self.forms = Forms()
        self.conversations = Conversations(host.store)
        self.closing = self.closed = False
        self._questions: dict[tuple[str, int], list[ApprovalRequired]] = {}

    async def create(self, spec: RunSpec) -> RunRecord:
        run = await self.host.runs.start(spec)
        await run.close()
        return await self.journal.find(run.id)

    async def status(self, record: RunRecord) -> Status:
        if record.status != "running" or await self.runner.is_alive(record.id):
            return record.status
        now = await self.journal.find(record.id)
        return "stopped" if now.length == record.length else "running"

    async def state(self, run_id: str) -> RunState:
        return RunState(entry.event for entry in await self.journal.read(run_id))

    async def questions(self, record: RunRecord) -> list[ApprovalRequired]:
        if record.status not in ("running", "paused"):
            return []
        key = (record.id, record.length)
        if (found := self._questions.pop(key, None)) is None:
            found = list((await self.state(record.id)).questions.values())
        self._questions[key] = found
        if len(self._questions) > _REMEMBERED_RUNS:
            del self._questions[next(iter(self._questions))]
        return found

    async def ending(self, record: RunRecord) -> RunFinished | None:
        if record.status == "running":
            return None
        last = await self.journal.read(record.id, after=record.length - 1)
        return last[0].event if last and isinstance(last[0].event, RunFinished) else None

    async def follow(self, run_id: str, after: int) -> AsyncIterator[list[JournalEntry]]:
        """A run's events in batches, until it stops running. An empty one marks a long silence.

        They are read from the journal, so it does not matter which process writes them.
        """
        clock = asyncio.get_running_loop().time
        heard = beat = clock()
        while True:
            record = await self.journal.find(run_id)
            if record.length > after:
                entries = await self.journal.read(run_id, after=after)
                after += len(entries)
                yield entries
                heard = beat = clock()
            if record.status != "running" and after <= record.length:
                return
            if self.closed or (record.length <= after and await self.status(record) != "running"):
                return
            if clock() - beat > HEARTBEAT_SECONDS:
                beat = clock()
                yield []
            shortest, longest = _POLL_SECONDS
            await asyncio.sleep(min(shortest + (clock() - heard) / 10, longest))


class ApiRequest(Struct, frozen=True):
    api: ApiState
    caller: Caller
    http: Request

    @property
    def is_admin(self) -> bool:
        return ADMIN in self.caller.groups

    @property
    def only(self) -> str | None:
        """The one caller whose records they may see. None: everyone's."""
        return None if self.is_admin else self.caller.name

    @property
    def as_agent(self) -> Caller:
        return replace(self.caller, route="agent")

    def hub(self) -> AbstractAsyncContextManager[Hub]:
        return self.api.tenants.hub_for(self.caller)

    def require_admin(self) -> None:
        if not self.is_admin:
            raise ApiError(403, f'Only the "{ADMIN}" group may do this.')

    async def run(self, run_id: str) -> RunRecord:
        """Another caller's run and one that does not exist get the same answer."""
        with suppress(RunNotFound):
            record = await self.api.journal.find(run_id, caller=self.only)
            if record.id == run_id and record.parent is None:
                return record
        raise ApiError(404, f'There is no run "{run_id[:80]}".')
