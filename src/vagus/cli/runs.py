"""`vagus runs` and `vagus show`: list runs, and print one's transcript."""

import sys
import textwrap
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from cyclopts import Parameter

from vagus.cli.common import AsJson, AsJsonEvents, ConfigFile, RunId
from vagus.cli.output import note, print_json, print_result, print_table, styled
from vagus.cli.store import open_store
from vagus.errors import ConfigError
from vagus.store.journal import RunRecord
from vagus.store.store import Store

if TYPE_CHECKING:
    from vagus.runs.service import LiveStatus

MAX_RUNS = 1_000_000

_STYLES = {"user": "bold", "model": "green", "call": "cyan", "error": "red", "question": "yellow"}


async def runs(
    *,
    limit: Annotated[int, Parameter(help="How many, newest first. By default 50.")] = 50,
    status: Literal["running", "done", "failed", "paused", "stopped"] | None = None,
    json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    from vagus.runs.standing import Standings

    if not 1 <= limit <= MAX_RUNS:
        raise ConfigError(f"--limit must be from 1 to {MAX_RUNS:,}.")
    async with open_store(config) as store:
        standings = Standings(store.journal, partial(_live_status, store))
        if status == "done" or status == "failed":  # an undo's record does not tell which
            found = await standings.page(status, caller=None, before=None, limit=limit)
        elif status == "stopped":
            found = await standings.page(status, caller=None, before=None, limit=MAX_RUNS)
        else:
            found = await standings.of(await store.journal.runs(status=status, limit=limit))
        listed = [
            (
                it.record,
                it.status if it.undone else await _shown_status(store, it.record),
                it.undone,
            )
            for it in found
        ]
    if status == "stopped":  # without the cancelled ones, which this list calls paused
        listed = [each for each in listed if each[1] == status][:limit]
    if json:
        print_json(
            [_summary(each) | {"status": shown, "undone": undone} for each, shown, undone in listed]
        )
    elif not listed:
        note('There are no runs. Start one: vagus run "TASK"')
    else:
        print_table(
            [
                (
                    each.id,
                    f"{each.created.astimezone():%Y-%m-%d %H:%M}",
                    each.kind,
                    f"{shown}, {undone}" if undone else shown,
                    each.title,
                )
                for each, shown, undone in listed
            ]
        )


async def show(
    run: RunId,
    /,
    *,
    format: Annotated[
        Literal["text", "markdown", "html"], Parameter(help="Markdown and HTML keep results whole.")
    ] = "text",
    json: AsJsonEvents = False,
    config: ConfigFile = None,
) -> None:
    from vagus.runs import transcript

    async with open_store(config) as store:
        record = await store.journal.find(run)
        journal = [entry.event for entry in await store.journal.read(record.id)]
    title = f"Run {record.id}, {record.created.astimezone():%Y-%m-%d %H:%M}"
    entries = transcript.transcript_entries(journal, whole=format != "text")
    if json:
        for event in journal:
            print_json(event)
    elif format != "text":
        print_result(
            (transcript.as_html if format == "html" else transcript.as_markdown)(title, entries)
        )
    else:
        print_result(title)
        for entry in entries:
            print(f"\n{styled(entry.title, _STYLES.get(entry.kind, 'dim'), sys.stdout)}")
            if entry.text:
                print_result(textwrap.indent(entry.text, "  "))


async def _live_status(store: Store, record: RunRecord) -> "LiveStatus":
    status = await _shown_status(store, record)
    return "running" if status == "queued" else status


async def _shown_status(store: Store, record: RunRecord) -> 'LiveStatus | Literal["queued"]':
    """Return the run's status. A "running" run that no process holds is queued or stopped."""
    if record.status != "running" or await store.journal.is_claimed(record.id):
        return record.status
    return "queued" if (await store.turn_queue.count(record.id))[1] else "stopped"


def _summary(record: RunRecord) -> dict[str, object]:
    fields = msgspec.structs.asdict(record)
    keys = ("caller", "kind", "title", "usage", "created", "updated")
    return {"run_id": record.id} | {key: fields[key] for key in keys}
