"""A server's entry, with every spelling, variable and relative path already resolved."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field

from vagus.config.section import Section


class Sandbox(Section, frozen=True, kw_only=True):
    write: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    network: bool = False


class OAuth(Section, frozen=True, kw_only=True):
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    client_id: str | None = None
    client_secret: str | None = None
    client_metadata_url: str | None = None
    private_key: str | None = None  # PEM text, for `private_key_jwt`
    signing_algorithm: str = "RS256"
    issuer: str | None = None
    scopes: tuple[str, ...] = ()
    callback_port: int = 0


class Tls(Section, frozen=True, kw_only=True):
    ca: str | None = None
    cert: str | None = None
    key: str | None = None


class ApiAuth(Section, frozen=True, kw_only=True):
    """How an OpenAPI service is signed in to."""

    api_key: str | None = None  # sent in the header, query or cookie that the document names
    bearer: str | None = None  # a token
    username: str | None = None  # for basic auth
    password: str = ""  # for basic auth


class Undo(Section, frozen=True, kw_only=True):
    """The call that reverses a tool. Its arguments draw on that tool's arguments and result."""

    tool: str
    arguments: dict[str, Any] = field(default_factory=dict)


class Credentials(Section, frozen=True, kw_only=True):
    """What one gateway caller adds to the server's entry."""

    env: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)


class Command(Struct, frozen=True, kw_only=True, tag=True):
    command: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str


class Remote(Struct, frozen=True, kw_only=True, tag=True):
    url: str
    transport: Literal["auto", "http", "sse", "websocket"] = "auto"
    headers: dict[str, str] = field(default_factory=dict)
    oauth: OAuth | None = None
    tls: Tls | None = None
    proxy: str | None = None


class Builtin(Struct, frozen=True, kw_only=True, tag=True):
    name: str
    options: dict[str, Any] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str  # the current folder: where its roots are unless the options name others


class OpenApi(Struct, frozen=True, kw_only=True, tag=True):
    document: str  # an absolute path or a URL
    base_url: str | None = None
    auth: ApiAuth = ApiAuth()
    path_slashes: bool = False
    headers: dict[str, str] = field(default_factory=dict)
    tls: Tls | None = None
    proxy: str | None = None


class Functions(Struct, frozen=True, tag=True):
    """Python functions in this process. No file can name this endpoint."""


class ServerOptions(Section, frozen=True, kw_only=True):
    """The keys that any entry may have, wherever its server is."""

    timeout_seconds: float = 60  # without progress
    max_seconds: float = 3600  # for one call, whatever its progress
    start_timeout_seconds: float = 120
    idle_seconds: float = 600
    roots: tuple[str, ...] | None = None  # the folders that it is told to work in
    trusted: bool = False
    outside: bool | tuple[str, ...] | None = None  # None: no label
    pinned: bool = False
    prefix: bool = True
    sandbox: Sandbox | Literal[False] | None = None  # None: not stated
    disabled_tools: tuple[str, ...] = ()  # globs over its own tool names
    enabled_tools: tuple[str, ...] | None = None  # the same; None: all of them
    undo: dict[str, Undo] = field(default_factory=dict)
    shared: bool = False  # one connection serves every gateway caller
    credentials: dict[str, Credentials] = field(default_factory=dict)  # by caller
    forward_headers: tuple[str, ...] = ()  # of a gateway client's request


class ServerConfig(ServerOptions, frozen=True, kw_only=True):
    name: str
    endpoint: Command | Remote | Builtin | OpenApi | Functions
    origin: Path | None = None  # the file that it came from
