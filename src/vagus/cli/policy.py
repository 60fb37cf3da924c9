"""`vagus policy`: why a call is allowed or not, and the approvals that are remembered."""

from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated

import msgspec
from cyclopts import App, Parameter

from vagus.cli.common import AsJson, ConfigFile, open_host
from vagus.cli.output import note, say, say_json, say_table
from vagus.cli.store import local_time, open_store
from vagus.cli.tools import parse_arguments
from vagus.errors import VagusError
from vagus.guard.caller import Caller, Route
from vagus.guard.taint import TaintTracker
from vagus.hub.filtered import is_hidden
from vagus.sources.primitive import Kind, Primitive
from vagus.store.approvals import RememberedApproval

_ROUTES: dict[Route, str] = {
    "agent": "At the start of a run",
    "direct": "By `vagus call` or the gateway",
    "open": "By the gateway over HTTP with no auth",
}

OneCaller = Annotated[str | None, Parameter(help="Only this caller's.")]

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
        who = partial(Caller, name=caller, groups=groups)
        primitive = (await host.catalog.find(kind, tool, _is_listed, lenient=True)).primitive
        decisions = {
            route: await host.guard.decide(
                who(route=route), primitive, parsed, TaintTracker() if route == "agent" else None
            )
            for route in _ROUTES
        }
        rules = host.guard.explain_rules(who(), primitive, parsed)
        mask = host.config.secrets.mask

    if json:
        say_json(mask(msgspec.to_builtins({"tool": primitive.id, **decisions, "rules": rules})))
        return
    agreed = len(set(decisions.values())) == 1
    for route, decision in list(decisions.items())[: 1 if agreed else None]:
        scope = primitive.id if agreed else _ROUTES[route]
        say(mask(f"{scope}: {decision.action}\n  {decision.reason}"))
    if rules:
        say("\nThe rules that name it:")
        say_table([("", verdict, mask(rule)) for rule, verdict in rules.items()])


@policy.command
async def approvals(
    *, caller: OneCaller = None, json: AsJson = False, config: ConfigFile = None
) -> None:
    """List the approvals that are remembered."""
    async with open_store(config) as store:
        granted = await store.approvals.granted(caller)
    if json:
        say_json(granted)
    elif granted:
        rows = [
            (it.id, it.subject.caller, local_time(it.created), it.subject.kind, _name(it))
            for it in granted
        ]
        say_table([("ID", "CALLER", "SINCE", "KIND", "NAME"), *rows])
    else:
        note('No approval is remembered. Answering "always" to a question adds one.')


@policy.command
async def revoke(
    which: Annotated[str, Parameter(help="An id, a SERVER__NAME, or a glob such as 'git__*'.")],
    /,
    *,
    caller: OneCaller = None,
    config: ConfigFile = None,
) -> None:
    """Forget remembered approvals, so that Vagus asks again."""
    async with open_store(config) as store:
        chosen = [
            it
            for it in await store.approvals.granted(caller)
            if which in (it.id, _name(it), it.subject.name) or fnmatchcase(_name(it), which)
        ]
        if not chosen:
            raise VagusError(f'No approval matches "{which}". `vagus policy approvals` lists them.')
        for approval in chosen:
            await store.approvals.revoke(approval.subject)
            note(f"Revoked {_name(approval)} for {approval.subject.caller}.")


def _is_listed(primitive: Primitive) -> bool:
    return not is_hidden(primitive.definition)


def _name(approval: RememberedApproval) -> str:
    return f"{approval.subject.server}__{approval.subject.name}"
