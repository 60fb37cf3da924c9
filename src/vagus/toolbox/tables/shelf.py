"""Files as Parquet tables, converted once and again after each change."""

import csv
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mcp.server.mcpserver.exceptions import ToolError

from vagus.toolbox.files.text import decode
from vagus.toolbox.tables import cells, engine
from vagus.toolbox.tables.columns import Mark, Spelling, read_columns
from vagus.toolbox.tables.layout import Layout
from vagus.toolbox.tables.names import distinct, literal, quoted, spelled

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

DELIMITED = (".csv", ".tsv", ".ssv", ".psv", ".tab")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".json", ".jsonl", ".ndjson")
PARQUET = (".parquet",)
MAX_FILE_BYTES = 512 << 20
MAX_COLUMNS = 2000
_FILES_KEPT = 200
_NOTE_CHARACTERS = 300


@dataclass(frozen=True)
class Stored:
    sheet: str | None
    file: Path
    notes: tuple[str, ...] = ()
    header_row: int | None = None


class Shelf:
    def __init__(self, spelling: Spelling, limits: engine.Limits) -> None:
        self._spelling = spelling
        self._limits = limits
        self._folder = tempfile.TemporaryDirectory(prefix="vagus-tables-")
        self._kept: dict[Path, tuple[tuple[int, ...], list[Stored]]] = {}
        self._lock = threading.Lock()

    def tables(self, path: Path) -> list[Stored]:
        if path.suffix.lower() in PARQUET:
            return [Stored(None, path)]
        status = path.stat()
        if status.st_size > MAX_FILE_BYTES:
            raise ToolError(f"it is over {MAX_FILE_BYTES >> 20} MiB. Parquet has no such limit.")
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
        with (
            tempfile.TemporaryDirectory(dir=self._folder.name) as folder,
            engine.connect(self._limits, spill=Path(folder)) as database,
        ):
            yield database, Path(folder)

    def _discard(self, path: Path) -> None:
        for table in self._kept.pop(path)[1]:
            table.file.unlink(missing_ok=True)

    def _convert(self, path: Path) -> list[Stored]:
        suffix = path.suffix.lower()
        with self.workshop() as (database, folder):
            if suffix in JSON:
                return [self._convert_json(database, folder, path)]
            read = cells.read_workbook if suffix in WORKBOOKS else cells.read_delimited
            found = (self._convert_sheet(database, folder, sheet) for sheet in read(path))
            return [table for table in found if table]

    def _convert_sheet(
        self, database: "DuckDBPyConnection", folder: Path, sheet: cells.Sheet
    ) -> Stored | None:
        layout = Layout(sheet.rows)
        text = write_rows(folder / "rows.csv", layout.body())
        if not layout.width:
            return None
        if layout.width > MAX_COLUMNS:
            raise ToolError(f"it has {layout.width} columns, and the limit is {MAX_COLUMNS}.")
        raw = [f"c{number}" for number in range(layout.width)]
        database.execute(f"CREATE OR REPLACE TABLE raw AS FROM {read_rows(text, raw)}")
        [counts] = database.execute("SELECT count(COLUMNS(*)) FROM raw").fetchall()
        used = {
            column: name or f"column{number + 1}"
            for number, (column, name) in enumerate(zip(raw, layout.names(), strict=True))
            if name or counts[number]
        }
        usual_mark: Mark = "," if sheet.delimiter == ";" else "."
        readings = read_columns(database, used, self._spelling, usual_mark)
        named = dict(zip(distinct(used.values()), readings, strict=True))
        selected = ", ".join(f"{each.sql} AS {quoted(name)}" for name, each in named.items())
        notes = [f"{spelled(name)} {each.note}." for name, each in named.items() if each.note]
        file = self._store(database, f"SELECT {selected} FROM raw")
        return Stored(sheet.name, file, (*_layout_notes(layout), *notes), layout.header_row)

    def _convert_json(self, database: "DuckDBPyConnection", folder: Path, path: Path) -> Stored:
        copy = folder / "rows.json"
        copy.write_text(decode(path.read_bytes(), path.name).text, encoding="utf-8")
        size = max(copy.stat().st_size, 1 << 24)
        database.execute(
            f"CREATE TABLE raw AS FROM read_json({literal(engine.unglobbed(copy))}, "
            f"sample_size = -1, maximum_object_size = {size}, hive_partitioning = false)"
        )
        table = database.table("raw")
        lists = [
            name
            for name, kind in zip(table.columns, map(str, table.types), strict=True)
            if kind.startswith("STRUCT") and kind.endswith(")[]")
        ]
        if len(table) == 1 and len(lists) == 1 and copy.read_bytes().lstrip()[:1] == b"{":
            rows = f"SELECT unnest({quoted(lists[0])}, max_depth := 2) FROM raw"
            return Stored(None, self._store(database, rows), (f'The rows are "{lists[0]}".',))
        return Stored(None, self._store(database, "FROM raw"))

    def _store(self, database: "DuckDBPyConnection", query: str) -> Path:
        file = Path(self._folder.name) / f"{uuid.uuid4().hex}.parquet"
        database.execute(f"COPY ({query}) TO {literal(file)}")
        return file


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
