"""The `Runner` that hands runs to workers."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from vagus.agent.frontend import Frontend
from vagus.agent.spec import StoredRunSpec
from vagus.agent.state import RunState
from vagus.config.sections import ClusterConfig
from vagus.errors import VagusError
from vagus.events import Answer, ApprovalAnswered, RunFinished
from vagus.runs.temporal.client import TemporalClient, Unreachable
from vagus.runs.temporal.workflows import HEARTBEAT_TIMEOUT_SECONDS, RunWorkflow, workflow_id
from vagus.runs.turns import TurnRequest, approval_key
from vagus.store.journal import RunBusy, RunRecord
from vagus.store.store import Store

POLL_SECONDS = 0.1


class TemporalRunner:
    """Queues turn requests in the store, and has Temporal find a worker for each."""

    def __init__(self, cluster: ClusterConfig, store: Store) -> None:
        self._temporal = TemporalClient(cluster)
        self._store = store
        self._journal = store.journal
        self._queue = store.turn_queue

    async def send(
        self, run_id: str, stored: StoredRunSpec, request: TurnRequest, frontend: Frontend | None
    ) -> "WorkerTurn":
        return self.watch(await self.queue(run_id, request), frontend, yes=request.yes)

    async def queue(self, run_id: str, request: TurnRequest) -> RunRecord:
        """Queue a request without waiting for a worker, and return the record from before it."""
        under_way = await self._has_workflow(run_id) or await self._journal.is_claimed(run_id)
        record = await self._journal.find(run_id)
        if under_way and record.status == "running" and not (request.answers or request.steer):
            raise RunBusy(f"Run {run_id} is in the middle of a turn. Wait for it, or cancel it.")
        await self._queue.place(run_id, request, request.message or "")
        async with self._temporal.client() as client:
            await client.start_workflow(
                RunWorkflow.run,
                run_id,
                id=workflow_id(run_id),
                task_queue=self._temporal.queue,
                start_signal="ordered",
            )
        return record

    def watch(self, record: RunRecord, frontend: Frontend | None, *, yes: bool) -> "WorkerTurn":
        """Return a handle that shows the front end what follows the record's last event."""
        return WorkerTurn(self, self._store, record, frontend or Frontend(), yes=yes)

    async def interrupt(self, run_id: str) -> None:
        """Stop the run's workflows, drop its queued turns, and record it as paused.

        This needs no worker, so it also stops a run that no worker has taken yet.
        """
        async with self._terminate_and_claim(run_id):
            for step in await self._journal.runs(parent=run_id, limit=10_000):
                async with self._terminate_and_claim(step.id):
                    pass
            await self._queue.close(run_id)
            record = await self._journal.find(run_id)
            if record.status == "running":
                end = RunFinished(
                    run_id, "paused", "", record.usage, "Interrupted.", "interrupt", at=time.time()
                )
                await self._journal.append(run_id, [end])

    async def is_alive(self, run_id: str) -> bool:
        try:
            return await self._journal.is_claimed(run_id) or await self._has_workflow(run_id)
        except Unreachable:
            return True  # it will be taken up when Temporal is back

    async def close(self) -> None:
        """Do nothing: the workers' runs go on without this process."""

    async def _has_workflow(self, run_id: str) -> bool:
        async with self._temporal.client() as client:
            with _ignore_not_found():
                description = await client.get_workflow_handle(workflow_id(run_id)).describe()
                return description.status == WorkflowExecutionStatus.RUNNING
        return False

    @asynccontextmanager
    async def _terminate_and_claim(self, record_id: str) -> AsyncIterator[None]:
        """Terminate a record's workflow, and hold the record's claim during the block.

        The worker releases its own claim at its next heartbeat.
        """
        async with self._temporal.client() as client:
            with _ignore_not_found():
                await client.get_workflow_handle(workflow_id(record_id)).terminate("Cancelled.")
        deadline = time.monotonic() + HEARTBEAT_TIMEOUT_SECONDS
        while await self._journal.is_claimed(record_id) and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        async with self._journal.claimed(record_id):
            yield


class WorkerTurn:
    """A turn that a worker carries out. A worker cannot pass on a server's elicitation."""

    def __init__(
        self,
        runner: TemporalRunner,
        store: Store,
        record: RunRecord,
        frontend: Frontend,
        *,
        yes: bool,
    ) -> None:
        self._runner = runner
        self._store = store
        self._id = record.id
        self._seen = record.length
        self._frontend = frontend
        self._yes = yes

    async def wait(self) -> RunFinished:
        """Show the events and ask for the approvals, until it ends or nobody here can answer."""
        while True:
            finished = await self._show_events()
            if finished.cause != "question" or not (answers := await self._ask()):
                self._frontend.show(finished)
                return finished
            await self._runner.queue(self._id, TurnRequest(answers=answers, yes=self._yes))

    async def _ask(self) -> dict[str, Answer]:
        journal, answers = self._store.journal, {}
        state = RunState(entry.event for entry in await journal.read(self._id))
        for approval in state.approvals.values():
            if answer := await self._frontend.approve(approval):
                answers[approval_key(approval)] = answer
        since = await journal.read(self._id, after=self._seen)
        if answers and any(isinstance(entry.event, ApprovalAnswered) for entry in since):
            raise VagusError(f"Someone else has answered run {self._id} meanwhile.")
        return answers

    async def _show_events(self) -> RunFinished:
        """Show events until the run has ended with nothing queued, and return that ending."""
        journal, last = self._store.journal, None
        while True:
            alive = await self._runner.is_alive(self._id)
            for entry in await journal.read(self._id, after=self._seen):
                self._seen, last = entry.seq, entry.event
                if not isinstance(last, RunFinished):
                    self._frontend.show(last)
            _, still_queued = await self._store.turn_queue.count(self._id)
            if isinstance(last, RunFinished) and not still_queued:
                if (await journal.find(self._id)).length == self._seen:
                    return last
            elif not alive:
                raise VagusError(f"Run {self._id} has lost its workflow. Resume it again.")
            await asyncio.sleep(POLL_SECONDS)


@contextmanager
def _ignore_not_found() -> Iterator[None]:
    """Ignore the error for a workflow that has ended or never began."""
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
