"""Delegates the steps of a plan to other processes, which write to the same journal.

A process that works on a step claims a record for that step, so it never runs twice at once.
"""

import hashlib
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from vagus.agent.run_context import RunContext
from vagus.store.journal import RunRecord

# Has another process call `Run.carry_out_step`, and returns when that does.
Delegate = Callable[[str], Awaitable[None]]


def step_record_id(run_id: str, step: str) -> str:
    """Return the id of the record that a worker claims while it carries out a plan's step."""
    return f"step-{run_id}-{hashlib.sha256(step.encode()).hexdigest()[:12]}"


@asynccontextmanager
async def delegated(run: RunContext, delegate: Delegate | None, step: str) -> AsyncIterator[None]:
    """Have `delegate` run a step, then enter the block with the step's events applied.

    The block does whatever is left, such as asking for the approval that paused the step.
    """
    journal, name = run.journal, step_record_id(run.run_id, step)
    known = name in {each.id for each in await journal.runs(parent=run.run_id, limit=10_000)}
    if delegate:
        if not known:
            record = RunRecord(id=name, caller=run.spec.caller.name, kind="step", parent=run.run_id)
            await journal.create(record)
        await run.recorder.flush()
        await delegate(step)
    elif not known:
        yield
        return
    async with journal.claimed(name):
        await _catch_up(run, step)
        yield
        await run.recorder.flush()


async def _catch_up(run: RunContext, step: str) -> None:
    """Apply the events that another process has written for a step and its nested steps."""
    counts: Counter[str] = Counter()
    for entry in await run.journal.read(run.run_id):
        thread = entry.event.step
        if thread == step or thread.startswith(f"{step}/"):
            counts[thread] += 1
            if counts[thread] > run.applied[thread]:
                run.apply(entry.event)
