"""Resolves a server's entry into a `ServerConfig`: variables expanded and paths made absolute."""

import math
import os
import re
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from msgspec import field
from msgspec.structs import asdict, replace

from vagus.config.conversion import convert
from vagus.config.dialects import ENDPOINT_KEYS, split_command_line
from vagus.config.document import InvalidValue
from vagus.config.sections import Section
from vagus.config.servers import (
    KEY_PLACE,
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
    """Return the folder against which a config file's relative paths are resolved."""
    if path is None:
        return Path.cwd()
    return path.parent.parent if path.parent.name in _EDITOR_FOLDERS else path.parent


def absolute(path: str, base: Path) -> str:
    """Resolve a path from a config against `base`, expanding a leading `~`."""
    return os.path.normpath(base / expand_home(path))


def expand_home(text: str) -> str:
    """Expand a leading `~` to the user's home folder."""
    return str(Path.home()) + text[1:] if text == "~" or text[:2] in ("~/", "~\\") else text


def resolve_file_paths(files: _Files, base: Path) -> _Files:
    """Resolve every value of a section against `base`. All of its keys must name files."""
    given = {key: path for key, path in asdict(files).items() if path}
    return replace(files, **{key: absolute(path, base) for key, path in given.items()})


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


_ENDPOINT_FIELDS = EndpointKeys.__struct_encode_fields__
ENTRY_KEYS = (*_ENDPOINT_FIELDS, *ServerOptions.__struct_encode_fields__, "envFile", "disabled")


def resolve_entry(
    name: str,
    entry: dict[str, Any],
    *,
    base: Path,
    variables: Variables,
    env: dict[str, str],
    origin: Path | None,
) -> ServerConfig:
    """Build the `ServerConfig` for one entry, or raise `InvalidValue`.

    `entry` has been through `dialects.translate_entry`, and `env` comes from its env files.
    """
    if not name.strip() or not name.isprintable():
        raise InvalidValue("a server's name must be printable text, and not empty.")
    entry = _split_command(entry, base, variables)
    raw = {key: value for key, value in entry.items() if key in _ENDPOINT_FIELDS}
    if "openapi" not in raw:
        _check_auth(raw.pop("auth", "none"))
    endpoint = convert(variables.expand(raw), EndpointKeys)
    endpoint = replace(endpoint, env=env | endpoint.env)
    rest = {key: value for key, value in entry.items() if key not in _ENDPOINT_FIELDS}
    options = _parse_options(rest, base, variables)
    built = _build_endpoint(endpoint, base)
    if options.own_key:
        _check_own_key(options, is_program=isinstance(built, Command | Builtin))
    return ServerConfig(name=name, endpoint=built, origin=origin, **asdict(options))


def _check_own_key(options: ServerOptions, *, is_program: bool) -> None:
    places = options.own_key
    assert places
    if options.shared or options.shared_login:
        raise InvalidValue("a server that takes each caller's own key cannot be shared.", "ownKey")
    if places.headers if is_program else places.env:
        raise InvalidValue('a program takes "env", and a remote server "headers".', "ownKey")
    values = (*_validate_env(places.env).values(), *_validate_headers(places.headers).values())
    if (values or is_program) and not any(KEY_PLACE in value for value in values):
        raise InvalidValue(
            f'say where the key goes, as in "env": {{"TOKEN": "{KEY_PLACE}"}}.', "ownKey"
        )


def _split_command(entry: dict[str, Any], base: Path, variables: Variables) -> dict[str, Any]:
    """Split a `command` that holds a whole command line into the program and its arguments.

    This comes before expansion, so that a space in a variable's value splits nothing.
    """
    line, args = entry.get("command"), entry.get("args", [])
    if not (isinstance(line, str) and isinstance(args, list) and re.search(r"""[\s"']""", line)):
        return entry
    if os.path.lexists(absolute(variables.expand_script(line, ("command",)), base)):
        return entry
    words = split_command_line(line.strip())
    return entry | {"command": words[0] if words else "", "args": [*words[1:], *args]}


def _check_auth(raw: Any) -> None:
    """Accept `auth` on an MCP server only if it says OAuth or none.

    Other hosts declare OAuth there. Vagus detects it by itself.
    """
    kind = raw.get("type", "") if isinstance(raw, dict) else raw
    if str(kind).lower() not in ("oauth", "oauth2", "none"):
        raise InvalidValue('this is for OpenAPI. An MCP server takes "headers" or "oauth".', "auth")


def _parse_options(raw: dict[str, Any], base: Path, variables: Variables) -> ServerOptions:
    # An undo's arguments have references of their own, to the call that is being undone.
    expanded = {k: v if k == "undo" else variables.expand(v, (k,)) for k, v in raw.items()}
    for section in ("sandbox", "ownKey"):
        if expanded.get(section) is True:
            expanded[section] = {}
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


def _build_endpoint(endpoint: EndpointKeys, base: Path) -> Command | Remote | Builtin | OpenApi:
    given = [key for key in ENDPOINT_KEYS if getattr(endpoint, key)]
    if given == ["command", "url"] and endpoint.type != "auto":
        given = ["command" if endpoint.type == "stdio" else "url"]
    match given:
        case ["command"]:
            return _build_command(endpoint, base)
        case ["url"]:
            return _build_remote(endpoint, base)
        case ["builtin"]:
            return _build_builtin(endpoint, base)
        case ["openapi"]:
            return _build_openapi(endpoint, base)
        case []:
            raise InvalidValue('it needs a "command", a "url", a "builtin" or an "openapi".')
        case _:
            raise InvalidValue(f'it has both "{given[0]}" and "{given[1]}". Keep one.', given[1])


def _build_command(endpoint: EndpointKeys, base: Path) -> Command:
    cwd = _resolve_cwd(endpoint.cwd, base)
    command = expand_home(endpoint.command)
    if "/" in command and not re.match(r"/|[A-Za-z]:", command):
        beside_file = absolute(command, base)
        command = beside_file if os.path.lexists(beside_file) else absolute(command, Path(cwd))
    if any("\0" in word for word in (command, *endpoint.args)):
        raise InvalidValue("a command cannot hold a NUL character.", "command")
    args = tuple(map(expand_home, endpoint.args))
    return Command(command=command, args=args, env=_validate_env(endpoint.env), cwd=cwd)


def _build_remote(endpoint: EndpointKeys, base: Path) -> Remote:
    url = _validate_url(endpoint.url, "url", ("http", "https", "ws", "wss"))
    transport = "websocket" if url.lower().startswith("ws") else endpoint.type
    if transport == "stdio":
        raise InvalidValue('a stdio server needs a "command", not a "url".', "type")
    return Remote(
        url=url,
        transport=transport,  # type: ignore[arg-type]
        headers=_validate_headers(endpoint.headers),
        oauth=endpoint.oauth,
        tls=endpoint.tls and resolve_file_paths(endpoint.tls, base),
        proxy=endpoint.proxy,
    )


def _build_builtin(endpoint: EndpointKeys, base: Path) -> Builtin:
    options = dict(endpoint.options)
    if "roots" in options:
        roots = [options["roots"]] if isinstance(options["roots"], str) else options["roots"]
        if not isinstance(roots, list) or not all(isinstance(root, str) for root in roots):
            raise InvalidValue("expected a list of folders.", "options", "roots")
        options["roots"] = [absolute(root, base) for root in roots]
    if endpoint.builtin == "publish" and isinstance(targets := options.get("targets"), dict):
        options["targets"] = {name: _resolve_target(each, base) for name, each in targets.items()}
    cwd = _resolve_cwd(endpoint.cwd, base) if endpoint.cwd else str(Path.cwd())
    return Builtin(name=endpoint.builtin, options=options, env=_validate_env(endpoint.env), cwd=cwd)


def _resolve_target(target: object, base: Path) -> object:
    """Resolve the local path in a target of `publish`, which checks the rest itself."""
    match target:
        case {"folder": str(path), **rest} if path and not rest.get("ssh"):
            return rest | {"folder": absolute(path, base)}
        case {"git": str(path), **rest} if path.startswith((".", "~")):
            return rest | {"git": absolute(path, base)}
    return target


def _build_openapi(endpoint: EndpointKeys, base: Path) -> OpenApi:
    web = ("http", "https")
    is_url = "://" in endpoint.openapi
    return OpenApi(
        document=_validate_url(endpoint.openapi, "openapi", web)
        if is_url
        else absolute(endpoint.openapi, base),
        base_url=_validate_url(endpoint.base_url, "baseUrl", web) if endpoint.base_url else None,
        auth=endpoint.auth,
        path_slashes=endpoint.path_slashes,
        headers=_validate_headers(endpoint.headers),
        tls=endpoint.tls and resolve_file_paths(endpoint.tls, base),
        proxy=endpoint.proxy,
    )


def _resolve_cwd(raw: str, base: Path) -> str:
    folder = absolute(raw, base)
    if not os.path.isdir(folder):
        raise InvalidValue(
            f'the folder "{folder}" does not exist. Create it, or correct "cwd".', "cwd"
        )
    return folder


def _validate_url(raw: str, key: str, schemes: tuple[str, ...]) -> str:
    url = raw.strip()
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in schemes and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable():
        raise InvalidValue("expected a full address, such as https://example.com/mcp.", key)
    return url


def _validate_env(env: dict[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            raise InvalidValue("this cannot be an environment variable.", "env", name)
    return env


def _validate_headers(raw: dict[str, str]) -> dict[str, str]:
    headers = {name.strip(): value.strip() for name, value in raw.items()}
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or re.search(r"[\0\r\n]", value):
            raise InvalidValue(
                "a header needs a plain name and a value on one line.", "headers", name
            )
    return headers
