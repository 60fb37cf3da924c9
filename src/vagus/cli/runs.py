"""`vagus runs` and `vagus show`."""

import sys
import textwrap
from typing import Annotated, Literal

import msgspec
from cyclopts import Parameter

from vagus.cli.common import AsJson, ConfigFile, RunId
from vagus.cli.output import note, say, say_json, say_table, styled
from vagus.cli.run import Events
from vagus.cli.store import open_store
from vagus.errors import ConfigError
from vagus.store.journal import RunRecord
from vagus.store.store import Store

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
    from vagus.runs import transcript

    async with open_store(config) as store:
        record = await store.journal.find(run)
        journal = [entry.event for entry in await store.journal.read(record.id)]
    title = f"Run {record.id}, {record.created.astimezone():%Y-%m-%d %H:%M}"
    passages = transcript.transcript_entries(journal, whole=format != "text")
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


async def _status(store: Store, record: RunRecord) -> str:
    if record.status != "running" or await store.journal.is_claimed(record.id):
        return record.status
    return "queued" if (await store.turn_queue.count(record.id))[1] else "stopped"


def _summary(record: RunRecord) -> dict[str, object]:
    fields = msgspec.structs.asdict(record)
    keys = ("caller", "kind", "title", "usage", "created", "updated")
    return {"run_id": record.id} | {key: fields[key] for key in keys}
