"""Steps of a plan that another process carries out. Both write to the run's one journal.

Whoever works on such a step holds a claim on a record of its own, so it is never run twice at once.
"""

import hashlib
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from vagus.agent.scope import Scope
from vagus.store.journal import RunRecord


def record_id(run_id: str, step: str) -> str:
    return f"step-{run_id}-{hashlib.sha256(step.encode()).hexdigest()[:12]}"


@asynccontextmanager
async def delegated(scope: Scope, step: str) -> AsyncIterator[None]:
    """Let the scope's delegate do the step. Inside, the state has all that came of that.

    Whatever is left to do then, such as asking the question that paused it, is done here.
    """
    journal, name = scope.journal, record_id(scope.run_id, step)
    known = name in {each.id for each in await journal.runs(parent=scope.run_id, limit=10_000)}
    if scope.delegate:
        if not known:
            record = RunRecord(
                id=name, caller=scope.brief.caller.name, kind="step", parent=scope.run_id
            )
            await journal.create(record)
        await scope.recorder.flush()
        await scope.delegate(step)
    elif not known:
        yield
        return
    await journal.claim(name)
    try:
        await _catch_up(scope, step)
        yield
        await scope.recorder.flush()
    finally:
        await journal.release(name)


async def _catch_up(scope: Scope, step: str) -> None:
    passed: Counter[str] = Counter()
    for entry in await scope.journal.read(scope.run_id):
        own = entry.event.step
        if own == step or own.startswith(f"{step}/"):
            passed[own] += 1
            if passed[own] > scope.applied[own]:
                scope.apply(entry.event)
