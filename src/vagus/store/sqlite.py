"""The default engine: one SQLite file, which any number of processes can share."""

import asyncio
import hashlib
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from vagus.store import migrations
from vagus.store.database import WAIT_SECONDS, Mode, Row, StoreError, Transaction, Value, execute

if TYPE_CHECKING:
    from filelock import BaseFileLock
    from sqlalchemy import Engine

_RETRY_SECONDS = 0.001
_SCRUB_ATTEMPTS = 20


class _Connection:
    """A connection that opens on first use, and fails at once if the file is locked."""

    def __init__(self, path: Path, synchronous: str) -> None:
        self._path = path
        self._synchronous = synchronous
        self._cursor: sqlite3.Cursor | None = None

    def execute(self, statement: str, parameters: Row = (), /) -> list[Row]:
        return (self._cursor or self._open()).execute(statement, parameters).fetchall()

    def execute_many(self, statement: str, rows: Sequence[Row], /) -> None:
        (self._cursor or self._open()).executemany(statement, rows)

    def run(self, mode: Mode, work: Callable[[Transaction], Value]) -> Value:
        if mode == "look":
            return work(self)
        cursor = self._cursor or self._open()
        try:
            cursor.execute("BEGIN" if mode == "scan" else "BEGIN IMMEDIATE")
            value = work(self)
            cursor.execute("COMMIT")  # unlike `commit()`, this is parsed only once
        except BaseException:
            cursor.connection.rollback()
            raise
        return value

    def close(self) -> None:
        if self._cursor:
            self._cursor.connection.close()
            self._cursor = None

    def _open(self) -> sqlite3.Cursor:
        connection = sqlite3.connect(
            self._path, timeout=0, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA secure_delete = ON")  # what is erased must leave the file
        self._cursor = connection.execute(f"PRAGMA synchronous = {self._synchronous}")
        return self._cursor


class Sqlite:
    """A `Database` in a SQLite file.

    Short transactions run on the event loop, as they take less time than waking a thread would. No
    connection waits for a lock: the task sleeps and retries, so the loop is never blocked.
    """

    for_update = ""  # a writer has the whole file
    bytewise = ""
    begin_snapshot = "BEGIN"

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path
        self._inline = _Connection(path, "NORMAL")
        # Separate threads, so that a long search does not delay a run that is about to act.
        self._workers = {
            mode: (ThreadPoolExecutor(1, f"store-{mode}"), _Connection(path, "FULL"))
            for mode in ("scan", "sync")
        }
        self._locks: dict[str, BaseFileLock] = {}

    async def run(self, mode: Mode, work: Callable[[Transaction], Value]) -> Value:
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                if mode not in self._workers:
                    return self._inline.run(mode, work)
                thread, connection = self._workers[mode]
                return await asyncio.wrap_future(thread.submit(connection.run, mode, work))
            except sqlite3.Error as error:
                busy = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
                if not busy or time.monotonic() > deadline:
                    raise self._store_error(error) from error
            await asyncio.sleep(_RETRY_SECONDS)

    def try_now(self, statement: str, parameters: Row = ()) -> bool:
        """Commit one statement without waiting, or write nothing and return False."""
        try:
            self._inline.execute(statement, parameters)
        except sqlite3.Error:
            return False  # `run` waits for the lock, or says what is wrong
        return True

    async def revision(self) -> str | None:
        try:
            if not self._path.exists():
                return None
        except OSError as error:
            raise self._store_error(error) from error
        has_tables = "SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'"
        if not await execute(self, "look", has_tables):
            return None
        rows = await execute(self, "look", "SELECT version_num FROM alembic_version")
        return str(rows[0][0]) if rows else None

    async def migrate(self) -> None:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self._path.exists():  # closing any handle on the file would drop our locks
                self._path.touch(mode=0o600)
        except OSError as error:
            raise self._store_error(error) from error
        await execute(self, "look", "PRAGMA journal_mode = WAL")
        if not await self.run("write", _create_tables):
            await asyncio.to_thread(lambda: migrations.upgrade(self.engine(), "BEGIN IMMEDIATE"))

    def engine(self) -> "Engine":
        from sqlalchemy import URL, NullPool, create_engine

        url = URL.create("sqlite", database=str(self._path))
        return create_engine(url, connect_args={"timeout": WAIT_SECONDS}, poolclass=NullPool)

    async def lock(self, name: str) -> bool:
        from filelock import FileLock, Timeout

        if name in self._locks:
            return True
        path = self._path.with_suffix(".locks") / hashlib.sha256(name.encode()).hexdigest()[:32]
        lock = FileLock(path, blocking=False, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            return False
        except OSError as error:
            raise self._store_error(error) from error
        self._locks[name] = lock
        return True

    async def unlock(self, name: str) -> None:
        if lock := self._locks.pop(name, None):
            with suppress(OSError):  # on Windows, releasing it deletes it
                Path(lock.lock_file).unlink()
            lock.release()

    async def scrub(self) -> None:
        """Empty the write-ahead log. If readers keep it busy, later writes overwrite it."""
        thread, connection = self._workers["sync"]
        for _ in range(_SCRUB_ATTEMPTS):
            with suppress(sqlite3.Error):
                work = thread.submit(connection.execute, "PRAGMA wal_checkpoint(TRUNCATE)")
                [(is_busy, _, _)] = await asyncio.wrap_future(work)
                if not is_busy:
                    return
            await asyncio.sleep(0.05)

    async def close(self) -> None:
        for name in list(self._locks):
            await self.unlock(name)
        for thread, connection in self._workers.values():
            thread.shutdown(cancel_futures=True)
            connection.close()
        self._inline.close()

    def _store_error(self, error: Exception) -> StoreError:
        return StoreError(
            f"The store {self.name} cannot be used: {error}. Check the file, its permissions and "
            "the free space on its disk."
        )


def _create_tables(transaction: Transaction) -> bool:
    """Create the tables in a new file without loading Alembic. Returns False if it is not new."""
    if transaction.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'"):
        return False
    for statement in migrations.sqlite_statements():
        transaction.execute(statement)
    return True
