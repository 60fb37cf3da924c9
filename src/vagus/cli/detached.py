"""Runs that workers carry out: starting one, answering it and watching it from a terminal."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from vagus.agent.frontend import Frontend
from vagus.agent.spec import RunSpec, stored_spec
from vagus.agent.state import RunState
from vagus.cli.common import ConfigFile, RunId
from vagus.cli.output import note, say, say_json
from vagus.cli.store import open_store
from vagus.config.loading import load_config
from vagus.errors import VagusError
from vagus.events import Answer, ApprovalAnswered, RunFinished, RunStarted
from vagus.runs.turns import Runner, TurnRequest, approval_key
from vagus.store.journal import RunRecord
from vagus.store.store import Store

if TYPE_CHECKING:
    from vagus.config.settings import Config
    from vagus.host import Host

POLL_SECONDS = 0.1


def runner_for(config: "Config", store: Store) -> Runner:
    from vagus.runs.temporal.runner import TemporalRunner

    return TemporalRunner(config.cluster, store)


async def start(host: "Host", spec: RunSpec, task: str, *, json: bool) -> int:
    runner = runner_for(host.config, host.store)
    # A worker has another folder.
    pins = (str(Path(pin).absolute()) if os.path.exists(pin) else pin for pin in spec.pins)  # noqa: PTH110
    run = await host.runs.start(replace(spec, pins=tuple(pins)))
    await run.close()
    await runner.send(run.id, TurnRequest(message=task))
    if json:
        say_json(RunStarted(run.id))
    else:
        say(run.id)
        note(f"To watch it, or answer its questions: vagus resume {run.id}")
    return 0


async def cancel(run: RunId, /, *, config: ConfigFile = None) -> None:
    async with open_store(config) as store:
        record = await store.journal.find(run)
        if not (workers := await workers_of(record, store, config)):
            raise VagusError(f"Run {record.id} is not a worker's. Press Ctrl-C where it runs.")
        await workers.runner.cancel(record.id)
    if record.status == "running":
        note(f"It has stopped. To go on: vagus resume {record.id}")
    else:
        note(f"It was not running. Its status is {record.status}.")


async def workers_of(record: RunRecord, store: Store, config: Path | None) -> "Workers | None":
    """None if the run was never handed to any."""
    ever_ordered, _ = await store.orders.count(record.id)
    if not ever_ordered:
        return None
    loaded, begun_with = load_config(config), stored_spec(record).config
    if not (config or loaded.cluster.temporal) and begun_with:
        loaded = load_config(begun_with)
    return Workers(record, store, runner_for(loaded, store))


class Workers:
    """Those of one run. Each order is watched until the run ends, or nobody here can answer it."""

    def __init__(self, record: RunRecord, store: Store, runner: Runner) -> None:
        self.runner = runner
        self._id = record.id
        self._status = record.status
        self._seen = record.length
        self._store = store

    async def resume(self, frontend: Frontend, given: Answer | None, *, yes: bool) -> RunFinished:
        """`given` is for the questions that wait now."""
        answers = await self._answers(frontend, given)
        under_way = self._status == "running" and await self.runner.is_alive(self._id)
        if answers or not under_way:
            await self.runner.send(self._id, TurnRequest(answers=answers, yes=yes))
        return await self._attend(frontend, yes=yes)

    async def undo(self, frontend: Frontend, *, yes: bool) -> RunFinished:
        await self.runner.send(self._id, TurnRequest(undo=True, yes=yes))
        return await self._attend(frontend, yes=yes)

    async def _attend(self, frontend: Frontend, *, yes: bool) -> RunFinished:
        note("A worker carries it out. Ctrl-C only stops watching.")
        while True:
            finished = await self._watch(frontend)
            if finished.cause != "question" or not (answers := await self._answers(frontend)):
                frontend.show(finished)
                return finished
            await self.runner.send(self._id, TurnRequest(answers=answers, yes=yes))

    async def _answers(self, frontend: Frontend, given: Answer | None = None) -> dict[str, Answer]:
        journal, answers = self._store.journal, {}
        state = RunState(entry.event for entry in await journal.read(self._id))
        for question in state.questions.values():
            if answer := given or await frontend.approve(question):
                answers[approval_key(question)] = answer
        since = await journal.read(self._id, after=self._seen)
        if answers and any(isinstance(entry.event, ApprovalAnswered) for entry in since):
            raise VagusError(f"Someone else has answered run {self._id} meanwhile.")
        return answers

    async def _watch(self, frontend: Frontend) -> RunFinished:
        """Show its events until it has ended and has no order left, but for that ending."""
        journal, last = self._store.journal, None
        while True:
            alive = await self.runner.is_alive(self._id)
            for entry in await journal.read(self._id, after=self._seen):
                self._seen, last = entry.seq, entry.event
                if not isinstance(last, RunFinished):
                    frontend.show(last)
            _, still_ordered = await self._store.orders.count(self._id)
            if isinstance(last, RunFinished) and not still_ordered:
                if (await journal.find(self._id)).length == self._seen:
                    return last
            elif not alive:
                raise VagusError(f"Run {self._id} has lost its workflow. Resume it again.")
            await asyncio.sleep(POLL_SECONDS)
