"""Atomic file writes, and the records and tool that undo them."""

import errno
import hashlib
import os
import re
import secrets
import shutil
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
from vagus.sandbox.atomic import DRAFT_NAME, draft_name, replacing
from vagus.sandbox.roots import PathRefused, Roots
from vagus.toolbox.effects import FileChange, current_effects, unified_diff
from vagus.toolbox.framework import HIDDEN, Server, reply
from vagus.toolbox.locking import locked
from vagus.toolbox.text import decode
from vagus.toolbox.versions import file_digest, last_seen, mark_seen, version_of

# A tool's `_meta`, which tells the host how to undo a call to it.
UNDOABLE = {"vagus/undo": {"tool": "undo", "arguments": {"change": "{result.change}"}}}
CHANGE_ID = re.compile("[0-9a-f]{24}")
MAX_UNDO_RECORDS = 500
MAX_UNDO_BYTES = 256 << 20
_MAX_DIFFED_BYTES = 4 << 20
_ENCODED_SUFFIXES = (".eml",)  # text that nobody can read as it is, being mostly base64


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
    """Yield a draft's path to write to, then move it over `target`, keeping `target`'s mode."""
    _check_writable(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    with locked(target):
        # Whoever writes a draft holds the lock, so these were left by a process that was killed.
        for left in target.parent.glob(".vagus-*"):
            if DRAFT_NAME.fullmatch(left.name):
                with suppress(OSError):
                    left.unlink()
        with replacing(target, draft_name(target.suffix[:16])) as draft:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)


def write_with_undo(roots: Roots, target: Path, content: bytes) -> Written:
    """Write `content` to `target` atomically, after saving an undo record.

    In a preview, only check and record the change. A tool that builds `content` from the file
    itself opens it with `existing_file`, and holds `locked(target)` from before that.
    """
    effects = current_effects()
    with locked(target):
        _check_writable(target)
        existed = target.is_file()
        if existed and target.stat().st_size > MAX_UNDO_BYTES:
            raise ToolError(f"{roots.show(target)} is too large to replace. Choose another path.")
        is_known = not existed or _check_version(roots, target)
        previous = target.read_bytes() if existed else None
        described = describe_change(roots, target, previous, content)
        record = "" if effects.preview else _write_and_record(target, previous, content)
        effects.changes.append(described)
        if is_known and target.is_file():
            mark_seen(effects.session, target, version_of(target))
    return Written(path=roots.show(target), change=record)


def describe_change(
    roots: Roots, target: Path, before: bytes | None, after: bytes | None
) -> FileChange:
    """Describe a change to a file, where None means that there is no file.

    Only text that may be read without consent gets a diff.
    """
    diff: list[str] = []
    size = max(len(before or b""), len(after or b""))
    if size <= _MAX_DIFFED_BYTES and target.suffix not in _ENCODED_SUFFIXES:
        with suppress(PathRefused, ToolError):
            name = roots.show(roots.check(target))
            diff = unified_diff(name, *(decode(side or b"", name).text for side in (before, after)))
    if after is None:
        return FileChange(str(target), "delete", diff)
    return FileChange(str(target), "create" if before is None else "replace", diff)


def _check_writable(target: Path) -> None:
    if target.is_dir():
        raise ToolError(f"{target} is a folder. Name a file.")
    if target.exists() and not target.is_file():
        raise ToolError(f"{target} is not an ordinary file. Choose another path.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only", str(target))
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir():
        raise ToolError(f"{folder} is a file, so nothing can be saved in it. Choose another path.")
    if not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, "the folder is read-only", str(folder))


def _check_version(roots: Roots, target: Path) -> bool:
    """Refuse to lose another's change to a file. Return whether the session knows all of it.

    An edit starts from the file as it is, so it keeps a change that the session has not seen.
    """
    effects, version = current_effects(), version_of(target)
    seen = last_seen(effects.session, target) or version
    if effects.opened.get(target, seen) != version:
        raise ToolError(
            f"{roots.show(target)} has changed since you last saw it, and was left as it is. "
            "Read all of it again and keep those changes, or choose another name."
        )
    return seen == version


def _write_and_record(target: Path, previous: bytes | None, content: bytes) -> str:
    change = _Change(
        path=str(target),
        existed=previous is not None,
        new_folders=sum(not folder.exists() for folder in target.parents),
        sha256=hashlib.sha256(content).hexdigest(),
    )
    record = _undo_folder() / new_change_id()
    record.write_bytes(msgspec.json.encode(change) + b"\n" + (previous or b""))
    try:
        _write_atomically(target, content, is_new=previous is None)
    except Exception:
        record.unlink()  # or it would hide the record of the write before
        raise
    _prune_undo_records()
    return record.name


def check_output(roots: Roots, path: str, suffixes: Collection[str], overwrite: bool) -> Path:
    """Validate the output path of a report or map, and return it resolved.

    An existing file needs `overwrite`, unless a bundled server wrote it and nobody has changed it
    since.
    """
    target = roots.check(path, "write")
    if target.suffix.lower() not in suffixes:
        raise ToolError(f"{path} must end in {' or '.join(suffixes)}.")
    if target.is_file() and not overwrite and not _is_unchanged_since_write(target):
        # A report or a map cannot be read again as text can, so being told counts as seeing it.
        mark_seen(current_effects().session, target, version_of(target))
        raise ToolError(
            f"{path} already exists, and was not changed. Choose another name, or pass "
            "overwrite=true if the user wants it replaced."
        )
    return target


def _is_unchanged_since_write(target: Path) -> bool:
    last = next((each for each in _recorded_changes() if each.path == str(target)), None)
    return last is not None and last.sha256 == file_digest(target)


def writes_since(time_ns: int) -> set[tuple[str, str]]:
    """Return the path and the SHA-256 of each file that a bundled tool has written since then."""
    return {(each.path, each.sha256) for each in _recorded_changes(time_ns)}


def _recorded_changes(since_ns: int = 0) -> Iterator[_Change]:
    """Yield the headers of the undo records, newest first."""
    for record in sorted(_undo_folder().iterdir(), reverse=True):
        if record.name < f"{since_ns:016x}":
            return
        with suppress(FileNotFoundError, msgspec.DecodeError), record.open("rb") as file:
            yield msgspec.json.decode(file.readline(), type=_Change)


def new_change_id() -> str:
    """Return a name for an undo record. Such names fit `CHANGE_ID`, and sort by time."""
    return f"{time.time_ns():016x}{secrets.token_hex(4)}"


def add_undo_tool(server: Server, roots: Roots) -> None:
    """Register the hidden `undo` tool, which the host calls to reverse an `UNDOABLE` tool."""

    @server.acts(outside=False, destructive=True, preview=True, meta=HIDDEN)
    def undo(change: str) -> Annotated[CallToolResult, Undone]:
        """Take back an earlier write, unless the file has changed since."""
        names = change.split(",")  # one call may write several files, as a shapefile is
        records = [_undo_folder() / name for name in names if CHANGE_ID.fullmatch(name)]
        if len(records) < len(names) or not all(map(Path.exists, records)):
            raise ToolError("That change is unknown, too old or already undone.")
        writes = []
        for record in reversed(records):
            header, _, previous = record.read_bytes().partition(b"\n")
            writes.append((msgspec.json.decode(header, type=_Change), previous))
            _undoable_target(roots, writes[-1][0])  # so that none is undone unless all can be
        paths = [_restore(roots, *write) for write in writes]
        for record in () if current_effects().preview else records:
            record.unlink()
        return reply(f"Undid the change to {', '.join(paths)}.", Undone(path=paths[-1]))


def _undoable_target(roots: Roots, change: _Change) -> Path:
    target = roots.check(change.path, "write", consented=True)  # the write itself had consent
    if not target.is_file() or file_digest(target) != change.sha256:
        raise ToolError(f"{roots.show(target)} has changed since, so it was left as it is.")
    return target


def _restore(roots: Roots, change: _Change, previous: bytes) -> str:
    target = roots.check(change.path, "write", consented=True)  # the write itself had consent
    effects = current_effects()
    with locked(target):
        _undoable_target(roots, change)
        restored = previous if change.existed else None
        described = describe_change(roots, target, target.read_bytes(), restored)
        if not effects.preview:
            _put_back(target, restored, change.new_folders)
        effects.changes.append(described)
    return roots.show(target)


def _put_back(target: Path, content: bytes | None, new_folders: int) -> None:
    if content is not None:
        _write_atomically(target, content, is_new=False)
        return
    target.unlink()
    with suppress(OSError):  # a folder that has other files by now stays
        for folder in target.parents[:new_folders]:
            folder.rmdir()


def _write_atomically(target: Path, content: bytes, *, is_new: bool) -> None:
    with atomic_write(target) as draft:
        if is_new and target.exists():  # in a new folder, which could not be locked until now
            raise ToolError(f"Another program has just made {target}, so it was left as it is.")
        draft.touch(0o666 if is_new else 0o600)
        draft.write_bytes(content)


def _undo_folder() -> Path:
    return folders.private_folder("undo")


def _prune_undo_records() -> None:
    size = 0
    for age, record in enumerate(sorted(_undo_folder().iterdir(), reverse=True)):
        with suppress(FileNotFoundError):  # another server shares the folder
            size += record.stat().st_size
            if age >= MAX_UNDO_RECORDS or (age > 0 and size > MAX_UNDO_BYTES):
                record.unlink()
