"""Runs that workers carry out: starting one, answering it and watching it from a terminal."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING

from vagus.agent.attendant import Attendant
from vagus.agent.brief import setting_of
from vagus.agent.orders import Order, Runner, question_key
from vagus.agent.state import State
from vagus.cli.attending import exit_status
from vagus.cli.frame import ConfigFile
from vagus.cli.output import note, say, say_json
from vagus.cli.store import open_store
from vagus.config.loading import load_config
from vagus.errors import VagusError
from vagus.events import Answer, ApprovalAnswered, RunFinished, RunStarted
from vagus.store.journal import RunRecord
from vagus.store.store import Store

if TYPE_CHECKING:
    from vagus.api.conversation import RunOptions
    from vagus.config.settings import Config
    from vagus.host import Host

POLL_SECONDS = 0.1


def runner_for(config: "Config", store: Store) -> Runner:
    from vagus.cluster.runner import TemporalRunner

    return TemporalRunner(config.cluster, store)


async def start(host: "Host", task: str, options: "RunOptions", *, json: bool) -> int:
    runner = runner_for(host.config, host.store)
    # A worker has another folder.
    pins = [str(Path(pin).absolute()) if os.path.exists(pin) else pin for pin in options["pins"]]  # noqa: PTH110
    run = await host.start(**options | {"pins": pins})
    await run.close()
    await runner.send(run.id, Order(message=task))
    if json:
        say_json(RunStarted(run.id))
    else:
        say(run.id)
        note(f"To watch it, or answer its questions: vagus resume {run.id}")
    return 0


async def is_detached(run_id: str, config: Path | None) -> bool:
    async with open_store(config) as store:
        return bool((await store.orders.count((await store.journal.find(run_id)).id))[0])


async def cancel(run: str, /, *, config: ConfigFile = None) -> None:
    if not await is_detached(run, config):
        raise VagusError(f"Run {run} is not a worker's. Press Ctrl-C where it runs.")
    async with open_store(config) as store:
        record = await store.journal.find(run)
        await _runner_of(record, config, store).cancel(record.id)
    note(f"It has stopped. To go on: vagus resume {record.id}")


async def go_on(
    run_id: str,
    config: Path | None,
    attendant: Attendant,
    *,
    answer: Answer | None = None,
    undo: bool = False,
    yes: bool = False,
) -> int:
    """Resume or undo it, and watch. `answer` is for the questions that wait now."""
    async with open_store(config) as store:
        record = await store.journal.find(run_id)
        runner = _runner_of(record, config, store)
        state, answers = State(), {}
        for entry in await store.journal.read(record.id):
            state.apply(entry.event)
        for question in () if undo else state.questions.values():
            if given := answer or await attendant.approve(question):
                answers[question_key(question)] = given
        now = await store.journal.read(record.id, after=record.length)
        if answers and any(isinstance(entry.event, ApprovalAnswered) for entry in now):
            raise VagusError(f"Someone else has answered run {record.id} meanwhile.")
        under_way = record.status == "running" and await runner.is_alive(record.id)
        if answers or undo or not under_way:
            await runner.send(record.id, Order(answers=answers, undo=undo, yes=yes))
        note("A worker carries it out. Ctrl-C only stops watching.")
        return exit_status(await _watch(store, runner, record, attendant))


async def _watch(
    store: Store, runner: Runner, record: RunRecord, attendant: Attendant
) -> RunFinished:
    after, last = record.length, None
    while True:
        alive = await runner.is_alive(record.id)
        for entry in await store.journal.read(record.id, after=after):
            after, last = entry.seq, entry.event
            attendant.show(last)
        if isinstance(last, RunFinished) and not (await store.orders.count(record.id))[1]:
            if (await store.journal.find(record.id)).length == after:
                return last
        elif not alive:
            raise VagusError(f"Run {record.id} has lost its workflow. Resume it again.")
        await asyncio.sleep(POLL_SECONDS)


def _runner_of(record: RunRecord, config: Path | None, store: Store) -> Runner:
    loaded, begun_with = load_config(config), setting_of(record).config
    if not (config or loaded.cluster.temporal) and begun_with:
        loaded = load_config(begun_with)
    return runner_for(loaded, store)
