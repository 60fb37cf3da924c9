"""`/v1/audit`: list and count the calls in the audit log."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from msgspec import Meta, Struct

from vagus.server.api.endpoints import Endpoints, Name, PageSize, Position
from vagus.server.api.request import ApiRequest
from vagus.store.calls import Call, Filter, Period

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
    request: ApiRequest,
    caller: Name | None = None,
    tool: Name | None = None,
    decision: Name | None = None,
    outcome: Name | None = None,
    run: Name | None = None,
    kind: Name | None = None,
    hours: Hours | None = None,
    before: Position | None = None,
    limit: PageSize = 50,
) -> CallPage:
    """List calls, newest first. `tool` and `caller` may hold `*`. `before` is the last `seq`."""
    equal = {"decision": decision, "outcome": outcome, "run": run, "kind": kind}
    wanted = _filter(request, hours, caller, tool=tool, **equal)
    return CallPage(await request.host.store.audit.page(wanted, before=before, limit=limit))


@endpoints.add("GET", "/v1/audit/totals")
async def count_calls(
    request: ApiRequest,
    caller: Name | None = None,
    tool: Name | None = None,
    decision: Name | None = None,
    outcome: Name | None = None,
    run: Name | None = None,
    kind: Name | None = None,
    hours: Hours = 24,
) -> Totals:
    """Count the calls, the errors and the mean latency in 48 periods of the last `hours`."""
    equal = {"decision": decision, "outcome": outcome, "run": run, "kind": kind}
    wanted = _filter(request, hours, caller, tool=tool, **equal)
    length = timedelta(hours=hours) / PERIODS
    periods = await request.host.store.audit.periods(wanted, length)
    return Totals(_ago(hours), length.total_seconds(), periods)


def _filter(
    request: ApiRequest, hours: int | None, caller: str | None, **equal: str | None
) -> Filter:
    if caller not in (None, request.caller.name):
        request.require_auditor()
    since = _ago(hours) if hours else None
    if request.caller.is_auditor and caller and "*" in caller:
        return Filter(caller_like=caller, since=since, until=None, **equal)
    visible = None if request.caller.is_auditor else request.caller.name
    return Filter(caller=caller or visible, since=since, until=None, **equal)


def _ago(hours: int) -> datetime:
    return datetime.now(UTC) - timedelta(hours=hours)
