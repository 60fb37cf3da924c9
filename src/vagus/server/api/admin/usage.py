"""`/v1/admin/usage` and `/v1/usage`: calls, tokens and cost, for everyone or for oneself."""

from datetime import date

from msgspec import Struct

from vagus.server.api.endpoints import Endpoints, Name
from vagus.server.api.request import ApiRequest
from vagus.server.http import HttpError
from vagus.store.usage import UsageRow, days_to_sum, parse_dimensions

endpoints = Endpoints()

MAX_ROWS = 100_000


class UsageReport(Struct):
    since: date
    until: date
    rows: list[UsageRow]
    total: UsageRow  # in which a person counts once, however many groups they are in


@endpoints.add("GET", "/v1/admin/usage")
async def read_usage(
    request: ApiRequest,
    by: Name = "person",
    since: date | None = None,
    until: date | None = None,
    person: Name | None = None,
    group: Name | None = None,
) -> UsageReport:
    """Sum usage by any of person, group, server, model and day, separated by commas."""
    ledger, dimensions = request.host.store.usage, parse_dimensions(by)
    since, until = days_to_sum(since, until)
    await ledger.count_calls()
    rows = await ledger.totals(dimensions, since, until, person=person, group=group)
    if len(rows) > MAX_ROWS:
        raise HttpError(400, f"That is over the limit of {MAX_ROWS} rows. Ask for fewer days.")
    total = await ledger.totals([], since, until, person=person, group=group)
    return UsageReport(since, until, rows, total[0] if total else UsageRow())


@endpoints.add("GET", "/v1/usage")
async def read_own_usage(
    request: ApiRequest, by: Name = "day", since: date | None = None, until: date | None = None
) -> UsageReport:
    """Sum your own usage."""
    return await read_usage(request, by, since, until, request.caller.name)
