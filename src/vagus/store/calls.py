"""The audit log as people read it: one line for each call, with its outcome."""

from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from typing import Any

import msgspec
from msgspec import Struct

from vagus.store import clock
from vagus.store.database import Database, Row, StoreError, execute, where

UNFINISHED = "unfinished"  # the call is under way, or its process ended before it did

_PAGE = 500
_OUTCOME = f"COALESCE(began.outcome, ended.outcome, '{UNFINISHED}')"
_CALLS = (
    "audit AS began LEFT JOIN audit AS ended ON ended.concludes = began.seq"
    " WHERE began.concludes IS NULL"
)
_SELECT = (
    "SELECT began.seq, began.time, began.caller, began.kind, began.tool, began.arguments,"
    f" began.decision, began.rule, began.approved_by, began.run, {_OUTCOME}, ended.time"
    f" FROM {_CALLS}"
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


class Filter(Struct, frozen=True, kw_only=True):
    caller: str | None = None
    tool: str | None = None  # `*` stands for any text
    decision: str | None = None
    outcome: str | None = None
    run: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class Period(Struct, frozen=True):
    start: datetime
    calls: int
    errors: int  # calls that ended otherwise than "ok", refused ones too
    mean_milliseconds: float | None


EVERY_CALL = Filter()


class CallLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def page(
        self, wanted: Filter = EVERY_CALL, *, before: int | None = None, limit: int = 50
    ) -> list[Call]:
        """Newest first. `before` is the `seq` of the last call on the previous page."""
        return await self._select(wanted, {"began.seq < ?": before}, "DESC", limit)

    async def calls(self, wanted: Filter = EVERY_CALL) -> AsyncIterator[Call]:
        """All of them, oldest first."""
        after = None
        while page := await self._select(wanted, {"began.seq > ?": after}, "ASC", _PAGE):
            for call in page:
                yield call
            after = page[-1].seq

    async def periods(self, wanted: Filter, length: timedelta) -> list[Period]:
        """Totals for each stretch of time that has any calls, oldest first."""
        width = length // timedelta(microseconds=1)
        clause, values = where(_conditions(wanted))
        statement = (
            "SELECT began.time / ?, COUNT(*),"
            " COUNT(*) FILTER (WHERE COALESCE(began.outcome, ended.outcome) <> 'ok'),"
            f" AVG(ended.time - began.time) FROM {_CALLS} AND {clause} GROUP BY 1 ORDER BY 1"
        )
        rows = await execute(self._database, "scan", statement, width, *values)
        return [
            Period(clock.to_datetime(index * width), calls, errors, _milliseconds(mean))
            for index, calls, errors, mean in rows
        ]

    async def _select(
        self, wanted: Filter, bound: dict[str, int | None], order: str, limit: int
    ) -> list[Call]:
        clause, values = where(_conditions(wanted) | bound)
        statement = f"{_SELECT} AND {clause} ORDER BY began.seq {order} LIMIT ?"
        rows = await execute(self._database, "scan", statement, *values, limit)
        return [_call(row) for row in rows]


def _conditions(wanted: Filter) -> dict[str, Any]:
    pattern = str.maketrans({"*": "%", "%": "!%", "_": "!_", "!": "!!"})
    return {
        "began.caller = ?": wanted.caller,
        "LOWER(began.tool) LIKE LOWER(?) ESCAPE '!'": wanted.tool
        and wanted.tool.translate(pattern),
        "began.decision = ?": wanted.decision,
        f"{_OUTCOME} = ?": wanted.outcome,
        "began.run = ?": wanted.run,
        "began.time >= ?": wanted.since and clock.to_stored(wanted.since),
        "began.time < ?": wanted.until and clock.to_stored(wanted.until),
    }


def _call(row: Row) -> Call:
    seq, began, caller, kind, tool, arguments, decision, rule, approver, run, outcome, ended = row
    try:
        time, given = clock.to_datetime(began), msgspec.json.decode(arguments)
        took = _milliseconds(ended and ended - began)
    except (ValueError, TypeError, OverflowError) as error:
        raise StoreError(f"Audit record {seq} is damaged. Run `vagus audit verify`.") from error
    return Call(seq, time, caller, kind, tool, given, decision, rule, approver, run, outcome, took)


def _milliseconds(microseconds: float | None) -> float | None:
    return None if microseconds is None else round(float(microseconds) / 1000, 3)
