"""Allow, ask or deny. The first of these that applies decides:

1. A deny rule, a `when` that fails, a profile that leaves the tool out, or a withheld definition.
2. An effect that outside content may have chosen, or a rule that wants an admin.
3. A remembered approval.
4. An ask rule, then an allow rule, then the default.
5. With no default: what the caller's route implies.

Only rules decide about Vagus's own tools, such as `read_workspace`. A default of "ask" would
otherwise ask about every page of a long result.
"""

from collections.abc import Sequence
from typing import Literal, Self

from msgspec.structs import replace

from vagus.config.policy import Policy
from vagus.config.settings import Config
from vagus.guard import provenance
from vagus.guard.caller import Caller
from vagus.guard.definitions import PinnedDefinitions, escape_hidden_characters
from vagus.guard.effects import has_side_effects
from vagus.guard.limits import Limits
from vagus.guard.matching import full_names, glob
from vagus.guard.outside_files import OutsideFiles
from vagus.guard.project import Project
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
_REVOKED = Decision("deny", "Its caller has been revoked.", "revoked")
_OWN_DISPLAY = Decision("ask", "This acts on your own display.", "the tool asks", firm=True)
_NOT_IN_PROFILE = Decision("deny", "It is not among the tools of this profile.", "profile")


class Guard:
    """Decides on each call, from the rules, remembered approvals and the provenance check."""

    def __init__(self, config: Config, store: Store) -> None:
        self._approvals = store.approvals
        self._tickets = store.tickets
        self.revocations = store.revocations
        self._approved: set[Subject] = set()  # only to list what a default of deny would hide
        self._pins = PinnedDefinitions(store.definitions, config.secrets)
        self._limits = Limits(config.cluster.valkey)
        self._tools: dict[str, Sequence[Primitive]] = {}  # by server, as last reviewed
        self._escaped: dict[tuple[str, str], Json] = {}  # by server and fingerprint
        self.secrets = config.secrets
        self.mask = config.secrets.mask
        self.changes = self._pins.changes
        self.accept = self._pins.accept
        self.admit = self._limits.admit
        self.reload(config)

    @classmethod
    async def open(cls, config: Config, store: Store) -> Self:
        guard = cls(config, store)
        await guard.refresh()
        return guard

    def reload(self, config: Config) -> None:
        """Switch to a new config's policies.

        Raises ConfigError, and changes nothing, if a rate limit needs a Valkey that is
        misconfigured.
        """
        rules = [Rules(config.policy, stored=config.stored.rules)]
        policies = [config.policy, Policy(limits=tuple(config.stored.limits.values()))]
        if config.folder_policy:
            rules.append(Rules(config.folder_policy, "the folder's "))
            policies.append(config.folder_policy)
        self._limits.follow(policies)
        self._config = config
        self.project = Project(config)
        self.outside_files = OutsideFiles(self._tickets, self.project)
        self._all_rules = rules
        self._rules, *self._folder_rules = rules

    async def refresh(self) -> None:
        """Catch up with what other processes have trusted or approved, for `is_visible`."""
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
        changes: Sequence[Json] = (),
    ) -> Decision:
        """Allow, ask about or deny one call, in the order that this module's docstring gives.

        `changes` is what the call would do to files, if its tool has said.
        """
        if not caller.is_local and await self.revocations.is_revoked(caller.name):
            return _REVOKED
        if caller.profiles and not _in_profiles(caller, primitive):
            return _NOT_IN_PROFILE
        if self._pins.withholds(primitive):
            return _withheld_decision(primitive)

        ruling = self._rules.evaluate(caller, primitive, arguments, taint)
        decision = ruling.decision or self._rules.default_for(primitive)
        decision = decision or _implied_decision(caller, primitive)
        rulings = [ruling]
        for rules in self._folder_rules:  # they can only tighten
            rulings.append(rules.evaluate(caller, primitive, arguments, taint))
            if folder_decision := rulings[-1].decision or rules.default_for(primitive):
                decision = stricter(decision, folder_decision)
        if decision.action != "allow":
            ruled = [each.decision for each in rulings if each.decision]
            if denial := next((each for each in ruled if each.action == "deny"), None):
                return denial
            if not any(each.firm for each in ruled) and await self._has_approval(caller, primitive):
                decision = _REMEMBERED
        if decision.action == "deny":
            return decision
        if not (taint and taint.exposed_by) or ruling.exempt or primitive.is_program:
            return _ask_if_tool_insists(primitive, decision)
        suspicion = provenance.check_provenance(primitive, arguments, taint, self.project, changes)
        if suspicion and decision.firm:
            suspicion = replace(decision, reason=f"{decision.reason} {suspicion.reason}")
        return replace(suspicion or _ask_if_tool_insists(primitive, decision), checked=True)

    def explain_rules(
        self, caller: Caller, primitive: Primitive, arguments: Json
    ) -> dict[str, str]:
        """Return each rule that matches the primitive, and whether it applies to this call.

        The call is judged as if it were the first of a run.
        """
        return {
            rule.text: rule.explain(caller, primitive, arguments)
            for rules in self._all_rules
            for rule in rules.rules
            if rule.covers(primitive.kind, primitive.server, primitive.name, primitive.id)
        }

    async def remember(
        self, caller: Caller, primitive: Primitive, how: Literal["always", "read_only"]
    ) -> None:
        """Store an approval, so that the caller is not asked again.

        With "read_only", it covers each tool of the same server that claims to be read-only, as
        that tool is now defined. Nothing is stored for an anonymous caller.
        """
        primitives = [primitive]
        if how == "read_only":
            primitives = [
                each for each in self._tools.get(primitive.server, ()) if each.claims_read_only
            ]
        for each in primitives if caller.route != "open" else ():
            await self._approvals.grant(_subject(caller, each), each.approval_fingerprint)

    async def _has_approval(self, caller: Caller, primitive: Primitive) -> bool:
        if caller.route == "open":  # nobody knows who it is
            return False
        subject = _subject(caller, primitive)
        return await self._approvals.holds(subject, primitive.approval_fingerprint)

    # Lists

    def is_visible(self, caller: Caller, primitive: Primitive) -> bool:
        """Return whether to list a primitive: False if every call of it would be denied."""
        if self._pins.withholds(primitive) or (
            caller.profiles and not _in_profiles(caller, primitive)
        ):
            return False
        for rules in self._all_rules:
            how = rules.always_denies(caller, primitive)
            if how and (how == "by rule" or _subject(caller, primitive) not in self._approved):
                return False
        return True

    def escaped_definition(self, primitive: Primitive) -> Json:
        """Return a primitive's definition, with any hidden characters made visible."""
        if primitive.kind == "tool":
            return self._escaped.get(
                (primitive.server, primitive.fingerprint), primitive.definition
            )
        shown: Json = escape_hidden_characters(primitive.definition)
        return shown

    async def review(self, primitives: Sequence[Primitive]) -> list[str]:
        """Check one server's tool definitions before they are listed, and return any warnings."""
        if not primitives or primitives[0].is_link:
            return []
        first = primitives[0]
        for primitive in self._tools.get(first.server, ()):
            self._escaped.pop((primitive.server, primitive.fingerprint), None)
        self._tools[first.server] = primitives
        for primitive in primitives:
            if (shown := escape_hidden_characters(primitive.definition)) != primitive.definition:
                self._escaped[primitive.server, primitive.fingerprint] = shown
        own = first.bundled or (first.trusted and first.server not in self._config.servers)
        return [] if own and not first.pinned else await self._pins.review(primitives)

    def unmatched_rule_warnings(self, primitives: Sequence[Primitive]) -> list[str]:
        """Return a warning for each rule that matches none of these tools."""
        listed = {primitive.server for primitive in primitives}
        servers = (*self._config.servers, *self._config.broken)
        unknown = tuple(f"{server}__" for server in servers if server not in listed)
        return [
            line
            for rules in self._all_rules
            for line in rules.unmatched_rule_warnings(primitives, unknown)
        ]


def _implied_decision(caller: Caller, primitive: Primitive) -> Decision:
    """Return the decision for a call that no rule and no default covers."""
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
    if caller.route == "open" and primitive.bundled and has_side_effects(primitive):
        reason = (
            "Over HTTP with no auth, a bundled tool that acts needs an allow rule: "
            f'{{"tool": "{primitive.id}", "action": "allow"}}.'
        )
        return Decision("deny", reason, "no auth")
    return _DIRECT


def _withheld_decision(primitive: Primitive) -> Decision:
    reason = (
        f"It is new or changed, and its server is pinned. Run `vagus trust {primitive.server}`."
    )
    return Decision("deny", reason, "pinned")


def _ask_if_tool_insists(primitive: Primitive, decision: Decision) -> Decision:
    """Ask anyway if a bundled tool insists on it, as the shell does when it has no sandbox."""
    reason = primitive.meta("vagus/ask") if primitive.bundled and not decision.firm else None
    if primitive.bundled and not decision.firm and primitive.meta("vagus/desktop") == "shared":
        return _OWN_DISPLAY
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
