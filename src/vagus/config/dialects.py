"""Translates other MCP hosts' config dialects into Vagus's own, without any I/O."""

import re
import shlex
from typing import Any

from vagus.config.conversion import closest_match, normalize_key, unknown_key_message
from vagus.config.document import COMMENT_KEYS, InvalidValue, Keys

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
    *("env_vars", "env_http_headers", "bearer_token_env_var"),
)
# Other hosts' keys that have no effect here. That includes their auto-approval settings: only
# Vagus's own policy can approve a call.
_IGNORED = {
    normalize_key(key)
    for key in (
        *("autoApprove", "alwaysAllow", "trust", "description", "name", "id", "icon", "title"),
        *("version", "gallery", "source", "dev", "settings", "watchPaths", "required", "note"),
        *("provider", "providerUrl", "logoUrl", "registryUrl", "longRunning"),
        *("encoding", "comment", "sandboxEnabled", "headersHelper", "tags", *COMMENT_KEYS),
    )
}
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


def translate_entry(raw: Any, known: tuple[str, ...]) -> tuple[dict[str, Any], list[str]]:
    """Rewrite a server entry to use only the `known` keys.

    Returns the entry, and a warning for each key that no host is known to use.
    """
    if not isinstance(raw, dict):
        raise InvalidValue('expected an object, such as {"command": "uvx", "args": ["NAME"]}.')
    spellings = {name: name for name in (*known, *_TRANSLATED)} | _ALIASES
    canonical_names = {normalize_key(spelling): name for spelling, name in spellings.items()}
    entry: dict[str, Any] = {}
    warnings = []
    for key, value in _flatten(raw).items():
        if name := canonical_names.get(normalize_key(key)):
            if value is not None:
                entry[name] = value
        elif normalize_key(key) not in _IGNORED:
            warnings.append(_unknown_key_warning(key, spellings))
    if "httpUrl" in raw:
        entry |= {"url": raw["httpUrl"], "type": entry.get("type", "http")}
    if "baseUrl" in entry and entry.keys().isdisjoint(ENDPOINT_KEYS):  # Cherry Studio
        entry["url"] = entry.pop("baseUrl")
    _translate_options(entry)
    _translate_environment(entry)
    _translate_command(entry)
    if "type" in entry:
        entry["type"] = _parse_transport(entry["type"])
    return entry, warnings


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


def _translate_options(entry: dict[str, Any]) -> None:
    for key in ("enabled", "isActive"):
        if not parse_bool(entry.pop(key, True), key):
            entry["disabled"] = True
    if _is_duration(timeout := entry.pop("timeout", None)):
        # Cline counts seconds, and Gemini CLI milliseconds. Cline's most is 3600.
        entry.setdefault("timeoutSeconds", timeout / 1000 if timeout > 3600 else timeout)
    if _is_duration(milliseconds := entry.pop("startup_timeout_ms", None)):
        entry.setdefault("startTimeoutSeconds", milliseconds / 1000)
    tools = entry.pop("tools", None)
    if isinstance(tools, list) and all(isinstance(tool, str) for tool in tools):
        entry.setdefault("enabledTools", tools)
    if isinstance(entry.get("oauth"), bool):
        del entry["oauth"]


def parse_bool(raw: Any, key: str) -> bool:
    if (word := str(raw).lower()) not in ("true", "false", "1", "0"):
        raise InvalidValue("expected true or false.", key)
    return word in ("true", "1")


def _is_duration(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < 2**53


def _translate_environment(entry: dict[str, Any]) -> None:
    """Turn Codex's lists of variable names into `env` and `headers` with `${NAME}` references."""
    try:
        env = {name: f"${{{name}:-}}" for name in entry.pop("env_vars", ())}
        headers = {key: f"${{{name}}}" for key, name in entry.pop("env_http_headers", {}).items()}
        headers |= entry.pop("requestInit", {}).get("headers", {})
    except (AttributeError, TypeError, ValueError) as error:
        raise InvalidValue("env_vars, env_http_headers or requestInit is malformed.") from error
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
