"""The `policy` section."""

from typing import Literal

from vagus.config.section import Section

Action = Literal["allow", "ask", "deny"]


class Rule(Section, frozen=True, kw_only=True):
    tool: str | None = None
    resource: str | None = None
    prompt: str | None = None
    action: Action
    who: tuple[str, ...] = ()
    when: str | None = None
    unless_after: tuple[str, ...] = ()  # it lapses once each of these tools has succeeded in a run
    approver: Literal["caller", "admin"] = "caller"
    provenance: bool = True  # False: outside content may choose this tool's destinations

    def __post_init__(self) -> None:
        if sum(bool(glob) for glob in (self.tool, self.resource, self.prompt)) != 1:
            raise ValueError('a rule needs exactly one of "tool", "resource" and "prompt"')
        if self.unless_after and self.action == "allow":
            raise ValueError('"unlessAfter" belongs on a "deny" or an "ask" rule')
        if self.approver == "admin" and self.action != "ask":
            raise ValueError('"approver" belongs on an "ask" rule')
        if not self.provenance and self.action != "allow":
            raise ValueError('"provenance": false belongs on an "allow" rule')
        _check_who(self.who)


class Limit(Section, frozen=True, kw_only=True):
    tool: str = "*"
    who: tuple[str, ...] = ()
    rate: str | None = None
    concurrent: int | None = None

    def __post_init__(self) -> None:
        if self.rate is None and self.concurrent is None:
            raise ValueError('a limit needs a "rate", such as "60/minute", or "concurrent"')
        if self.concurrent is not None and self.concurrent < 1:
            raise ValueError('"concurrent" must be at least 1')
        _check_who(self.who)


class Policy(Section, frozen=True, kw_only=True):
    default: Action | None = None
    rules: tuple[Rule, ...] = ()
    limits: tuple[Limit, ...] = ()


def split_who(who: str) -> tuple[str, str]:
    """Whether it names a "group" or a "user", and the glob. A key's name is a user's."""
    kind, colon, glob = who.partition(":")
    kind = kind.strip().lower()
    return ("user" if kind == "key" else kind, glob.strip()) if colon else ("user", who.strip())


def _check_who(whos: tuple[str, ...]) -> None:
    for who in whos:
        kind, glob = split_who(who)
        if kind not in ("user", "group") or not glob:
            raise ValueError(f'"who" takes "user:NAME" and "group:NAME", not "{who}"')
