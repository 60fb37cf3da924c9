"""The `audit` and `retention` sections: what is recorded, where it is sent, how long it is kept."""

from typing import Annotated

from msgspec import Meta, field

from vagus.config.sections import Section

Days = Annotated[float, Meta(gt=0, le=36_500)]


class Redaction(Section, frozen=True, kw_only=True):
    """Arguments whose values stay out of the audit log."""

    tool: str = "*"  # a glob over SERVER__NAME
    arguments: tuple[str, ...]  # globs over their names, at any depth and in any letter case


class Collector(Section, frozen=True, kw_only=True):
    """A service that `vagus serve` sends every audit record to."""

    url: Annotated[str, Meta(pattern=r"^https?://[^/\s]")]  # takes a POST of JSON Lines
    headers: dict[str, str] = field(default_factory=dict)  # sent with each request


class AuditConfig(Section, frozen=True, kw_only=True):
    redact: tuple[Redaction, ...] = ()
    collector: Collector | None = None


class Retention(Section, frozen=True, kw_only=True):
    run_days: Days | None = None  # after its last event, `vagus serve` deletes a run
    audit_days: Days | None = None  # after which it prunes an audit record
