"""The `gateway` and `cluster` sections."""

from typing import Annotated, Literal

from msgspec import Meta

from vagus.config.section import Count, Seconds, Section


class Issuer(Section, frozen=True, kw_only=True):
    """An OAuth authorization server whose JWTs are accepted, beside API keys."""

    issuer: str  # its URL, exactly as its tokens give it
    audience: str | None = None  # that tokens must name; None: the gateway's URL with `/mcp`
    jwks_url: str | None = None  # of its keys; None: the one that its metadata gives
    groups_claim: str = "groups"  # dots lead into an object, as in `realm_access.roles`
    client_id: str | None = None  # of the public client with which people sign in to the console
    scope: str = "openid"  # that the console asks for; some issuers give groups only for another


class ServerTls(Section, frozen=True, kw_only=True):
    cert: str  # a PEM file with the gateway's certificate chain
    key: str | None = None  # a PEM file with its private key, unless that is in `cert`
    client_ca: str | None = None  # a PEM file of authorities, one of which must vouch for a client


class GatewayConfig(Section, frozen=True, kw_only=True, cache_hash=True):
    # Who may call: anyone on this machine, or those with a key, a client certificate or a JWT.
    auth: Literal["none", "keys", "certificates"] | Issuer = "none"
    tls: ServerTls | None = None  # serve HTTPS
    public_url: str | None = None  # where clients reach it, if a proxy stands in between
    allowed_hosts: tuple[str, ...] = ()  # further names for the `Host` header
    allowed_origins: tuple[str, ...] = ()  # web pages elsewhere that may call it
    max_body_bytes: Count = 16 * 2**20  # of one message from a client
    max_calls: Count = 1000  # in flight, of all callers together
    max_sessions: Count = 10_000  # with open streams and sockets, of all callers together
    max_callers: Count = 100  # who have their own servers at one time
    idle_seconds: Seconds = 1800  # after which an unused session ends, or a caller's own servers
    approval_seconds: Seconds = 300  # for which a call waits for an admin
    drain_seconds: Seconds = 30  # for which calls in flight may go on after a stop signal


class ClusterConfig(Section, frozen=True, kw_only=True):
    valkey: str | None = None  # a `redis://` URL, for rate limits and notices between replicas
    temporal: str | None = None  # HOST:PORT; with it, `vagus worker` carries out the API's runs
    # Its Temporal task queue and Valkey channel. Deployments that share those services must differ.
    name: Annotated[str, Meta(pattern=r"^[\w.-]{1,100}$")] = "vagus"
