"""Where other hosts keep their servers, each by its own rule and not by Vagus's."""

import os
import sys
from pathlib import Path
from typing import NamedTuple


class HostFiles(NamedTuple):
    """The locations of another host's config files."""

    own: list[Path]  # the user's own
    folder: list[Path]  # in the current folder, so anyone may have written them


def host_files(platform: str = sys.platform) -> dict[str, HostFiles]:
    """Return where each supported host keeps its config, by the host's name."""
    home, here, apps = Path.home(), Path.cwd(), _application_data(platform)
    editors = [apps / name / "User" for name in ("Code", "Code - Insiders", "VSCodium")]
    profiles = [each for editor in editors for each in sorted(editor.glob("profiles/*/mcp.json"))]
    vscode = [editor / name for editor in editors for name in ("mcp.json", "settings.json")]
    cline = [
        *(
            each / "globalStorage/saoudrizwan.claude-dev"
            for each in (*editors, apps / "Cursor/User")
        ),
        _folder("CLINE_DIR", home / ".cline") / "data",
    ]
    desktop = [apps / "Claude"]
    if platform == "win32":  # a packaged (MSIX) app has a private copy of AppData, read first
        packages = _folder("LOCALAPPDATA", home / "AppData/Local") / "Packages"
        desktop[:0] = sorted(packages.glob("Claude_*/LocalCache/Roaming/Claude"))
    return {
        "claude-desktop": HostFiles([each / "claude_desktop_config.json" for each in desktop], []),
        "claude-code": HostFiles([_folder("CLAUDE_CONFIG_DIR", home) / ".claude.json"], []),
        "cursor": HostFiles([home / ".cursor/mcp.json"], [here / ".cursor/mcp.json"]),
        "vscode": HostFiles([*vscode, *profiles], [here / ".vscode/mcp.json"]),
        "cline": HostFiles([each / "settings/cline_mcp_settings.json" for each in cline], []),
        "gemini": HostFiles([gemini_folder() / "settings.json"], [here / ".gemini/settings.json"]),
        "codex": HostFiles(
            [_folder("CODEX_HOME", home / ".codex") / "config.toml"], [here / ".codex/config.toml"]
        ),
    }


def gemini_folder() -> Path:
    """Return the folder of Gemini CLI's own settings."""
    return _folder("GEMINI_CLI_HOME", Path.home()) / ".gemini"


def _application_data(platform: str) -> Path:
    """Return Electron's `appData`. It follows XDG_CONFIG_HOME on Linux, and not on a Mac."""
    if platform == "win32":
        return _folder("APPDATA", Path.home() / "AppData/Roaming")
    if platform == "darwin":
        return Path.home() / "Library/Application Support"
    return _folder("XDG_CONFIG_HOME", Path.home() / ".config")


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default)
