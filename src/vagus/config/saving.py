"""Saves Vagus's own small files, so that a crash or a second Vagus loses nothing."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from vagus.errors import ConfigError, VagusError
from vagus.sandbox.folders import home

LOCK_SECONDS = 20

VERSION = 1


@contextmanager
def locked() -> Iterator[None]:
    """Held from reading a file to saving it. The lock is in the home, and litters no project."""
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
    """Replace a file whole, keeping its mode and any link to it. A new file is private.

    A cache need not be `durable`, and so does not wait for the disk.
    """
    target = path.resolve()
    draft = target.with_name(f".vagus-{os.urandom(8).hex()}")
    try:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.touch(mode=0o600, exist_ok=False)
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.write(text)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise VagusError(f"{path}: cannot be written: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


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
