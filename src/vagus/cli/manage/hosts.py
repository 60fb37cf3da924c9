"""Where other hosts keep their servers, and those entries as they must be to work from here."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from vagus.config.dialects import translate
from vagus.config.document import Document
from vagus.config.entries import ENTRY_KEYS
from vagus.config.layer import written_entries
from vagus.config.paths import base_folder

# The places in an entry that hold a path, or a list of them.
_PATHS = (
    *(("cwd",), ("envFile",), ("openapi",), ("roots",), ("options", "roots")),
    *(("sandbox", "read"), ("sandbox", "write"), ("tls", "ca"), ("tls", "cert"), ("tls", "key")),
)


class Places(NamedTuple):
    own: list[Path]  # the user's
    folder: list[Path]  # which anyone may have written


def host_files() -> dict[str, Places]:
    home, here = Path.home(), Path.cwd()
    apps = platformdirs.user_config_path(roaming=True)
    code = apps / "Code" / "User"
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or home)
    codex = Path(os.environ.get("CODEX_HOME") or home / ".codex")
    cline = (code / "globalStorage" / "saoudrizwan.claude-dev", home / ".cline" / "data")
    return {
        "claude-desktop": Places([apps / "Claude" / "claude_desktop_config.json"], []),
        "claude-code": Places([claude / ".claude.json"], []),
        "cursor": Places([home / ".cursor/mcp.json"], [here / ".cursor/mcp.json"]),
        "vscode": Places([code / "mcp.json", code / "settings.json"], [here / ".vscode/mcp.json"]),
        "cline": Places([each / "settings" / "cline_mcp_settings.json" for each in cline], []),
        "gemini": Places([home / ".gemini/settings.json"], [here / ".gemini/settings.json"]),
        "codex": Places([codex / "config.toml"], [here / ".codex/config.toml"]),
    }


def servers_in(document: Document, *, of_folder: bool) -> Iterator[tuple[str, Any, Path | None]]:
    """Each name and entry, and the project that it belongs to."""
    project = base_folder(document.path) if of_folder else None
    is_settings = document.path is not None and document.path.name == "settings.json"
    for name, (keys, entry) in written_entries(document).items():
        if len(keys) > 1 or not is_settings:  # there, a top-level "command" is no server
            yield name, entry, project
    here = Path.cwd()
    match document.content.get("projects"):  # Claude Code's servers for one folder
        case dict(projects) if isinstance(own := projects.get(here.as_posix()), dict):
            listed = Document({"mcpServers": own.get("mcpServers")})
            yield from ((name, entry, here) for name, (_, entry) in written_entries(listed).items())


def moved(written: Any, source: Path, project: Path | None) -> tuple[dict[str, Any], list[str]]:
    """The entry in Vagus's spelling, with the same meaning in any file; and what was left out."""
    entry, remarks = translate(written, ENTRY_KEYS)
    base = project or base_folder(source)
    if project:
        entry = substituted(entry, "${workspaceFolder}", str(project))
    if "command" in entry:
        args = entry.get("args")
        words = [*str(entry["command"]).split(), *map(str, args if isinstance(args, list) else ())]
        if project or any(_is_relative(word) and os.path.lexists(base / word) for word in words):
            entry.setdefault("cwd", str(base))
    for *parents, key in _PATHS:
        holder = entry.get(parents[0]) if parents else entry
        if isinstance(holder, dict) and key in holder:
            holder[key] = _anchored(holder[key], base)
    return entry, remarks


def substituted(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: substituted(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [substituted(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) else value


def _anchored(value: Any, base: Path) -> Any:
    if isinstance(value, list):
        return [_anchored(item, base) for item in value]
    return (
        os.path.normpath(base / value) if isinstance(value, str) and _is_relative(value) else value
    )


def _is_relative(word: str) -> bool:
    return not (word.startswith(("$", "~")) or "://" in word or Path(word).is_absolute())
