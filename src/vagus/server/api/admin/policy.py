"""`/v1/admin`: rules with their dry run, limits and budgets. The config file's are read-only."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from vagus.config.policy import Action, Budget, Limit, Rule
from vagus.config.sections import Issuer
from vagus.config.settings import Config
from vagus.guard.budgets import Spending, period_of, spending
from vagus.guard.dry_run import judge
from vagus.guard.rules import Rules
from vagus.protocol.result import Json
from vagus.server.api.admin.gate import set_in_file
from vagus.server.api.endpoints import Endpoints
from vagus.server.api.request import ApiRequest
from vagus.server.http import HttpError
from vagus.store.calls import Call, Filter
from vagus.store.settings import SettingKind

endpoints = Endpoints()

MAX_LISTED_CHANGES = 200

_PAGE_SIZE = 200
_FILE_PREFIX = "policy."  # the ids of the file's own begin so, as in `policy.rules[0]`

SettingId = Annotated[str, Meta(pattern=r"^[\w.\[\]-]{1,100}$(?!\n)")]
Origin = Literal["file", "api"]
Setting = TypeVar("Setting", Rule, Limit, Budget)


class RuleEntry(Struct):
    id: str
    source: Origin
    rule: Json


class RuleList(Struct):
    default: Action | None
    rules: list[RuleEntry]


class LimitEntry(Struct):
    id: str
    source: Origin
    limit: Json


class LimitList(Struct):
    limits: list[LimitEntry]


class BudgetEntry(Struct):
    id: str
    source: Origin
    budget: Json
    resets: date
    spent: list[Spending]


class BudgetList(Struct):
    budgets: list[BudgetEntry]


class RuleProposal(Struct, forbid_unknown_fields=True):
    put: Annotated[dict[SettingId, Rule], Meta(max_length=200)] = field(default_factory=dict)
    delete: tuple[SettingId, ...] = ()
    hours: Annotated[int, Meta(ge=1, le=24 * 366)] = 24
    limit: Annotated[int, Meta(ge=1, le=20_000)] = 1000  # of the newest records


class ChangedDecision(Struct, kw_only=True):
    seq: int
    time: datetime
    caller: str
    tool: str
    arguments: Any
    before: Action  # by the rules as they are now
    after: Action
    rule: str
    doubt: str | None


class DryRunReport(Struct):
    examined: int = 0
    changed: int = 0
    uncertain: int = 0  # calls whose record lacks something that a rule looks at
    complete: bool = True  # false: `limit` ended it before `hours` did
    changes: list[ChangedDecision] = []


@endpoints.add("GET", "/v1/admin/rules")
async def list_rules(request: ApiRequest) -> RuleList:
    """List the rules of the config file, and those that admins have added."""
    config = await _current_config(request)
    entries = _entries("rule", config.policy.rules, config.stored.rules)
    return RuleList(config.policy.default, [RuleEntry(*each[:3]) for each in entries])


@endpoints.add("POST", "/v1/admin/rules/dry-run")
async def dry_run_rules(request: ApiRequest, body: RuleProposal) -> DryRunReport:
    """Say which recent calls a change of rules would decide otherwise. Nothing is changed."""
    config = await _current_config(request)
    stored = config.stored.rules
    for id in (*body.put, *body.delete):
        _require_writable("rule", id, None if id in body.put else stored)
    kept = {id: rule for id, rule in stored.items() if id not in body.delete}
    before, after = Rules(config.policy, "", stored), Rules(config.policy, "", kept | body.put)

    report, last, left = DryRunReport(), None, body.limit
    recent = Filter(since=datetime.now(UTC) - timedelta(hours=body.hours))
    audit = request.host.store.audit
    while left and (calls := await audit.page(recent, before=last, limit=min(left, _PAGE_SIZE))):
        await asyncio.to_thread(_compare, report, calls, before, after, _has_aliases(config))
        last, left = calls[-1].seq, left - len(calls)
    report.complete = bool(left) or not await audit.page(recent, before=last, limit=1)
    return report


@endpoints.add("PUT", "/v1/admin/rules/{id}")
async def put_rule(request: ApiRequest, id: SettingId, body: Rule) -> Json:
    """Add or replace a rule. It cannot overrule a stricter one in the config file."""
    return await _put(request, "rule", id, body)


@endpoints.add("DELETE", "/v1/admin/rules/{id}")
async def delete_rule(request: ApiRequest, id: SettingId) -> Json:
    """Remove a rule that an admin added."""
    return await _delete(request, "rule", id, (await _current_config(request)).stored.rules)


@endpoints.add("GET", "/v1/admin/limits")
async def list_limits(request: ApiRequest) -> LimitList:
    """List the limits on calls."""
    config = await _current_config(request)
    entries = _entries("limit", config.policy.limits, config.stored.limits)
    return LimitList([LimitEntry(*each[:3]) for each in entries])


@endpoints.add("PUT", "/v1/admin/limits/{id}")
async def put_limit(request: ApiRequest, id: SettingId, body: Limit) -> Json:
    """Add or replace a limit on calls."""
    return await _put(request, "limit", id, body)


@endpoints.add("DELETE", "/v1/admin/limits/{id}")
async def delete_limit(request: ApiRequest, id: SettingId) -> Json:
    """Remove a limit that an admin added."""
    return await _delete(request, "limit", id, (await _current_config(request)).stored.limits)


@endpoints.add("GET", "/v1/admin/budgets")
async def list_budgets(request: ApiRequest) -> BudgetList:
    """List the budgets, with what has been spent of each in its current period."""
    config, ledger = await _current_config(request), request.host.store.usage
    today, budgets = datetime.now(UTC).date(), []
    for id, source, shown, budget in _entries(
        "budget", config.policy.budgets, config.stored.budgets
    ):
        spent = await spending(ledger, budget, has_aliases=_has_aliases(config))
        budgets.append(BudgetEntry(id, source, shown, period_of(budget, today)[1], spent))
    return BudgetList(budgets)


@endpoints.add("PUT", "/v1/admin/budgets/{id}")
async def put_budget(request: ApiRequest, id: SettingId, body: Budget) -> Json:
    """Add or replace a budget for a person or a group."""
    return await _put(request, "budget", id, body)


@endpoints.add("DELETE", "/v1/admin/budgets/{id}")
async def delete_budget(request: ApiRequest, id: SettingId) -> Json:
    """Remove a budget that an admin added."""
    return await _delete(request, "budget", id, (await _current_config(request)).stored.budgets)


async def _current_config(request: ApiRequest) -> Config:
    """Return the config, with a change that another replica has made a moment ago."""
    await request.host.apply_stored_settings()
    return request.host.config


async def _put(request: ApiRequest, kind: SettingKind, id: str, value: Setting) -> Json:
    async with request.recording(f"put_{kind}", {"id": id, kind: _stated(value)}):
        _require_writable(kind, id, None)
        await request.host.store.settings.put(kind, id, value)
    await request.host.apply_stored_settings()
    return {}


async def _delete(
    request: ApiRequest, kind: SettingKind, id: str, stored: Mapping[str, Setting]
) -> Json:
    details = {"id": id, kind: _stated(stored[id]) if id in stored else None}
    async with request.recording(f"delete_{kind}", details):
        _require_writable(kind, id, stored)
        await request.host.store.settings.delete(kind, id)
    await request.host.apply_stored_settings()
    return {}


def _require_writable(kind: SettingKind, id: str, among: Mapping[str, object] | None) -> None:
    if id.startswith(_FILE_PREFIX):
        raise set_in_file(id)
    if among is not None and id not in among:
        raise HttpError(404, f'No {kind} has the id "{id}".')


def _entries(
    kind: SettingKind, in_file: Sequence[Setting], stored: Mapping[str, Setting]
) -> Iterator[tuple[str, Origin, Json, Setting]]:
    for index, value in enumerate(in_file):
        yield f"{_FILE_PREFIX}{kind}s[{index}]", "file", _stated(value), value
    for id, value in stored.items():
        yield id, "api", _stated(value), value


def _stated(value: Rule | Limit | Budget) -> Json:
    """Return a setting as a config file would have it, without the keys that say nothing."""
    silent = {"approver": "caller", "provenance": True, "each": False}
    return {
        key: item
        for key, item in msgspec.to_builtins(value).items()
        if item not in (None, (), []) and item != silent.get(key)
    }


def _has_aliases(config: Config) -> bool:
    return isinstance(config.gateway.auth, Issuer) and bool(config.gateway.auth.name_claim)


def _compare(
    report: DryRunReport, calls: list[Call], before: Rules, after: Rules, has_aliases: bool
) -> None:
    for call in calls:
        old, new = (judge(rules, call, has_aliases=has_aliases) for rules in (before, after))
        if old is None or new is None:
            continue
        doubt, changed = new.doubt or old.doubt, old.action != new.action
        report.examined += 1
        report.changed += changed
        report.uncertain += bool(doubt)
        if changed or new.doubt != old.doubt:
            report.changes.append(
                ChangedDecision(
                    seq=call.seq,
                    time=call.time,
                    caller=call.display or call.caller,
                    tool=call.tool,
                    arguments=call.arguments,
                    before=old.action,
                    after=new.action,
                    rule=new.rule,
                    doubt=doubt or None,
                )
            )
    report.changes.sort(key=lambda each: each.before == each.after)  # the sure ones first
    del report.changes[MAX_LISTED_CHANGES:]
