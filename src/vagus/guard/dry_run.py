"""Judges a recorded call by a set of rules, to show what a change of rules would do. No I/O."""

import re

import msgspec
from msgspec import Struct

from vagus.config.policy import Action
from vagus.config.secrets import MASK
from vagus.guard.caller import Caller
from vagus.guard.rules import Rules
from vagus.protocol.result import Json
from vagus.sources.primitive import OWN, Kind, Primitive
from vagus.store.calls import Call
from vagus.store.redaction import REDACTED

_OWN_SERVERS = ("agent", "vagus agent")
_ARGUMENT = re.compile(r"\bargs\b(?:\.(\w++)(?!\s*\())?")  # with no name, it may read any


class RuleVerdict(Struct, frozen=True):
    action: Action
    rule: str
    doubt: str = ""  # what the record lacks to be sure


def judge(rules: Rules, call: Call, *, has_aliases: bool) -> RuleVerdict | None:
    """Return what the rules say of a call, or None if it never came before any rules."""
    primitive = _primitive(call)
    if primitive is None:
        return None
    alias = call.display if has_aliases else ""
    caller = Caller(name=call.caller, groups=call.groups, alias=alias)
    decision = rules.evaluate(caller, primitive, call.arguments, None).decision
    doubt = _doubt(rules, call, caller, primitive)
    if decision and (decision.action == "deny" or decision.firm):
        return RuleVerdict(decision.action, decision.rule, doubt)
    if call.rule == "remembered approval" or (not decision and call.rule.startswith("--allow")):
        return RuleVerdict("allow", call.rule, doubt)
    if decision := decision or rules.default_for(primitive):
        return RuleVerdict(decision.action, decision.rule, doubt)
    if call.rule == "no auth":
        return RuleVerdict("deny", call.rule, doubt)
    if not call.run or primitive.is_own or call.kind != "tool" or call.rule == "read-only":
        return RuleVerdict("allow", "no rule", doubt)
    if call.rule != "no rule":
        doubt = doubt or "With no rule, a run asks unless the tool is trusted to only read."
    return RuleVerdict("ask", "no rule", doubt)


def _doubt(rules: Rules, call: Call, caller: Caller, primitive: Primitive) -> str:
    for each in rules.rules:
        if not each.covers(primitive.kind, primitive.server, primitive.name, primitive.id):
            continue
        if not call.server and (each.rule.who or each.condition):
            return "This record is of an older format, which lacks the caller's groups."
        if not each.who.includes(caller.names, caller.groups):
            continue
        if each.prerequisites and call.run:
            return "The rule depends on what the run had done before."
        if each.rule.when and _reads_what_is_missing(each.rule.when, call.arguments):
            return "The rule reads an argument that the record lacks."
    return ""


def _reads_what_is_missing(condition: str, arguments: Json) -> bool:
    is_cut = "vagus/start" in arguments or "vagus/unreadable" in arguments
    for name in _ARGUMENT.findall(condition):
        recorded = msgspec.json.encode(arguments.get(name) if name else arguments).decode()
        if is_cut or REDACTED in recorded or MASK in recorded:
            return True
    return False


def _primitive(call: Call) -> Primitive | None:
    """Rebuild as much of the call's tool, prompt or resource as rules look at."""
    kinds: dict[str, Kind] = {"tool": "tool", "prompt": "prompt", "resource": "resource"}
    server = call.server or call.tool.partition("__")[0]  # format 1 has only the full name
    if call.kind not in kinds or call.erased or not call.rule:
        return None
    name = call.tool.removeprefix(f"{server}__")
    return Primitive(
        kind=kinds[call.kind],
        server=server,
        name=name,
        id=call.tool,
        definition={"_meta": {OWN: server in _OWN_SERVERS}},
        fingerprint="",
        bundled=False,
        trusted=False,
        pinned=False,
        claims_read_only=False,
        read_only=False,
        repeatable=False,
        outside=False,
    )
