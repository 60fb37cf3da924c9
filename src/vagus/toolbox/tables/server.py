"""The two tools of `tables`, and each file's schema as a resource."""

import asyncio
from typing import Annotated, Any
from urllib.parse import quote

from mcp.server.mcpserver import ResourceSecurity
from mcp.server.mcpserver.exceptions import ResourceError, ToolError
from mcp_types import CallToolResult, Resource
from msgspec import Meta, field
from pydantic import BaseModel, Field

from vagus.sandbox.roots import PathRefused
from vagus.toolbox.framework import RootedOptions, Server, brief, reply
from vagus.toolbox.tables.catalog import TableCatalog
from vagus.toolbox.tables.columns import DateOrder, DecimalMark, ParseOptions
from vagus.toolbox.tables.engine import Limits, QueryResult
from vagus.toolbox.tables.schema import Table
from vagus.toolbox.text import Encoding

_SCHEMA_URI = "tables://schema/"
_MAX_LISTED_PATHS = 200
# A small model is shown the commonest use only.
_BRIEF_DESCRIBE = brief(
    "encoding",
    description="Show the tables and columns of a CSV, Excel or database file that you have not "
    "seen.",
)
_BRIEF_QUERY = brief(
    "encoding",
    description="Answer from CSV, Excel or database files with one SQL SELECT (DuckDB). Use the "
    "exact table and column names.",
)
# The SDK would refuse a second root's paths, which are absolute. The roots check them instead.
_SKIP_SDK_PATH_CHECK = ResourceSecurity(exempt_params={"path"})


class Options(RootedOptions, frozen=True, kw_only=True):
    databases: dict[str, str] = field(default_factory=dict)  # a name for each PostgreSQL URL
    max_rows: Annotated[int, Meta(ge=1)] = 1000
    max_seconds: Annotated[float, Meta(gt=0)] = 20
    max_memory_megabytes: Annotated[int, Meta(ge=100)] = 2000
    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None


class Description(BaseModel):
    tables: list[Table] = []
    paths: list[str] = []  # of a folder


class Rows(BaseModel):
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool
    notes: list[str] = []  # what is in doubt in the tables that the query used


class TablesServer(Server):
    """A server that lists a schema resource for each table file in its roots."""

    def __init__(self, options: Options) -> None:
        super().__init__("tables")
        self.roots = options.open_roots()
        self.catalog = TableCatalog(
            self.roots,
            options.databases,
            ParseOptions(options.decimal_mark, options.date_order),
            Limits(options.max_rows, options.max_seconds, options.max_memory_megabytes),
        )

    async def list_resources(self) -> list[Resource]:
        found = [await asyncio.to_thread(self.catalog.paths, root) for root in self.roots.folders]
        paths = list(dict.fromkeys(path for paths in found for path in paths))
        return [
            Resource(uri=_SCHEMA_URI + quote(path), name=path, mime_type="text/plain")
            for path in paths[:_MAX_LISTED_PATHS]
        ]


def build(options: Options) -> Server:
    server = TablesServer(options)
    catalog = server.catalog

    @server.reads(outside=False, slow=True, meta=_BRIEF_DESCRIBE)
    def describe(
        path: str = ".", encoding: Encoding = ""
    ) -> Annotated[CallToolResult, Description]:
        """Show the tables and columns of a CSV, Excel, PDF, Word or database file that you have
        not seen.
        """
        if path not in options.databases and (folder := server.roots.check(path)).is_dir():
            paths = catalog.paths(folder)[:_MAX_LISTED_PATHS]
            lines = ["Describe one of these:", *paths] if paths else [f"{path} has no tables."]
            return reply("\n".join(lines), Description(paths=paths))
        tables = catalog.describe(path, encoding)
        return reply(_format_tables(tables), Description(tables=tables))

    @server.reads(outside=False, slow=True, meta=_BRIEF_QUERY)
    def query(
        paths: Annotated[list[str], Field(max_length=100)],
        sql: Annotated[str, Field(max_length=100_000)],
        encoding: Encoding = "",
    ) -> Annotated[CallToolResult, Rows]:
        """Answer from CSV, Excel, PDF, Word or database files with one SQL SELECT (DuckDB).

        Use the exact table and column names.
        """
        result = catalog.query(paths, sql, encoding)
        data = Rows(
            columns=result.columns,
            rows=result.rows,
            truncated=result.truncated,
            notes=list(result.notes),
        )
        return reply(_format_rows(result), data)

    @server.resource(_SCHEMA_URI + "{+path}", mime_type="text/plain", security=_SKIP_SDK_PATH_CHECK)
    async def schema(path: str) -> str:
        """A file's tables, with their columns and sample values."""
        try:
            return _format_tables(await asyncio.to_thread(catalog.describe, path))
        except (ToolError, PathRefused, OSError) as error:
            raise ResourceError(str(error)) from None

    return server


def _format_tables(tables: list[Table]) -> str:
    return "\n\n".join(table.outline() for table in tables) or "There are no tables in it."


def _format_rows(result: QueryResult) -> str:
    def cell(value: object) -> str:
        return "NULL" if value is None else " ".join(str(value).split()).replace("|", "\\|")

    lines = [" | ".join(map(cell, row)) for row in (result.columns, *result.rows)]
    if result.truncated:
        lines.append(f"[Only the first {len(result.rows)} rows. Filter or aggregate for the rest.]")
    elif result.suggestions:
        lines.append(f"[Nothing matched. Did you mean {' or '.join(result.suggestions)}?]")
    elif not result.rows:
        lines.append("[No rows match. Check the values against those that describe shows.]")
    return "\n".join([*lines, *(f"[{' '.join(note.split())}]" for note in result.notes)])
