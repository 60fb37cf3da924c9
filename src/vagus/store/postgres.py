"""The PostgreSQL engine, for a store that several machines share."""

import asyncio
import hashlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from vagus.errors import ConfigError
from vagus.store import migrations
from vagus.store.database import WAIT_SECONDS, Mode, Row, StoreError, Transaction, Value, execute
from vagus.store.postgres_pipeline import Pipeline, Statement

if TYPE_CHECKING:
    from sqlalchemy import Engine

IDLE_SECONDS = 5  # after which the server ends a transaction that has gone silent
BEGIN = {
    "write": "BEGIN ISOLATION LEVEL READ COMMITTED",
    "sync": "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on",
    "scan": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
}
# The URL can override these. Without them, a server that vanished would be awaited for minutes.
_DEFAULTS = {
    "application_name": "vagus",
    "client_encoding": "utf8",
    "connect_timeout": 5,
    "keepalives_idle": WAIT_SECONDS,
    "tcp_user_timeout": WAIT_SECONDS * 1000,
}
# A replica that froze or vanished must not keep an audit chain, or its runs, from the rest.
_SESSION = (
    f"SET idle_in_transaction_session_timeout = '{IDLE_SECONDS}s';"
    f" SET tcp_keepalives_idle = {WAIT_SECONDS}; SET tcp_keepalives_interval = 2;"
    " SET tcp_keepalives_count = 5"
)
_PLAN_ONCE = "SET plan_cache_mode = force_generic_plan"


class _Connection:
    """A connection that opens on first use, and reopens after the server restarts."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._connection: psycopg.Connection[Any] | None = None

    def execute(self, statement: str, parameters: Row = (), /) -> list[Row]:
        cursor = self._open().execute(statement.replace("?", "%s"), parameters or None)
        return cursor.fetchall() if cursor.description else []

    def execute_many(self, statement: str, rows: Sequence[Row], /) -> None:
        self._open().cursor().executemany(statement.replace("?", "%s"), rows)

    def run(self, mode: Mode, work: Callable[[Transaction], Value]) -> Value:
        try:
            try:
                previous = self._connection
                value = self._begin(mode, work)
            except psycopg.Error:
                if previous is None or not previous.broken:
                    raise
                # The server has restarted since the last use. Nothing was committed, so retry.
                self.close()
                value = self._begin(mode, work)
            self._open().commit()
        except BaseException:
            self._roll_back()
            raise
        return value

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _begin(self, mode: Mode, work: Callable[[Transaction], Value]) -> Value:
        if mode != "look":
            self._open().execute(BEGIN[mode], prepare=False)
        return work(self)

    def _roll_back(self) -> None:
        try:
            if self._connection:
                self._connection.rollback()
        except psycopg.Error:
            self.close()

    def _open(self) -> psycopg.Connection[Any]:
        if self._connection is None:
            self._connection = _connect(self._settings)
        return self._connection


class _Pool:
    """A thread pool in which each thread opens its own connection on first use."""

    def __init__(self, threads: int, settings: dict[str, Any]) -> None:
        self._threads = ThreadPoolExecutor(threads, "store")
        self._settings = settings
        self._connections: dict[int, _Connection] = {}

    async def run(self, mode: Mode, work: Callable[[Transaction], Value]) -> Value:
        return await asyncio.wrap_future(self._threads.submit(self._run, mode, work))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for connection in self._connections.values():
            connection.close()

    def _run(self, mode: Mode, work: Callable[[Transaction], Value]) -> Value:
        thread = threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = _Connection(self._settings)
        return self._connections[thread].run(mode, work)


class Postgres:
    """A `Database` on PostgreSQL.

    Scans have their own connections, so that they do not delay short transactions.
    """

    for_update = " FOR UPDATE"
    bytewise = ' COLLATE "C"'
    begin_snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"

    def __init__(self, url: str) -> None:
        try:
            given: dict[str, Any] = conninfo_to_dict(url)
        except psycopg.Error:
            # Its message would quote the URL, password and all.
            raise ConfigError(
                'The store is not a valid PostgreSQL URL, such as "postgresql://USER:PASSWORD@HOST/'
                'DATABASE". Percent-encode any special characters in the password.'
            ) from None
        host = str(given.get("host", "")).rpartition("@")[2]
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{host}{port}/{given.get('dbname', '')}"
        self._settings = _DEFAULTS | given
        self._short_pool = _Pool(4, self._settings)
        self._scan_pool = _Pool(2, self._settings)
        self._lock_pool = _Pool(1, self._settings)  # advisory locks belong to their connection
        self._pipeline: Pipeline | None = None

    async def run(self, mode: Mode, work: Callable[[Transaction], Value]) -> Value:
        return await self._run_in(
            self._scan_pool if mode == "scan" else self._short_pool, mode, work
        )

    async def exchange(self, *statements: Statement) -> list[bytes | None]:
        """Run statements on the one `Pipeline`. A failure closes it, which rolls it back."""
        if self._pipeline is None:
            self._pipeline = Pipeline(await asyncio.to_thread(_connect, self._settings, _PLAN_ONCE))
        try:
            return await self._pipeline.exchange(*statements)
        except BaseException:
            self.close_pipeline()
            raise

    def close_pipeline(self) -> None:
        if self._pipeline:
            self._pipeline.close()
            self._pipeline = None

    def store_error(self, error: psycopg.Error | TimeoutError) -> StoreError:
        cause = str(error).partition("\n")[0] or f"no answer in {WAIT_SECONDS} s"
        return StoreError(
            f"The store {self.name} cannot be used: {cause}. Check that it is running, and "
            'the "store" setting.'
        )

    async def revision(self) -> str | None:
        [(table,)] = await execute(self, "look", "SELECT to_regclass('alembic_version')")
        rows = (
            await execute(self, "look", "SELECT version_num FROM alembic_version") if table else []
        )
        return str(rows[0][0]) if rows else None

    async def migrate(self) -> None:
        lock = f"SELECT pg_advisory_xact_lock({_lock_key('migrations')})"
        await asyncio.to_thread(lambda: migrations.upgrade(self.engine(), lock))

    def engine(self) -> "Engine":
        from sqlalchemy import NullPool, create_engine

        return create_engine(
            "postgresql+psycopg://", connect_args=self._settings, poolclass=NullPool
        )

    async def lock(self, name: str) -> bool:
        return await self._call_lock_function("pg_try_advisory_lock", name)

    async def unlock(self, name: str) -> None:
        await self._call_lock_function("pg_advisory_unlock", name)

    async def scrub(self) -> None:
        """Do nothing: the server vacuums by itself."""

    async def close(self) -> None:
        self.close_pipeline()
        for pool in (self._short_pool, self._scan_pool, self._lock_pool):
            await asyncio.to_thread(pool.close)

    async def _call_lock_function(self, function: str, name: str) -> bool:
        statement = f"SELECT {function}(CAST(? AS bigint))"
        rows = await self._run_in(
            self._lock_pool,
            "look",
            lambda transaction: transaction.execute(statement, [_lock_key(name)]),
        )
        return bool(rows[0][0])

    async def _run_in(self, pool: _Pool, mode: Mode, work: Callable[[Transaction], Value]) -> Value:
        try:
            async with asyncio.timeout(WAIT_SECONDS if mode in ("look", "write") else None):
                return await pool.run(mode, work)
        except (psycopg.Error, TimeoutError) as error:
            raise self.store_error(error) from error


def _connect(settings: dict[str, Any], more: str = "") -> psycopg.Connection[Any]:
    connection = psycopg.connect(autocommit=True, **settings)
    connection.execute(f"{_SESSION}; {more}")
    return connection


def _lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"vagus {name}".encode()).digest()[:7])
