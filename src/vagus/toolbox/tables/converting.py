"""A delimited file, a workbook or JSON as Parquet tables, with notes on how each was read."""

import csv
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mcp.server.mcpserver.exceptions import ToolError

from vagus.toolbox.tables import cells, engine
from vagus.toolbox.tables.columns import Mark, Reading, Spelling, read_columns
from vagus.toolbox.tables.layout import Layout
from vagus.toolbox.tables.names import distinct, literal, quoted, spelled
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
class Stored:
    sheet: str | None
    file: Path
    notes: tuple[str, ...] = ()
    header_row: int | None = None
    has_totals: bool = False


@dataclass(frozen=True)
class Converter:
    database: "DuckDBPyConnection"
    drafts: Path  # a folder for what is needed only while converting
    output: Path
    spelling: Spelling

    def tables(self, path: Path) -> list[Stored]:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ToolError(f"it is over {MAX_FILE_BYTES >> 20} MiB. Parquet has no such limit.")
        suffix = path.suffix.lower()
        if suffix in JSON:
            text = decode(path.read_bytes(), path.name).text.strip()
            return [self._from_json(text)] if text.strip("[] \r\n") else []
        read = cells.read_workbook if suffix in WORKBOOKS else cells.read_delimited
        return [table for table in map(self._from_sheet, read(path)) if table]

    def _from_sheet(self, sheet: cells.Sheet) -> Stored | None:
        layout = Layout(sheet.rows)
        text = write_rows(self.drafts / "rows.csv", layout.body())
        if not layout.width:
            return None
        if layout.width > MAX_COLUMNS:
            raise ToolError(f"it has {layout.width} columns, and the limit is {MAX_COLUMNS}.")
        raw = [f"c{number}" for number in range(layout.width)]
        self.database.execute(f"CREATE OR REPLACE TABLE raw AS FROM {read_rows(text, raw)}")
        [counts] = self.database.execute("SELECT count(COLUMNS(*)) FROM raw").fetchall()
        used = {
            column: name or f"column{number + 1}"
            for number, (column, name) in enumerate(zip(raw, layout.names(), strict=True))
            if name or counts[number]
        }
        usual_mark: Mark = "," if sheet.delimiter == ";" else "."
        readings = read_columns(self.database, used, self.spelling, usual_mark, layout.totals)
        file, notes = self._store(dict(zip(distinct(used.values()), readings, strict=True)))
        notes = (*_layout_notes(layout), *notes)
        return Stored(sheet.name, file, notes, layout.header_row, bool(layout.totals))

    def _from_json(self, text: str) -> Stored:
        """Its texts are typed as a sheet's cells are, as exports often quote their numbers."""
        self._load_json(text)
        notes: tuple[str, ...] = ()
        if text.startswith("{") and (key := self._only_list()):
            rows = f"SELECT unnest({quoted(key)}, max_depth := 2) FROM raw"
            self.database.execute(f"CREATE OR REPLACE TABLE raw AS {rows}")
            notes = (f'The rows are "{key}".',)
        types = self._types()
        texts = {  # JSON is the type of a column that mixes numbers and texts
            quoted(name) if kind == "VARCHAR" else f"({quoted(name)} ->> '$')": name
            for name, kind in types.items()
            if kind in ("VARCHAR", "JSON")
        }
        found = read_columns(self.database, texts, self.spelling, ".")
        as_given = {name: Reading(quoted(name)) for name in types}
        file, more = self._store(as_given | dict(zip(texts.values(), found, strict=True)))
        return Stored(None, file, (*notes, *more))

    def _load_json(self, text: str) -> None:
        import duckdb

        copy = self.drafts / "rows.json"
        copy.write_text(text, encoding="utf-8")
        try:
            self.database.execute(
                f"CREATE OR REPLACE TABLE raw AS FROM read_json({literal(engine.unglobbed(copy))}, "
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

    def _only_list(self) -> str | None:
        """The key under which a lone object has its rows."""
        lists = [name for name, kind in self._types().items() if re.match(r"STRUCT.*\)\[]$", kind)]
        return lists[0] if len(lists) == 1 and len(self.database.table("raw")) == 1 else None

    def _types(self) -> dict[str, str]:
        table = self.database.table("raw")
        return dict(zip(table.columns, map(str, table.types), strict=True))

    def _store(self, columns: Mapping[str, Reading]) -> tuple[Path, tuple[str, ...]]:
        """The file, and the notes on its columns."""
        file = self.output / f"{uuid.uuid4().hex}.parquet"
        selected = ", ".join(f"{each.sql} AS {quoted(name)}" for name, each in columns.items())
        self.database.execute(f"COPY (SELECT {selected} FROM raw) TO {literal(file)}")
        notes = (f"{spelled(name)} {each.note}." for name, each in columns.items() if each.note)
        return file, tuple(notes)


def write_rows(file: Path, rows: Iterable[Iterable[object]]) -> Path:
    with file.open("w", encoding="utf-8", newline="") as output:
        csv.writer(output).writerows(rows)
    return file


def read_rows(file: Path, columns: Iterable[str]) -> str:
    """SQL for what `write_rows` wrote, as text. Rows may be shorter or longer than `columns`."""
    types = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in columns)
    return (
        f"read_csv({literal(engine.unglobbed(file))}, columns = {{{types}}}, auto_detect = false, "
        "header = false, quote = '\"', escape = '\"', null_padding = true, strict_mode = false, "
        "parallel = false, hive_partitioning = false, max_line_size = 16000000)"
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
        labels = ", ".join(map(literal, layout.totals))
        yield f"Rows labelled {labels} look like totals. Leave them out of sums and counts."
