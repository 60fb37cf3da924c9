"""The workflows. Each is short-lived: a run that waits for a person has none, and so no worker.

Activities are retried without limit, yet nothing is repeated blindly: each goes on from the
journal, where a call that left and has no result becomes a question.
"""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

SILENCE_SECONDS = 10  # after which a worker counts as dead, and another takes over

_UNTIL_DONE: dict[str, Any] = {
    "start_to_close_timeout": timedelta(days=365),
    "heartbeat_timeout": timedelta(seconds=SILENCE_SECONDS),
    "retry_policy": RetryPolicy(maximum_interval=timedelta(seconds=10)),
}


def workflow_id(record_id: str) -> str:
    return f"vagus-{record_id}"


@workflow.defn(name="vagus.run")
class RunWorkflow:
    def __init__(self) -> None:
        self._due = True

    @workflow.signal
    def ordered(self) -> None:
        """The store has a new order for this run: a message, or the answer to a question."""
        self._due = True

    @workflow.run
    async def run(self, run_id: str) -> None:
        while self._due:
            self._due = False
            await workflow.execute_activity("fill_orders", run_id, **_UNTIL_DONE)


@workflow.defn(name="vagus.step")
class StepWorkflow:
    @workflow.run
    async def run(self, run_id: str, step: str, yes: bool) -> None:
        await workflow.execute_activity("work_on_step", args=[run_id, step, yes], **_UNTIL_DONE)


@workflow.defn(name="vagus.macro")
class MacroWorkflow:
    """What a schedule starts. It lasts as long as the run, so that Temporal can skip overlaps."""

    @workflow.run
    async def run(self, replay: dict[str, Any]) -> None:
        run_id = await workflow.execute_activity("order_macro", replay, **_UNTIL_DONE)
        await workflow.execute_child_workflow(RunWorkflow.run, run_id, id=workflow_id(run_id))
