"""Reads a delimited file or a workbook as rows of trimmed text."""

import csv
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

from mcp.server.mcpserver.exceptions import ToolError

from vagus.toolbox.text import decode

Row: TypeAlias = list[str]

MAX_UNPACKED_BYTES = 1 << 30
_MAX_CELL_CHARACTERS = 1 << 20
_DELIMITERS = "\t;|,"  # in a tie the first wins, being the least likely in ordinary text
_LINES_SNIFFED = 300
_END_SENTINEL = "\uffff"  # an extra last line, which a quotation mark left open would swallow
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_WIDE_NUMBER = re.compile(r"[\d．，－＋％／：.,-]+")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


@dataclass(frozen=True)
class Sheet:
    """The rows of one worksheet, or of a delimited file, which has no name."""

    name: str | None
    rows: Iterable[Row]
    delimiter: str | None = None


def read_delimited(path: Path) -> Iterator[Sheet]:
    """Yield the file's one sheet, detecting its encoding and delimiter."""
    csv.field_size_limit(_MAX_CELL_CHARACTERS)
    with path.open(encoding=decode(path.read_bytes(), path.name).encoding, newline="") as file:
        head = [line.removeprefix("\ufeff") for line in islice(file, _LINES_SNIFFED)]
        if head and (hint := _EXCEL_HINT.fullmatch(head[0])):
            head[0], delimiter = "", hint[1]
        else:
            delimiter = max(_DELIMITERS, key=lambda candidate: _delimiter_score(head, candidate))
        yield Sheet(None, _parse_rows(chain(head, file), delimiter), delimiter)


def _delimiter_score(lines: list[str], delimiter: str) -> int:
    """Count the rows that the delimiter splits, and those of the commonest width twice."""
    if delimiter == ",":
        lines = [
            _DECIMAL_COMMA.sub(".", line) if re.search("[;|\t]", line) else line for line in lines
        ]
    try:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=delimiter) if len(row) > 1)
    except csv.Error:
        return 0
    score = widths.total() + max(widths.values(), default=0)
    # A delimiter in a cell or two of a one-column file does not make it a table.
    return score if delimiter == "," or widths.total() > 1 else score - 1


def _parse_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(chain(lines, [_END_SENTINEL]), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if row == [_END_SENTINEL]:
                return
            if row and row[-1].endswith(_END_SENTINEL):
                raise ToolError(f"the quotation mark that opens on line {line} is never closed.")
            yield list(map(_clean_cell, row))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ToolError(f"line {line}: {error}. Is a quotation mark left open?") from None


def _clean_cell(cell: str) -> str:
    cell = cell.strip()
    if cell[:2] == '="' and cell.endswith('"'):  # exports write ="007", so Excel keeps the zeros
        return cell[2:-1].strip()
    if cell.isascii():
        return cell
    if _WIDE_NUMBER.fullmatch(cell):
        return unicodedata.normalize("NFKC", cell)
    return cell.replace("\xa0", " ")


def read_workbook(path: Path) -> Iterator[Sheet]:
    """Yield each worksheet of an Excel or OpenDocument workbook."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise ToolError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB.")
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for entry in workbook.sheets_metadata:
                if entry.typ == SheetTypeEnum.WorkSheet:
                    sheet = workbook.get_sheet_by_name(entry.name)
                    rows = [
                        list(map(_format_cell, row))
                        for row in sheet.to_python(skip_empty_area=False)
                    ]
                    _fill_down(rows, sheet.merged_cell_ranges or [])
                    yield Sheet(entry.name, rows)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ToolError(
            f"it is damaged, locked or not a workbook ({error}). Save it again as .xlsx or .csv."
        ) from None


def _format_cell(value: object) -> str:
    """Format a cell as text, with numbers to the 15 digits that a spreadsheet shows."""
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        # A fourth decimal keeps the point of 1.234 from being read as a thousands separator.
        text = f"{value:.15g}"
        return f"{text}0" if re.fullmatch(r"-?\d{1,3}\.\d{3}", text) else text
    return _clean_cell(str(value))


def _fill_down(rows: list[Row], merged: list[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """Copy the value of each merged cell into all the rows that it spans."""
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
