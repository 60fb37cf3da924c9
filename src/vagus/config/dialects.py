"""Translates other MCP hosts' config dialects into Vagus's own, without any I/O."""

import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from vagus.config.conversion import closest_match, normalize_key, unknown_key_message
from vagus.config.document import COMMENT_KEYS, InvalidValue, Keys
from vagus.config.foreign_auth import translate_oauth

SERVER_LISTS = ("mcpServers", "servers", "context_servers", "mcp", "amp.mcpServers")
ENDPOINT_KEYS = ("command", "url", "builtin", "openapi")

_ALIASES = {
    "transport": "type",
    "transportType": "type",
    "httpUrl": "url",
    "serverUrl": "url",
    "uri": "url",
    "cmd": "command",
    "arguments": "args",
    "environment": "env",
    "envs": "env",
    "workingDirectory": "cwd",
    "http_headers": "headers",
    "tool_timeout_sec": "timeoutSeconds",
    "startup_timeout_sec": "startTimeoutSeconds",
    "excludeTools": "disabledTools",
    "includeTools": "enabledTools",
    "allowedTools": "enabledTools",
}
_TRANSLATED = (
    *("enabled", "isActive", "timeout", "startup_timeout_ms", "tools", "requestInit"),
    *("env_vars", "env_http_headers", "bearer_token_env_var", "bearer_token"),
    *("scopes", "oauth_resource"),
)
# Other hosts' keys that only describe a server, or concern their own screens.
_IGNORED = {
    normalize_key(key)
    for key in (
        *("description", "name", "id", "icon", "title", "version", "gallery", "source", "note"),
        *("provider", "providerUrl", "logoUrl", "registryUrl", "longRunning", "settings"),
        *("encoding", "comment", "tags", *COMMENT_KEYS),
    )
}
_NO_CREDENTIALS = 'the server will get no credentials from it. Give "headers", or use vagus login.'
_OWN_POLICY = 'only the "policy" of Vagus says which calls need approval.'
# Keys without which a server fails or has more rights, so that every load warns of them.
_MISSED = {
    **dict.fromkeys(("headersHelper", "http_headers_helper"), _NO_CREDENTIALS),
    **dict.fromkeys(
        ("authProviderType", "targetAudience", "targetServiceAccount"), _NO_CREDENTIALS
    ),
    **dict.fromkeys(("experimental_environment", "environment_id"), "it will run on this machine."),
    "sandboxEnabled": 'it will not be confined until you give it a "sandbox".',
}
# Keys that a server works without.
_DISPENSABLE = {
    **dict.fromkeys(("autoApprove", "alwaysAllow", "trust"), _OWN_POLICY),
    "default_tools_approval_mode": _OWN_POLICY,
    **dict.fromkeys(
        ("dev", "watchPaths"), "Vagus does not restart a server when its files change."
    ),
    "required": "a run goes on without a server that fails, and says so.",
    "alwaysLoad": 'set "toolSearch": "off" to have every tool in view.',
    "supports_parallel_tool_calls": "Vagus decides that by each tool's annotations.",
}
_NO_EQUIVALENT = {normalize_key(key): key for key in (*_MISSED, *_DISPENSABLE)}
_DEFAULT_VALUES: tuple[Any, ...] = (False, None, [], {}, "", "dynamic_discovery", "local")
# A typo in one of these is an error: ignoring it would give the server more rights than intended.
_RESTRICTIONS = ("sandbox", "outside", "pinned", "disabled", "disabledTools", "enabledTools")
_TRANSPORTS = {
    **dict.fromkeys(("stdio", "local"), "stdio"),
    **dict.fromkeys(("http", "streamablehttp", "streamable", "httpstream"), "http"),
    **dict.fromkeys(("ws", "websocket"), "websocket"),
    **dict.fromkeys(("auto", "remote", "url", "builtin", "openapi"), "auto"),
    "sse": "sse",
}
_WINDOWS_PROGRAM = re.compile(r"(?:[A-Za-z]:\\|\\\\).*?(?:\.(?:exe|cmd|bat|com)(?=\s|$)|$)", re.I)


class Translation(NamedTuple):
    """A server's entry in Vagus's own dialect, and what was lost on the way."""

    entry: dict[str, Any]
    warnings: list[str]  # of keys that are unknown, or that the server will miss
    remarks: list[str]  # of keys that it works without


def is_switched_off(name: str, content: dict[str, Any]) -> bool:
    """Return whether Gemini CLI's lists of allowed and excluded servers leave this one out."""
    section = content.get("mcp")
    lists = section if isinstance(section, dict) else {}
    allowed = lists.get("allowed", content.get("allowMCPServers"))
    excluded = lists.get("excluded", content.get("excludeMCPServers"))

    def is_in(names: Any) -> bool:
        return isinstance(names, list) and name.lower() in (str(each).lower() for each in names)

    return is_in(excluded) or (isinstance(allowed, list) and bool(allowed) and not is_in(allowed))


def find_server_lists(content: dict[str, Any]) -> list[Keys]:
    """Return the key paths at which a file lists servers.

    The empty path means that the whole file is a map of servers.
    """
    found: list[Keys] = []
    for key, value in content.items():
        if key == "mcp" and isinstance(value, dict) and isinstance(value.get("servers"), dict):
            found.append((key, "servers"))
        elif key == "mcp" and not (isinstance(value, dict) and any(map(is_entry, value.values()))):
            continue  # in Gemini CLI it holds settings, and no servers
        elif normalize_key(key) in map(normalize_key, SERVER_LISTS) and not is_entry(value):
            found.append((key,))
    if not found and any(map(is_entry, content.values())):
        return [()]
    return found


def is_entry(value: Any) -> bool:
    """Return whether a value looks like a server entry: an object with an endpoint key."""
    if not isinstance(value, dict):
        return False
    keys = (key for key, item in _flatten(value).items() if isinstance(item, str | list))
    names = {_ALIASES.get(key, key) for key in keys}
    return not names.isdisjoint(ENDPOINT_KEYS)


def translate_entry(raw: Any, known: tuple[str, ...], source: Path | None = None) -> Translation:
    """Rewrite a server entry to use only the `known` keys. `source` is the file that it is in."""
    if not isinstance(raw, dict):
        raise InvalidValue('expected an object, such as {"command": "uvx", "args": ["NAME"]}.')
    spellings = {name: name for name in (*known, *_TRANSLATED)} | _ALIASES
    canonical_names = {normalize_key(spelling): name for spelling, name in spellings.items()}
    entry: dict[str, Any] = {}
    warnings: list[str] = []
    remarks: list[str] = []
    for key, value in _flatten(raw).items():
        if name := canonical_names.get(normalize_key(key)):
            if value is not None:
                entry[name] = value
        elif lost := _NO_EQUIVALENT.get(normalize_key(key)):
            if value not in _DEFAULT_VALUES:
                reasons, told = (_MISSED, warnings) if lost in _MISSED else (_DISPENSABLE, remarks)
                told.append(f'"{key}" has no effect here: {reasons[lost]}')
        elif normalize_key(key) not in _IGNORED:
            warnings.append(_unknown_key_warning(key, spellings))
    if "httpUrl" in raw:
        entry |= {"url": raw["httpUrl"], "type": entry.get("type", "http")}
    if "baseUrl" in entry and entry.keys().isdisjoint(ENDPOINT_KEYS):  # Cherry Studio
        entry["url"] = entry.pop("baseUrl")
    if isinstance(entry.get("tools"), dict):  # Codex's settings for single tools
        remarks.append(f'"tools" has no effect here: {_OWN_POLICY}')
    _translate_options(entry, source)
    remarks += translate_oauth(entry)
    warnings += _translate_environment(entry)
    _translate_command(entry)
    if "type" in entry:
        entry["type"] = _parse_transport(entry["type"])
    return Translation(entry, warnings, remarks)


def _flatten(raw: dict[str, Any]) -> dict[str, Any]:
    """Move a nested endpoint to the top of the entry.

    Continue nests it under `transport`, and Zed under `command`.
    """
    flat = dict(raw)
    if isinstance(flat.get("transport"), dict):
        flat |= flat.pop("transport")
    if isinstance(flat.get("command"), dict) and isinstance(flat["command"].get("path"), str):
        flat |= {"command" if key == "path" else key: v for key, v in flat.pop("command").items()}
    return flat


def _unknown_key_warning(key: str, spellings: dict[str, str]) -> str:
    """Return the warning for an unknown key, or raise if it would be unsafe to ignore the key."""
    if normalize_key(key) in ("policy", "rules"):
        raise InvalidValue('rules belong in the top-level "policy", beside "mcpServers".', key)
    suggestion = closest_match(key, spellings)
    if suggestion in _RESTRICTIONS:
        raise InvalidValue(unknown_key_message(key, [suggestion]), key)
    return unknown_key_message(key, [suggestion]) if suggestion else f'unknown key "{key}".'


def _parse_transport(raw: Any) -> str:
    if transport := _TRANSPORTS.get(re.sub(r"[^a-z]", "", str(raw).lower())):
        return transport
    raise InvalidValue(f'"{raw}" is not one of stdio, http, sse and websocket.', "type")


def _translate_options(entry: dict[str, Any], source: Path | None) -> None:
    for key in ("enabled", "isActive"):
        if not parse_bool(entry.pop(key, True), key):
            entry["disabled"] = True
    if _is_duration(timeout := entry.pop("timeout", None)):
        seconds = timeout / 1000 if _is_milliseconds(timeout, source) else timeout
        entry.setdefault("timeoutSeconds", seconds)
    if _is_duration(milliseconds := entry.pop("startup_timeout_ms", None)):
        entry.setdefault("startTimeoutSeconds", milliseconds / 1000)
    tools = entry.pop("tools", None)
    if isinstance(tools, list) and all(isinstance(tool, str) for tool in tools):
        entry.setdefault("enabledTools", tools)


def _is_milliseconds(timeout: float, source: Path | None) -> bool:
    """Tell the unit of a `timeout` by the host whose file it is in, or else by its size."""
    if source and source.parent.name == ".gemini":
        return True
    if source and source.name in (".claude.json", ".mcp.json"):
        return timeout >= 1000  # Claude Code ignores less, so that was not written for it
    return timeout > 3600  # Cline counts seconds, and this is its most


def parse_bool(raw: Any, key: str) -> bool:
    if (word := str(raw).lower()) not in ("true", "false", "1", "0"):
        raise InvalidValue("expected true or false.", key)
    return word in ("true", "1")


def _is_duration(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < 2**53


def _translate_environment(entry: dict[str, Any]) -> list[str]:
    """Turn Codex's lists of variable names into `env` and `headers` with `${NAME}` references.

    Returns a warning for each variable that Codex would read on another machine.
    """
    try:
        listed = [
            each if isinstance(each, dict) else {"name": each} for each in entry.pop("env_vars", ())
        ]
        remote = [each["name"] for each in listed if each.get("source") == "remote"]
        names = [each["name"] for each in listed if each["name"] not in remote]
        env = {name: f"${{{name}:-}}" for name in names}
        headers = {key: f"${{{name}}}" for key, name in entry.pop("env_http_headers", {}).items()}
        headers |= entry.pop("requestInit", {}).get("headers", {})
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InvalidValue("env_vars, env_http_headers or requestInit is malformed.") from error
    if token := entry.pop("bearer_token", None):
        headers["Authorization"] = f"Bearer {token}"
    if token := entry.pop("bearer_token_env_var", None):
        headers["Authorization"] = f"Bearer ${{{token}}}"
    for key, implied in (("env", env), ("headers", headers)):
        explicit = entry.get(key) or {}
        if isinstance(explicit, dict) and (merged := implied | explicit):
            entry[key] = {
                name: _stringify(item) for name, item in merged.items() if item is not None
            }
        elif not explicit:
            entry.pop(key, None)
    return [f"the variable {name} is not passed on: it is on another machine." for name in remote]


def _translate_command(entry: dict[str, Any]) -> None:
    args = entry.get("args", [])
    if isinstance(args, str):
        args = split_command_line(args)
    if not isinstance(args, list):
        return
    if isinstance(entry.get("command"), list) and entry["command"]:
        entry["command"], args = entry["command"][0], entry["command"][1:] + args
    if args or "args" in entry:
        entry["args"] = [_stringify(argument) for argument in args]


def _stringify(value: Any) -> Any:
    """Convert a number or boolean to its JSON spelling, since a process takes only strings."""
    return str(value).lower().removesuffix(".0") if isinstance(value, int | float) else value


def split_command_line(line: str) -> list[str]:
    """Split a command line by shell quoting rules, keeping Windows paths whole."""
    program = _WINDOWS_PROGRAM.match(line)
    lexer = shlex.shlex(line[program.end() :] if program else line, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    if re.search(r"\\\w", line):
        lexer.escape = ""
    try:
        return [program[0], *lexer] if program else list(lexer)
    except ValueError as error:
        raise InvalidValue(
            f"the command line cannot be split: {error}.".lower(), "command"
        ) from error
