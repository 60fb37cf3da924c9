"""The Temporal workflows. Each is short-lived: a run that waits for a person has none.

Activities are retried without limit, yet no call is repeated blindly. Each attempt resumes from the
journal, where a call that was sent and has no result needs approval to be sent again.
"""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

HEARTBEAT_TIMEOUT_SECONDS = 10  # after which a worker counts as dead, and another takes over

_RETRY_FOREVER: dict[str, Any] = {
    "start_to_close_timeout": timedelta(days=365),
    "heartbeat_timeout": timedelta(seconds=HEARTBEAT_TIMEOUT_SECONDS),
    "retry_policy": RetryPolicy(maximum_interval=timedelta(seconds=10)),
}
_TRY_ONCE: dict[str, Any] = {**_RETRY_FOREVER, "retry_policy": RetryPolicy(maximum_attempts=1)}


def workflow_id(record_id: str) -> str:
    return f"vagus-{record_id}"


@workflow.defn(name="vagus.run")
class RunWorkflow:
    """Has a worker carry out a run's queued turns, and ends when there are no more."""

    def __init__(self) -> None:
        self._has_work = True

    @workflow.signal
    def ordered(self) -> None:
        """Signal that the turn queue has a new request for this run."""
        self._has_work = True

    @workflow.run
    async def run(self, run_id: str) -> None:
        while self._has_work:
            self._has_work = False
            await workflow.execute_activity("fill_orders", run_id, **_RETRY_FOREVER)


@workflow.defn(name="vagus.step")
class StepWorkflow:
    """Has a worker carry out one step of a plan."""

    @workflow.run
    async def run(self, run_id: str, step: str, yes: bool) -> None:
        await workflow.execute_activity("work_on_step", args=[run_id, step, yes], **_RETRY_FOREVER)


@workflow.defn(name="vagus.macro")
class MacroWorkflow:
    """Runs a schedule's macro or task. It lasts as long as the run, so overlaps are skipped."""

    @workflow.run
    async def run(self, macro: dict[str, Any]) -> None:
        job = macro | {"due": workflow.info().workflow_start_time.isoformat()}
        run_id = await workflow.execute_activity("order_macro", job, **_RETRY_FOREVER)
        await workflow.execute_child_workflow(RunWorkflow.run, run_id, id=workflow_id(run_id))
        if workflow.patched("report_run"):
            name = job.get("name") or job["macro"]
            await workflow.execute_activity("report_run", args=[name, run_id], **_TRY_ONCE)
