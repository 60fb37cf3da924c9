"""Reads SQLite files and PostgreSQL servers.

Their tables are copied out, so a model's query never runs in the database itself.
"""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

from mcp.server.mcpserver.exceptions import ToolError

from vagus.extras import install_command
from vagus.toolbox.tables.names import quote_identifier

SQLITE = (".sqlite", ".sqlite3", ".db")
_POSTGRES_TYPES = {
    "smallint": "BIGINT",
    "integer": "BIGINT",
    "bigint": "BIGINT",
    "real": "DOUBLE",
    "double precision": "DOUBLE",
    "numeric": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp without time zone": "TIMESTAMP",
    "timestamp with time zone": "TIMESTAMP",  # in UTC
}


class Database(Protocol):
    """A read-only source of tables."""

    def tables(self) -> list[str]: ...

    def columns(self, table: str) -> dict[str, str]:
        """Return the DuckDB type of each column, by name."""

    def count(self, table: str) -> int: ...

    def rows(self, table: str, limit: int) -> Iterator[Sequence[object]]: ...


@contextmanager
def open_sqlite(file: Path, timeout_seconds: float) -> Iterator[Database]:
    """Open a SQLite file read-only. The timeout covers all use of the connection."""
    deadline = time.monotonic() + timeout_seconds
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as connection:
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
            yield _Sqlite(connection)
    except sqlite3.Error as error:
        reason = (
            f"reading it took over {timeout_seconds:g} s" if time.monotonic() > deadline else error
        )
        raise ToolError(f"{file.name}: {reason}.") from None


class _Sqlite:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def tables(self) -> list[str]:
        listed = self._execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
        return [name for (name,) in listed if not name.startswith("sqlite_")]

    def columns(self, table: str) -> dict[str, str]:
        names = self._execute("SELECT name FROM pragma_table_xinfo(?) WHERE hidden <> 1", [table])
        return {name: self._infer_type(table, name) for (name,) in names.fetchall()}

    def _infer_type(self, table: str, column: str) -> str:
        """Infer a column's type from its values, as SQLite does not enforce the declared type."""
        found = self._execute(
            f"SELECT DISTINCT typeof({quote_identifier(column)}) FROM {quote_identifier(table)}"
        )
        kinds = {kind for (kind,) in found} - {"null"}
        if kinds == {"integer"}:
            return "BIGINT"
        return "DOUBLE" if kinds and kinds <= {"integer", "real"} else "VARCHAR"

    def count(self, table: str) -> int:
        return int(self._execute(f"SELECT count(*) FROM {quote_identifier(table)}").fetchone()[0])

    def rows(self, table: str, limit: int) -> Iterator[Sequence[object]]:
        for row in self._execute(f"SELECT * FROM {quote_identifier(table)} LIMIT {limit}"):
            yield [value.hex() if isinstance(value, bytes) else value for value in row]


@contextmanager
def open_postgres(name: str, url: str, timeout_seconds: float) -> Iterator[Database]:
    """Open a read-only PostgreSQL transaction. Errors give `name` in place of the URL."""
    try:
        import psycopg
    except ImportError:
        raise ToolError(f"PostgreSQL needs an extra. Run: {install_command('cluster')}") from None
    try:
        with psycopg.connect(url, connect_timeout=10) as connection:
            connection.read_only = True
            connection.execute(f"SET LOCAL statement_timeout = {int(timeout_seconds * 1000)}")
            connection.execute("SET LOCAL timezone = 'UTC'; SET LOCAL datestyle = 'ISO'")
            yield _Postgres(connection)
    except psycopg.ProgrammingError as error:  # one about the URL would quote its password
        raise ToolError(f"{name}: {error if error.sqlstate else 'its URL is wrong.'}") from None
    except psycopg.Error as error:
        raise ToolError(f"{name}: {error}".partition("\n")[0]) from None


class _Postgres:
    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._sql_names: dict[str, str] = {}
        self._columns: dict[str, dict[str, str]] = {}
        for schema, table, column, kind in connection.execute(
            "SELECT table_schema, table_name, column_name, data_type "
            "FROM information_schema.columns "
            "WHERE table_schema NOT IN ('pg_catalog', 'information_schema') "
            "AND has_table_privilege(format('%I.%I', table_schema, table_name), 'SELECT') "
            "ORDER BY table_schema, table_name, ordinal_position"
        ):
            name = table if schema == "public" else f"{schema}.{table}"
            self._sql_names[name] = f"{quote_identifier(schema)}.{quote_identifier(table)}"
            self._columns.setdefault(name, {})[column] = _POSTGRES_TYPES.get(kind, "VARCHAR")

    def tables(self) -> list[str]:
        return list(self._columns)

    def columns(self, table: str) -> dict[str, str]:
        return self._columns[table]

    def count(self, table: str) -> int:
        query = f"SELECT count(*) FROM {self._sql_names[table]}"
        return int(self._connection.execute(query).fetchone()[0])

    def rows(self, table: str, limit: int) -> Iterator[Sequence[object]]:
        query = f"COPY (SELECT * FROM {self._sql_names[table]} LIMIT {limit}) TO STDOUT"
        with self._connection.cursor().copy(query) as copy:
            yield from copy.rows()
