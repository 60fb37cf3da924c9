"""`/v1/audit`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from msgspec import Meta, Struct

from vagus.store.calls import Call, Filter, Period
from vagus.web.endpoints import Endpoints, Name, PageSize, Position
from vagus.web.visitor import Visitor

endpoints = Endpoints()

PERIODS = 48

Hours = Annotated[int, Meta(ge=1, le=24 * 3660)]


class CallPage(Struct):
    calls: list[Call]


class Totals(Struct):
    since: datetime
    seconds: float  # the length of each period
    periods: list[Period]  # only those that have calls


@endpoints.add("GET", "/v1/audit")
async def list_calls(
    visitor: Visitor,
    caller: Name | None = None,
    tool: Name | None = None,
    decision: Name | None = None,
    outcome: Name | None = None,
    run: Name | None = None,
    hours: Hours | None = None,
    before: Position | None = None,
    limit: PageSize = 50,
) -> CallPage:
    """List calls, newest first. `tool` may hold `*`, and `before` is the last `seq` seen."""
    wanted = _filter(visitor, hours, caller, tool=tool, decision=decision, outcome=outcome, run=run)
    return CallPage(await visitor.site.host.store.audit.page(wanted, before=before, limit=limit))


@endpoints.add("GET", "/v1/audit/totals")
async def count_calls(
    visitor: Visitor,
    caller: Name | None = None,
    tool: Name | None = None,
    decision: Name | None = None,
    outcome: Name | None = None,
    run: Name | None = None,
    hours: Hours = 24,
) -> Totals:
    """Count the calls, the errors and the mean latency in 48 periods of the last `hours`."""
    wanted = _filter(visitor, hours, caller, tool=tool, decision=decision, outcome=outcome, run=run)
    length = timedelta(hours=hours) / PERIODS
    periods = await visitor.site.host.store.audit.periods(wanted, length)
    return Totals(_ago(hours), length.total_seconds(), periods)


def _filter(visitor: Visitor, hours: int | None, caller: str | None, **equal: str | None) -> Filter:
    if caller not in (None, visitor.caller.name):
        visitor.require_admin()
    since = _ago(hours) if hours else None
    return Filter(caller=caller or visitor.only, since=since, until=None, **equal)


def _ago(hours: int) -> datetime:
    return datetime.now(UTC) - timedelta(hours=hours)
