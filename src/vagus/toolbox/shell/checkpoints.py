"""Records what each command changed, holds changes back for review, and takes them back."""

import os
import secrets
import sqlite3
import stat
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from mcp.server.mcpserver.exceptions import ToolError

from vagus.sandbox.roots import Roots, real
from vagus.sandbox.steering import steers
from vagus.toolbox.changes import describe_change, writes_since
from vagus.toolbox.effects import FileChange
from vagus.toolbox.shell.snapshots import (
    CACHE_SIGN,
    Difference,
    Snapshot,
    SnapshotStore,
    TooManyFiles,
    Version,
    carry_out,
    content_of,
)
from vagus.wording import first_few

MAX_RECORDS = 2000
MAX_DIFFS = 20  # the other changes are listed without one
GIT_REMAINS = "it changed Git's commits, branches or index, which undo never touches"
_MAX_NAMES = 8

_StoredDifference = tuple[bytes, Version | None, Version | None]  # a name need not be valid text


class _Record(msgspec.Struct, kw_only=True):
    """What one command changed, or wants to change."""

    files: list[_StoredDifference] = []
    git: list[_StoredDifference] = []  # held changes to the repository, which undo leaves alone
    committed: list[str] = []  # the steering files in those
    remains: list[str] = []  # what undo cannot take back
    held: bool = False


@dataclass
class Review:
    """Asks for changes to be held back. `loaded` lists what configured servers load."""

    loaded: Sequence[Path] = ()


@dataclass
class Settled:
    """What came of a command's changes."""

    made: list[Difference] = field(default_factory=list)
    held: list[Difference] = field(default_factory=list)
    remains: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for the model


class Checkpoints:
    """The checkpoints of the folders that commands can write."""

    def __init__(self, roots: Roots, more_folders: Iterable[Path]) -> None:
        self._roots = roots
        self._folders = [*roots.folders, *more_folders]
        self.store = SnapshotStore(self._folders)
        self._latest: dict[str, Version | None] = {}  # what recorded commands left at each path

    def begin(self, hidden: Iterable[Path]) -> tuple[Snapshot, Collection[str]] | None:
        """Take the snapshot before a command, and return it with the paths that it leaves out.

        Return None if the folders are too large for one, or hold the whole home folder.
        """
        if any(real(Path.home()).is_relative_to(folder) for folder in self._folders):
            return None
        skipped = {str(path) for path in (*hidden, *self._roots.protected)}
        try:
            return self.store.take(skipped), skipped
        except TooManyFiles:
            return None

    def settle(self, before: Snapshot, after: Snapshot, review: Review | None) -> Settled:
        """Sort a command's changes. Under review, put back those that have to be judged first."""
        settled, dropped, caches = Settled(), [], tuple(after.caches)
        held_paths: set[str] = set()
        by_other_tools = writes_since(before.taken_at)
        for each in before.differences(after):
            if each.after and (each.path, each.after.digest) in by_other_tools:
                continue
            cached = (each.path + os.sep).startswith(caches)
            if review and "__pycache__" in Path(each.path).parts:
                dropped.append(each)  # it would run in place of its source, and nobody can read it
            elif review and self._needs_review(each, review, held_paths, cached=cached):
                settled.held.append(each)
                held_paths.add(each.path)
            elif not cached:
                settled.made.append(each)
        if settled.held or dropped:
            with self.store.database() as database:
                reversals = [each.reversed() for each in (*settled.held, *dropped)]
                _, refused = carry_out(database, reversals)
            if refused:
                settled.notes.append(f"Could not be held back: {self.reasons(refused)}.")
                settled.made += [each for each in settled.held if each.path in refused]
                settled.held = [each for each in settled.held if each.path not in refused]
        if touched := [
            path for path, times in before.sealed.items() if after.sealed.get(path) != times
        ]:
            settled.remains.append(f"it changed {self.names(touched)}, which no checkpoint covers")
        return settled

    def _needs_review(
        self, change: Difference, review: Review, held: Collection[str], *, cached: bool
    ) -> bool:
        path = Path(change.path)
        if str(path.parent) in held and not change.before:
            return True
        if not cached and (change.before or path.name == CACHE_SIGN):
            return True
        root = next((each for each in self._folders if path.is_relative_to(each)), None)
        is_link = bool(change.after and change.after.is_link)
        return steers(path, root, review.loaded, is_link=is_link) is not None

    def record(
        self,
        files: Sequence[Difference],
        remains: Sequence[str],
        *,
        change: str | None = None,
        interrupted: str | None = None,
    ) -> str:
        """Save what undo needs, and return its id. `interrupted` is a key to find it without."""
        self._latest |= {each.path: each.after for each in files}
        # Undoing `git init` file by file would wreck whatever has been committed there since.
        outside_git = [each for each in files if f"{os.sep}.git{os.sep}" not in each.path + os.sep]
        if len(outside_git) < len(files) and GIT_REMAINS not in remains:
            remains = [*remains, GIT_REMAINS]
        record = _Record(files=_stored(outside_git), remains=list(remains))
        return self._save(record, change, interrupted)

    def is_recorded(self, change: Difference) -> bool:
        """Return whether a path is as some command has left it, whose undo will see to it."""
        return change.path in self._latest and self._latest[change.path] == change.after

    def hold(
        self, files: Sequence[Difference], git: Sequence[Difference], committed: Sequence[str]
    ) -> str:
        """Save held changes, and return the id with which `apply` makes them."""
        record = _Record(files=_stored(files), git=_stored(git), committed=list(committed))
        record.held = True
        return self._save(record, None, None)

    def apply(self, change: str, *, preview: bool) -> list[FileChange]:
        """Make held changes, all or none, and return them."""
        with self.store.database() as database:
            record = _load(database, change)
            if not record.held:
                raise ToolError("Those changes have been applied already.")
            files, git = _loaded(record.files), _loaded(record.git)
            _, refused = carry_out(database, [*files, *git], dry=True)
            if refused:
                raise ToolError(f"Nothing was applied: {self.reasons(refused)}.")
            changes = self.describe(database, files, folders=True)
            listed = {each.path for each in changes}
            changes += [
                FileChange(path, "replace") for path in record.committed if path not in listed
            ]
            if git and not changes:
                changes = self.describe(database, git)
            if not preview:
                _, refused = carry_out(database, [*files, *git])
        if not preview:
            self.record(files, [GIT_REMAINS] if git else [], change=change)
        if refused:
            raise ToolError(f"The changes were applied, but {self.reasons(refused)}.")
        return changes

    def undo(
        self, change: str, assumed: Collection[str] | None = None
    ) -> tuple[list[FileChange], dict[str, str], list[str]]:
        """Take back a change. Return what was restored, what was left and why, and what remains.

        With `assumed`, this is a preview, in which later changes to those paths count as undone.
        """
        preview = assumed is not None
        with self.store.database() as database:
            record = _load(database, change)
            reversals = [] if record.held else [each.reversed() for each in _loaded(record.files)]
            done, refused = carry_out(database, reversals, dry=preview)
            for path in refused.keys() & set(assumed or ()):
                del refused[path]
            if preview:
                due = {each.path for each in done} | set(assumed or ())
                done = [each for each in reversals if each.path in due]
            restored = self.describe(database, done)
        if not preview and not record.held:  # another undo tries only what this one had to leave
            left = [each.reversed() for each in reversals if each.path in refused]
            self.record(left, record.remains, change=change)
        return restored, refused, record.remains

    def find_interrupted(self, key: str) -> str:
        """Return the id of the newest change that a command made before it was interrupted."""
        with self.store.database() as database:
            query = "SELECT id FROM records WHERE interrupted = ? ORDER BY at DESC"
            if row := database.execute(query, (key,)).fetchone():
                return str(row[0])
        raise ToolError("It was cut off before its changes were recorded.")

    def describe(
        self, database: sqlite3.Connection, changes: Sequence[Difference], *, folders: bool = False
    ) -> list[FileChange]:
        """List changes for the host. With `folders`, those with no changed file are listed too."""
        parents = {os.path.dirname(each.path) for each in changes}  # noqa: PTH120
        described: list[FileChange] = []
        for path, before, after in changes:
            sides = [side for side in (before, after) if side]
            if all(side.is_folder for side in sides) and (not folders or path in parents):
                continue
            diff = []
            if len(described) < MAX_DIFFS and all(stat.S_ISREG(side.mode) for side in sides):
                old, new = (content_of(database, side) if side else b"" for side in (before, after))
                if old is not None and new is not None:
                    diff = describe_change(self._roots, Path(_text(path)), old, new).diff
            if after is None:
                described.append(FileChange(_text(path), "delete", diff))
            else:
                described.append(
                    FileChange(_text(path), "replace" if before else "create", diff, after.is_link)
                )
        return described

    def names(self, paths: Iterable[str | Path]) -> str:
        """Return the first few paths as a short list for a message."""
        return first_few([_text(self._roots.show(Path(path))) for path in paths], _MAX_NAMES)

    def reasons(self, refused: dict[str, str]) -> str:
        return first_few(
            [f"{self.names([path])} {why}" for path, why in refused.items()], _MAX_NAMES
        )

    def _save(self, record: _Record, change: str | None, interrupted: str | None) -> str:
        change = change or secrets.token_hex(12)
        with self.store.database() as database:
            row = (change, time.time(), interrupted, msgspec.msgpack.encode(record))
            database.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", row)
            database.execute(
                "DELETE FROM records WHERE rowid <= (SELECT MAX(rowid) FROM records) - ?",
                (MAX_RECORDS,),
            )
        return change


def _load(database: sqlite3.Connection, change: str) -> _Record:
    if row := database.execute("SELECT body FROM records WHERE id = ?", (change,)).fetchone():
        return msgspec.msgpack.decode(row[0], type=_Record)
    raise ToolError("That change is unknown or too old.")


def _stored(changes: Iterable[Difference]) -> list[_StoredDifference]:
    return [(os.fsencode(path), before, after) for path, before, after in changes]


def _loaded(changes: Iterable[_StoredDifference]) -> list[Difference]:
    return [Difference(os.fsdecode(path), before, after) for path, before, after in changes]


def _text(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")
