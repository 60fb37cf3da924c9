"""State files: small, versioned maps of strings in the home, such as the trusted folders."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from vagus.config.saving import config_lock, save_text
from vagus.errors import ConfigError

_VERSION = 1


class _StateFile(msgspec.Struct):
    version: int
    entries: dict[str, str] = {}


def read_state(path: Path) -> dict[str, str]:
    """Return the entries of a state file, or none if it does not exist."""
    try:
        state = msgspec.json.decode(path.read_bytes(), type=_StateFile)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path}: cannot be read: {error}. Fix it or delete it.") from error
    if state.version != _VERSION:
        raise ConfigError(f"{path} was written by a newer Vagus. Upgrade Vagus.")
    return state.entries


def update_state(path: Path, changes: Mapping[str, str | None]) -> None:
    """Apply changes to a state file under the lock. A value of None removes the entry."""
    with config_lock():
        merged = {**read_state(path), **changes}
        entries = {name: value for name, value in merged.items() if value is not None}
        encoded = msgspec.json.encode(_StateFile(_VERSION, entries)).decode()
        save_text(path, msgspec.json.format(encoded) + "\n")
