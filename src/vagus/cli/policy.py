"""`vagus policy`: why a call is allowed or not, and the approvals that are remembered."""

from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated

import msgspec
from cyclopts import App, Parameter

from vagus.cli.common import AsJson, ConfigFile, open_host
from vagus.cli.output import note, print_json, print_result, print_table
from vagus.cli.store import open_store
from vagus.cli.times import format_local_time
from vagus.cli.tools import parse_arguments
from vagus.errors import VagusError
from vagus.guard.caller import LOCAL_USER, Caller, Route
from vagus.guard.taint import TaintTracker
from vagus.hub.filtered import is_hidden
from vagus.sources.primitive import Kind, Primitive
from vagus.store.approvals import RememberedApproval

_ROUTE_LABELS: dict[Route, str] = {
    "agent": "At the start of a run",
    "direct": "By `vagus call` or the gateway",
    "open": "By the gateway over HTTP with no auth",
}

CallerFilter = Annotated[str | None, Parameter(help="Only this caller's.")]

policy = App(name="policy")


@policy.command
async def explain(
    tool: Annotated[str, Parameter(help="SERVER__NAME, or a resource's URI.")],
    arguments: Annotated[str, Parameter(help="A JSON object.")] = "{}",
    /,
    *,
    kind: Kind = "tool",
    caller: Annotated[str, Parameter(help="The name of a key or a user.")] = "user",
    group: Annotated[
        list[str] | None, Parameter(help="Default: the groups of the caller's key.")
    ] = None,
    json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Say which rule decides a call, and why. The call is not made."""
    parsed = await parse_arguments(arguments)
    async with open_host(config) as host:
        keys = await host.store.keys.issued()
        groups = tuple(group or next((key.groups for key in keys if key.name == caller), ()))
        caller_for = partial(Caller, name=caller, groups=groups)
        primitive = (await host.catalog.find(kind, tool, _is_listed, lenient=True)).primitive
        decisions = {
            route: await host.guard.decide(
                caller_for(route=route),
                primitive,
                parsed,
                TaintTracker() if route == "agent" else None,
            )
            for route in _ROUTE_LABELS
        }
        rules = host.guard.explain_rules(caller_for(), primitive, parsed)
        mask = host.config.secrets.mask

    if json:
        print_json(mask(msgspec.to_builtins({"tool": primitive.id, **decisions, "rules": rules})))
        return
    all_agree = len(set(decisions.values())) == 1
    for route, decision in list(decisions.items())[: 1 if all_agree else None]:
        label = primitive.id if all_agree else _ROUTE_LABELS[route]
        print_result(mask(f"{label}: {decision.action}\n  {decision.reason}"))
    if rules:
        print_result("\nThe rules that name it:")
        print_table([("", verdict, mask(rule)) for rule, verdict in rules.items()])


@policy.command
async def approvals(
    *, caller: CallerFilter = None, json: AsJson = False, config: ConfigFile = None
) -> None:
    """List the approvals that are remembered."""
    async with open_store(config) as store:
        granted = await store.approvals.granted(caller)
    if json:
        print_json(granted)
    elif granted:
        rows = [
            (
                each.id,
                each.subject.caller,
                format_local_time(each.created),
                each.subject.kind,
                _full_name(each),
            )
            for each in granted
        ]
        print_table([("ID", "CALLER", "SINCE", "KIND", "NAME"), *rows])
    else:
        note('No approval is remembered. Answering "always" to a request adds one.')


@policy.command
async def revoke(
    which: Annotated[str, Parameter(help="An id, a SERVER__NAME, or a glob such as 'git__*'.")],
    /,
    *,
    caller: CallerFilter = None,
    config: ConfigFile = None,
) -> None:
    """Forget remembered approvals, so that Vagus asks again."""
    async with open_store(config) as store:
        chosen = [
            each
            for each in await store.approvals.granted(caller)
            if which in (each.id, _full_name(each), each.subject.name)
            or fnmatchcase(_full_name(each), which)
        ]
        if not chosen:
            raise VagusError(f'No approval matches "{which}". `vagus policy approvals` lists them.')
        for approval in chosen:
            owner, details = approval.subject.caller, {"tool": _full_name(approval)}
            async with store.audit.recording(
                "revoke_approval", details | {"name": owner}, caller=LOCAL_USER, about=owner
            ):
                await store.approvals.revoke(approval.subject)
            note(f"Revoked {_full_name(approval)} for {approval.subject.caller}.")


def _is_listed(primitive: Primitive) -> bool:
    return not is_hidden(primitive.definition)


def _full_name(approval: RememberedApproval) -> str:
    return f"{approval.subject.server}__{approval.subject.name}"
