"""What a table holds, told so that a model can write SQL for it."""

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from vagus.toolbox.tables.converting import Stored
from vagus.toolbox.tables.engine import parquet, plain
from vagus.toolbox.tables.names import literal, spelled

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

ROWS_SAMPLED = 1000
_SAMPLES = 3
_FEW_VALUES = 6  # a column of so few shows them all, as a filter must spell them exactly
_SAMPLE_CHARACTERS = 60


class Column(BaseModel):
    name: str
    type: str
    samples: list[Any]
    complete: bool  # the samples are all of its values


class Table(BaseModel):
    name: str
    sheet: str | None
    columns: list[Column]
    rows: int
    header_row: int | None
    notes: list[str]

    def outline(self) -> str:
        sheet = f'sheet "{self.sheet}", ' if self.sheet else ""
        lines = [f"Table {self.name} ({sheet}{self.rows} rows) has the columns:"]
        for column in self.columns:
            samples = ", ".join(
                literal(value) if isinstance(value, str) else str(value) for value in column.samples
            )
            such = "only" if column.complete else "e.g."
            lines.append(f"  {spelled(column.name)} {column.type}, {such} {samples or 'NULL'}")
        return "\n".join([*lines, *self.notes])


def summarise(database: "DuckDBPyConnection", name: str, stored: Stored) -> Table:
    table = database.sql(f"FROM {parquet(stored.file)}")
    rows = table.limit(ROWS_SAMPLED).fetchall()
    is_whole = len(rows) < ROWS_SAMPLED
    columns = [
        _column(column, str(kind), [row[place] for row in rows], is_whole)
        for place, (column, kind) in enumerate(zip(table.columns, table.types, strict=True))
    ]
    return Table(
        name=name,
        sheet=stored.sheet,
        columns=columns,
        rows=len(table),
        header_row=stored.header_row,
        notes=list(stored.notes),
    )


def _column(name: str, kind: str, values: list[object], is_whole: bool) -> Column:
    found = {str(value): plain(value) for value in values if value is not None}
    shown = list(found.items())[: _FEW_VALUES if len(found) <= _FEW_VALUES else _SAMPLES]
    samples = [
        value if len(text) <= _SAMPLE_CHARACTERS else f"{text[:_SAMPLE_CHARACTERS]}…"
        for text, value in shown
    ]
    return Column(
        name=name, type=kind, samples=samples, complete=is_whole and len(shown) == len(found)
    )
