"""The Temporal worker, which takes turns and plan steps until it is told to stop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from vagus.runs.service import RunService
from vagus.runs.temporal.activities import HEARTBEAT_SECONDS, Activities
from vagus.runs.temporal.client import TemporalClient
from vagus.runs.temporal.workflows import MacroWorkflow, RunWorkflow, StepWorkflow


@asynccontextmanager
async def run_worker(runs: RunService, temporal: TemporalClient, slots: int) -> AsyncIterator[None]:
    """Run a worker during the block, with up to `slots` turns and as many steps at once.

    Leaving the block hands each run on to another worker, once its calls have ended.
    """
    async with temporal.client() as client:
        namespace = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(namespace)

        work = Activities(runs, temporal)
        drain_seconds = runs.dependencies.config().gateway.drain_seconds
        worker = partial(
            Worker,
            client,
            max_concurrent_activities=slots,
            max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
            graceful_shutdown_timeout=timedelta(seconds=drain_seconds),
            workflow_runner=UnsandboxedWorkflowRunner(),  # they are a few lines, with no I/O
            # How long a workflow waits for the worker that had it last, which may be dead.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        )
        turns = worker(
            task_queue=temporal.queue,
            workflows=[RunWorkflow, MacroWorkflow],
            activities=[work.fill_orders, work.order_macro, work.report_run],
        )
        steps = worker(
            task_queue=temporal.step_queue,
            workflows=[StepWorkflow],
            activities=[work.work_on_step],
        )
        async with turns, steps:
            yield
            await asyncio.gather(turns.shutdown(), steps.shutdown())
