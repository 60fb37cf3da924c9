"""Daily totals of calls, tokens and cost, which outlast the runs and audit records behind them.

A model's request is added when it ends. Calls are added from the audit log when somebody asks for
totals, so that counting them costs a call nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Literal, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from vagus.errors import ConfigError
from vagus.events import Usage
from vagus.store import clock
from vagus.store.appending import Appender
from vagus.store.calls import CALL_KINDS, ERASED, decode_context
from vagus.store.cursors import Cursor
from vagus.store.database import Row, Transaction, execute, storable, to_json, where

Dimension = Literal["person", "group", "server", "model", "day"]

_NANO = 10**9  # cost is stored as a whole number of nanodollars, so that sums are exact
_RECORDS_AT_ONCE = 5000
_KEY = "day, caller, member_of, server, model"
_COUNTERS = (
    "calls", "refused", "requests", "input_tokens", "output_tokens", "nanodollars", "unpriced"
)  # fmt: skip
_ADD = (
    f"INSERT INTO usage_days ({_KEY}, display, {', '.join(_COUNTERS)})"
    f" VALUES ({', '.join('?' * 13)}) ON CONFLICT ({_KEY})"
    " DO UPDATE SET display = excluded.display, "
    + ", ".join(f"{name} = usage_days.{name} + excluded.{name}" for name in _COUNTERS)
)
_COLUMN_OF = {"person": "caller", "server": "server", "model": "model", "day": "day"}


class UsageRow(Struct, frozen=True, kw_only=True):
    """The totals for one value of each dimension that was asked for. The others are None."""

    person: str | None = None
    display: str | None = None
    group: str | None = None  # "": people in no group
    server: str | None = None  # "": requests to models, and calls of tools that do not exist
    model: str | None = None  # "": calls
    day: str | None = None  # in UTC
    calls: int = 0  # that were sent
    refused: int = 0
    requests: int = 0  # to models
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0
    unpriced_requests: int = 0  # whose model has no known price, and which `dollars` leaves out

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class _Key(Struct, frozen=True, order=True):
    day: str
    caller: str
    groups: str
    server: str
    model: str
    display: str


class UsageLedger:
    """Adds to the totals, and sums them by person, group, server, model and day."""

    def __init__(self, appender: Appender) -> None:
        self._appender = appender
        self._database = appender.database
        self._counted = Cursor(self._database, "usage")

    async def add_request(
        self, caller: str, display: str, groups: Sequence[str], model: str, usage: Usage
    ) -> None:
        """Add one request to a model."""
        names = (caller, _encode_groups(groups), "", model, display)
        cost = round((usage.cost or 0) * _NANO)
        counts = (0, 0, 1, usage.input_tokens, usage.output_tokens, cost, int(usage.cost is None))
        day = _day(clock.now())
        await execute(self._database, "write", _ADD, day, *map(storable, names), *counts)

    async def count_calls(self) -> int:
        """Add the calls that have been audited since the last time. Return the last one's `seq`."""
        settled = await self._appender.settled_number()
        while True:
            old, new, rows = await self._database.run("scan", partial(self._tally, settled))
            if new > old:
                await self._database.run("sync", partial(self._add_tally, old, new, rows))
            if new - old < _RECORDS_AT_ONCE:
                return new

    async def totals(
        self,
        by: Sequence[Dimension],
        since: date,
        until: date,
        *,
        person: str | None = None,
        group: str | None = None,
        requests_only: bool = False,
    ) -> list[UsageRow]:
        """Sum the days from `since` to `until`. A person counts in each group that they were in.

        Call `count_calls` first, except with `requests_only`, which leaves calls out.
        """
        columns = [_COLUMN_OF[each] for each in by if each != "group"]
        days = {"day >= ?": str(since), "day <= ?": str(until)}
        least = 1 if requests_only else None
        clause, values = where(days | {"caller = ?": person, "requests >= ?": least})
        grouping = ", ".join(["member_of", *columns])
        sums = ", ".join(f"CAST(SUM({name}) AS BIGINT)" for name in _COUNTERS)
        statement = (
            f"SELECT MAX(display), {grouping}, {sums} FROM usage_days WHERE {clause}"
            f" GROUP BY {grouping}"
        )
        return _merge(await execute(self._database, "scan", statement, *values), by, group)

    async def ids_of(self, display: str) -> list[str]:
        """Return the ids of the people who have made calls or runs under a display name."""
        await self.count_calls()
        statement = "SELECT DISTINCT caller FROM usage_days WHERE display = ? ORDER BY caller"
        return [
            row[0] for row in await execute(self._database, "scan", statement, storable(display))
        ]

    async def anonymize(self, caller: str) -> None:
        """Take a person's name off their totals, which go on counting for their groups."""

        def move(transaction: Transaction) -> None:
            rows = transaction.execute(
                "DELETE FROM usage_days WHERE caller = ?"
                f" RETURNING day, member_of, server, model, {', '.join(_COUNTERS)}",
                (storable(caller),),
            )
            nameless = [(row[0], ERASED, *row[1:4], "", *row[4:]) for row in rows]
            transaction.execute_many(_ADD, nameless)

        await self._database.run("sync", move)

    def _tally(self, settled: int, transaction: Transaction) -> tuple[int, int, list[Row]]:
        old = self._counted.read(transaction)
        records = transaction.execute(
            "SELECT seq, time, caller, kind, tool, context, outcome FROM audit WHERE seq > ?"
            f" AND seq <= ? ORDER BY seq LIMIT {_RECORDS_AT_ONCE}",
            (old, settled),
        )
        counts: defaultdict[_Key, list[int]] = defaultdict(lambda: [0] * len(_COUNTERS))
        for _, time, caller, kind, tool, stored_context, outcome in records:
            if kind not in CALL_KINDS or (context := decode_context(stored_context)).continued:
                continue
            server = context.server
            if stored_context is None and outcome != "not_found" and "__" in (tool or ""):
                server = tool.partition("__")[0]  # format 1 has only the tool's full name
            names = (caller or ERASED, _encode_groups(context.groups), server, "", context.display)
            counts[_Key(_day(time), *map(storable, names))][outcome is not None] += 1
        rows: list[Row] = [(*astuple(key), *counts[key]) for key in sorted(counts)]
        return old, records[-1][0] if records else old, rows

    def _add_tally(self, old: int, new: int, rows: list[Row], transaction: Transaction) -> None:
        if self._counted.advance(transaction, old, new):  # or another replica has counted them
            transaction.execute_many(_ADD, rows)


def days_to_sum(since: date | None, until: date | None) -> tuple[date, date]:
    """Return a report's first and last day. By default, it covers the 30 days up to today."""
    until = until or datetime.now(UTC).date()
    since = since or until - min(timedelta(days=29), until - date.min)
    if since > until:
        raise ConfigError("The first day is after the last.")
    return since, until


def parse_dimensions(text: str) -> list[Dimension]:
    """Read a list such as "group,day"."""
    known: dict[str, Dimension] = {each: each for each in get_args(Dimension)}
    words = dict.fromkeys(text.lower().replace(",", " ").split())
    if not words or words.keys() - known.keys():
        raise ConfigError("Usage is summed by any of person, group, server, model and day.")
    return [known[word] for word in words]


def _merge(rows: Iterable[Row], by: Sequence[Dimension], only_group: str | None) -> list[UsageRow]:
    """Turn sums by a person's whole set of groups into sums by the dimensions asked for."""
    plain = [each for each in by if each != "group"]
    sums: defaultdict[tuple[str, ...], list[int]] = defaultdict(lambda: [0] * len(_COUNTERS))
    displays: dict[str, str] = {}
    for display, member_of, *rest in rows:
        groups = msgspec.json.decode(member_of) or [""]
        groups = [each for each in groups if only_group in (None, each)]
        values = dict(zip(plain, rest, strict=False))
        if display and "person" in values:
            displays[values["person"]] = display
        for group in groups if "group" in by else groups[:1]:
            total = sums[tuple(values.get(each, group) for each in by)]
            for index, count in enumerate(rest[len(plain) :]):
                total[index] += count
    return [
        _usage_row(dict(zip(by, key, strict=True)), sums[key], displays) for key in sorted(sums)
    ]


def _usage_row(
    values: dict[Dimension, str], counts: list[int], displays: dict[str, str]
) -> UsageRow:
    calls, refused, requests, input_tokens, output_tokens, nanodollars, unpriced = counts
    person = values.get("person")
    return UsageRow(
        person=person,
        display=None if person is None else displays.get(person, ""),
        group=values.get("group"),
        server=values.get("server"),
        model=values.get("model"),
        day=values.get("day"),
        calls=calls,
        refused=refused,
        requests=requests,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        dollars=nanodollars / _NANO,
        unpriced_requests=unpriced,
    )


def _day(stored_time: int) -> str:
    return clock.to_datetime(stored_time).date().isoformat()


def _encode_groups(groups: Iterable[str]) -> str:
    return to_json(sorted(set(map(storable, groups))))
