"""Writing a config file, so that a crash or a second Vagus loses nothing."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from vagus.confine.places import home
from vagus.errors import VagusError

LOCK_SECONDS = 20


@contextmanager
def locked() -> Iterator[None]:
    """Held from reading a file to saving it. The lock is in the home, and litters no project."""
    try:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(home() / "config.lock", timeout=LOCK_SECONDS).acquire()
    except Timeout as error:
        raise VagusError("Another Vagus is still editing the config. Try again.") from error
    except OSError as error:
        raise VagusError(f"{home()}: cannot be written: {error.strerror}.") from error
    with lock:
        yield


def save_text(path: Path, text: str) -> None:
    """Replace a file whole, keeping its mode and any link to it. A new file is private."""
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".vagus-") as folder:
            draft = Path(folder, target.name)
            draft.touch(mode=0o600)
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise VagusError(f"{path}: cannot be written: {error.strerror}.") from error
