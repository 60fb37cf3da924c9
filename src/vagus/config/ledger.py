"""A small private file in the home that maps names to text, and says which version wrote it."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from vagus.config.saving import locked, save_text
from vagus.errors import ConfigError

VERSION = 1


class _Ledger(msgspec.Struct):
    version: int
    entries: dict[str, str] = {}


def read_ledger(path: Path) -> dict[str, str]:
    try:
        ledger = msgspec.json.decode(path.read_bytes(), type=_Ledger)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path}: cannot be read: {error}. Mend it or delete it.") from error
    if ledger.version != VERSION:
        raise ConfigError(f"{path} was written by a newer Vagus. Upgrade Vagus.")
    return ledger.entries


def update_ledger(path: Path, changes: Mapping[str, str | None]) -> None:
    """None takes an entry out."""
    with locked():
        merged = {**read_ledger(path), **changes}
        entries = {name: value for name, value in merged.items() if value is not None}
        encoded = msgspec.json.encode(_Ledger(VERSION, entries)).decode()
        save_text(path, msgspec.json.format(encoded) + "\n")
