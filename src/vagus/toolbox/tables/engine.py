"""Runs one SELECT in DuckDB, with access to the named Parquet files and nothing else."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcp.server.mcpserver.exceptions import ToolError

from vagus.toolbox.tables.names import quote_identifier, sql_literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_RESULT_CHARACTERS = 4_000_000
_FETCH_BATCH_ROWS = 100
_READ_ONLY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "CTE_NODE", "RECURSIVE_CTE_NODE"}
_DYNAMIC_SQL = re.compile('"function_name":"(query|json_execute_serialized_sql)"', re.IGNORECASE)
_DOTTED = re.compile(r"(?!(?:temp|system|memory)\.)(\w+)\.(\w+)", re.IGNORECASE)


class SqlError(ToolError):
    """An error in a query, which the caller should report along with the tables' schemas."""


@dataclass(frozen=True)
class Limits:
    """The most rows, time and memory that one query may use."""

    rows: int
    seconds: float
    memory_megabytes: int


@dataclass(frozen=True)
class QueryResult:
    """The rows that a query returned, as JSON values."""

    columns: list[str]
    rows: list[list[Any]]
    truncated: bool
    suggestions: Sequence[str] = ()  # if it found nothing: conditions that would match
    notes: Sequence[str] = ()  # on how the tables that it used were read


@contextmanager
def connect(limits: Limits, spill: Path | None = None) -> Iterator["DuckDBPyConnection"]:
    """Open an in-memory database. Past the memory limit it spills to the folder `spill`, if any."""
    import duckdb

    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "memory_limit": f"{limits.memory_megabytes}MB",
        "temp_directory": str(spill or ""),
    }
    with duckdb.connect(config=settings) as database:
        database.execute("SET enable_progress_bar = false")  # it would print into the protocol
        yield database


def parquet_sql(file: Path) -> str:
    """Return SQL that reads exactly this Parquet file, even if its name has wildcards."""
    return f"read_parquet({sql_literal(escape_glob(file))}, hive_partitioning = false)"


def escape_glob(file: Path) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", str(file))


def run(sql: str, tables: Mapping[str, Path], limits: Limits) -> QueryResult:
    """Run one SELECT over Parquet files, which `tables` gives by table name."""
    import duckdb

    with connect(limits) as database:
        for name, file in tables.items():
            database.execute(f"CREATE VIEW {quote_identifier(name)} AS FROM {parquet_sql(file)}")
            if dotted := _DOTTED.fullmatch(name):  # unquoted, sales.csv is a table in a schema
                schema, table = map(quote_identifier, dotted.groups())
                database.execute(
                    f"CREATE SCHEMA IF NOT EXISTS {schema}; "
                    f"CREATE VIEW {schema}.{table} AS FROM {parquet_sql(file)}"
                )
        files = [
            sql_literal(name) for file in tables.values() for name in (file, escape_glob(file))
        ]
        database.execute(
            f"SET allowed_paths = [{', '.join(files)}]; SET enable_external_access = false; "
            f"SET max_execution_time = {math.ceil(limits.seconds * 1000)}; "
            "SET lock_configuration = true"
        )
        try:
            _require_select(database, sql)
            return _fetch(database.execute(sql), limits.rows)
        except duckdb.InterruptException:
            raise ToolError(
                f"The query was stopped after {limits.seconds:g} s. Filter or aggregate more."
            ) from None
        except duckdb.PermissionException:
            raise SqlError("SQL cannot open files. Name them in paths, and use these.") from None
        except duckdb.OutOfMemoryException:
            raise ToolError(
                f"The query needs over {limits.memory_megabytes} MB. Filter or aggregate more."
            ) from None
        except duckdb.Error as error:
            cause = str(error).partition("\n\nLINE")[0][:1000]
            if isinstance(error, duckdb.ParserException) and sql.count("'") % 2:
                raise ToolError(f"{cause}\nAn apostrophe in a text is written twice: ''") from None
            if isinstance(error, duckdb.CatalogException) and "Table with name" in cause:
                # DuckDB would suggest one of its own tables.
                cause = f"{cause.splitlines()[0]} If it is in another file, add that to paths."
            raise SqlError(cause) from None


def _require_select(database: "DuckDBPyConnection", sql: str) -> None:
    """Raise unless `sql` is a single statement that only reads.

    DuckDB may write any file that it may read, and a SELECT can hold a COPY in its WITH clause.
    """
    statements = database.extract_statements(sql)
    [(tree,)] = database.execute(f"SELECT json_serialize_sql({sql_literal(sql)})").fetchall()
    nodes = set(re.findall(r'"type":"(\w+_NODE)"', tree))
    if not nodes or nodes - _READ_ONLY_NODES or _DYNAMIC_SQL.search(tree):
        raise ToolError(
            "The tables are read-only. Send one SELECT. A PIVOT must list its IN values."
        )
    if len(statements) != 1:
        raise ToolError(f"These are {len(statements)} queries. Send the first one alone.")


def _fetch(cursor: "DuckDBPyConnection", max_rows: int) -> QueryResult:
    columns = [column[0] for column in cursor.description]
    rows: list[list[Any]] = []
    characters_left = MAX_RESULT_CHARACTERS
    while batch := cursor.fetchmany(_FETCH_BATCH_ROWS):
        for row in batch:
            characters_left -= len(str(row))
            if len(rows) == max_rows or characters_left < 0:
                return QueryResult(columns, rows, truncated=True)
            rows.append([to_json_value(value) for value in row])
    return QueryResult(columns, rows, truncated=False)


def to_json_value(value: object) -> Any:
    """Convert a DuckDB value to JSON. As in a spreadsheet, 0.1 + 0.2 becomes 0.3."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return float(f"{value:.15g}") if math.isfinite(value) else None
        case Decimal():
            return float(value) if Decimal(str(float(value))) == value else str(value)
        case list() | tuple():
            return [to_json_value(item) for item in value]
        case dict():
            return {str(key): to_json_value(item) for key, item in value.items()}
        case bytes():
            return value.hex()
        case _:
            return str(value)
