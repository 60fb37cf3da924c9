"""Saves the home and the store to one zip file while they are in use, and restores them from it.

The archive has the home's files under `home/`, and the store, whatever its engine, as the SQLite
file `store.db`.
"""

import asyncio
import os
import shutil
import sqlite3
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path

import msgspec
from filelock import FileLock
from msgspec import Struct

from vagus.config.secrets import Secrets
from vagus.errors import VagusError
from vagus.store.database import WAIT_SECONDS
from vagus.store.sqlite import Sqlite
from vagus.store.store import Store
from vagus.store.verifying import Verification
from vagus.version import VERSION

_MANIFEST = "vagus-backup.json"
_STORE = "store.db"
_LOCK_SECONDS = 300
_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_SIDECARS = ("-wal", "-shm", "-journal")
_TRANSIENT = ("shell", "sandbox", "vagus.locks")  # folders of the home that only a process needs


class BackupContents(Struct, frozen=True):
    files: int
    links: list[str]  # saved as links, without what they lead to


class _Manifest(Struct, frozen=True):
    format: int
    version: str  # of the Vagus that wrote it
    links: dict[str, str] = {}  # the home's symbolic links, each with its target


async def write_backup(store: Store, home: Path, target: Path, *, skip: Path) -> BackupContents:
    """Write the archive, and say what of the home is in it.

    `skip` is a folder to leave out if it is in the home. `target` appears whole or not at all.
    """
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".vagus-") as scratch:
        snapshot, draft = Path(scratch, _STORE), Path(scratch, "backup.zip")
        left_out = {target, skip, Path(scratch), *(home / name for name in _TRANSIENT)}
        if isinstance(store.database, Sqlite):
            left_out.add(source := Path(store.database.name))
            await asyncio.to_thread(_snapshot_sqlite, source, snapshot)
        else:
            from vagus.store.copying import copy_store

            async with await Store.open(f"sqlite:///{snapshot}", Secrets()) as copy:
                await copy_store(store, copy)
        resolved = {path.parent.resolve() / path.name for path in left_out}
        contents = await asyncio.to_thread(
            _write_archive, draft, snapshot, home.resolve(), resolved
        )
        draft.replace(target)
    return contents


def unpack_backup(source: Path, staging: Path) -> None:
    """Unpack an archive into an empty folder, checking every file's checksum."""
    try:
        with zipfile.ZipFile(source) as archive:
            manifest = msgspec.json.decode(archive.read(_MANIFEST), type=_Manifest)
            if manifest.format != 1:
                raise VagusError(f"{source} was written by Vagus {manifest.version}. Upgrade.")
            archive.getinfo(_STORE)
            if sum(each.file_size for each in archive.infolist()) > shutil.disk_usage(staging).free:
                raise VagusError(f"There is not enough free space in {staging.parent}.")
            for member in archive.infolist():
                path = Path(archive.extract(member, staging))  # which keeps it inside `staging`
                path.chmod(0o700 if member.is_dir() else 0o600 | member.external_attr >> 16 & 0o100)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, msgspec.DecodeError) as error:
        raise VagusError(
            f"{source} is not a whole backup of Vagus ({error}). Nothing was restored."
        ) from error
    (staging / "home").mkdir(exist_ok=True)
    for name, destination in manifest.links.items():
        link = staging / "home" / name
        if link.parent.resolve().is_relative_to((staging / "home").resolve()):
            link.symlink_to(destination)


async def restore_store(staging: Path, home: Path, url: str | None) -> Verification:
    """Put an unpacked store where `url` says, which must be empty, and verify its audit log."""
    snapshot = staging / _STORE
    async with await Store.open(f"sqlite:///{snapshot}", Secrets(), create=False) as saved:
        verdict = await saved.audit.verify()
        if url:
            from vagus.store.copying import copy_store

            async with await Store.open(url, Secrets()) as target:
                await copy_store(saved, target)
    if not url:
        snapshot.replace(home / "vagus.db")
    return verdict


def _write_archive(draft: Path, snapshot: Path, home: Path, left_out: set[Path]) -> BackupContents:
    count, links = 0, {}
    draft.touch(0o600)  # it holds keys and tokens
    with zipfile.ZipFile(
        draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        archive.write(snapshot, _STORE)
        for path in _walk(home, left_out):
            name = path.relative_to(home).as_posix()
            with suppress(FileNotFoundError):  # it has been deleted meanwhile
                mode = path.lstat().st_mode
                if stat.S_ISLNK(mode):
                    links[name] = str(path.readlink())
                elif stat.S_ISDIR(mode):
                    archive.write(path, f"home/{name}")
                elif stat.S_ISREG(mode):
                    archive.write(_consistent_copy(path, snapshot), f"home/{name}")
                    count += 1
        archive.writestr(_MANIFEST, msgspec.json.encode(_Manifest(1, VERSION, links)))
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    return BackupContents(count, list(links))


def _walk(folder: Path, left_out: set[Path]) -> Iterator[Path]:
    with suppress(FileNotFoundError):
        paths = sorted(folder.iterdir())
        sidecars = {f"{path.name}{ending}" for path in paths for ending in _SQLITE_SIDECARS}
        for path in paths:
            if path not in left_out and path.name not in sidecars:
                yield path
                if path.is_dir() and not path.is_symlink():
                    with _writers_kept_out(path):
                        yield from _walk(path, left_out)


def _writers_kept_out(folder: Path) -> AbstractContextManager[object]:
    """Take the lock of a folder that has one, such as a search index, whose files go together."""
    lock = Path(f"{folder}.lock")
    return FileLock(lock, timeout=_LOCK_SECONDS) if lock.is_file() else nullcontext()


def _consistent_copy(path: Path, spare: Path) -> Path:
    """Return the file itself or, if it is a database, a snapshot of it written over `spare`."""
    with path.open("rb") as file:
        if file.read(len(_SQLITE_HEADER)) != _SQLITE_HEADER:
            return path
    try:
        _snapshot_sqlite(path, spare)
    except VagusError as error:
        if getattr(error.__cause__, "sqlite_errorname", "") in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            return path  # such as a damaged file that a run has saved
        raise
    return spare


def _snapshot_sqlite(source: Path, target: Path) -> None:
    target.unlink(missing_ok=True)
    try:
        with (
            closing(sqlite3.connect(source, timeout=WAIT_SECONDS)) as reader,
            closing(sqlite3.connect(target)) as writer,
        ):
            reader.backup(writer)
    except sqlite3.Error as error:
        raise VagusError(f"{source} could not be saved: {error}.") from error
