"""Resolves a server's entry into a `ServerConfig`: variables expanded and paths made absolute."""

import math
import os
import re
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from msgspec import field
from msgspec.structs import asdict, replace

from vagus.config.conversion import convert, fold
from vagus.config.dialects import ENDPOINT_KEYS, split_words
from vagus.config.document import InvalidValue
from vagus.config.sections import Section
from vagus.config.servers import (
    ApiAuth,
    Builtin,
    Command,
    OAuth,
    OpenApi,
    Remote,
    ServerConfig,
    ServerOptions,
    Tls,
)
from vagus.config.variables import Variables

_EDITOR_FOLDERS = (".cursor", ".vscode", ".gemini", ".codex", ".roo", ".zed")

_Files = TypeVar("_Files", bound=Section)

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def base_folder(path: Path | None) -> Path:
    """Where a file's relative paths start."""
    if path is None:
        return Path.cwd()
    return path.parent.parent if path.parent.name in _EDITOR_FOLDERS else path.parent


def absolute(path: str, base: Path) -> str:
    """A path from a config, where `~` is the user's home and the rest start at `base`."""
    return os.path.normpath(base / with_home(path))


def with_home(text: str) -> str:
    return str(Path.home()) + text[1:] if text == "~" or text[:2] in ("~/", "~\\") else text


def with_absolute_files(files: _Files, base: Path) -> _Files:
    """For a section whose every key names a file."""
    stated = {key: path for key, path in asdict(files).items() if path}
    return replace(files, **{key: absolute(path, base) for key, path in stated.items()})


class EndpointKeys(Section, frozen=True, kw_only=True):
    """The keys of an entry that make its endpoint."""

    type: str = "auto"  # `stdio`, `http`, `sse` or `websocket`, where it is not to be detected
    command: str = ""  # a program to start, or a whole command line
    args: tuple[str, ...] = ()  # the program's arguments
    env: dict[str, str] = field(default_factory=dict)  # variables for the program
    cwd: str = ""  # where the program starts; by default, the folder of the config file
    url: str = ""  # the address of a remote server
    headers: dict[str, str] = field(default_factory=dict)  # sent with every HTTP request
    oauth: OAuth | None = None  # for `vagus login`
    tls: Tls | None = None  # a private CA, and a client certificate
    proxy: str | None = None  # the URL of an HTTP proxy
    builtin: str = ""  # the name of a bundled server
    options: dict[str, Any] = field(default_factory=dict)  # of the bundled server
    openapi: str = ""  # the path or URL of an OpenAPI document or an `ai-plugin.json`
    base_url: str | None = None  # of the OpenAPI service, in place of the document's own
    auth: ApiAuth = ApiAuth()  # for the OpenAPI service
    path_slashes: bool = False  # let an OpenAPI path argument hold `/`, sent as `%2F`


_WHEREABOUTS = EndpointKeys.__struct_encode_fields__
ENTRY_KEYS = (*_WHEREABOUTS, *ServerOptions.__struct_encode_fields__, "envFile", "disabled")


def resolve_entry(
    name: str,
    entry: dict[str, Any],
    *,
    base: Path,
    variables: Variables,
    env: dict[str, str],
    origin: Path | None,
) -> ServerConfig:
    """`entry` has been through `dialects.translate`, and `env` comes from its env files."""
    if not name.strip() or not name.isprintable():
        raise InvalidValue("a server's name must be printable text, and not empty.")
    entry = _with_command_split(entry, base, variables)
    written = {key: value for key, value in entry.items() if key in _WHEREABOUTS}
    if isinstance(written.get("oauth"), dict):
        written["oauth"] = _oauth_keys(written["oauth"])
    if "openapi" not in written:
        _check_auth(written.pop("auth", "none"))
    place = convert(variables.expand(written), EndpointKeys)
    place = replace(place, env=env | place.env)
    rest = {key: value for key, value in entry.items() if key not in _WHEREABOUTS}
    options = _options(rest, base, variables)
    return ServerConfig(
        name=name, endpoint=_endpoint(place, base), origin=origin, **asdict(options)
    )


def _with_command_split(entry: dict[str, Any], base: Path, variables: Variables) -> dict[str, Any]:
    """Split before expanding, so that a space in a variable's value splits nothing."""
    line, args = entry.get("command"), entry.get("args", [])
    if not (isinstance(line, str) and isinstance(args, list) and re.search(r"""[\s"']""", line)):
        return entry
    if os.path.lexists(absolute(variables.expand_script(line, ("command",)), base)):
        return entry
    words = split_words(line.strip())
    return entry | {"command": words[0] if words else "", "args": [*words[1:], *args]}


def _check_auth(written: Any) -> None:
    """Other hosts say here that a server uses OAuth, which Vagus finds out by itself."""
    kind = written.get("type", "") if isinstance(written, dict) else written
    if str(kind).lower() not in ("oauth", "oauth2", "none"):
        raise InvalidValue('this is for OpenAPI. An MCP server takes "headers" or "oauth".', "auth")


def _oauth_keys(written: dict[str, Any]) -> dict[str, Any]:
    """Other hosts state endpoints here, which Vagus discovers from the server."""
    known = {fold(key): key for key in OAuth.__struct_encode_fields__} | {"scope": "scopes"}
    foreign = ("enabled", "authorizationurl", "tokenurl", "redirecturi", "authservermetadataurl")
    oauth = {known.get(fold(k), k): v for k, v in written.items() if fold(k) not in foreign}
    if isinstance(oauth.get("scopes"), str):
        oauth["scopes"] = oauth["scopes"].split()
    return oauth


def _options(written: dict[str, Any], base: Path, variables: Variables) -> ServerOptions:
    # An undo's arguments have references of their own, to the call that is being undone.
    expanded = {k: v if k == "undo" else variables.expand(v, (k,)) for k, v in written.items()}
    if expanded.get("sandbox") is True:
        expanded["sandbox"] = {}
    options = convert(expanded, ServerOptions)
    for key, value in expanded.items():
        if key.endswith("Seconds") and not 0 < float(value) < math.inf:
            raise InvalidValue("expected a number of seconds above 0.", key)
    if options.roots:
        options = replace(options, roots=tuple(absolute(root, base) for root in options.roots))
    if not options.sandbox:
        return options
    sandbox = replace(
        options.sandbox,
        write=tuple(absolute(path, base) for path in options.sandbox.write),
        read=tuple(absolute(path, base) for path in options.sandbox.read),
    )
    return replace(options, sandbox=sandbox)


def _endpoint(place: EndpointKeys, base: Path) -> Command | Remote | Builtin | OpenApi:
    stated = [key for key in ENDPOINT_KEYS if getattr(place, key)]
    if stated == ["command", "url"] and place.type != "auto":
        stated = ["command" if place.type == "stdio" else "url"]
    match stated:
        case ["command"]:
            return _command(place, base)
        case ["url"]:
            return _remote(place, base)
        case ["builtin"]:
            return _builtin(place, base)
        case ["openapi"]:
            return _openapi(place, base)
        case []:
            raise InvalidValue('it needs a "command", a "url", a "builtin" or an "openapi".')
        case _:
            raise InvalidValue(f'it has both "{stated[0]}" and "{stated[1]}". Keep one.', stated[1])


def _command(place: EndpointKeys, base: Path) -> Command:
    cwd = _folder(place.cwd, base)
    command = with_home(place.command)
    if "/" in command and not re.match(r"/|[A-Za-z]:", command):
        beside_file = absolute(command, base)
        command = beside_file if os.path.lexists(beside_file) else absolute(command, Path(cwd))
    if any("\0" in word for word in (command, *place.args)):
        raise InvalidValue("a command cannot hold a NUL character.", "command")
    args = tuple(map(with_home, place.args))
    return Command(command=command, args=args, env=_env(place.env), cwd=cwd)


def _remote(place: EndpointKeys, base: Path) -> Remote:
    url = _url(place.url, "url", ("http", "https", "ws", "wss"))
    transport = "websocket" if url.lower().startswith("ws") else place.type
    if transport == "stdio":
        raise InvalidValue('a stdio server needs a "command", not a "url".', "type")
    return Remote(
        url=url,
        transport=transport,  # type: ignore[arg-type]
        headers=_headers(place.headers),
        oauth=place.oauth,
        tls=place.tls and with_absolute_files(place.tls, base),
        proxy=place.proxy,
    )


def _builtin(place: EndpointKeys, base: Path) -> Builtin:
    options = dict(place.options)
    if "roots" in options:
        roots = [options["roots"]] if isinstance(options["roots"], str) else options["roots"]
        if not isinstance(roots, list) or not all(isinstance(root, str) for root in roots):
            raise InvalidValue("expected a list of folders.", "options", "roots")
        options["roots"] = [absolute(root, base) for root in roots]
    cwd = _folder(place.cwd, base) if place.cwd else str(Path.cwd())
    return Builtin(name=place.builtin, options=options, env=_env(place.env), cwd=cwd)


def _openapi(place: EndpointKeys, base: Path) -> OpenApi:
    web = ("http", "https")
    is_url = "://" in place.openapi
    return OpenApi(
        document=_url(place.openapi, "openapi", web) if is_url else absolute(place.openapi, base),
        base_url=_url(place.base_url, "baseUrl", web) if place.base_url else None,
        auth=place.auth,
        path_slashes=place.path_slashes,
        headers=_headers(place.headers),
        tls=place.tls and with_absolute_files(place.tls, base),
        proxy=place.proxy,
    )


def _folder(written: str, base: Path) -> str:
    folder = absolute(written, base)
    if not os.path.isdir(folder):  # noqa: PTH112 (never raises)
        raise InvalidValue(
            f'the folder "{folder}" does not exist. Create it, or correct "cwd".', "cwd"
        )
    return folder


def _url(written: str, key: str, schemes: tuple[str, ...]) -> str:
    url = written.strip()
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in schemes and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable():
        raise InvalidValue("expected a full address, such as https://example.com/mcp.", key)
    return url


def _env(env: dict[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            raise InvalidValue("this cannot be an environment variable.", "env", name)
    return env


def _headers(written: dict[str, str]) -> dict[str, str]:
    headers = {name.strip(): value.strip() for name, value in written.items()}
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or re.search(r"[\0\r\n]", value):
            raise InvalidValue(
                "a header needs a plain name and a value on one line.", "headers", name
            )
    return headers
