"""A worker's life: it takes runs and steps from Temporal until it is told to stop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from functools import partial

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from vagus.background import BackgroundTasks
from vagus.host import Host
from vagus.hub.approvals import PendingApprovals
from vagus.hub.replicas import Replicas
from vagus.hub.tenants import Tenants
from vagus.runs.temporal.activities import HEARTBEAT_SECONDS, Activities
from vagus.runs.temporal.client import TemporalClient
from vagus.runs.temporal.workflows import MacroWorkflow, RunWorkflow, StepWorkflow


@asynccontextmanager
async def run_worker(host: Host, temporal: TemporalClient, slots: int) -> AsyncIterator[None]:
    """Leaving the block hands each run on to another worker, once its calls have ended."""
    async with AsyncExitStack() as exits:
        client = await exits.enter_async_context(temporal.client())
        namespace = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(namespace)

        background = BackgroundTasks()
        tenants = Tenants(host, background)
        exits.push_async_callback(tenants.close)
        exits.push_async_callback(background.close)
        background.start(_end_idle(tenants))
        if host.config.cluster.valkey:  # what a run changes, the gateway's clients hear of
            Replicas(host, tenants, PendingApprovals(), background)

        work = Activities(host, tenants, temporal)
        worker = partial(
            Worker,
            client,
            max_concurrent_activities=slots,
            max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
            graceful_shutdown_timeout=timedelta(seconds=host.config.gateway.drain_seconds),
            workflow_runner=UnsandboxedWorkflowRunner(),  # they are a few lines, with no I/O
            # For how long a workflow waits for the worker that had it last, which may be dead.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        )
        runs = worker(
            task_queue=temporal.queue,
            workflows=[RunWorkflow, MacroWorkflow],
            activities=[work.fill_orders, work.order_macro],
        )
        steps = worker(
            task_queue=temporal.step_queue,
            workflows=[StepWorkflow],
            activities=[work.work_on_step],
        )
        async with runs, steps:
            yield
            await asyncio.gather(runs.shutdown(), steps.shutdown())


async def _end_idle(tenants: Tenants) -> None:
    while True:
        await asyncio.sleep(10)
        tenants.end_idle()
