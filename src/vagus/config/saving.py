"""Saves Vagus's own small files atomically, so that a crash or a second process loses nothing."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vagus.errors import VagusError
from vagus.sandbox.atomic import draft_name, replacing
from vagus.sandbox.folders import home

LOCK_SECONDS = 20


@contextmanager
def config_lock() -> Iterator[None]:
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
