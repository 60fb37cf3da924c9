"""`vagus usage`: calls, tokens and cost."""

from datetime import date
from typing import Annotated

from cyclopts import Parameter

from vagus.cli.common import AsJson, ConfigFile
from vagus.cli.output import note, print_json, print_table
from vagus.cli.store import open_store
from vagus.store.usage import Dimension, UsageRow, days_to_sum, parse_dimensions

Day = Annotated[date | None, Parameter(help="A day in UTC, such as 2026-03-31.")]


async def usage(
    *,
    by: Annotated[
        str, Parameter(help="Any of person, group, server, model and day, with commas (person).")
    ] = "person",
    since: Day = None,
    until: Day = None,
    json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    dimensions = parse_dimensions(by)
    since, until = days_to_sum(since, until)
    async with open_store(config) as store:
        await store.usage.count_calls()
        rows = await store.usage.totals(dimensions, since, until)
    if json:
        print_json(rows)
        return
    if rows:
        heading = (*map(str.upper, dimensions), "CALLS", "REFUSED", "REQUESTS", "TOKENS", "DOLLARS")
        print_table([heading, *(_cells(row, dimensions) for row in rows)])
    note(f"From {since} to {until}." if rows else f"Nothing was used from {since} to {until}.")
    if any(row.unpriced_requests for row in rows):
        note("+ leaves out the requests to models whose price is not known.")


def _cells(row: UsageRow, dimensions: list[Dimension]) -> tuple[str, ...]:
    names = [(each == "person" and row.display) or getattr(row, each) or "-" for each in dimensions]
    counts = [f"{each:,}" for each in (row.calls, row.refused, row.requests, row.tokens)]
    return (*names, *counts, f"{row.dollars:.4f}{'+' if row.unpriced_requests else ''}")
