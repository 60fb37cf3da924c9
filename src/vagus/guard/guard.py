"""Allow, ask or deny. The first of these that applies decides:

1. A deny rule, a `when` that fails, a profile that leaves the tool out, or a withheld definition.
2. A destination that outside content may have chosen, or a rule that wants an admin.
3. A remembered approval.
4. An ask rule, then an allow rule, then the default.
5. With no default: what the caller's route implies.

Only rules decide about Vagus's own tools, such as `read_workspace`. A default of "ask" would
otherwise ask about every page of a long result.
"""

from collections.abc import Sequence
from typing import Literal, Self

from msgspec.structs import replace

from vagus.config.settings import Config
from vagus.guard import provenance
from vagus.guard.caller import Caller
from vagus.guard.definitions import PinnedDefinitions, escape_hidden_characters
from vagus.guard.limits import Limits, Release
from vagus.guard.matching import full_names, glob
from vagus.guard.rules import Decision, Rules, stricter
from vagus.guard.taint import TaintTracker
from vagus.protocol.result import Json
from vagus.sources.primitive import Primitive
from vagus.store.approvals import Subject
from vagus.store.store import Store

_REMEMBERED = Decision("allow", "An approval is remembered for it.", "remembered approval")
_READ_ONLY = Decision("allow", "No rule covers it, and it is trusted to only read.", "read-only")
_DIRECT = Decision("allow", "No rule covers it, and the caller chose it directly.", "direct call")
_OWN = Decision("allow", "No rule covers it, and it reaches no server by itself.", "own tool")
_UNPROFILED = Decision("deny", "It is not among the tools of this profile.", "profile")


class Guard:
    def __init__(self, config: Config, store: Store) -> None:
        self._approvals = store.approvals
        self._approved: set[Subject] = set()  # only to list what a default of deny would hide
        self._pins = PinnedDefinitions(store.definitions, config.secrets)
        self._limits = Limits(config.cluster.valkey)
        self._tools: dict[str, Sequence[Primitive]] = {}  # by server, as last reviewed
        self._revealed: dict[tuple[str, str], Json] = {}  # by server and fingerprint
        self.mask = config.secrets.mask
        self.changes = self._pins.changes
        self.accept = self._pins.accept
        self.reload(config)

    @classmethod
    async def open(cls, config: Config, store: Store) -> Self:
        guard = cls(config, store)
        await guard.refresh()
        return guard

    def reload(self, config: Config) -> None:
        """Raise ConfigError, and change nothing, if a rate needs a Valkey that is misconfigured."""
        policies = {"": config.policy}
        if config.folder_policy:
            policies["the folder's "] = config.folder_policy
        rules = [Rules(policy, prefix) for prefix, policy in policies.items()]
        self._limits.follow(policies.values())
        self._config = config
        self._all_rules = rules
        self._rules, *self._folder_rules = rules

    async def refresh(self) -> None:
        """Catch up with what other processes have trusted or approved, for `shows`."""
        await self._pins.refresh()
        if any(rules.default and rules.default.action == "deny" for rules in self._all_rules):
            self._approved = {each.subject for each in await self._approvals.granted()}

    async def close(self) -> None:
        await self._limits.close()

    # Calls

    async def decide(
        self,
        caller: Caller,
        primitive: Primitive,
        arguments: Json,
        taint: TaintTracker | None = None,
    ) -> Decision:
        if caller.profiles and not _in_profiles(caller, primitive):
            return _UNPROFILED
        if self._pins.withholds(primitive):
            return _withheld(primitive)

        ruling = self._rules.rule(caller, primitive, arguments, taint)
        decision = ruling.decision or self._rules.default_for(primitive)
        decision = decision or _implied(caller, primitive)
        rulings = [ruling]
        for rules in self._folder_rules:  # they can only tighten
            rulings.append(rules.rule(caller, primitive, arguments, taint))
            if theirs := rulings[-1].decision or rules.default_for(primitive):
                decision = stricter(decision, theirs)
        if decision.action != "allow":
            ruled = [each.decision for each in rulings if each.decision]
            if denial := next((each for each in ruled if each.action == "deny"), None):
                return denial
            if not any(each.firm for each in ruled) and await self._holds(caller, primitive):
                decision = _REMEMBERED
        if decision.action == "deny":
            return decision
        doubt = None
        if (
            taint
            and taint.exposed_by
            and not (ruling.exempt or primitive.is_program or primitive.is_own)
        ):
            doubt = provenance.check_provenance(primitive, arguments, taint, self._config.folder)
        if doubt and decision.firm:
            return replace(decision, reason=f"{decision.reason} {doubt.reason}")
        return doubt or _insisted(primitive, decision)

    def consulted(self, caller: Caller, primitive: Primitive, arguments: Json) -> dict[str, str]:
        """Each rule that names the offer, and what it says of this call at the start of a run."""
        return {
            rule.text: rule.verdict(caller, primitive, arguments)
            for rules in self._all_rules
            for rule in rules.rules
            if rule.covers(primitive.kind, primitive.server, primitive.name, primitive.id)
        }

    async def admit(self, caller: Caller, primitive: Primitive) -> Release | None:
        """Count a call against its limits, or raise Limited."""
        return None if primitive.is_program else await self._limits.admit(caller, primitive)

    async def remember(
        self, caller: Caller, primitive: Primitive, how: Literal["always", "read_only"]
    ) -> None:
        """With "read_only": each tool of its server that claims to be, as it is now defined."""
        primitives = [primitive]
        if how == "read_only":
            primitives = [
                each for each in self._tools.get(primitive.server, ()) if each.claims_read_only
            ]
        for each in primitives if caller.route != "open" else ():
            await self._approvals.grant(_subject(caller, each), _fingerprint(each))

    async def _holds(self, caller: Caller, primitive: Primitive) -> bool:
        if caller.route == "open":  # nobody knows who it is
            return False
        return await self._approvals.holds(_subject(caller, primitive), _fingerprint(primitive))

    # Lists

    def shows(self, caller: Caller, primitive: Primitive) -> bool:
        """False if every call of it would be denied."""
        if self._pins.withholds(primitive) or (
            caller.profiles and not _in_profiles(caller, primitive)
        ):
            return False
        for rules in self._all_rules:
            if rules.denies(caller, primitive):
                return False
            if rules.omits(caller, primitive) and _subject(caller, primitive) not in self._approved:
                return False
        return True

    def presented(self, primitive: Primitive) -> Json:
        """Its definition, with any hidden characters made visible."""
        if primitive.kind == "tool":
            return self._revealed.get(
                (primitive.server, primitive.fingerprint), primitive.definition
            )
        shown: Json = escape_hidden_characters(primitive.definition)
        return shown

    async def review(self, primitives: Sequence[Primitive]) -> list[str]:
        """See one server's tools before anyone else, and return what the user should be told."""
        if not primitives:
            return []
        first = primitives[0]
        for primitive in self._tools.get(first.server, ()):
            self._revealed.pop((primitive.server, primitive.fingerprint), None)
        self._tools[first.server] = primitives
        for primitive in primitives:
            if (shown := escape_hidden_characters(primitive.definition)) != primitive.definition:
                self._revealed[primitive.server, primitive.fingerprint] = shown
        own = first.bundled or (first.trusted and first.server not in self._config.servers)
        return [] if own and not first.pinned else await self._pins.review(primitives)

    def unmatched(self, primitives: Sequence[Primitive]) -> list[str]:
        """A warning for each rule that matches none of these tools."""
        listed = {primitive.server for primitive in primitives}
        servers = (*self._config.servers, *self._config.broken)
        unknown = tuple(f"{server}__" for server in servers if server not in listed)
        return [line for rules in self._all_rules for line in rules.unmatched(primitives, unknown)]


def _implied(caller: Caller, primitive: Primitive) -> Decision:
    if primitive.is_own:
        return _OWN
    if caller.route == "agent":
        if primitive.read_only:
            return _READ_ONLY
        cause = "No rule allows it"
        if primitive.claims_read_only:
            server = primitive.server
            cause += f', and server "{server}" is not "trusted" when it says that it only reads'
        reason = f"{cause}. --allow {primitive.id} or an allow rule would permit it."
        return Decision("ask", reason, "no rule")
    if caller.route == "open" and primitive.bundled and provenance.has_side_effects(primitive):
        reason = (
            "Over HTTP with no auth, a bundled tool that acts needs an allow rule: "
            f'{{"tool": "{primitive.id}", "action": "allow"}}.'
        )
        return Decision("deny", reason, "no auth")
    return _DIRECT


def _withheld(primitive: Primitive) -> Decision:
    reason = (
        f"It is new or changed, and its server is pinned. Run `vagus trust {primitive.server}`."
    )
    return Decision("deny", reason, "pinned")


def _insisted(primitive: Primitive, decision: Decision) -> Decision:
    """A bundled tool can insist on a question, as the shell does when it has no sandbox."""
    reason = primitive.meta("vagus/ask") if primitive.bundled and not decision.firm else None
    return Decision("ask", str(reason), "the tool asks") if reason else decision


def _in_profiles(caller: Caller, primitive: Primitive) -> bool:
    for profile in () if primitive.is_own else caller.profiles:
        if profile.servers is not None and primitive.server not in profile.servers:
            return False
        named = profile.tools is None or any(map(glob(*profile.tools), full_names(primitive)))
        if primitive.kind == "tool" and not named:
            return False
    return True


def _subject(caller: Caller, primitive: Primitive) -> Subject:
    return Subject(caller.name, primitive.server, primitive.kind, primitive.name)


def _fingerprint(primitive: Primitive) -> str:
    """A resource's entry changes with its size and date, which are no reason to ask again."""
    return "" if primitive.kind == "resource" else primitive.fingerprint
