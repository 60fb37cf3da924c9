"""Converted files, kept in a temporary folder until they change or the server ends."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from vagus.toolbox.tables import engine
from vagus.toolbox.tables.columns import Spelling
from vagus.toolbox.tables.converting import Converter, Stored

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

PARQUET = (".parquet",)
_FILES_KEPT = 200
_PREFIX = "vagus-tables-"


class ConversionCache:
    def __init__(self, spelling: Spelling, limits: engine.Limits) -> None:
        self._spelling = spelling
        self._limits = limits
        self._folder: Path | None = None
        self._kept: dict[Path, tuple[tuple[int, ...], list[Stored]]] = {}
        self._lock = threading.RLock()

    def tables(self, path: Path) -> list[Stored]:
        if path.suffix.lower() in PARQUET:
            return [Stored(None, path)]
        status = path.stat()
        version = (status.st_mtime_ns, status.st_ctime_ns, status.st_size)
        with self._lock:
            if path in self._kept and self._kept[path][0] != version:
                self._discard(path)
            is_kept = path in self._kept  # it is put back last, so the least used goes first
            self._kept[path] = self._kept.pop(path) if is_kept else (version, self._convert(path))
            if len(self._kept) > _FILES_KEPT:
                self._discard(next(iter(self._kept)))
            return self._kept[path][1]

    @contextmanager
    def workshop(self) -> Iterator[tuple["DuckDBPyConnection", Path]]:
        """A database that may use files, and a folder that goes when the work is done."""
        with self._lock:
            if self._folder is None:
                exits = ExitStack()
                weakref.finalize(self, exits.close)
                self._folder = exits.enter_context(_claimed_folder())
        with (
            tempfile.TemporaryDirectory(dir=self._folder) as folder,
            engine.connect(self._limits, spill=Path(folder)) as database,
        ):
            yield database, Path(folder)

    def _discard(self, path: Path) -> None:
        for table in self._kept.pop(path)[1]:
            table.file.unlink(missing_ok=True)

    def _convert(self, path: Path) -> list[Stored]:
        with self.workshop() as (database, drafts):
            return Converter(database, drafts, drafts.parent, self._spelling).tables(path)


@contextmanager
def _claimed_folder() -> Iterator[Path]:
    """A killed server cannot remove its folder, but its lock goes, and so the next server can."""
    from filelock import FileLock

    for other in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/kept"):
        if other.parent.is_symlink():
            continue
        with suppress(OSError):  # it is in use
            with FileLock(other.with_name("lock"), blocking=False):
                shutil.rmtree(other)
            shutil.rmtree(other.parent)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name,
        FileLock(Path(name, "lock"), thread_local=False),
    ):
        folder = Path(name, "kept")  # made only now, so nobody takes it for abandoned
        folder.mkdir()
        yield folder
