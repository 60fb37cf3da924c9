"""The `gateway` and `cluster` sections."""

from typing import Literal

from vagus.config.section import Section


class Issuer(Section, frozen=True, kw_only=True):
    issuer: str
    audience: str | None = None
    groups_claim: str = "groups"


class GatewayConfig(Section, frozen=True, kw_only=True):
    auth: Literal["none", "keys"] | Issuer = "none"


class ClusterConfig(Section, frozen=True, kw_only=True):
    valkey: str | None = None
    temporal: str | None = None
