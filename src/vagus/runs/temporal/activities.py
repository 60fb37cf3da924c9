"""What a worker does: the one loop, over the one journal, with each caller's own servers."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import msgspec
from temporalio import activity
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from vagus.agent.frontend import Frontend
from vagus.agent.plan_executor import record_id
from vagus.agent.run_context import Paused
from vagus.agent.spec import stored_spec
from vagus.background import wait_first
from vagus.config.sections import ModelConfig
from vagus.errors import ConfigError, VagusError
from vagus.events import ApprovalRequired, RunFinished
from vagus.guard.limits import LimitExceeded
from vagus.host import Host
from vagus.hub.tenants import Tenants
from vagus.models.model import Model
from vagus.runs.service import RunService
from vagus.runs.temporal.client import TemporalClient
from vagus.runs.temporal.schedules import ScheduledMacro
from vagus.runs.temporal.workflows import StepWorkflow, workflow_id
from vagus.runs.turns import TurnRequest, carry_out, remainder
from vagus.store.database import StoreError
from vagus.store.journal import RunBusy, RunNotFound, RunRecord

HEARTBEAT_SECONDS = 2

_log = logging.getLogger("vagus")


class WorkerStopping(Exception):
    """This worker is stopping, and the run is at a point where another can take over cleanly."""


class _Reviewer(Frontend):
    async def approve(self, question: ApprovalRequired) -> None:
        if question.tool == "plan":  # any other pauses by itself, or must not, as in mid-call
            raise Paused  # with no answer, a plan would go on unseen


_PASSING = (
    WorkerStopping,
    LimitExceeded,
    RunBusy,
    RunNotFound,
    StoreError,
)  # another try may fare better


class Activities:
    def __init__(self, host: Host, tenants: Tenants, temporal: TemporalClient) -> None:
        self._host = host
        self._journal = host.store.journal
        self._orders = host.store.orders
        self._tenants = tenants
        self._temporal = temporal

    @activity.defn
    async def fill_orders(self, run_id: str) -> None:
        async with _attempt():
            record = await self._journal.find(run_id)
            while (await self._orders.count(run_id))[1]:
                try:
                    await self._fill_next(record)
                except _PASSING:
                    raise
                except Exception as error:
                    await self._fail(run_id, error)

    @activity.defn
    async def work_on_step(self, run_id: str, step: str, yes: bool) -> None:
        async with _attempt():
            try:
                async with self._agent_for(await self._journal.find(run_id)) as agent:
                    await agent.work_on(run_id, step, yes=yes)
            except _PASSING:
                raise
            except Exception as error:  # the run's own worker takes up what is left, or fails
                _log.warning("Run %s: step %s broke off: %s", run_id, step, error)

    @activity.defn
    async def order_macro(self, given: dict[str, Any]) -> str:
        """A try that breaks off leaves a run which nothing starts."""
        async with _attempt():
            replay = msgspec.convert(given, ScheduledMacro)
            run = await self._host.runs.start(replay.spec())
            await run.close()
            await self._orders.place(run.id, TurnRequest(message=replay.title))
            return run.id

    async def _fill_next(self, record: RunRecord) -> None:
        async with self._agent_for(record) as agent, await agent.reopen(record.id) as run:
            if (placed := await self._orders.take(run.id)) is None:
                return
            journal = [entry.event for entry in await self._journal.read(run.id)]
            order = msgspec.convert(placed.body, TurnRequest)
            if left := remainder(order, journal, placed.placed, placed.taken):
                run.supervise(yes=left.yes)
                run.delegate(partial(self._hand_out, run.id, left.yes))
                await carry_out(run, left, _Reviewer() if left.attended else Frontend())
            await self._orders.close(run.id, placed.number)

    async def _fail(self, run_id: str, error: Exception) -> None:
        """For what goes wrong outside a turn, such as a profile that this worker lacks."""
        if not isinstance(error, VagusError):
            _log.error("Run %s broke off.", run_id, exc_info=error)
        cause: Any = "config" if isinstance(error, ConfigError) else "error"
        usage = (await self._journal.find(run_id)).usage
        end = RunFinished(run_id, "failed", "", usage, str(error), cause, at=time.time())
        await self._journal.append(run_id, [end])
        await self._orders.close(run_id)

    async def _hand_out(self, run_id: str, yes: bool, step: str) -> None:
        """If this worker dies, the step goes on, and the next one finds it under way."""
        async with self._temporal.client() as client:
            work = asyncio.create_task(
                client.execute_workflow(
                    StepWorkflow.run,
                    args=[run_id, step, yes],
                    id=workflow_id(record_id(run_id, step)),
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    task_queue=self._temporal.step_queue,
                )
            )
            leaving = asyncio.create_task(activity.wait_for_worker_shutdown())
            try:
                await wait_first(work, leaving)
                if not work.done():
                    raise WorkerStopping
                work.result()
            finally:
                work.cancel()
                leaving.cancel()

    @asynccontextmanager
    async def _agent_for(self, record: RunRecord) -> AsyncIterator[RunService]:
        async with self._tenants.hub_for(stored_spec(record).spec.caller) as hub:
            yield RunService(hub, self._journal, lambda: self._host.config, self._model)

    async def _model(self, config: ModelConfig) -> Model:
        if activity.is_worker_shutdown():  # before a request to the model, no call is in flight
            raise WorkerStopping
        return await self._host.models.get(config)


@asynccontextmanager
async def _attempt() -> AsyncIterator[None]:
    """Tell Temporal that this worker lives, and of a failure only its kind: it may quote a run."""

    async def beat() -> None:
        while True:
            activity.heartbeat()
            await asyncio.sleep(HEARTBEAT_SECONDS)

    beating = asyncio.create_task(beat())
    try:
        yield
    except _PASSING as error:
        if not isinstance(error, WorkerStopping):
            _log.warning("%s will be tried again: %s", activity.info().workflow_id, error)
        benign = ApplicationErrorCategory.BENIGN
        raise ApplicationError(type(error).__name__, category=benign) from None
    finally:
        beating.cancel()
        with suppress(asyncio.CancelledError):
            await beating
