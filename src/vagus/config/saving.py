"""Saves Vagus's own small files atomically, so that a crash or a second process loses nothing."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec

from vagus.errors import ConfigError, VagusError
from vagus.sandbox.atomic import draft_name, replacing
from vagus.sandbox.folders import home

LOCK_SECONDS = 20

VERSION = 1


@contextmanager
def locked() -> Iterator[None]:
    """Hold the cross-process lock for a read-modify-write of a config or state file.

    The lock file is in Vagus's home, so that none is left in a project.
    """
    from filelock import FileLock, Timeout

    try:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(home() / "config.lock", timeout=LOCK_SECONDS).acquire()
    except Timeout as error:
        raise VagusError("Another Vagus is still editing the config. Try again.") from error
    except OSError as error:
        raise VagusError(f"{home()}: cannot be written: {error.strerror}.") from error
    with lock:
        yield


def save_text(path: Path, text: str, *, durable: bool = True) -> None:
    """Replace a file atomically, keeping its mode and any link to it. A new file is private.

    `durable=False` skips the fsync, which suits a cache.
    """
    target = path.resolve()
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(target, draft_name()) as draft:
            draft.touch(mode=0o600, exist_ok=False)
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.write(text)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
    except OSError as error:
        raise VagusError(f"{path}: cannot be written: {error.strerror}.") from error


class _Ledger(msgspec.Struct):
    """The format of a ledger: a versioned JSON file that maps strings to strings."""

    version: int
    entries: dict[str, str] = {}


def read_ledger(path: Path) -> dict[str, str]:
    """Return the entries of a ledger file, or none if it does not exist."""
    try:
        ledger = msgspec.json.decode(path.read_bytes(), type=_Ledger)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path}: cannot be read: {error}. Fix it or delete it.") from error
    if ledger.version != VERSION:
        raise ConfigError(f"{path} was written by a newer Vagus. Upgrade Vagus.")
    return ledger.entries


def update_ledger(path: Path, changes: Mapping[str, str | None]) -> None:
    """Apply changes to a ledger file under the lock. A value of None removes the entry."""
    with locked():
        merged = {**read_ledger(path), **changes}
        entries = {name: value for name, value in merged.items() if value is not None}
        encoded = msgspec.json.encode(_Ledger(VERSION, entries)).decode()
        save_text(path, msgspec.json.format(encoded) + "\n")
