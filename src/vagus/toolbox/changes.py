"""Writing files so that nobody sees half of one, and so that the write can be undone."""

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

UNDOABLE = {"vagus/undo": {"tool": "undo", "arguments": {"change": "{result.change}"}}}
KEPT_CHANGES = 500
KEPT_BYTES = 256 << 20

# Tools run on threads, and two edits of one file must not both start from the same text.
writing = threading.RLock()


class Written(BaseModel):
    path: str
    change: str


class Undone(BaseModel):
    path: str


class _Change(msgspec.Struct, frozen=True, kw_only=True):
    """Stored as one line of JSON, followed by the file's earlier bytes."""

    version: Literal[1] = 1
    path: str
    existed: bool
    new_folders: int
    sha256: str  # of what was written


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A draft to fill, which then takes `target`'s place and mode in one step."""
    if target.is_dir():
        raise ToolError(f"{target} is a folder. Name a file.")
    if target.exists() and not target.is_file():
        raise ToolError(f"{target} is not an ordinary file. Choose another path.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only", str(target))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".vagus-{secrets.token_hex(8)}{target.suffix[:16]}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_undoably(roots: Roots, target: Path, content: bytes) -> Written:
    with writing:
        existed = target.is_file()
        if existed and target.stat().st_size > KEPT_BYTES:
            raise ToolError(f"{roots.show(target)} is too large to replace. Choose another path.")
        change = _Change(
            path=str(target),
            existed=existed,
            new_folders=sum(not folder.exists() for folder in target.parents),
            sha256=hashlib.sha256(content).hexdigest(),
        )
        record = _records() / f"{time.time_ns():016x}{secrets.token_hex(4)}"
        earlier = target.read_bytes() if existed else b""
        record.write_bytes(msgspec.json.encode(change) + b"\n" + earlier)
        try:
            _write(target, content)
        except Exception:
            record.unlink()  # or it would hide the record of the write before
            raise
        _forget_oldest()
    return Written(path=roots.show(target), change=record.name)


def check_output(roots: Roots, path: str, suffixes: Collection[str], overwrite: bool) -> Path:
    """Where to save a report or map. An earlier one that nobody has changed may be made again."""
    target = roots.check(path, "write")
    if target.suffix.lower() not in suffixes:
        raise ToolError(f"{path} must end in {' or '.join(suffixes)}.")
    if target.is_file() and not overwrite and not _is_as_written(target):
        raise ToolError(
            f"{path} already exists, and was not changed. Choose another name, or pass "
            "overwrite=true if the user wants it replaced."
        )
    return target


def _is_as_written(target: Path) -> bool:
    for record in sorted(_records().iterdir(), reverse=True):
        with suppress(FileNotFoundError, msgspec.DecodeError), record.open("rb") as file:
            change = msgspec.json.decode(file.readline(), type=_Change)
            if change.path == str(target):
                return change.sha256 == _sha256(target)
    return False


def add_undo_tool(server: Server, roots: Roots) -> None:
    @server.acts(outside=False, destructive=True, meta={"vagus/hidden": True})
    def undo(change: str) -> Annotated[CallToolResult, Undone]:
        """Take back an earlier write, unless the file has changed since."""
        record = _records() / change
        with writing:
            if not re.fullmatch("[0-9a-f]{24}", change) or not record.exists():
                raise ToolError("That change is unknown, too old or already undone.")
            header, _, earlier = record.read_bytes().partition(b"\n")
            path = _restore(roots, msgspec.json.decode(header, type=_Change), earlier)
            record.unlink()
        return reply(f"Undid the change to {path}.", Undone(path=path))


def _restore(roots: Roots, change: _Change, earlier: bytes) -> str:
    target = roots.check(change.path, "write", leave=True)  # leave was given for the write itself
    if not target.is_file() or _sha256(target) != change.sha256:
        raise ToolError(f"{roots.show(target)} has changed since, so it was left as it is.")
    if change.existed:
        _write(target, earlier)
    else:
        target.unlink()
        with suppress(OSError):  # a folder that has other files by now stays
            for folder in target.parents[: change.new_folders]:
                folder.rmdir()
    return roots.show(target)


def _write(target: Path, content: bytes) -> None:
    with replacing(target) as draft:
        draft.touch(0o600 if target.exists() else 0o666)
        draft.write_bytes(content)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _records() -> Path:
    folder = folders.home() / "undo"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _forget_oldest() -> None:
    size = 0
    for age, record in enumerate(sorted(_records().iterdir(), reverse=True)):
        with suppress(FileNotFoundError):  # another server shares the folder
            size += record.stat().st_size
            if age >= KEPT_CHANGES or (age > 0 and size > KEPT_BYTES):
                record.unlink()
