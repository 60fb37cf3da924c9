"""The paths in a config, which start at its own folder and not at the current one."""

import os
from pathlib import Path
from typing import TypeVar

from msgspec.structs import asdict, replace

from vagus.config.section import Section

_EDITOR_FOLDERS = (".cursor", ".vscode", ".gemini", ".codex", ".roo", ".zed")

_Files = TypeVar("_Files", bound=Section)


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
