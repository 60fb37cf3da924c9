"""A policy's rules, compiled, and the decision that they give for a call. No I/O."""

from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec import Struct

from vagus.config.policy import Action, Policy, Rule, compile_when
from vagus.guard.caller import Caller
from vagus.guard.matching import CallerMatcher, full_names, glob, has_parent_segment, normalize_uri
from vagus.guard.taint import TaintTracker
from vagus.protocol.result import Json
from vagus.sources.primitive import Kind, Primitive

_CACHE_SIZE = 16_384  # pairs of a caller and a tool whose rules are cached
YES_ADVICE = " --yes would answer."  # which is no use to a gateway's client
_WORDING = {"allow": "allows it", "ask": "asks about it", "deny": "denies it"}


class Decision(Struct, frozen=True):
    """The guard's answer for one call: allow, ask or deny, and why."""

    action: Action
    reason: str  # a sentence for the caller, which says what would change the answer
    rule: str  # what decided, for the audit log
    firm: bool = False  # a question that only a person answers: not `--yes`, and not for good
    approver: Literal["caller", "admin"] = "caller"
    # Of the provenance check's question: what a yes approves for this tool's later calls, and the
    # folder that an answer may cover.
    destinations: tuple[str, ...] = ()
    folder: str = ""
    checked: bool = False  # the provenance check applies, and so wants to know what files change


class ConditionFailed(Exception):
    """A rule's `when` could not be evaluated to true or false."""


class Condition:
    """A rule's `when`: a compiled CEL expression."""

    def __init__(self, source: str) -> None:
        import cel
        from cel.stdlib import STDLIB_FUNCTIONS

        self._program = compile_when(source)
        self._context = cel.Context
        # Extensions such as lowerAscii(). Each costs time on every call, so only those it uses.
        used = set(self._program.functions()) - {"contains"}
        self._functions: dict[str, Callable[..., Any]] = {
            name: function for name, function in STDLIB_FUNCTIONS.items() if name in used
        }

    def holds(self, caller: Caller, primitive: Primitive, arguments: Json) -> bool:
        """Evaluate the expression for one call, or raise ConditionFailed."""
        variables = {
            "args": arguments,
            "name": primitive.name,
            "server": primitive.server,
            "caller": {"name": caller.name, "names": caller.names, "groups": caller.groups},
        }
        try:
            value = self._program.execute(self._context(variables, self._functions))
        except KeyError as error:
            raise ConditionFailed(f"the call has no {error}") from error
        except Exception as error:  # the library raises whichever built-in error is nearest
            raise ConditionFailed(str(error).partition(". ")[0][:200]) from error
        if not isinstance(value, bool):
            raise ConditionFailed("it gave neither true nor false")
        return value


class CompiledRule:
    """One rule of a policy, with its patterns and condition compiled."""

    def __init__(self, rule: Rule, label: str) -> None:
        self.rule = rule
        self.label = label
        self.kind: Kind = "tool" if rule.tool else "prompt" if rule.prompt else "resource"
        self.pattern = rule.tool or rule.prompt or rule.resource or ""
        self.glob = glob(self.pattern)
        self.who = CallerMatcher(rule.who)
        self.condition = None if rule.when is None else Condition(rule.when)
        self.conditional = bool(self.condition or rule.unless_after)
        self.prerequisites = {pattern: glob(pattern) for pattern in rule.unless_after}
        self.text = f"{label} {_summary(rule)}"
        admin = rule.approver == "admin"
        reason = f"{self.text} {_WORDING[rule.action]}."
        if rule.action == "ask":
            reason += " An admin must approve." if admin else YES_ADVICE
        self.decision = Decision(rule.action, reason, self.text, admin, rule.approver)

    def covers(self, kind: Kind, server: str, name: str, full_name: str) -> bool:
        """Return whether the rule's pattern matches a tool, prompt or resource."""
        # A plain rule on `crm__*` is about all that the server offers.
        if self.kind != kind and (self.kind != "tool" or self.conditional):
            return False
        if kind != "resource":
            return bool(self.glob(full_name) or self.glob(f"{server}__{name}"))
        # Another spelling of a URI neither escapes a restriction nor stretches a permission.
        if self.rule.action == "allow":
            spellings = [] if has_parent_segment(name) else [name]
        else:
            spellings = [name, normalize_uri(name)]
        prefixes = (f"{server}__", f"{server}+", "") if self.kind == kind else (f"{server}__",)
        return any(self.glob(prefix + uri) for prefix in prefixes for uri in spellings)

    def decide(
        self, caller: Caller, primitive: Primitive, arguments: Json, taint: TaintTracker | None
    ) -> Decision | None:
        """Return the rule's decision for a call, or None if its conditions do not hold."""
        try:
            if self.condition and not self.condition.holds(caller, primitive, arguments):
                return None
        except ConditionFailed as error:
            reason = f'The "when" of {self.text} failed, which denies the call: {error}.'
            return Decision("deny", reason, self.text)
        if not self.prerequisites:
            return self.decision
        if taint is None:
            return None
        missing = [
            name
            for name, matches in self.prerequisites.items()
            if not any(map(matches, taint.succeeded))
        ]
        if not missing:
            return None
        reason = f"{' and '.join(missing)} must succeed first in this run ({self.label})."
        return msgspec.structs.replace(self.decision, reason=reason)

    def explain(self, caller: Caller, primitive: Primitive, arguments: Json) -> str:
        """Say whether the rule applies to a call, in words for the user."""
        if not self.who.includes(caller.names, caller.groups):
            return "is for other callers"
        decision = self.decide(caller, primitive, arguments, TaintTracker())
        return "applies" if decision else '"when" is false'


class Ruling(Struct, frozen=True):
    """What a policy's rules say of one call, before its default is considered."""

    decision: Decision | None  # of the strictest rule that applies
    exempt: bool  # from the provenance check


class _Selection(Struct, frozen=True):
    """The rules that could decide for one caller and primitive, whatever the arguments."""

    rules: tuple[CompiledRule, ...]
    denied: bool  # by a rule with no condition
    omitted: bool  # the default is to deny, and no rule could say otherwise
    ruling: Ruling | None  # for every call, if there are rules and none has a condition


class Rules:
    """The compiled rules and the default of one policy."""

    def __init__(
        self, policy: Policy, prefix: str = "", stored: Mapping[str, Rule] | None = None
    ) -> None:
        self.rules = [
            CompiledRule(rule, f"{prefix}policy.rules[{index}]")
            for index, rule in enumerate(policy.rules)
        ]
        self.rules += [CompiledRule(rule, f"rules/{id}") for id, rule in (stored or {}).items()]
        self.default = policy.default and _default_decision(
            policy.default, f"{prefix}policy.default"
        )
        self._select_cached = lru_cache(_CACHE_SIZE)(self._select)

    def _selection_for(self, caller: Caller, primitive: Primitive) -> _Selection:
        # URIs are unbounded in number, so a resource's selection is not cached.
        select = self._select if primitive.kind == "resource" else self._select_cached
        return select(
            primitive.kind,
            primitive.server,
            primitive.name,
            primitive.id,
            caller.names,
            caller.groups,
        )

    def evaluate(
        self, caller: Caller, primitive: Primitive, arguments: Json, taint: TaintTracker | None
    ) -> Ruling:
        """Apply the rules to a call. The strictest wins, and `--allow` counts if none applies."""
        selection = self._selection_for(caller, primitive)
        if selection.ruling:
            return selection.ruling
        decided = [
            (each, decision)
            for each in selection.rules
            if (decision := each.decide(caller, primitive, arguments, taint))
        ]
        return _strictest(decided) or Ruling(_allowed_by_flag(caller, primitive), False)

    def default_for(self, primitive: Primitive) -> Decision | None:
        """Return the policy's default, which does not cover Vagus's own tools."""
        return None if primitive.is_own or primitive.is_link else self.default

    def always_denies(
        self, caller: Caller, primitive: Primitive
    ) -> Literal["by rule", "by default"] | None:
        """Return how the primitive is denied whatever the arguments, or None if it is not."""
        selection = self._selection_for(caller, primitive)
        if selection.denied:
            return "by rule"
        is_omitted = selection.omitted and self.default_for(primitive)
        return "by default" if is_omitted and not _allowed_by_flag(caller, primitive) else None

    def unmatched_rule_warnings(
        self, primitives: Iterable[Primitive], unknown: tuple[str, ...]
    ) -> list[str]:
        """Return a warning for each tool pattern that matches none of these primitives.

        `unknown` holds the prefixes of servers whose tools could not be listed.
        """
        names = {name for primitive in primitives for name in full_names(primitive)}
        return [
            f'{each.label}: "{pattern}" matches no tool.{_suggestion(pattern, names)}'
            for each in self.rules
            if each.kind == "tool"
            for pattern, matches in {each.pattern: each.glob, **each.prerequisites}.items()
            if not pattern.startswith(unknown) and not any(map(matches, names))
        ]

    def _select(
        self,
        kind: Kind,
        server: str,
        name: str,
        full_name: str,
        who: tuple[str, ...],
        groups: tuple[str, ...],
    ) -> _Selection:
        # Of rules with no condition that say the same, the first stands for all.
        distinct: dict[object, CompiledRule] = {}
        for each in self.rules:
            if each.covers(kind, server, name, full_name) and each.who.includes(who, groups):
                effect = (each.rule.action, each.rule.approver, each.rule.provenance)
                distinct.setdefault(each if each.conditional else effect, each)
        rules = tuple(distinct.values())
        denials = [each for each in rules if each.rule.action == "deny"]
        denies_by_default = self.default is not None and self.default.action == "deny"
        denied = any(not each.conditional for each in denials)
        omitted = denies_by_default and len(denials) == len(rules)
        if any(each.conditional for each in rules):
            return _Selection(rules, denied, omitted, None)
        ruling = _strictest([(each, each.decision) for each in rules])
        return _Selection(rules, denied, omitted, ruling)


def _strictest(decided: list[tuple[CompiledRule, Decision]]) -> Ruling | None:
    """Return the ruling of the rules that apply to a call, or None if there are none."""
    if not decided:
        return None
    strictest = max((decision for _, decision in decided), key=_strictness)
    return Ruling(strictest, exempt=not all(each.rule.provenance for each, _ in decided))


def stricter(first: Decision | None, second: Decision) -> Decision:
    """Return the stricter of two decisions, or the first if they are equally strict."""
    return first if first and _strictness(first) >= _strictness(second) else second


def _strictness(decision: Decision) -> int:
    return 3 if decision.action == "deny" else (decision.action == "ask") + decision.firm


def _allowed_by_flag(caller: Caller, primitive: Primitive) -> Decision | None:
    """Return an allow decision if one of the caller's `--allow` globs matches."""
    for pattern in caller.allow:
        if any(map(glob(pattern), full_names(primitive))):
            return Decision("allow", f"--allow {pattern} allows it.", f"--allow {pattern}")
    return None


def _default_decision(action: Action, label: str) -> Decision:
    reason = f'No rule covers it, and {label} is "{action}".'
    if action != "allow":
        reason += " An allow rule or --allow would permit it."
    return Decision(action, reason, label)


def _summary(rule: Rule) -> str:
    target = rule.tool or rule.prompt or rule.resource
    return f"({rule.action} {target}{f' when {rule.when}' if rule.when else ''})"


def _suggestion(pattern: str, names: set[str]) -> str:
    unprefixed = sorted(name for name in names if name.endswith(f"__{pattern}"))
    near = unprefixed or get_close_matches(pattern.lower(), names, n=1)
    return f' Did you mean "{near[0]}"?' if near else " Rules name tools as SERVER__NAME."
