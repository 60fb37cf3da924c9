"""The folders whose config, instructions and skills the user has agreed to."""

import hashlib
from pathlib import Path

import msgspec

from vagus.confine.places import home
from vagus.errors import ConfigError

FOLDER_FILES = ("vagus.json", ".mcp.json")


class _Agreements(msgspec.Struct):
    version: int = 1
    folders: dict[str, str] = {}


def trust_file() -> Path:
    return home() / "trusted-folders.json"


def folder_file(folder: Path) -> Path | None:
    """The config that a folder brings."""
    return next((folder / name for name in FOLDER_FILES if (folder / name).is_file()), None)


def is_trusted(folder: Path, config_text: str) -> bool:
    """Whether the user agreed to this folder with exactly this config (empty, if it has none)."""
    return _read().folders.get(str(folder.resolve())) == _digest(config_text)


def was_trusted(folder: Path) -> bool:
    return str(folder.resolve()) in _read().folders


def grant_trust(folder: Path, config_text: str) -> None:
    """Takes the text that the user was shown, as the file may have changed since."""
    from vagus.config.saving import locked, save_text

    with locked():
        agreements = _read()
        agreements.folders[str(folder.resolve())] = _digest(config_text)
        save_text(trust_file(), msgspec.json.format(msgspec.json.encode(agreements).decode()))


def _digest(text: str) -> str:
    # A checkout with other line endings is the same config.
    return hashlib.sha256(text.replace("\r\n", "\n").encode()).hexdigest()


def _read() -> _Agreements:
    path = trust_file()
    try:
        agreements = msgspec.json.decode(path.read_bytes(), type=_Agreements)
    except (FileNotFoundError, NotADirectoryError):
        return _Agreements()
    except (OSError, msgspec.DecodeError) as error:
        raise ConfigError(f"{path}: {error}. Delete it, and run `vagus trust` again.") from error
    if agreements.version != 1:
        raise ConfigError(f"{path} was written by a newer Vagus. Upgrade Vagus.")
    return agreements
