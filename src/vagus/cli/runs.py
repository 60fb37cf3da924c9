"""`vagus runs`, `show`, `resume` and `undo`."""

import os
import sys
import textwrap
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from cyclopts import Parameter

from vagus.agent.brief import setting_of
from vagus.cli import detached
from vagus.cli.attending import JsonLines, Terminal, exit_status
from vagus.cli.frame import AsJson, ConfigFile, open_host
from vagus.cli.output import note, say, say_json, say_table, styled
from vagus.cli.research import research_host
from vagus.cli.run import Events, Yes
from vagus.cli.store import open_store
from vagus.config.loading import load_config
from vagus.errors import ConfigError, VagusError
from vagus.events import Answer
from vagus.store.journal import RunRecord
from vagus.store.store import Store

if TYPE_CHECKING:
    from vagus.agent.run import Run
    from vagus.host import Host

RunId = Annotated[str, Parameter(name="RUN", help="A run's id, or the start of it.")]

_STYLES = {"user": "bold", "model": "green", "call": "cyan", "error": "red", "question": "yellow"}


async def runs(
    *,
    limit: Annotated[int, Parameter(help="How many, newest first. By default 50.")] = 50,
    status: Literal["running", "done", "failed", "paused"] | None = None,
    json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    if not 1 <= limit <= 1_000_000:
        raise ConfigError("--limit must be from 1 to 1,000,000.")
    async with open_store(config) as store:
        records = await store.journal.runs(status=status, limit=limit)
        states = [await _status(store, record) for record in records]
    listed = list(zip(records, states, strict=True))
    if json:
        say_json([_summary(record) | {"status": state} for record, state in listed])
    elif not records:
        note('There are no runs. Start one: vagus run "TASK"')
    else:
        say_table(
            [
                (
                    each.id,
                    f"{each.created.astimezone():%Y-%m-%d %H:%M}",
                    each.kind,
                    state,
                    each.title,
                )
                for each, state in listed
            ]
        )


async def show(
    run: RunId,
    /,
    *,
    format: Annotated[
        Literal["text", "markdown", "html"], Parameter(help="The last two are whole, for export.")
    ] = "text",
    json: Events = False,
    config: ConfigFile = None,
) -> None:
    from vagus.agent import transcript

    async with open_store(config) as store:
        record = await store.journal.find(run)
        journal = [entry.event for entry in await store.journal.read(record.id)]
    title = f"Run {record.id}, {record.created.astimezone():%Y-%m-%d %H:%M}"
    passages = transcript.passages(journal, whole=format != "text")
    if json:
        for event in journal:
            say_json(event)
    elif format != "text":
        say((transcript.as_html if format == "html" else transcript.as_markdown)(title, passages))
    else:
        say(title)
        for passage in passages:
            print(f"\n{styled(passage.title, _STYLES.get(passage.kind, 'dim'), sys.stdout)}")
            if passage.text:
                say(textwrap.indent(passage.text, "  "))


async def resume(
    run: RunId,
    /,
    *,
    approve: Annotated[bool, Parameter(help="Say yes to what stopped it.")] = False,
    deny: Annotated[bool, Parameter(help="Say no to that, and go on.")] = False,
    yes: Yes = False,
    json: Events = False,
    config: ConfigFile = None,
) -> int:
    if approve and deny:
        raise ConfigError("Give --approve or --deny, not both.")
    if await detached.is_detached(run, config):
        attendant = JsonLines() if json else Terminal()
        given = Answer(approve) if approve or deny else None
        return await detached.go_on(run, config, attendant, answer=given, yes=yes)
    async with _reopened(run, config, yes=yes) as reopened:
        if approve or deny:
            await reopened.answer_all(approved=approve)
        finished = await reopened.turn(None, JsonLines() if json else Terminal())
        return exit_status(finished)


async def undo(
    run: RunId, /, *, yes: Yes = False, json: Events = False, config: ConfigFile = None
) -> int:
    if await detached.is_detached(run, config):
        attendant = JsonLines() if json else Terminal()
        return await detached.go_on(run, config, attendant, undo=True, yes=yes)
    async with _reopened(run, config, yes=yes) as reopened:
        finished = await reopened.undo(JsonLines() if json else Terminal())
        return exit_status(finished)


@asynccontextmanager
async def _reopened(run_id: str, config: Path | None, *, yes: bool) -> AsyncIterator["Run"]:
    async with host_of(run_id, config) as host:
        run = await host.agent.reopen(run_id, yes=yes)
        try:
            yield run
        finally:
            await run.close()


@asynccontextmanager
async def host_of(run_id: str, config: Path | None) -> AsyncIterator["Host"]:
    """In the folder, and with the config file and the model, that the run began with."""
    async with open_store(config) as store:
        record = await store.journal.find(run_id)
    setting = setting_of(record)
    config = config.absolute() if config else Path(setting.config) if setting.config else None
    try:
        os.chdir(setting.folder)
    except OSError as error:
        raise VagusError(f"Run {record.id} began in {setting.folder}: {error.strerror}.") from error
    same = load_config(config).digest == setting.digest
    model = setting.model if same else None
    if record.kind == "research":
        async with research_host(config, model) as host:
            yield host
    else:
        async with open_host(config, model=model, watch=True) as host:
            yield host


async def _status(store: Store, record: RunRecord) -> str:
    if record.status != "running" or await store.journal.is_claimed(record.id):
        return record.status
    return "queued" if (await store.orders.count(record.id))[1] else "stopped"


def _summary(record: RunRecord) -> dict[str, object]:
    fields = msgspec.structs.asdict(record)
    keys = ("caller", "kind", "title", "usage", "created", "updated")
    return {"run_id": record.id} | {key: fields[key] for key in keys}
