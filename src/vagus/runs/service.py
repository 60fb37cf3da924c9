"""The run service: the one way in which any front end starts, continues or stops a run."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec.structs import replace

from vagus.agent.frontend import Frontend
from vagus.agent.spec import RunDependencies, RunSpec, StoredRunSpec, stored_spec
from vagus.agent.state import RunState
from vagus.config.sections import profile_named
from vagus.errors import ConfigError
from vagus.events import Answer, ApprovalAnswered, Event, RunFinished
from vagus.macros.files import MACRO_SERVER as MACROS
from vagus.runs.elicitations import PendingElicitations
from vagus.runs.turns import Runner, TurnHandle, TurnRequest, answering_all, audit_withdrawn
from vagus.store.journal import JournalEntry, RunRecord

if TYPE_CHECKING:
    from vagus.runs.local import LocalRunner
    from vagus.runs.rewind import UndoPreview
    from vagus.runs.run import Run
    from vagus.runs.temporal.runner import TemporalRunner

HEARTBEAT_SECONDS = 10
_POLL_SECONDS = (0.005, 0.25)  # while events come, and after a silence

# "stopped": its process ended in the middle of a turn.
LiveStatus = Literal["running", "done", "failed", "paused", "stopped"]


class RunService:
    """Starts runs, and hands their turns to this process or to Temporal's workers.

    A method that begins a turn returns once it has begun. With a `frontend`, the caller then
    awaits the handle, and that front end is shown the events and asked for approvals. Without
    one, the turn goes on in the background, and its approvals wait in the inbox.

    Every host has one, so the agent is imported only when a turn needs it.
    """

    def __init__(self, dependencies: RunDependencies) -> None:
        self.dependencies = dependencies
        self.elicitations = PendingElicitations()  # of the turns in the background
        self._journal = dependencies.store.journal
        self._runners: list[Runner] = []
        # The store masks secrets, so the first turn in this process uses the spec as it was given.
        self._unmasked: dict[str, StoredRunSpec] = {}

    async def start(self, spec: RunSpec, history: Sequence[Event] = ()) -> str:
        """Create a run that has had no turn yet, and return its id."""
        config = self.dependencies.config()
        if spec.kind == "macro" and MACROS in config.servers:
            raise ConfigError(f'Your server "{MACROS}" hides the macros. Rename it to run one.')
        if spec.profile is not None:
            profile_named(spec.profile, config.profiles)
        stored = StoredRunSpec(
            spec=spec,
            folder=str(config.folder),
            config=str(config.explicit) if config.explicit else None,
            digest=config.digest,
            model=config.model.name,
        )
        # A profile's model may hold a key.
        profiles = tuple(replace(each, model=None) for each in spec.caller.profiles)
        keyless = replace(spec, caller=replace(spec.caller, profiles=profiles))
        body = msgspec.to_builtins(replace(stored, spec=keyless))
        record = RunRecord(caller=spec.caller.name, kind=spec.kind, spec=body)
        await self._journal.create(record)
        if history:
            await self._journal.append(record.id, history)
        self._unmasked[record.id] = stored
        return record.id

    async def send(
        self,
        run_id: str,
        request: TurnRequest,
        frontend: Frontend | None = None,
        *,
        detach: bool = False,
    ) -> TurnHandle:
        """Begin a turn. Raises RunBusy during another, unless the request brings answers or steers.

        A request that steers joins the turn under way, and gets that turn's handle.
        With `detach`, the workers carry it out, and so all later turns of the run.
        """
        stored = await self._stored_spec(run_id)
        has_temporal = self.dependencies.config().cluster.temporal
        detach = detach or (frontend is None and bool(has_temporal))
        runner = self._temporal if detach else await self._runner_of(run_id)
        return await runner.send(run_id, stored, request, frontend)

    async def steer(self, run_id: str, request: TurnRequest) -> bool:
        """Add a message to a turn in this process. Unlike `send`, never begin a turn for it."""
        return await self._local.steer(run_id, request)

    async def enqueue(self, spec: RunSpec, request: TurnRequest) -> str:
        """Create a run with a turn in the workers' queue, for a workflow that is to take it."""
        run_id = await self.start(spec)
        del self._unmasked[run_id]
        await self.dependencies.store.turn_queue.place(run_id, request)
        return run_id

    async def answer(
        self, run_id: str, answers: Mapping[str, Answer], *, attended: bool = False
    ) -> TurnHandle:
        """Answer approvals, each by its `approval_key`, and let the run go on in the background."""
        return await self.send(run_id, TurnRequest(answers=dict(answers), attended=attended))

    async def resume(
        self, run_id: str, frontend: Frontend, *, approved: bool | None = None, yes: bool = False
    ) -> TurnHandle:
        """Go on from the journal. `approved` answers all that the run stopped at.

        If a worker is at it already, the handle follows that turn.
        """
        request = TurnRequest()
        if approved is not None:
            request = answering_all(await self.state(run_id), approved=approved)
        if await self.is_on_workers(run_id):
            record = await self._journal.find(run_id)
            if await self.status(record) == "running":
                if not request.answers:
                    return self._temporal.watch(record, frontend, yes=yes)
                request = replace(request, resend={})  # its calls are in flight, not in doubt
        return await self.send(run_id, replace(request, yes=yes), frontend)

    async def undo(
        self,
        run_id: str,
        frontend: Frontend | None = None,
        *,
        yes: bool = False,
        attended: bool = False,
    ) -> TurnHandle:
        """Take back the run's calls, last first. The answer says what was undone and what not."""
        request = TurnRequest(undo=True, yes=yes, attended=attended)
        return await self.send(run_id, request, frontend)

    async def preview_undo(self, run_id: str, turn: int | None = None) -> "UndoPreview":
        """Say what an undo, or a rewind to before `turn`, would take back. Nothing is changed."""
        from vagus.runs.rewind import preview

        caller = (await self._stored_spec(run_id)).spec.caller
        async with self.dependencies.hub_for(caller) as hub:
            return await preview(hub.catalog, run_id, caller.name, await self.state(run_id), turn)

    async def interrupt(self, run_id: str) -> None:
        """Pause the run's turn, if it has one, and return when that has ended."""
        await (await self._runner_of(run_id)).interrupt(run_id)

    async def cancel(self, run_id: str, *, by: str = "user") -> None:
        """Interrupt the run's turn, and deny the approvals that it waits for. It can be resumed.

        Raises RunBusy if another terminal or program is running it.
        """
        await self.interrupt(run_id)
        if run := self._local.held(run_id):
            events = await self._withdraw(run_id, run.state, by)
            await self._journal.append(run_id, events)
            run.replay(events)
            return
        async with self._journal.claimed(run_id):
            events = await self._withdraw(run_id, await self.state(run_id), by)
            await self._journal.append(run_id, events)

    async def follow(
        self, run_id: str, after: int = 0, *, until: Callable[[], bool] = lambda: False
    ) -> AsyncIterator[list[JournalEntry]]:
        """Yield the run's events in batches, until it stops running or `until` is true.

        An empty batch marks a long silence. The events are read from the journal, so it does not
        matter which process writes them.
        """
        clock = asyncio.get_running_loop().time
        last_event = last_batch = clock()
        while True:
            record = await self._journal.find(run_id)
            if record.length > after:
                entries = await self._journal.read(run_id, after=after)
                after += len(entries)
                yield entries
                last_event = last_batch = clock()
            if record.status != "running" and after <= record.length:
                return
            if until() or (record.length <= after and await self.status(record) != "running"):
                return
            if clock() - last_batch > HEARTBEAT_SECONDS:
                last_batch = clock()
                yield []
            shortest, longest = _POLL_SECONDS
            await asyncio.sleep(min(shortest + (clock() - last_event) / 10, longest))

    @asynccontextmanager
    async def hold(self, run_id: str, *, yes: bool = False) -> AsyncIterator["Run"]:
        """Keep a run open in this process for several turns. Nobody else can run it meanwhile."""
        stored = await self._stored_spec(run_id)
        async with self._local.hold(run_id, stored) as run:
            run.apply_yes(yes)
            yield run

    @asynccontextmanager
    async def between_turns(self, run_id: str) -> AsyncIterator["Run"]:
        """Hold a run for work that is no turn, and leave it as its last turn ended."""
        async with self.hold(run_id) as run:
            try:
                yield run
            finally:
                await run.mark_idle()

    async def state(self, run_id: str) -> RunState:
        """Return what the run's journal adds up to."""
        return RunState(entry.event for entry in await self._journal.read(run_id))

    async def status(self, record: RunRecord) -> LiveStatus:
        """Return the record's status, telling a run that is under way from one that was killed."""
        if record.status != "running":
            return record.status
        if await (await self._runner_of(record.id)).is_alive(record.id):
            return "running"
        now = await self._journal.find(record.id)
        return "stopped" if now.length == record.length else "running"

    async def ending(self, record: RunRecord) -> RunFinished | None:
        """Return how the run's last turn ended, or None if it has not."""
        if record.status == "running":
            return None
        last = await self._journal.read(record.id, after=record.length - 1)
        return last[0].event if last and isinstance(last[0].event, RunFinished) else None

    async def is_on_workers(self, run_id: str) -> bool:
        """Tell whether the run's turns go to Temporal's workers."""
        if not self.dependencies.config().cluster.temporal or self._local.has_open(run_id):
            return False
        ever_queued, _ = await self.dependencies.store.turn_queue.count(run_id)
        return ever_queued > 0

    def require_workers(self) -> None:
        """Raise ConfigError unless the config names a Temporal that could take a run."""
        _ = self._temporal

    async def close(self) -> None:
        """Pause the turns that are under way in this process."""
        for runner in self._runners:
            await runner.close()

    async def _withdraw(self, run_id: str, state: RunState, by: str) -> list[Event]:
        """Audit the calls that wait for approval, and return the events that deny them."""
        caller = stored_spec(await self._journal.find(run_id)).spec.caller
        await audit_withdrawn(self.dependencies.store.audit, run_id, caller, state)
        return _cancellation(run_id, state, by)

    async def _stored_spec(self, run_id: str) -> StoredRunSpec:
        return self._unmasked.pop(run_id, None) or stored_spec(await self._journal.find(run_id))

    async def _runner_of(self, run_id: str) -> Runner:
        return self._temporal if await self.is_on_workers(run_id) else self._local

    @cached_property
    def _local(self) -> "LocalRunner":
        from vagus.runs.local import LocalRunner

        self._runners.append(runner := LocalRunner(self.dependencies, self.elicitations))
        return runner

    @cached_property
    def _temporal(self) -> "TemporalRunner":
        from vagus.runs.temporal.runner import TemporalRunner

        return TemporalRunner(self.dependencies.config().cluster, self.dependencies.store)


def _cancellation(run_id: str, state: RunState, by: str) -> list[Event]:
    """Return the events that deny a run's waiting approvals and leave it paused."""
    now, denial = time.time(), Answer(False, reason="The run was cancelled.", by=by)
    denials: list[Event] = [
        ApprovalAnswered(each.id, denial, step=each.step, at=now)
        for each in state.approvals.values()
    ]
    end = RunFinished(run_id, "paused", "", state.usage, "Interrupted.", "interrupt", at=now)
    return [*denials, end] if denials else []
