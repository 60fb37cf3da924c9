"""Measures what people and groups have spent on models against their budgets."""

from datetime import UTC, date, datetime, timedelta

from msgspec import Struct

from vagus.config.policy import Budget, split_who
from vagus.config.settings import Config
from vagus.guard.caller import Caller
from vagus.guard.matching import glob
from vagus.store.calls import ERASED
from vagus.store.usage import UsageLedger, UsageRow


class Spending(Struct, frozen=True):
    """What one person or group has used of a budget in its current period."""

    name: str
    display: str
    tokens: int
    dollars: float
    unpriced_requests: int
    exhausted: bool


def budgets_for(config: Config, caller: Caller) -> list[Budget]:
    """Return the budgets that a caller's runs count against."""
    in_folder = config.folder_policy.budgets if config.folder_policy else ()
    budgets = (*config.policy.budgets, *in_folder, *config.stored.budgets.values())
    return [budget for budget in budgets if _matching_names(budget, caller)]


async def exhausted_budget(ledger: UsageLedger, budgets: list[Budget], caller: Caller) -> str:
    """Say which budget stops this caller's runs, or return "" if none does."""
    today = datetime.now(UTC).date()
    for budget in budgets:
        start, resets = period_of(budget, today)
        if _is_pooled(budget):
            groups = _matching_names(budget, caller)
            rows = await ledger.totals(["group"], start, today, requests_only=True)
            rows = [row for row in rows if row.group in groups]
        else:
            rows = await ledger.totals([], start, today, person=caller.name, requests_only=True)
        for row in rows:
            if used := _used_up(budget, row):
                whose = f'The budget of the group "{row.group}"' if row.group else "Your budget"
                return (
                    f"{whose} for this {budget.period} is used up: {used}. It begins anew on "
                    f"{resets} (UTC). An admin can raise it."
                )
    return ""


async def spending(ledger: UsageLedger, budget: Budget, *, has_aliases: bool) -> list[Spending]:
    """List everyone who has used some of a budget in its current period, the most first.

    With `has_aliases`, the config may call people by their display names.
    """
    today = datetime.now(UTC).date()
    start, _ = period_of(budget, today)
    kind, pattern = split_who(budget.who)
    matches = glob(pattern)
    if _is_pooled(budget):
        rows = await ledger.totals(["group"], start, today, requests_only=True)
        rows = [row for row in rows if row.group and matches(row.group)]
    else:
        memberships = await ledger.totals(["person", "group"], start, today, requests_only=True)
        people = {
            row.person
            for row in memberships
            for name in (
                [row.group] if kind == "group" else [row.person, has_aliases and row.display]
            )
            if name and matches(name)
        }
        rows = await ledger.totals(["person"], start, today, requests_only=True)
        rows = [row for row in rows if row.person in people and row.person != ERASED]
    return [
        Spending(
            name=row.group or row.person or "",
            display=row.display or "",
            tokens=row.tokens,
            dollars=row.dollars,
            unpriced_requests=row.unpriced_requests,
            exhausted=bool(_used_up(budget, row)),
        )
        for row in sorted(rows, key=lambda row: (row.dollars, row.tokens), reverse=True)
    ]


def period_of(budget: Budget, today: date) -> tuple[date, date]:
    """Return the first day of the budget's current period, and the first day of the next."""
    if budget.period == "day":
        return today, today + timedelta(days=1)
    if budget.period == "week":
        monday = today - timedelta(days=today.weekday())
        return monday, monday + timedelta(days=7)
    first = today.replace(day=1)
    return first, (first + timedelta(days=31)).replace(day=1)


def _is_pooled(budget: Budget) -> bool:
    return split_who(budget.who)[0] == "group" and not budget.each


def _matching_names(budget: Budget, caller: Caller) -> list[str]:
    kind, pattern = split_who(budget.who)
    return list(filter(glob(pattern), caller.groups if kind == "group" else caller.names))


def _used_up(budget: Budget, row: UsageRow) -> str:
    if budget.dollars is not None and row.dollars >= budget.dollars:
        return f"{_money(row.dollars)} of {_money(budget.dollars)}"
    if budget.tokens is not None and row.tokens >= budget.tokens:
        return f"{row.tokens:,} of {budget.tokens:,} tokens"
    return ""


def _money(dollars: float) -> str:
    return f"${dollars:,.2f}" if dollars >= 0.1 else f"${dollars:.2g}"
