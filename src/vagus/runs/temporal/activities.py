"""The Temporal activities, in which a worker runs queued turns and the steps of plans."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace
from temporalio import activity
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from vagus.agent.frontend import Frontend
from vagus.agent.spec import stored_spec
from vagus.background import wait_first
from vagus.config.sections import ModelConfig
from vagus.errors import ConfigError, VagusError
from vagus.events import RunFinished
from vagus.guard.limits import LimitExceeded
from vagus.models.model import Model
from vagus.runs.delegation import step_record_id
from vagus.runs.run import Run, open_run
from vagus.runs.schedules.job import ScheduledJob, tell_owner
from vagus.runs.service import RunService
from vagus.runs.temporal.client import TemporalClient
from vagus.runs.temporal.workflows import StepWorkflow, workflow_id
from vagus.runs.turns import TurnRequest, remainder
from vagus.store.database import StoreError
from vagus.store.journal import RunBusy, RunNotFound, RunRecord

HEARTBEAT_SECONDS = 2

_log = logging.getLogger("vagus")


class WorkerStopping(Exception):
    """This worker is stopping, and the run is at a point where another can take over cleanly."""


_TRANSIENT_ERRORS = (WorkerStopping, LimitExceeded, RunBusy, RunNotFound, StoreError)


class Activities:
    """A worker's activities. Temporal knows each by its method's name, so those are fixed."""

    def __init__(self, runs: RunService, temporal: TemporalClient) -> None:
        self._runs = runs
        self._dependencies = replace(runs.dependencies, models=self._model)
        self._journal = runs.dependencies.store.journal
        self._queue = runs.dependencies.store.turn_queue
        self._temporal = temporal

    @activity.defn
    async def fill_orders(self, run_id: str) -> None:
        """Carry out a run's queued turn requests, oldest first, until none is left."""
        async with _attempt():
            record = await self._journal.find(run_id)
            while (await self._queue.count(run_id))[1]:
                try:
                    await self._run_next_turn(record)
                except _TRANSIENT_ERRORS:
                    raise
                except Exception as error:
                    await self._fail(run_id, error)

    @activity.defn
    async def work_on_step(self, run_id: str, step: str, yes: bool) -> None:
        """Carry out one step of a run's plan."""
        async with _attempt():
            try:
                stored = stored_spec(await self._journal.find(run_id))
                async with open_run(self._dependencies, run_id, stored, step) as run:
                    run.apply_yes(yes)
                    await run.carry_out_step(step)
            except _TRANSIENT_ERRORS:
                raise
            except Exception as error:  # the run's own worker takes up what is left, or fails
                _log.warning("Run %s: step %s broke off: %s", run_id, step, error)

    @activity.defn
    async def order_macro(self, given: dict[str, Any]) -> str:
        """Create a run for a schedule, queue its turn, and return the run's id.

        An attempt that breaks off may leave a run behind, but nothing starts that run.
        """
        async with _attempt():
            job = msgspec.convert(given, ScheduledJob)
            if due := given.get("due"):
                job = job.at(datetime.fromisoformat(due))
            run_id = await self._runs.enqueue(job.spec(), TurnRequest(message=job.message))
            cluster = self._dependencies.config().cluster.name
            await self._dependencies.store.schedules.note_run(
                cluster, job.name or job.macro, run_id
            )
            return run_id

    @activity.defn
    async def report_run(self, schedule: str, run_id: str) -> None:
        """Tell a schedule's owner if its run has failed or waits for approval."""
        async with _attempt():
            if ending := await self._runs.ending(await self._journal.find(run_id)):
                await tell_owner(self._dependencies, schedule, ending)

    async def _run_next_turn(self, record: RunRecord) -> None:
        async with open_run(self._dependencies, record.id, stored_spec(record)) as run:
            if (queued := await self._queue.take(run.id)) is None:
                return
            journal = [entry.event for entry in await self._journal.read(run.id)]
            request = msgspec.convert(queued.body, TurnRequest)
            if remaining := remainder(request, journal, queued.placed, queued.taken):
                run.work_for_cluster(
                    partial(self._delegate_step, run.id, remaining.yes),
                    partial(self._fetch_messages, run),
                )
                await run.carry_out(remaining, Frontend())
            await self._queue.close(run.id, queued.number)

    async def _fetch_messages(self, run: Run) -> None:
        """Give a turn the messages that steer it. One that comes too late begins the next turn."""
        for number, body in await self._queue.untaken(run.id):
            request = msgspec.convert(body, TurnRequest)
            if request.steer and await run.steer(request):
                await self._queue.close(run.id, number)

    async def _fail(self, run_id: str, error: Exception) -> None:
        """Fail a run for an error outside a turn, such as a profile that this worker lacks."""
        if not isinstance(error, VagusError):
            _log.error("Run %s broke off.", run_id, exc_info=error)
        cause: Any = "config" if isinstance(error, ConfigError) else "error"
        usage = (await self._journal.find(run_id)).usage
        end = RunFinished(run_id, "failed", "", usage, str(error), cause, at=time.time())
        await self._journal.append(run_id, [end])
        await self._queue.close(run_id)

    async def _delegate_step(self, run_id: str, yes: bool, step: str) -> None:
        """Run a plan's step as a workflow of its own, and wait for it.

        If this worker dies, the step goes on, and the next worker finds it under way.
        """
        async with self._temporal.client() as client:
            work = asyncio.create_task(
                client.execute_workflow(
                    StepWorkflow.run,
                    args=[run_id, step, yes],
                    id=workflow_id(step_record_id(run_id, step)),
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    task_queue=self._temporal.step_queue,
                )
            )
            shutdown = asyncio.create_task(activity.wait_for_worker_shutdown())
            try:
                await wait_first(work, shutdown)
                if not work.done():
                    raise WorkerStopping
                work.result()
            finally:
                work.cancel()
                shutdown.cancel()

    async def _model(self, config: ModelConfig) -> Model:
        """Open a model, or raise `WorkerStopping` if this worker is shutting down."""
        if activity.is_worker_shutdown():  # before a request to the model, no call is in flight
            raise WorkerStopping
        return await self._runs.dependencies.models(config)


@asynccontextmanager
async def _attempt() -> AsyncIterator[None]:
    """Send heartbeats during an activity, and have Temporal retry it after a transient error.

    Temporal is told only the error's type, as the message may quote the run.
    """

    async def send_heartbeats() -> None:
        while True:
            activity.heartbeat()
            await asyncio.sleep(HEARTBEAT_SECONDS)

    heartbeats = asyncio.create_task(send_heartbeats())
    try:
        yield
    except _TRANSIENT_ERRORS as error:
        if not isinstance(error, WorkerStopping):
            _log.warning("%s will be tried again: %s", activity.info().workflow_id, error)
        benign = ApplicationErrorCategory.BENIGN
        raise ApplicationError(type(error).__name__, category=benign) from None
    finally:
        heartbeats.cancel()
        with suppress(asyncio.CancelledError):
            await heartbeats
