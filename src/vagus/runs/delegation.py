"""Steps of a plan that another process carries out. Both write to the run's one journal.

Whoever works on such a step holds a claim on a record of its own, so it never runs twice at once.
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
    """Let the delegate do the step. Inside, the run's state has all that came of that.

    Whatever is left to do then, such as asking for the approval that paused it, is done here.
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
    await journal.claim(name)
    try:
        await _catch_up(run, step)
        yield
        await run.recorder.flush()
    finally:
        await journal.release(name)


async def _catch_up(run: RunContext, step: str) -> None:
    passed: Counter[str] = Counter()
    for entry in await run.journal.read(run.run_id):
        own = entry.event.step
        if own == step or own.startswith(f"{step}/"):
            passed[own] += 1
            if passed[own] > run.applied[own]:
                run.apply(entry.event)
