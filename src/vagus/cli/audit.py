"""`vagus audit`: read, export, check and prune the audit log."""

import csv
import re
import sys
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import msgspec
from cyclopts import App, Parameter

from vagus.cli.common import ConfigFile
from vagus.cli.output import escape_controls, note, say, say_json, say_table
from vagus.cli.store import local_time, open_store
from vagus.errors import ConfigError
from vagus.store.audit import AuditLog
from vagus.store.calls import Call, Filter
from vagus.store.chain import Head

TABLE_ROWS = 50

_AGE = re.compile(r"(\d{1,6}) ?(m|min|minutes?|h|hours?|d|days?|w|weeks?)", re.IGNORECASE)
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DATE = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?")
_HEAD = re.compile(r"(\d{1,18}):([0-9a-f]{64}|)")

Outcome = Literal[
    "ok", "error", "denied", "invalid", "not_found", "limited", "unavailable", "unknown",
    "timeout", "cancelled", "paused", "unfinished",
]  # fmt: skip
Moment = Annotated[str | None, Parameter(help="A time (2026-03-31 14:00) or an age (12h, 7d).")]

audit = App(name="audit")


@audit.default
async def show(
    *,
    caller: Annotated[str | None, Parameter(help="Only this caller's calls.")] = None,
    tool: Annotated[str | None, Parameter(help="Only these tools, such as 'crm__*'.")] = None,
    decision: Literal["allow", "ask", "deny"] | None = None,
    outcome: Outcome | None = None,
    run: Annotated[str | None, Parameter(help="Only this run's calls.")] = None,
    since: Moment = None,
    until: Moment = None,
    limit: Annotated[int | None, Parameter(help="Only the latest so many.")] = None,
    json: Annotated[bool, Parameter(help="Export JSON Lines.")] = False,
    csv: Annotated[bool, Parameter(help="Export CSV.")] = False,
    config: ConfigFile = None,
) -> None:
    if json and csv:
        raise ConfigError("Choose one of --json and --csv.")
    if limit is not None and not 1 <= limit <= 1_000_000:
        raise ConfigError("--limit is from 1 to 1000000. Without it, an export has every call.")
    async with open_store(config) as store:
        wanted = Filter(
            caller=caller,
            tool=tool,
            decision=decision,
            outcome=outcome,
            run=run and (await store.journal.find(run)).id,
            since=_moment(since, "--since") if since else None,
            until=_moment(until, "--until") if until else None,
        )
        if json:
            async for call in _calls(store.audit, wanted, limit):
                say_json(call)
        elif csv:
            await _write_csv(_calls(store.audit, wanted, limit))
        else:
            _table([call async for call in _calls(store.audit, wanted, limit or TABLE_ROWS)], limit)


@audit.command
async def verify(
    head: Annotated[str | None, Parameter(help="A head that an earlier check printed.")] = None,
    *,
    config: ConfigFile = None,
) -> int:
    """Check the hash chain, and print its head."""
    kept = None if head is None else _head(head)
    async with open_store(config) as store:
        verdict = await store.audit.verify(kept)
    if verdict.problem:
        note(f"The audit log is not sound. {verdict.problem}", "red")
        return 1
    pruned = f", after {verdict.pruned} that were pruned" if verdict.pruned else ""
    note(f"The audit log is sound: {verdict.records} records{pruned}.", "green")
    note("Keep this head elsewhere. `vagus audit verify HEAD` then finds a rewritten or cut log.")
    say(str(verdict.head))
    return 0


@audit.command
async def prune(
    *,
    older_than: Annotated[str, Parameter(help="An age (90d) or a time (2026-03-31).")],
    config: ConfigFile = None,
) -> None:
    """Delete old records. The rest can still be verified."""
    before = _moment(older_than, "--older-than")
    async with open_store(config) as store:
        deleted = await store.audit.prune(before, "user")
    note(f"Deleted {deleted} records from before {local_time(before)}.")


async def _calls(log: AuditLog, wanted: Filter, limit: int | None) -> AsyncIterator[Call]:
    if limit is None:
        async for call in log.calls(wanted):
            yield call
    else:
        for call in reversed(await log.page(wanted, limit=limit)):
            yield call


def _table(calls: list[Call], limit: int | None) -> None:
    if not calls:
        note("No call is on record, or none matches.")
        return
    rows = [
        (
            local_time(call.time),
            call.caller,
            call.tool,
            f"{call.decision}, by {call.approved_by}" if call.approved_by else call.decision,
            call.outcome,
            msgspec.json.encode(call.arguments).decode()[:200],
        )
        for call in calls
    ]
    say_table([("TIME", "CALLER", "TOOL", "DECISION", "OUTCOME", "ARGUMENTS"), *rows])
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
            writer.writerow(
                _cell(each) if isinstance(each, str) else each for each in cells.values()
            )


def _cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    text = escape_controls(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _moment(text: str, flag: str) -> datetime:
    text = text.strip()
    try:
        if age := _AGE.fullmatch(text):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2][0].lower()]: int(age[1])})
        iso = _DATE.sub(lambda date: f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}", text, count=1)
        return datetime.fromisoformat(iso.upper()).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ConfigError(
            f'{flag} "{text}" is neither a time with its year first (2026-03-31 14:00) nor an age '
            "(30m, 12h, 7d, 4w)."
        ) from None


def _head(text: str) -> Head:
    if match := _HEAD.fullmatch(text.strip().lower()):
        return Head(int(match[1]), match[2])
    raise ConfigError("A head is NUMBER:HASH, as `vagus audit verify` printed it.")
