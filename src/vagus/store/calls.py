"""Queries the audit log, joining each call's intent and outcome into one row."""

from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from typing import Any

import msgspec
from msgspec import Struct

from vagus.store import clock
from vagus.store.chain import RecordContext
from vagus.store.database import Database, Row, StoreError, execute, where

UNFINISHED = "unfinished"  # the call is under way, or its process ended before it did
ERASED = "[erased]"  # in place of an erased record's caller
CALL_KINDS = ("tool", "resource", "prompt")  # the other kinds of record are events

_CONTEXT = msgspec.json.Decoder(RecordContext)
_PAGE_SIZE = 500
_OUTCOME = f"COALESCE(began.outcome, ended.outcome, '{UNFINISHED}')"
_CALLS = (
    "audit AS began LEFT JOIN audit AS ended ON ended.concludes = began.seq"
    " WHERE began.concludes IS NULL"
)
_CALLER_LIKE = (
    "(LOWER(began.caller) LIKE LOWER(?) ESCAPE '!'"
    " OR LOWER(began.context) LIKE LOWER(?) ESCAPE '!')"
)
_SELECT = (
    "SELECT began.seq, began.time, began.caller, began.kind, began.tool, began.arguments,"
    f" began.decision, began.rule, began.approved_by, began.run, {_OUTCOME}, ended.time,"
    f" began.context, began.seal FROM {_CALLS}"
)


class Call(Struct, frozen=True):
    seq: int
    time: datetime
    caller: str
    kind: str
    tool: str
    arguments: Any
    decision: str
    rule: str
    approved_by: str | None
    run: str | None
    outcome: str
    milliseconds: float | None  # None: it was refused, or is unfinished
    # Records of format 1 have none of the rest.
    server: str = ""
    address: str = ""  # of the client
    display: str = ""  # the caller's name as people know it
    groups: tuple[str, ...] = ()
    denied_by: str = ""
    reason: str = ""  # that they gave
    answerer: str = ""  # the name by which people know whoever approved or denied it
    erased: bool = False


class Filter(Struct, frozen=True, kw_only=True):
    """Conditions on calls. A field that is None matches every call."""

    caller: str | None = None
    tool: str | None = None  # `*` stands for any text
    decision: str | None = None
    outcome: str | None = None
    run: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    kind: str | None = None
    caller_like: str | None = None  # as `tool`, over the caller's id and the name that people know


class Period(Struct, frozen=True):
    start: datetime
    calls: int
    errors: int  # calls that ended otherwise than "ok", refused ones too
    mean_milliseconds: float | None
    timed: int = 0  # the calls that the mean is of: those that ran and ended


EVERY_CALL = Filter()


class CallLog:
    """The read-only queries over the audit log."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def page(
        self, criteria: Filter = EVERY_CALL, *, before: int | None = None, limit: int = 50
    ) -> list[Call]:
        """Return one page of calls, newest first.

        `before` is the `seq` of the last call on the previous page.
        """
        return await self._select(criteria, {"began.seq < ?": before}, "DESC", limit)

    async def calls(self, criteria: Filter = EVERY_CALL) -> AsyncIterator[Call]:
        """Yield every matching call, oldest first."""
        after = None
        while page := await self._select(criteria, {"began.seq > ?": after}, "ASC", _PAGE_SIZE):
            for call in page:
                yield call
            after = page[-1].seq

    async def periods(self, criteria: Filter, length: timedelta) -> list[Period]:
        """Return totals for each interval of `length` that has any calls, oldest first."""
        width = length // timedelta(microseconds=1)
        clause, values = where(_conditions(criteria))
        statement = (
            "SELECT began.time / ?, COUNT(*),"
            " COUNT(*) FILTER (WHERE COALESCE(began.outcome, ended.outcome) <> 'ok'),"
            f" AVG(ended.time - began.time), COUNT(ended.time) FROM {_CALLS} AND {clause}"
            f" AND began.kind IN {CALL_KINDS} GROUP BY 1 ORDER BY 1"
        )
        rows = await execute(self._database, "scan", statement, width, *values)
        return [
            Period(clock.to_datetime(index * width), calls, errors, _milliseconds(mean), timed)
            for index, calls, errors, mean, timed in rows
        ]

    async def _select(
        self, criteria: Filter, bound: dict[str, int | None], order: str, limit: int
    ) -> list[Call]:
        clause, values = where(_conditions(criteria) | bound)
        statement = f"{_SELECT} AND {clause} ORDER BY began.seq {order} LIMIT ?"
        rows = await execute(self._database, "scan", statement, *values, limit)
        return [_call_from_row(row) for row in rows]


def _conditions(criteria: Filter) -> dict[str, Any]:
    pattern = str.maketrans({"*": "%", "%": "!%", "_": "!_", "!": "!!"})
    name = criteria.caller_like and criteria.caller_like.translate(pattern)
    return {
        "began.caller = ?": criteria.caller,
        "LOWER(began.tool) LIKE LOWER(?) ESCAPE '!'": criteria.tool
        and criteria.tool.translate(pattern),
        _CALLER_LIKE: name and (name, f'%"display":"{name}"}}'),
        "began.decision = ?": criteria.decision,
        f"{_OUTCOME} = ?": criteria.outcome,
        "began.kind = ?": criteria.kind,
        "began.run = ?": criteria.run,
        "began.time >= ?": criteria.since and clock.to_stored(criteria.since),
        "began.time < ?": criteria.until and clock.to_stored(criteria.until),
    }


def decode_context(text: str | None) -> RecordContext:
    """Decode a record's `context` column, which is NULL in format 1 and after an erasure."""
    try:
        return _CONTEXT.decode(text or "{}")
    except msgspec.DecodeError as error:
        raise StoreError("An audit record is damaged. Run `vagus audit verify`.") from error


def _call_from_row(row: Row) -> Call:
    seq, began, caller, kind, tool, arguments, decision, rule, approver, run, *rest = row
    outcome, ended, stored_context, seal = rest
    if seal:
        caller, tool, arguments = ERASED, tool or ERASED, "{}"
    try:
        time, decoded = clock.to_datetime(began), msgspec.json.decode(arguments)
        context = decode_context(stored_context)
        duration = _milliseconds(ended and ended - began)
    except (ValueError, TypeError, OverflowError) as error:
        raise StoreError(f"Audit record {seq} is damaged. Run `vagus audit verify`.") from error
    return Call(
        *(seq, time, caller, kind, tool, decoded, decision, rule, approver, run, outcome, duration),
        server=context.server,
        address=context.address,
        display=context.display,
        groups=context.groups,
        denied_by=context.denied_by,
        reason=context.reason,
        answerer=context.answerer,
        erased=bool(seal),
    )


def _milliseconds(microseconds: float | None) -> float | None:
    return None if microseconds is None else round(float(microseconds) / 1000, 3)
