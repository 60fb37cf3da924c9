"""Other hosts' ways of writing a config, translated into one. Nothing here looks at the machine."""

import re
import shlex
from typing import Any

from vagus.config.conversion import fold, nearest, unknown_key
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
# Another host's leave to act unasked is not Vagus's: only the policy gives that.
_IGNORED = {
    fold(key)
    for key in (
        *("autoApprove", "alwaysAllow", "trust", "description", "name", "id", "icon", "title"),
        *("version", "gallery", "source", "dev", "settings", "watchPaths", "required", "note"),
        *("provider", "providerUrl", "logoUrl", "registryUrl", "longRunning"),
        *("encoding", "comment", "sandboxEnabled", "headersHelper", "tags", *COMMENT_KEYS),
    )
}
# A slip in one of these would leave a server with more freedom than its entry meant to give.
_RESTRICTIONS = ("sandbox", "outside", "pinned", "disabled", "disabledTools", "enabledTools")
_TRANSPORTS = {
    **dict.fromkeys(("stdio", "local"), "stdio"),
    **dict.fromkeys(("http", "streamablehttp", "streamable", "httpstream"), "http"),
    **dict.fromkeys(("ws", "websocket"), "websocket"),
    **dict.fromkeys(("auto", "remote", "url", "builtin", "openapi"), "auto"),
    "sse": "sse",
}
_WINDOWS_PROGRAM = re.compile(r"(?:[A-Za-z]:\\|\\\\).*?(?:\.(?:exe|cmd|bat|com)(?=\s|$)|$)", re.I)


def server_lists(content: dict[str, Any]) -> list[Keys]:
    """Where a file keeps its servers. `()` is a bare map of servers."""
    found: list[Keys] = []
    for key, value in content.items():
        if key == "mcp" and isinstance(value, dict) and isinstance(value.get("servers"), dict):
            found.append((key, "servers"))
        elif key == "mcp" and not (isinstance(value, dict) and any(map(is_entry, value.values()))):
            continue  # in Gemini CLI it holds settings, and no servers
        elif fold(key) in map(fold, SERVER_LISTS) and not is_entry(value):
            found.append((key,))
    if not found and any(map(is_entry, content.values())):
        return [()]
    return found


def is_entry(value: Any) -> bool:
    """Whether this says where a server is."""
    if not isinstance(value, dict):
        return False
    stated = (key for key, item in _flattened(value).items() if isinstance(item, str | list))
    names = {_ALIASES.get(key, key) for key in stated}
    return not names.isdisjoint(ENDPOINT_KEYS)


def translate(written: Any, known: tuple[str, ...]) -> tuple[dict[str, Any], list[str]]:
    """An entry with only `known` keys, and a remark on each key that nobody is known to use."""
    if not isinstance(written, dict):
        raise InvalidValue('expected an object, such as {"command": "uvx", "args": ["NAME"]}.')
    spellings = {name: name for name in (*known, *_TRANSLATED)} | _ALIASES
    meanings = {fold(spelling): name for spelling, name in spellings.items()}
    entry: dict[str, Any] = {}
    remarks = []
    for key, value in _flattened(written).items():
        if name := meanings.get(fold(key)):
            if value is not None:
                entry[name] = value
        elif fold(key) not in _IGNORED:
            remarks.append(_remark(key, spellings))
    if "httpUrl" in written:
        entry |= {"url": written["httpUrl"], "type": entry.get("type", "http")}
    if "baseUrl" in entry and entry.keys().isdisjoint(ENDPOINT_KEYS):  # Cherry Studio
        entry["url"] = entry.pop("baseUrl")
    _translate_switches(entry)
    _translate_environment(entry)
    _translate_command(entry)
    if "type" in entry:
        entry["type"] = _transport(entry["type"])
    return entry, remarks


def _flattened(written: dict[str, Any]) -> dict[str, Any]:
    """Continue nests the endpoint under `transport`, and Zed under `command`."""
    flat = dict(written)
    if isinstance(flat.get("transport"), dict):
        flat |= flat.pop("transport")
    if isinstance(flat.get("command"), dict) and isinstance(flat["command"].get("path"), str):
        flat |= {"command" if key == "path" else key: v for key, v in flat.pop("command").items()}
    return flat


def _remark(key: str, spellings: dict[str, str]) -> str:
    if fold(key) in ("policy", "rules"):
        raise InvalidValue('rules belong in the top-level "policy", beside "mcpServers".', key)
    meant = nearest(key, spellings)
    if meant in _RESTRICTIONS:
        raise InvalidValue(unknown_key(key, [meant]), key)
    return unknown_key(key, [meant]) if meant else f'unknown key "{key}".'


def _transport(written: Any) -> str:
    if transport := _TRANSPORTS.get(re.sub(r"[^a-z]", "", str(written).lower())):
        return transport
    raise InvalidValue(f'"{written}" is not one of stdio, http, sse and websocket.', "type")


def _translate_switches(entry: dict[str, Any]) -> None:
    for key in ("enabled", "isActive"):
        if not is_true(entry.pop(key, True), key):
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


def is_true(written: Any, key: str) -> bool:
    if (word := str(written).lower()) not in ("true", "false", "1", "0"):
        raise InvalidValue("expected true or false.", key)
    return word in ("true", "1")


def _is_duration(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < 2**53


def _translate_environment(entry: dict[str, Any]) -> None:
    """Codex names the variables to pass on, where others write references."""
    try:
        env = {name: f"${{{name}:-}}" for name in entry.pop("env_vars", ())}
        headers = {key: f"${{{name}}}" for key, name in entry.pop("env_http_headers", {}).items()}
        headers |= entry.pop("requestInit", {}).get("headers", {})
    except (AttributeError, TypeError, ValueError) as error:
        raise InvalidValue("env_vars, env_http_headers or requestInit is malformed.") from error
    if token := entry.pop("bearer_token_env_var", None):
        headers["Authorization"] = f"Bearer ${{{token}}}"
    for key, implied in (("env", env), ("headers", headers)):
        stated = entry.get(key) or {}
        if isinstance(stated, dict) and (merged := implied | stated):
            entry[key] = {name: _text(item) for name, item in merged.items() if item is not None}
        elif not stated:
            entry.pop(key, None)


def _translate_command(entry: dict[str, Any]) -> None:
    args = entry.get("args", [])
    if isinstance(args, str):
        args = split_words(args)
    if not isinstance(args, list):
        return
    if isinstance(entry.get("command"), list) and entry["command"]:
        entry["command"], args = entry["command"][0], entry["command"][1:] + args
    if args or "args" in entry:
        entry["args"] = [_text(argument) for argument in args]


def _text(value: Any) -> Any:
    """A number or a boolean as it was typed, since a process takes only text."""
    return str(value).lower().removesuffix(".0") if isinstance(value, int | float) else value


def split_words(line: str) -> list[str]:
    """A command line by shell quoting rules, with Windows paths kept whole."""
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
