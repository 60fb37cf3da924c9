"""DuckDB, able to read some named files and nothing else."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcp.server.mcpserver.exceptions import ToolError

from vagus.toolbox.tables.names import literal, quoted

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_RESULT_CHARACTERS = 4_000_000
_ROWS_FETCHED = 100
_READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "CTE_NODE", "RECURSIVE_CTE_NODE"}
_RUNS_TEXT = re.compile('"function_name":"(query|json_execute_serialized_sql)"', re.IGNORECASE)
_DOTTED = re.compile(r"(?!(?:temp|system|memory)\.)(\w+)\.(\w+)", re.IGNORECASE)


class SqlError(ToolError):
    """The query is wrong, and the tables' columns may show how."""


@dataclass(frozen=True)
class Limits:
    rows: int
    seconds: float
    memory_megabytes: int


@dataclass(frozen=True)
class Result:
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool
    near: Sequence[str] = ()  # if it found nothing: conditions that would match


@contextmanager
def connect(limits: Limits, spill: Path | None = None) -> Iterator["DuckDBPyConnection"]:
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


def parquet(file: Path) -> str:
    """SQL for the rows of exactly this file, whatever wildcards its name has."""
    return f"read_parquet({literal(unglobbed(file))}, hive_partitioning = false)"


def unglobbed(file: Path) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", str(file))


def run(sql: str, tables: Mapping[str, Path], limits: Limits) -> Result:
    """One SELECT over these Parquet files, each known by its name."""
    import duckdb

    with connect(limits) as database:
        for name, file in tables.items():
            database.execute(f"CREATE VIEW {quoted(name)} AS FROM {parquet(file)}")
            if dotted := _DOTTED.fullmatch(name):  # unquoted, sales.csv is a table in a schema
                schema, table = map(quoted, dotted.groups())
                database.execute(
                    f"CREATE SCHEMA IF NOT EXISTS {schema}; "
                    f"CREATE VIEW {schema}.{table} AS FROM {parquet(file)}"
                )
        files = [literal(name) for file in tables.values() for name in (file, unglobbed(file))]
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
            raise SqlError(cause) from None


def _require_select(database: "DuckDBPyConnection", sql: str) -> None:
    """A file that DuckDB may read it may also write, and a SELECT can hold a COPY in its WITH."""
    statements = database.extract_statements(sql)
    [(tree,)] = database.execute(f"SELECT json_serialize_sql({literal(sql)})").fetchall()
    nodes = set(re.findall(r'"type":"(\w+_NODE)"', tree))
    if not nodes or nodes - _READING_NODES or _RUNS_TEXT.search(tree):
        raise ToolError(
            "The tables are read-only. Send one SELECT. A PIVOT must list its IN values."
        )
    if len(statements) != 1:
        raise ToolError(f"These are {len(statements)} queries. Send the first one alone.")


def _fetch(cursor: "DuckDBPyConnection", most_rows: int) -> Result:
    columns = [column[0] for column in cursor.description]
    rows: list[list[Any]] = []
    room = MAX_RESULT_CHARACTERS
    while batch := cursor.fetchmany(_ROWS_FETCHED):
        for row in batch:
            room -= len(str(row))
            if len(rows) == most_rows or room < 0:
                return Result(columns, rows, truncated=True)
            rows.append([plain(value) for value in row])
    return Result(columns, rows, truncated=False)


def plain(value: object) -> Any:
    """A value as JSON can hold it. Like a spreadsheet, it shows 0.1 + 0.2 as 0.3."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return float(f"{value:.15g}") if math.isfinite(value) else None
        case Decimal():
            return float(value) if Decimal(str(float(value))) == value else str(value)
        case list() | tuple():
            return [plain(item) for item in value]
        case dict():
            return {str(key): plain(item) for key, item in value.items()}
        case bytes():
            return value.hex()
        case _:
            return str(value)
