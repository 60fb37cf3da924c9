"""Snapshots of a project's files, kept in Vagus's home and not in the user's Git repository.

Each content is stored once, under its hash. A file is read again only if its size or times have
changed, so after the first snapshot another costs one `stat` for each file.
"""

import hashlib
import os
import sqlite3
import stat
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from vagus.sandbox.atomic import draft_name, replacing
from vagus.sandbox.folders import FOLDER_FILES, home
from vagus.sandbox.roots import is_sensitive
from vagus.sandbox.tracked import is_template

MAX_ENTRIES = 300_000
MAX_FILE_BYTES = 64 << 20
MAX_BYTES = 1 << 30  # of current contents, smallest first, and again of earlier ones

_SCHEMA = """
CREATE TABLE IF NOT EXISTS contents (digest TEXT PRIMARY KEY, size INTEGER, data BLOB);
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, status BLOB, digest TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS released (digest TEXT PRIMARY KEY, at REAL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS records (id TEXT PRIMARY KEY, at REAL, interrupted TEXT, body BLOB);
"""
_JUNCTION = 0xA0000003  # the tag of a link on Windows that looks like a folder
_ENVIRONMENT_SIGNS = frozenset({"pyvenv.cfg", "conda-meta"})
CACHE_SIGN = "CACHEDIR.TAG"  # https://bford.info/cachedir/

Status = tuple[int, int, int, int]  # mode, size, and the times of modification and of change


class Version(NamedTuple):
    """What is at a path: a file, a link or a folder."""

    mode: int
    digest: str = ""  # of a file's content or a link's target

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


class Difference(NamedTuple):
    """A path's version before and after. None means that nothing is there."""

    path: str
    before: Version | None
    after: Version | None

    def reversed(self) -> "Difference":
        return Difference(self.path, self.after, self.before)


class TooManyFiles(Exception):
    """The folders hold more than `MAX_ENTRIES` files."""


@dataclass
class Snapshot:
    """The state of some folders at one moment."""

    taken_at: int = field(default_factory=time.time_ns)
    statuses: dict[str, Status] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)  # of the files that are saved
    # Repositories and installed packages are not entered. Each has the times of its main folders.
    sealed: dict[str, list[int]] = field(default_factory=dict)
    caches: list[str] = field(default_factory=list)  # their files are listed, and not saved
    secrets: set[str] = field(default_factory=set)  # likewise

    def version(self, path: str) -> Version | None:
        if (status := self.statuses.get(path)) is None:
            return None
        if stat.S_ISDIR(status[0]):
            return Version(status[0])
        return Version(status[0], self.digests.get(path) or _unsaved(status))

    def differences(self, later: "Snapshot") -> list[Difference]:
        """Return what differs in a later snapshot, with each folder before its contents."""
        earlier = self.statuses.get
        paths = [path for path, status in later.statuses.items() if earlier(path) != status]
        paths += self.statuses.keys() - later.statuses.keys()
        pairs = (
            Difference(path, self.version(path), later.version(path)) for path in sorted(paths)
        )
        return [each for each in pairs if each.before != each.after]

    def unsaved(self) -> list[str]:
        """Return the files that could not be put back, other than those in caches."""
        caches = tuple(self.caches)
        others = self.statuses.keys() - self.digests.keys()
        return [
            path
            for path in others
            if stat.S_ISREG(self.statuses[path][0]) and not path.startswith(caches)
        ]


class SnapshotStore:
    """The saved contents of some folders. Several processes may share it."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        name = hashlib.sha256(os.fsencode(folders[0])).hexdigest()[:24]
        self._file = home() / "checkpoints" / f"{name}.db"
        self._known: Snapshot | None = None  # the latest that was saved

    @contextmanager
    def database(self) -> Iterator[sqlite3.Connection]:
        """Open the database for one transaction."""
        if not self._file.exists():
            self._known = None
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._file, timeout=120)) as database, database:
            database.executescript(_SCHEMA)
            yield database

    def take(
        self, skipped: Collection[str], since: Snapshot | None = None, *, whole: bool = False
    ) -> Snapshot:
        """Take a snapshot that leaves out the `skipped` paths.

        With `since`, only what was sealed then is sealed now, so nothing new goes unseen. With
        `whole`, new secrets are saved too, and folders that have been locked are opened again.
        """
        snapshot = _scan(self._folders, skipped, since, unlock=whole)
        if whole and since:
            snapshot.secrets &= since.statuses.keys()
        with self.database() as database:
            self._save(database, snapshot, tuple((since or snapshot).caches))
        return snapshot

    def put(self, database: sqlite3.Connection, content: bytes) -> str:
        """Store a content that no file has yet, and return its digest."""
        digest = _insert(database, content)
        database.execute("REPLACE INTO released VALUES (?, ?)", (digest, time.time()))
        return digest

    def _save(
        self, database: sqlite3.Connection, snapshot: Snapshot, caches: tuple[str, ...]
    ) -> None:
        known = self._known or _load_known(database)
        statuses, earlier = snapshot.statuses, known.statuses
        snapshot.digests = {
            path: digest
            for path, digest in known.digests.items()
            if statuses.get(path) == earlier[path] and path not in snapshot.secrets
        }
        outdated = known.digests.keys() - snapshot.digests.keys()
        for path in outdated:
            database.execute("DELETE FROM files WHERE path = ?", (os.fsencode(path),))
            database.execute(
                "REPLACE INTO released VALUES (?, ?)", (known.digests[path], time.time())
            )
        changed = [
            (statuses[path][1], path)
            for path in statuses.keys() - snapshot.digests.keys()
            if not stat.S_ISDIR(statuses[path][0]) and not path.startswith(caches)
        ]
        room = MAX_BYTES - sum(statuses[path][1] for path in snapshot.digests) if changed else 0
        for size, path in sorted(changed):
            status = snapshot.statuses[path]
            if size > min(room, MAX_FILE_BYTES) or path in snapshot.secrets:
                continue
            with suppress(OSError):
                digest = snapshot.digests[path] = _insert(database, _read(path, status[0]))
                row = (os.fsencode(path), msgspec.msgpack.encode(status), digest)
                database.execute("REPLACE INTO files VALUES (?, ?, ?)", row)
                room -= size
        if outdated:
            _prune(database)
        database.commit()
        self._known = snapshot


def _load_known(database: sqlite3.Connection) -> Snapshot:
    known, decode = Snapshot(), msgspec.msgpack.Decoder(Status).decode
    for name, status, digest in database.execute("SELECT path, status, digest FROM files"):
        path = os.fsdecode(name)
        known.statuses[path], known.digests[path] = decode(status), digest
    return known


def content_of(database: sqlite3.Connection, version: Version) -> bytes | None:
    """Return a version's content, or None if it was never saved or has been dropped."""
    query = "SELECT data FROM contents WHERE digest = ?"
    row = database.execute(query, (version.digest,)).fetchone()
    return row[0] if row else None


def is_at(path: str, version: Version | None) -> bool:
    """Return whether a path has this version now."""
    if _is_behind_link(path):
        return version is None
    try:
        status = _status(os.lstat(path))
        if version is None or version.mode != status[0]:
            return False
        if version.is_folder or version.digest == _unsaved(status):
            return True
        return status[1] <= MAX_FILE_BYTES and version.digest == _digest(_read(path, status[0]))
    except (FileNotFoundError, NotADirectoryError):
        return version is None
    except OSError:
        return False


def carry_out(
    database: sqlite3.Connection, differences: Sequence[Difference], *, dry: bool = False
) -> tuple[list[Difference], dict[str, str]]:
    """Take each path from its version before to its version after.

    Return the differences that were carried out and, for the paths that were left alone, why.
    """
    refused: dict[str, str] = {}
    due = []
    for each in sorted(differences, key=lambda each: each.path):
        if is_at(each.path, each.after):
            continue
        if not is_at(each.path, each.before):
            refused[each.path] = "has changed since"
        elif each.after and not each.after.is_folder and content_of(database, each.after) is None:
            refused[each.path] = "has no saved copy, being too large, too old or secret"
        else:
            due.append(each)
    if dry:
        return due, refused
    for each in due:  # a folder's mode comes first, as it may bar the way to the rest
        if each.before and each.before.is_folder and not _is_behind_link(each.path):
            with suppress(OSError):
                if each.after and each.after.is_folder:
                    Path(each.path).chmod(stat.S_IMODE(each.after.mode))
    for path, before, after in reversed(due):
        if before and (not after or before.is_folder != after.is_folder):
            with suppress(OSError):  # a folder that has other files by now stays
                if not _is_behind_link(path):
                    (os.rmdir if before.is_folder else os.unlink)(path)
            if not before.is_folder and os.path.lexists(path):
                refused[path] = "could not be removed"
    for path, _, after in due:
        try:
            if after and _is_behind_link(path):
                refused[path] = "is now behind a link"
            elif after:
                _write(Path(path), after, content_of(database, after) or b"")
        except OSError as error:
            refused[path] = f"could not be written ({error.strerror})"
    return [each for each in due if each.path not in refused], refused


def version_now(path: Path) -> Version | None:
    """Return the version that an ordinary file has now, without saving it."""
    if not os.path.lexists(path):
        return None
    mode = path.lstat().st_mode
    return Version(mode, _digest(_read(str(path), mode)))


def _scan(
    folders: Sequence[Path], skipped: Collection[str], since: Snapshot | None, *, unlock: bool
) -> Snapshot:
    snapshot = Snapshot(caches=list(since.caches) if since else [])
    statuses, tops = snapshot.statuses, {str(folder) for folder in folders}
    for folder in tops if unlock else ():
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            _unlock(Path(folder))
    pending = [(folder, False) for folder in tops if folder not in skipped]
    while pending:
        folder, in_secret = pending.pop()
        entries = _list(folder)
        if folder not in tops:
            if folder in since.sealed if since else _is_sealed(folder, entries):
                snapshot.sealed[folder] = _main_times(Path(folder))
                continue
            if CACHE_SIGN in entries and (since is None or folder not in since.statuses):
                snapshot.caches.append(folder + os.sep)
        for name, entry in entries.items():
            path = entry.path
            if path in skipped:
                continue
            try:  # not `entry.stat`, which on Windows has another mode, and may be out of date
                status = statuses[path] = _status(found := os.lstat(path))
            except OSError:
                continue
            secret = in_secret or ((name[0] == "." or name in FOLDER_FILES) and _is_secret(name))
            if stat.S_ISDIR(status[0]):
                if (
                    unlock
                    and since
                    and ~status[0] & stat.S_IRWXU
                    and since.statuses.get(path) != status
                ):
                    statuses[path] = _unlock(Path(path))
                is_junction = getattr(found, "st_reparse_tag", 0) == _JUNCTION
                pending += [] if path in tops or is_junction else [(path, secret)]
            elif secret:
                snapshot.secrets.add(path)
        if len(statuses) > MAX_ENTRIES and since is None:
            raise TooManyFiles
    return snapshot


def _unlock(folder: Path) -> Status:
    with suppress(OSError):
        folder.chmod(stat.S_IMODE(folder.stat().st_mode) | stat.S_IRWXU)
    return _status(folder.lstat())


def _list(folder: str) -> dict[str, os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return {entry.name: entry for entry in entries}
    return {}


def _is_secret(name: str) -> bool:
    return name in FOLDER_FILES or (is_sensitive(name, "read") and not is_template(name))


def _is_sealed(folder: str, names: Collection[str]) -> bool:
    by_name = folder.rpartition(os.sep)[2] in (".git", ".hg", "node_modules")
    return by_name or any(sign in names for sign in _ENVIRONMENT_SIGNS)


def _main_times(folder: Path) -> list[int]:
    """Return the times that change when a package is installed or removed."""
    if folder.name in (".git", ".hg"):
        return []
    with suppress(OSError):
        folders = (folder, *folder.glob("bin"), *folder.glob("lib/*/site-packages"))
        return [each.stat().st_mtime_ns for each in folders]
    return []


def _status(found: os.stat_result) -> Status:
    if stat.S_ISDIR(found.st_mode):
        return (found.st_mode, 0, 0, 0)
    return (found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def _unsaved(status: Status) -> str:
    return f"unsaved {status[1]} {status[2]}"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read(path: str, mode: int) -> bytes:
    if stat.S_ISLNK(mode):
        return os.fsencode(os.readlink(path))  # noqa: PTH115 `Path` would respell it
    if not stat.S_ISREG(mode):
        raise OSError(f"{path} is not an ordinary file")
    careful = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    with open(path, "rb", 0, opener=lambda name, flags: os.open(name, flags | careful)) as file:
        return file.readall()


def _insert(database: sqlite3.Connection, content: bytes) -> str:
    row = (_digest(content), len(content), content)
    database.execute("INSERT OR IGNORE INTO contents VALUES (?, ?, ?)", row)
    return row[0]


def _prune(database: sqlite3.Connection) -> None:
    """Drop the oldest contents that no file has any more, past `MAX_BYTES` of them."""
    old = database.execute(
        """SELECT digest FROM (
             SELECT digest, at, SUM(size) OVER (ORDER BY at DESC) AS total
             FROM released JOIN contents USING (digest))
           WHERE total > ? AND at < ?""",
        (MAX_BYTES, time.time() - 3600),  # a command that is still running may need the others
    ).fetchall()
    if old:
        current = set(database.execute("SELECT digest FROM files"))
        database.executemany("DELETE FROM contents WHERE digest = ?", set(old) - current)
        database.executemany("DELETE FROM released WHERE digest = ?", old)


def _is_behind_link(path: str) -> bool:
    folder = os.path.dirname(path)  # noqa: PTH120
    return os.path.realpath(folder) != folder


def _write(path: Path, version: Version, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if version.is_folder:
        path.mkdir(exist_ok=True)
        path.chmod(stat.S_IMODE(version.mode))
        return
    with replacing(path, draft_name()) as draft:
        if stat.S_ISLNK(version.mode):
            draft.symlink_to(os.fsdecode(content))
        else:
            draft.touch(0o600, exist_ok=False)
            draft.write_bytes(content)
            draft.chmod(stat.S_IMODE(version.mode))
