"""The types that describe a configured server, with variables and paths already resolved."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field

from vagus.config.sections import Section

KEY_PLACE = "{key}"  # in the values of an `ownKey`


class Sandbox(Section, frozen=True, kw_only=True):
    write: tuple[str, ...] = ()  # the folders that it may change
    read: tuple[str, ...] = ()  # further folders that it may read
    network: bool = False  # whether it may use the network


class IdentityProvider(Section, frozen=True, kw_only=True):
    """The company's issuer, which vouches for you to a server, with no consent page."""

    issuer: str  # its URL
    client_id: str  # of the client that is registered there for Vagus
    client_secret: str | None = None  # of that client
    scopes: tuple[str, ...] = ("openid", "offline_access")  # that a login asks it for
    id_token: str | None = None  # one that you already have for that client, in place of a login


class OAuth(Section, frozen=True, kw_only=True):
    # Whether a person signs in, or the client itself.
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    client_id: str | None = None  # of a client that was registered in advance
    client_secret: str | None = None  # of that client
    client_metadata_url: str | None = None  # of a client ID metadata document
    private_key: str | None = None  # PEM text, for `private_key_jwt`
    signing_algorithm: str = "RS256"  # of the private key
    issuer: str | None = None  # the authorization server that the client is registered with
    scopes: tuple[str, ...] = ()  # to ask for
    resource: str | None = None  # what tokens are asked for, if that is not its URL
    assume_pkce: bool = False  # for an issuer that supports S256, and does not say so
    callback_port: int = 0  # on loopback, for the browser to return to; 0: any free one
    identity_provider: IdentityProvider | None = None  # for enterprise-managed authorization

    def __post_init__(self) -> None:
        if self.identity_provider and not (self.client_id and self.grant == "authorization_code"):
            raise ValueError('"identityProvider" needs a "clientId" beside it, and no "grant"')

    @property
    def is_unattended(self) -> bool:
        """Whether the entry holds all that it takes to get tokens, so that nobody logs in."""
        provider = self.identity_provider
        return self.grant == "client_credentials" or bool(provider and provider.id_token)


class Tls(Section, frozen=True, kw_only=True):
    ca: str | None = None  # a PEM file of authorities to trust
    cert: str | None = None  # a PEM file with the client's certificate
    key: str | None = None  # a PEM file with its private key


class ApiAuth(Section, frozen=True, kw_only=True):
    """How an OpenAPI service is signed in to."""

    api_key: str | None = None  # sent in the header, query or cookie that the document names
    bearer: str | None = None  # a token
    username: str | None = None  # for basic auth
    password: str = ""  # for basic auth


class Undo(Section, frozen=True, kw_only=True):
    """The call that reverses a tool. Its arguments draw on that tool's arguments and result."""

    tool: str  # the tool to call
    arguments: dict[str, Any] = field(default_factory=dict)  # for that call


class Credentials(Section, frozen=True, kw_only=True):
    """What one gateway caller adds to the server's entry."""

    env: dict[str, str] = field(default_factory=dict)  # for a program
    headers: dict[str, str] = field(default_factory=dict)  # for a remote server


class OwnKey(Section, frozen=True, kw_only=True):
    """Where each gateway caller's own API key goes. `{key}` stands for it."""

    env: dict[str, str] = field(default_factory=dict)  # for a program
    # For a remote server. By default a bearer token, or an OpenAPI document's own API key.
    headers: dict[str, str] = field(default_factory=dict)
    help: str = ""  # shown to whoever links a key, such as where to get one


class Command(Struct, frozen=True, kw_only=True, tag=True):
    """The endpoint of a local MCP server: a program that speaks over stdio."""

    command: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str


class Remote(Struct, frozen=True, kw_only=True, tag=True):
    """The endpoint of an MCP server reached over HTTP or WebSocket."""

    url: str
    transport: Literal["auto", "http", "sse", "websocket"] = "auto"
    headers: dict[str, str] = field(default_factory=dict)
    oauth: OAuth | None = None
    tls: Tls | None = None
    proxy: str | None = None


class Builtin(Struct, frozen=True, kw_only=True, tag=True):
    """The endpoint of one of the servers bundled with Vagus."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str  # its working folder, and its root unless the options name others


class OpenApi(Struct, frozen=True, kw_only=True, tag=True):
    """The endpoint of an HTTP service whose tools come from an OpenAPI document."""

    document: str  # an absolute path or a URL
    base_url: str | None = None
    auth: ApiAuth = ApiAuth()
    path_slashes: bool = False
    headers: dict[str, str] = field(default_factory=dict)
    tls: Tls | None = None
    proxy: str | None = None


class Functions(Struct, frozen=True, tag=True):
    """The endpoint of Python functions in this process. A config file cannot name it."""


class ServerOptions(Section, frozen=True, kw_only=True):
    """The keys that any entry may have, wherever its server is."""

    timeout_seconds: float = 60  # for a call that reports no progress
    max_seconds: float = 3600  # for one call, whatever its progress
    start_timeout_seconds: float = 120  # for starting and listing its tools
    idle_seconds: float = 600  # unused for this long, it is stopped
    roots: tuple[str, ...] | None = None  # the folders that it is told to work in
    trusted: bool = False  # believe its annotations, such as `readOnlyHint`
    # Whether its results are outside content, or globs naming such tools. None: no label.
    outside: bool | tuple[str, ...] | None = None
    # By a glob over tools, the fields of a structured result that are outside content. The rest,
    # such as ids, is then the user's own data if the server is trusted.
    outside_fields: dict[str, tuple[str, ...]] = field(default_factory=dict)
    pinned: bool = False  # withhold new or changed tools until `vagus trust SERVER`
    prefix: bool = True  # False: its tools keep their own names
    sandbox: Sandbox | Literal[False] | None = None  # confine its program
    disabled_tools: tuple[str, ...] = ()  # globs over the names of the tools to leave out
    enabled_tools: tuple[str, ...] | None = None  # globs over those to keep; None: all of them
    undo: dict[str, Undo] = field(default_factory=dict)  # by tool, the call that reverses it
    shared: bool = False  # one connection, with your own login, serves every gateway caller
    shared_login: bool = False  # your own login serves every gateway caller, each on a connection
    own_key: OwnKey | None = None  # each gateway caller links their own API key
    credentials: dict[str, Credentials] = field(default_factory=dict)  # by gateway caller
    forward_headers: tuple[str, ...] = ()  # to pass on from a gateway client's request


class ServerConfig(ServerOptions, frozen=True, kw_only=True):
    """One server: its name, its endpoint and its options."""

    name: str
    endpoint: Command | Remote | Builtin | OpenApi | Functions
    origin: Path | None = None  # the file that it came from
    owner_only: bool = False  # no caller has it but the user at this machine
    restricted: bool = False  # an admin added it, and it may use no login of this machine

    def full_name(self, tool: str) -> str:
        """Return the name by which the hub knows one of this server's tools."""
        return f"{self.name}__{tool}" if self.prefix else tool
