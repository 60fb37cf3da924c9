"""The `Runner` that hands runs to workers."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from msgspec.structs import replace
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from vagus.agent.frontend import Frontend
from vagus.config.sections import ClusterConfig
from vagus.events import RunFinished
from vagus.runs.temporal.client import TemporalClient, Unreachable
from vagus.runs.temporal.workflows import SILENCE_SECONDS, RunWorkflow, workflow_id
from vagus.runs.turns import TurnRequest
from vagus.store.journal import RunBusy
from vagus.store.store import Store


class TemporalRunner:
    def __init__(self, cluster: ClusterConfig, store: Store) -> None:
        self._temporal = TemporalClient(cluster)
        self._journal = store.journal
        self._orders = store.orders

    async def send(self, run_id: str, order: TurnRequest, frontend: Frontend | None = None) -> None:
        """It does not wait for a worker, and a worker cannot pass on a server's question."""
        under_way = await self._has_workflow(run_id) or await self._journal.is_claimed(run_id)
        running = (await self._journal.find(run_id)).status == "running"
        if under_way and running and not order.answers:
            raise RunBusy(f"Run {run_id} is in the middle of a turn. Wait for it, or cancel it.")
        order = replace(order, attended=frontend is not None)
        await self._orders.place(run_id, order, order.message or "")
        async with self._temporal.client() as client:
            await client.start_workflow(
                RunWorkflow.run,
                run_id,
                id=workflow_id(run_id),
                task_queue=self._temporal.queue,
                start_signal="ordered",
            )

    async def cancel(self, run_id: str) -> None:
        """It needs no worker, so a run that none has taken yet can be cancelled too."""
        async with self._stopped(run_id):
            for step in await self._journal.runs(parent=run_id, limit=10_000):
                async with self._stopped(step.id):
                    pass
            await self._orders.close(run_id)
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
        """Its runs go on without it."""

    async def _has_workflow(self, run_id: str) -> bool:
        async with self._temporal.client() as client:
            with _unless_gone():
                about = await client.get_workflow_handle(workflow_id(run_id)).describe()
                return about.status == WorkflowExecutionStatus.RUNNING
        return False

    @asynccontextmanager
    async def _stopped(self, record_id: str) -> AsyncIterator[None]:
        """End its workflow, and hold its claim. Its worker lets go at the next heartbeat."""
        async with self._temporal.client() as client:
            with _unless_gone():
                await client.get_workflow_handle(workflow_id(record_id)).terminate("Cancelled.")
        deadline = time.monotonic() + SILENCE_SECONDS
        while await self._journal.is_claimed(record_id) and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        await self._journal.claim(record_id)
        try:
            yield
        finally:
            await self._journal.release(record_id)


@contextmanager
def _unless_gone() -> Iterator[None]:
    """A workflow that has ended, or never began, is no error."""
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
