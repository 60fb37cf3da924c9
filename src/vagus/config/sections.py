"""The `model`, `agent`, `profiles`, `gateway`, `schedules` and `cluster` sections."""

from collections.abc import Mapping
from ipaddress import ip_network
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from vagus.errors import ConfigError

Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]


class Section(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """A frozen part of the config, whose keys are the camelCase form of its fields."""


class ModelConfig(Section, frozen=True, kw_only=True):
    name: str = "local"  # PROVIDER:NAME, or "local" for the embedded model
    base_url: str | None = None  # another address for the provider
    api_key: str | None = None  # "keyring": the one from `vagus setup`; by default, a variable
    # "prompted" puts the tools in the prompt, for a model with no function calling.
    tool_calling: Literal["native", "prompted"] = "native"
    # The window that the history is kept within; by default, the server's or the published one.
    context_tokens: Annotated[int, Meta(gt=0)] | None = None
    vision: bool | None = None  # whether it takes images; by default, what its provider suggests
    settings: dict[str, Any] | None = None  # passed to the provider: temperature, max_tokens, ...
    # The models that answer in turn while this one is unavailable.
    fallbacks: Annotated[tuple["ModelConfig", ...], Meta(max_length=8)] = ()

    @property
    def provider(self) -> str:
        return self.name.partition(":")[0].strip().lower()


class Profile(Section, frozen=True, kw_only=True):
    """The servers, tools, model and instructions for one kind of job."""

    description: str = ""  # what it is for; the planner chooses by it
    servers: tuple[str, ...] | None = None  # None: all of them
    tools: tuple[str, ...] | None = None  # globs over SERVER__NAME
    model: ModelConfig | None = None  # None: the config's
    instructions: str = ""  # added to the system prompt


def profile_named(name: str, profiles: Mapping[str, Profile]) -> Profile:
    """Return the named profile, or raise a `ConfigError` that lists those that exist."""
    if name not in profiles:
        known = ", ".join(profiles) or "none"
        raise ConfigError(f'There is no profile "{name}". The config has: {known}.')
    return profiles[name]


class AgentConfig(Section, frozen=True, kw_only=True):
    instructions: str = ""  # added to the system prompt of every run
    max_steps: Count = 40  # requests to the model by one agent, in one turn
    max_plan_steps: Count = 200  # requests to the model by all the agents of a plan together
    max_tokens: Count | None = None  # for one turn, with all its sub-agents
    max_seconds: Seconds | None = None  # for one turn, with all its sub-agents
    max_depth: Annotated[int, Meta(ge=1, le=5)] = 2  # of plans within plans
    # The share of the context that tool definitions may take before `auto` turns tool search on.
    tool_share: Annotated[float, Meta(ge=0, le=1)] = 0.1
    code_mode: bool = True  # whether the model has `run_code` and `save_tool`
    sampling: Literal["allow", "ask", "deny"] = "ask"  # when a server asks to use the model


class SignInClient(Section, frozen=True, kw_only=True):
    """An MCP client that is registered with the gateway in advance."""

    client_id: Annotated[str, Meta(min_length=1)]
    client_secret: str | None = None  # None: it is a public client
    name: str = ""  # for the consent page
    redirect_uris: tuple[str, ...] = ()  # none are needed for enterprise-managed authorization


class Issuer(Section, frozen=True, kw_only=True):
    """An OAuth authorization server whose tokens are accepted, beside API keys."""

    issuer: str  # its URL, exactly as its tokens give it
    # What its tokens may name as their audience, beside the gateway's own URLs.
    audience: str | tuple[str, ...] | None = None
    jwks_url: str | None = None  # of its keys; None: the one that its metadata gives
    client_id: str | None = None  # of the one client that you registered there for Vagus
    client_secret: str | None = None  # of that client, if it is a confidential one
    # That clients are told to ask for. Vagus itself asks for it, and for `openid`.
    scope: Annotated[str, Meta(pattern=r"^[ !#-\[\]-~]*$")] | None = None
    authorization_query: str = ""  # added when Vagus sends a browser there, as `prompt=consent`
    subject_claim: str = "sub"  # the stable id that owns a person's runs and accounts
    name_claim: str | None = None  # the name that is shown, and that rules and credentials may use
    groups_claim: str = "groups"  # dots lead into an object, as in `realm_access.roles`
    admin_groups: tuple[str, ...] = ("admin",)  # whose members are admins
    auditor_groups: tuple[str, ...] = ("auditor",)  # whose members may read everyone's records
    user_groups: tuple[str, ...] | None = None  # who else may come in; None: everyone
    # Whether MCP clients sign in through Vagus; None: if the issuer registers no clients.
    broker: bool | None = None
    token_seconds: Seconds = 900  # for which an access token from Vagus is valid
    sign_in_seconds: Seconds = 28_800  # for which a sign-in lasts, if the issuer does not renew it
    clients: tuple[SignInClient, ...] = ()  # that are registered with Vagus in advance
    # Where other clients may have codes sent: hosts, `localhost`, or schemes such as `cursor:`.
    redirect_hosts: tuple[str, ...] | None = None
    client_documents: bool = True  # whether a client's id may be the URL of its metadata
    document_networks: tuple[str, ...] = ()  # private networks from which that may be fetched

    def __post_init__(self) -> None:
        if not self.client_id and (self.broker or self.client_secret or self.clients):
            raise ValueError('"broker", "clientSecret" and "clients" need a "clientId"')
        for each in self.document_networks:
            ip_network(each, strict=False)


class ServerTls(Section, frozen=True, kw_only=True):
    cert: str  # a PEM file with the gateway's certificate chain
    key: str | None = None  # a PEM file with its private key, unless that is in `cert`
    client_ca: str | None = None  # a PEM file of authorities, one of which must vouch for a client


class GatewayConfig(Section, frozen=True, kw_only=True, cache_hash=True):
    # Who may call: anyone on this machine, or those with a key, a client certificate or a token.
    auth: Literal["none", "keys", "certificates"] | Issuer = "none"
    tls: ServerTls | None = None  # serve HTTPS
    public_url: str | None = None  # where clients reach it, if a proxy stands in between
    # Host names for the console's MCP Apps, one for each, such as `https://*.apps.example.com`.
    apps_url: Annotated[str, Meta(pattern=r"^https?://\*(\.[a-z0-9-]+)+(:[0-9]+)?/?$")] | None = (
        None
    )
    allowed_hosts: tuple[str, ...] = ()  # further names for the `Host` header
    allowed_origins: tuple[str, ...] = ()  # web pages elsewhere that may call it
    # Addresses or networks of the proxies whose `X-Forwarded-For` gives a client's address.
    trusted_proxies: tuple[str, ...] = ()
    max_body_bytes: Count = 16 * 2**20  # of one message from a client
    max_calls: Count = 1000  # in flight, of all callers together
    max_sessions: Count = 10_000  # with open streams and sockets, of all callers together
    max_callers: Count = 1000  # who have servers of their own at one time; admins do not count
    idle_seconds: Seconds = 1800  # after which an unused session ends, or a caller's own servers
    approval_seconds: Seconds = 300  # for which a call waits for an admin
    drain_seconds: Seconds = 30  # for which calls in flight may go on after a stop signal
    # Whether a server that an admin adds over the API may be a program, or use variables and files.
    admin_commands: bool = False
    provenance: bool = False  # apply the prompt injection check to each session's calls
    follow_tasks: bool = True  # for a stateless client that does not declare the tasks extension

    def __post_init__(self) -> None:
        for each in self.trusted_proxies:
            ip_network(each, strict=False)


class Notification(Section, frozen=True, kw_only=True):
    """A tool call that tells you of something."""

    tool: str  # SERVER__NAME
    # In their strings, {schedule}, {status}, {run}, {reason} and {message} are filled in.
    arguments: dict[str, Any] = {}


class SchedulesConfig(Section, frozen=True, kw_only=True):
    notify: Notification | None = None  # made when a scheduled run fails or waits for approval


class ClusterConfig(Section, frozen=True, kw_only=True):
    valkey: str | None = None  # a `redis://` URL, for rate limits and notices between replicas
    temporal: str | None = None  # HOST:PORT; with it, `vagus worker` carries out the API's runs
    # Its Temporal task queue and Valkey channel. Deployments that share those services must differ.
    name: Annotated[str, Meta(pattern=r"^[\w.-]{1,100}$")] = "vagus"
