"""Converts a delimited file, a workbook or JSON to Parquet, with notes on how it was read."""

import csv
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mcp.server.mcpserver.exceptions import ToolError

from vagus.toolbox.tables import cells, engine
from vagus.toolbox.tables.columns import ColumnCast, DecimalMark, ParseOptions, infer_casts
from vagus.toolbox.tables.layout import Layout
from vagus.toolbox.tables.names import deduplicate, quote_identifier, quote_if_needed, sql_literal
from vagus.toolbox.text import decode

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

DELIMITED = (".csv", ".tsv", ".ssv", ".psv", ".tab")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".json", ".jsonl", ".ndjson")
MAX_FILE_BYTES = 512 << 20
MAX_COLUMNS = 2000
_NOTE_CHARACTERS = 300
_NO_DATES = "'\u2205%Y'"  # a format that nothing fits, or DuckDB would guess the order of 01-02-03


@dataclass(frozen=True)
class ParquetTable:
    """One table in a Parquet file, and what was learned while converting it."""

    sheet: str | None
    file: Path
    notes: tuple[str, ...] = ()
    header_row: int | None = None
    has_totals: bool = False


@dataclass(frozen=True)
class Converter:
    """Converts files to Parquet tables in the folder `output`."""

    database: "DuckDBPyConnection"
    scratch_folder: Path  # for files that are needed only while converting
    output: Path
    parse_options: ParseOptions

    def tables(self, path: Path) -> list[ParquetTable]:
        """Convert a file, and return one table for each sheet that is not empty."""
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ToolError(f"it is over {MAX_FILE_BYTES >> 20} MiB. Parquet has no such limit.")
        suffix = path.suffix.lower()
        if suffix in JSON:
            text = decode(path.read_bytes(), path.name).text.strip()
            return [self._from_json(text)] if text.strip("[] \r\n") else []
        read = cells.read_workbook if suffix in WORKBOOKS else cells.read_delimited
        return [table for table in map(self._from_sheet, read(path)) if table]

    def _from_sheet(self, sheet: cells.Sheet) -> ParquetTable | None:
        layout = Layout(sheet.rows)
        text = write_rows(self.scratch_folder / "rows.csv", layout.body())
        if not layout.width:
            return None
        if layout.width > MAX_COLUMNS:
            raise ToolError(f"it has {layout.width} columns, and the limit is {MAX_COLUMNS}.")
        raw = [f"c{number}" for number in range(layout.width)]
        self.database.execute(f"CREATE OR REPLACE TABLE raw AS FROM {read_rows_sql(text, raw)}")
        [counts] = self.database.execute("SELECT count(COLUMNS(*)) FROM raw").fetchall()
        used = {
            column: name or f"column{number + 1}"
            for number, (column, name) in enumerate(zip(raw, layout.names(), strict=True))
            if name or counts[number]
        }
        default_mark: DecimalMark = "," if sheet.delimiter == ";" else "."
        casts = infer_casts(self.database, used, self.parse_options, default_mark, layout.totals)
        file, notes = self._write_parquet(dict(zip(deduplicate(used.values()), casts, strict=True)))
        notes = (*_layout_notes(layout), *notes)
        return ParquetTable(sheet.name, file, notes, layout.header_row, bool(layout.totals))

    def _from_json(self, text: str) -> ParquetTable:
        """Convert JSON, inferring types for its strings too, as exports often quote numbers."""
        self._load_json(text)
        notes: tuple[str, ...] = ()
        if text.startswith("{") and (key := self._rows_key()):
            rows = f"SELECT unnest({quote_identifier(key)}, max_depth := 2) FROM raw"
            self.database.execute(f"CREATE OR REPLACE TABLE raw AS {rows}")
            notes = (f'The rows are "{key}".',)
        types = self._types()
        texts = {  # JSON is the type of a column that mixes numbers and texts
            quote_identifier(name)
            if kind == "VARCHAR"
            else f"({quote_identifier(name)} ->> '$')": name
            for name, kind in types.items()
            if kind in ("VARCHAR", "JSON")
        }
        found = infer_casts(self.database, texts, self.parse_options, ".")
        unchanged = {name: ColumnCast(quote_identifier(name)) for name in types}
        file, column_notes = self._write_parquet(
            unchanged | dict(zip(texts.values(), found, strict=True))
        )
        return ParquetTable(None, file, (*notes, *column_notes))

    def _load_json(self, text: str) -> None:
        import duckdb

        copy = self.scratch_folder / "rows.json"
        copy.write_text(text, encoding="utf-8")
        try:
            self.database.execute(
                f"CREATE OR REPLACE TABLE raw AS "
                f"FROM read_json({sql_literal(engine.escape_glob(copy))}, "
                f"sample_size = -1, maximum_object_size = {max(copy.stat().st_size, 1 << 24)}, "
                f"dateformat = {_NO_DATES}, timestampformat = {_NO_DATES}, "
                "hive_partitioning = false)"
            )
        except duckdb.InvalidInputException as error:
            reason = re.sub(r'^.*? in file ".*?", | *\n[\s\S]*', "", str(error))
            raise ToolError(
                f"it is not valid JSON, {reason.strip()} Is it cut short, or has it a comment, "
                "a trailing comma or a code fence?"
            ) from None

    def _rows_key(self) -> str | None:
        """Return the key of the rows, if the JSON is one object with one list of objects."""
        lists = [name for name, kind in self._types().items() if re.match(r"STRUCT.*\)\[]$", kind)]
        return lists[0] if len(lists) == 1 and len(self.database.table("raw")) == 1 else None

    def _types(self) -> dict[str, str]:
        table = self.database.table("raw")
        return dict(zip(table.columns, map(str, table.types), strict=True))

    def _write_parquet(self, columns: Mapping[str, ColumnCast]) -> tuple[Path, tuple[str, ...]]:
        """Write the table `raw` with these casts, and return the file and the columns' notes."""
        file = self.output / f"{uuid.uuid4().hex}.parquet"
        selected = ", ".join(
            f"{each.sql} AS {quote_identifier(name)}" for name, each in columns.items()
        )
        self.database.execute(f"COPY (SELECT {selected} FROM raw) TO {sql_literal(file)}")
        notes = (
            f"{quote_if_needed(name)} {each.note}." for name, each in columns.items() if each.note
        )
        return file, tuple(notes)


def write_rows(file: Path, rows: Iterable[Iterable[object]]) -> Path:
    """Write rows to a CSV file for `read_rows_sql`, and return its path."""
    with file.open("w", encoding="utf-8", newline="") as output:
        csv.writer(output).writerows(rows)
    return file


def read_rows_sql(file: Path, columns: Iterable[str]) -> str:
    """Return SQL that reads a file from `write_rows`, with every column as text.

    Rows may be shorter or longer than `columns`.
    """
    types = ", ".join(f"{sql_literal(name)}: 'VARCHAR'" for name in columns)
    return (
        f"read_csv({sql_literal(engine.escape_glob(file))}, columns = {{{types}}}, "
        "auto_detect = false, header = false, quote = '\"', escape = '\"', null_padding = true, "
        "strict_mode = false, parallel = false, hive_partitioning = false, "
        "max_line_size = 16000000)"
    )


def _layout_notes(layout: Layout) -> Iterator[str]:
    if layout.header_row is None:
        yield "The file has no header row."
    if layout.units:
        pairs = zip(layout.names(), layout.units, strict=False)
        yield "Units: " + ", ".join(f"{name} in {unit}" for name, unit in pairs if unit)
    for where, lines in (("above", layout.above), ("below", layout.below)):
        if lines:
            yield f"Text {where} the table: {' / '.join(lines)[:_NOTE_CHARACTERS]}"
    if layout.totals:
        labels = ", ".join(map(sql_literal, layout.totals))
        yield f"Rows labelled {labels} look like totals. Leave them out of sums and counts."
