"""`vagus audit`: read, export, follow, check and prune the audit log."""

import csv
import re
import sys
from collections.abc import AsyncIterator
from typing import Annotated, Literal

import msgspec
from cyclopts import App, Parameter

from vagus.cli.common import ConfigFile
from vagus.cli.output import escape_controls, note, print_json, print_result, print_table
from vagus.cli.store import open_store
from vagus.cli.times import format_local_time, parse_time
from vagus.config.loading import load_config
from vagus.errors import ConfigError
from vagus.store.audit import AuditLog
from vagus.store.calls import Call, Filter
from vagus.store.chain import Head

TABLE_ROWS = 50

_HEAD = re.compile(r"(\d{1,18}):([0-9a-f]{64}|)")

Outcome = Literal[
    "ok", "error", "denied", "invalid", "not_found", "limited", "unavailable", "unknown",
    "timeout", "cancelled", "paused", "unfinished",
]  # fmt: skip
TimeOrAge = Annotated[str | None, Parameter(help="A time (2026-03-31 14:00) or an age (12h, 7d).")]

audit = App(name="audit")


@audit.default
async def show(
    *,
    caller: Annotated[str | None, Parameter(help="Only this caller's calls.")] = None,
    tool: Annotated[str | None, Parameter(help="Only these tools, such as 'crm__*'.")] = None,
    kind: Literal["tool", "resource", "prompt", "auth", "admin", "prune", "erase"] | None = None,
    decision: Literal["allow", "ask", "deny"] | None = None,
    outcome: Outcome | None = None,
    run: Annotated[str | None, Parameter(help="Only this run's calls.")] = None,
    since: TimeOrAge = None,
    until: TimeOrAge = None,
    limit: Annotated[int | None, Parameter(help="Only this many of the latest calls.")] = None,
    json: Annotated[bool, Parameter(help="Export JSON Lines.")] = False,
    csv: Annotated[bool, Parameter(help="Export CSV.")] = False,
    config: ConfigFile = None,
) -> None:
    if json and csv:
        raise ConfigError("Choose one of --json and --csv.")
    if limit is not None and not 1 <= limit <= 1_000_000:
        raise ConfigError("--limit is from 1 to 1000000. Without it, an export has every call.")
    async with open_store(config) as store:
        ids = await store.usage.ids_of(caller) if caller else []
        if caller and len(ids) > 1:
            raise ConfigError(f'Several people are called "{caller}". Give an id: {", ".join(ids)}')
        filters = Filter(
            caller=ids[0] if ids else caller,
            kind=kind,
            tool=tool,
            decision=decision,
            outcome=outcome,
            run=run and (await store.journal.find(run)).id,
            since=parse_time(since, "--since") if since else None,
            until=parse_time(until, "--until") if until else None,
        )
        if json:
            async for call in _read_calls(store.audit, filters, limit):
                print_json(call)
        elif csv:
            await _write_csv(_read_calls(store.audit, filters, limit))
        else:
            _print_calls(
                [call async for call in _read_calls(store.audit, filters, limit or TABLE_ROWS)],
                limit,
            )


@audit.command
async def verify(
    head: Annotated[str | None, Parameter(help="A head that an earlier check printed.")] = None,
    *,
    config: ConfigFile = None,
) -> int:
    """Check the hash chain, and print its head."""
    saved_head = None if head is None else _parse_head(head)
    async with open_store(config) as store:
        verdict = await store.audit.verify(saved_head)
    if verdict.problem:
        note(f"The audit log is not sound. {verdict.problem}", "red")
        return 1
    pruned = f", after {verdict.pruned} that were pruned" if verdict.pruned else ""
    erased = f" ({verdict.erased} erased)" if verdict.erased else ""
    note(f"The audit log is sound: {verdict.records} records{erased}{pruned}.", "green")
    note("Keep this head elsewhere. `vagus audit verify HEAD` then finds a rewritten or cut log.")
    print_result(str(verdict.head))
    return 0


@audit.command
async def prune(
    *,
    older_than: Annotated[str, Parameter(help="An age (90d) or a time (2026-03-31).")],
    config: ConfigFile = None,
) -> None:
    """Delete old records. The rest can still be verified."""
    from vagus.runs.erasure import prune_audit

    before = parse_time(older_than, "--older-than")
    async with open_store(config) as store:
        deleted = await prune_audit(store, load_config(config), before, "user")
        oldest = (await store.feed.read(limit=1)).records
    note(f"Deleted {deleted} records from before {format_local_time(before)}.")
    if oldest and oldest[0].time < before and oldest[0].kind != "prune":
        note("Others from before then stay until the collector has them.", "yellow")


@audit.command
async def follow(
    cursor: Annotated[str, Parameter(help="Begin after the record with this seq.")] = "",
    *,
    config: ConfigFile = None,
) -> None:
    """Print each record as JSON, and wait for more."""
    async with open_store(config) as store:
        while True:
            page = await store.feed.read(cursor, wait=60)
            if page.missed:
                note(f"{page.missed} records were pruned before they were read.", "yellow")
            for record in page.records:
                print_json(record)
            cursor = page.cursor


async def _read_calls(log: AuditLog, filters: Filter, limit: int | None) -> AsyncIterator[Call]:
    """Yield the matching calls, oldest first: all of them, or the latest `limit`."""
    if limit is None:
        async for call in log.calls(filters):
            yield call
    else:
        for call in reversed(await log.page(filters, limit=limit)):
            yield call


def _print_calls(calls: list[Call], limit: int | None) -> None:
    if not calls:
        note("No call is on record, or none matches.")
        return
    rows = [
        (
            format_local_time(call.time),
            call.display or call.caller,
            call.tool,
            f"{call.decision}, by {by}"
            if (by := call.answerer or call.approved_by or call.denied_by)
            else call.decision,
            call.outcome,
            msgspec.json.encode(call.arguments).decode()[:200],
        )
        for call in calls
    ]
    print_table([("TIME", "CALLER", "TOOL", "DECISION", "OUTCOME", "ARGUMENTS"), *rows])
    if limit is None and len(calls) == TABLE_ROWS:
        note(f"These are the latest {TABLE_ROWS}. --limit, --json and --csv give more.")


async def _write_csv(calls: AsyncIterator[Call]) -> None:
    # Excel needs the byte order mark to read UTF-8.
    with open(sys.stdout.fileno(), "w", encoding="utf-8-sig", newline="", closefd=False) as stream:
        writer = csv.writer(stream)
        writer.writerow(Call.__struct_fields__)
        async for call in calls:
            cells = msgspec.to_builtins(call)
            cells["arguments"] = msgspec.json.encode(call.arguments).decode()
            cells["groups"] = ", ".join(call.groups)
            writer.writerow(
                _escape_cell(each) if isinstance(each, str) else each for each in cells.values()
            )


def _escape_cell(text: str) -> str:
    """Escape text so that a spreadsheet does not run it as a formula."""
    text = escape_controls(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _parse_head(text: str) -> Head:
    if match := _HEAD.fullmatch(text.strip().lower()):
        return Head(int(match[1]), match[2])
    raise ConfigError("A head is NUMBER:HASH, as `vagus audit verify` printed it.")
