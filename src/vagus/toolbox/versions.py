"""Remembers which version of a file a run last saw, so that it cannot overwrite a newer one.

The records are files in the home. They outlast a pause, and every bundled server shares them.
"""

import hashlib
import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from vagus.sandbox import folders

MAX_SESSIONS = 500
_MAX_HASHED_BYTES = 16 << 20
_THIS_PROCESS = secrets.token_hex(16)  # the session of a client that names none


def version_of(path: Path) -> str:
    """Return a value that changes whenever the file's content does."""
    status = path.stat()
    if status.st_size > _MAX_HASHED_BYTES:
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return file_digest(path)


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def last_seen(session: str, path: Path) -> str | None:
    """Return the version of a file that the session last read or wrote, if it has."""
    try:
        return _record(session, path).read_text()
    except OSError:
        return None


def mark_seen(session: str, path: Path, version: str) -> None:
    """Record that the session knows this version of a file."""
    record = _record(session, path)
    with suppress(OSError):  # a home that is full or read-only must not fail a read
        if not record.parent.exists():
            record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            sessions = sorted(record.parent.parent.iterdir(), key=os.path.getmtime)
            for old in sessions[:-MAX_SESSIONS]:
                shutil.rmtree(old, ignore_errors=True)
        record.write_text(version)


def _record(session: str, path: Path) -> Path:
    folder, name = (
        hashlib.sha256(os.fsencode(key)).hexdigest()[:32]
        for key in (session or _THIS_PROCESS, path)
    )
    return folders.home() / "seen" / folder / name
