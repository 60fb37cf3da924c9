"""Atomic file writes, and the records and tool that undo them."""

import errno
import hashlib
import os
import re
import secrets
import shutil
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult
from pydantic import BaseModel

from vagus.sandbox import folders
from vagus.sandbox.roots import Roots
from vagus.toolbox.framework import Server, reply

# A tool's `_meta`, which tells the host how to undo a call to it.
UNDOABLE = {"vagus/undo": {"tool": "undo", "arguments": {"change": "{result.change}"}}}
MAX_UNDO_RECORDS = 500
MAX_UNDO_BYTES = 256 << 20

# Tools run on threads, and two edits of one file must not both start from the same text.
write_lock = threading.RLock()


class Written(BaseModel):
    path: str
    change: str  # the id to pass to the `undo` tool


class Undone(BaseModel):
    path: str


class _Change(msgspec.Struct, frozen=True, kw_only=True):
    """The header of an undo record: one line of JSON, followed by the file's previous bytes."""

    version: Literal[1] = 1
    path: str
    existed: bool
    new_folders: int  # how many parent folders the write created
    sha256: str  # of what was written


@contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, then move it over `target`, keeping `target`'s mode."""
    if target.is_dir():
        raise ToolError(f"{target} is a folder. Name a file.")
    if target.exists() and not target.is_file():
        raise ToolError(f"{target} is not an ordinary file. Choose another path.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only", str(target))
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".vagus-{secrets.token_hex(8)}{target.suffix[:16]}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_with_undo(roots: Roots, target: Path, content: bytes) -> Written:
    """Write `content` to `target` atomically, after saving an undo record."""
    with write_lock:
        existed = target.is_file()
        if existed and target.stat().st_size > MAX_UNDO_BYTES:
            raise ToolError(f"{roots.show(target)} is too large to replace. Choose another path.")
        change = _Change(
            path=str(target),
            existed=existed,
            new_folders=sum(not folder.exists() for folder in target.parents),
            sha256=hashlib.sha256(content).hexdigest(),
        )
        record = _undo_folder() / f"{time.time_ns():016x}{secrets.token_hex(4)}"
        previous = target.read_bytes() if existed else b""
        record.write_bytes(msgspec.json.encode(change) + b"\n" + previous)
        try:
            _write_atomically(target, content)
        except Exception:
            record.unlink()  # or it would hide the record of the write before
            raise
        _prune_undo_records()
    return Written(path=roots.show(target), change=record.name)


def check_output(roots: Roots, path: str, suffixes: Collection[str], overwrite: bool) -> Path:
    """Validate the output path of a report or map, and return it resolved.

    An existing file needs `overwrite`, unless a bundled server wrote it and nobody has changed it
    since.
    """
    target = roots.check(path, "write")
    if target.suffix.lower() not in suffixes:
        raise ToolError(f"{path} must end in {' or '.join(suffixes)}.")
    if target.is_file() and not overwrite and not _is_unchanged_since_write(target):
        raise ToolError(
            f"{path} already exists, and was not changed. Choose another name, or pass "
            "overwrite=true if the user wants it replaced."
        )
    return target


def _is_unchanged_since_write(target: Path) -> bool:
    for record in sorted(_undo_folder().iterdir(), reverse=True):
        with suppress(FileNotFoundError, msgspec.DecodeError), record.open("rb") as file:
            change = msgspec.json.decode(file.readline(), type=_Change)
            if change.path == str(target):
                return change.sha256 == _sha256(target)
    return False


def add_undo_tool(server: Server, roots: Roots) -> None:
    """Register the hidden `undo` tool, which the host calls to reverse an `UNDOABLE` tool."""

    @server.acts(outside=False, destructive=True, meta={"vagus/hidden": True})
    def undo(change: str) -> Annotated[CallToolResult, Undone]:
        """Take back an earlier write, unless the file has changed since."""
        record = _undo_folder() / change
        with write_lock:
            if not re.fullmatch("[0-9a-f]{24}", change) or not record.exists():
                raise ToolError("That change is unknown, too old or already undone.")
            header, _, previous = record.read_bytes().partition(b"\n")
            path = _restore(roots, msgspec.json.decode(header, type=_Change), previous)
            record.unlink()
        return reply(f"Undid the change to {path}.", Undone(path=path))


def _restore(roots: Roots, change: _Change, previous: bytes) -> str:
    target = roots.check(change.path, "write", consented=True)  # the write itself had consent
    if not target.is_file() or _sha256(target) != change.sha256:
        raise ToolError(f"{roots.show(target)} has changed since, so it was left as it is.")
    if change.existed:
        _write_atomically(target, previous)
    else:
        target.unlink()
        with suppress(OSError):  # a folder that has other files by now stays
            for folder in target.parents[: change.new_folders]:
                folder.rmdir()
    return roots.show(target)


def _write_atomically(target: Path, content: bytes) -> None:
    with atomic_write(target) as temporary:
        temporary.touch(0o600 if target.exists() else 0o666)
        temporary.write_bytes(content)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _undo_folder() -> Path:
    folder = folders.home() / "undo"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _prune_undo_records() -> None:
    size = 0
    for age, record in enumerate(sorted(_undo_folder().iterdir(), reverse=True)):
        with suppress(FileNotFoundError):  # another server shares the folder
            size += record.stat().st_size
            if age >= MAX_UNDO_RECORDS or (age > 0 and size > MAX_UNDO_BYTES):
                record.unlink()
