"""Writing a file, so that a crash or a second Vagus loses nothing."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vagus.confine.places import home
from vagus.errors import VagusError

LOCK_SECONDS = 20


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
