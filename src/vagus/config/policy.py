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
    approver: Literal["caller", "admin"] = "caller"


class Limit(Section, frozen=True, kw_only=True):
    tool: str = "*"
    who: tuple[str, ...] = ()
    rate: str | None = None
    concurrent: int | None = None


class Policy(Section, frozen=True, kw_only=True):
    default: Action | None = None
    rules: tuple[Rule, ...] = ()
    limits: tuple[Limit, ...] = ()
