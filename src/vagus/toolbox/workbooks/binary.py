"""Reads Excel's binary workbooks: .xls through xlrd, and .xlsb by its records ([MS-XLSB] 2.3)."""

import io
import re
import struct
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path

from vagus.toolbox.workbooks import formats
from vagus.toolbox.workbooks.drawings import beside_cells, quoting
from vagus.toolbox.workbooks.grid import DATED, STRUCK, Area, Grid, cell_name
from vagus.toolbox.workbooks.package import Package
from vagus.toolbox.workbooks.rich_text import LEVEL, with_positions

_ERRORS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!"}
# The tokens of a formula that is marked as volatile, and calls function 74 (NOW) or 221 (TODAY).
_CLOCK = re.compile(rb"\x19[\x01\x41].{2,2000}?[\x21\x41\x61][\x4a\xdd]\x00", re.DOTALL)
_XLS_FORMULAS = {0x06: 22, 0x221: 14, 0x4BC: 10}  # where the tokens begin, by the kind of record
_XLSB_FORMULAS = (8, 9, 10, 11, 426, 427)


class _Record(IntEnum):
    ROW = 0
    SHARED_STRING = 19
    FONT = 43
    FORMAT = 44
    STYLE = 47
    COLUMNS = 60
    PROPERTIES = 153
    SHEET = 156
    MERGE = 176
    BEGIN_CELL_STYLES = 617


# What each record of a cell holds. Those from 12 to 18 follow the cell before, and name no column.
_CELL_KINDS = {
    **dict.fromkeys([1, 12], "blank"),
    **dict.fromkeys([2, 13], "packed"),
    **dict.fromkeys([3, 11, 14], "error"),
    **dict.fromkeys([4, 10, 15], "boolean"),
    **dict.fromkeys([5, 9, 16], "double"),
    **dict.fromkeys([6, 8, 17], "text"),
    **dict.fromkeys([7, 18], "shared"),
    62: "rich",
}


def read_xls(path: Path) -> Iterator[Grid]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=path.read_bytes(),
        logfile=io.StringIO(),  # it would print into the protocol
        formatting_info=True,
        ragged_rows=True,
        on_demand=True,
    )
    custom = {key: each.format_str for key, each in book.format_map.items()}
    codes = {
        index: formats.format_code(style.format_key, custom)
        for index, style in enumerate(book.xf_list)
    }
    fonts = {index for index, font in enumerate(book.font_list) if font.struck_out}
    struck = {index for index, style in enumerate(book.xf_list) if style.font_index in fonts}
    positions = {index: font.escapement for index, font in enumerate(book.font_list)}
    is_dated = any(map(_CLOCK.search, _xls_formulas(book.mem, book.base, book.stream_len)))
    for index in range(book.nsheets):
        sheet = book.sheet_by_index(index)
        grid = Grid(sheet.name)
        grid.is_hidden = bool(sheet.visibility)
        grid.hidden_rows = sorted(row for row, info in sheet.rowinfo_map.items() if info.hidden)
        grid.hidden_columns = [range(n, n + 1) for n, c in sheet.colinfo_map.items() if c.hidden]
        comments = (f"{cell_name(*at)}: {note.text}" for at, note in sheet.cell_note_map.items())
        grid.doubts += [*quoting("comments", comments), *[DATED] * is_dated]
        grid.merged = [
            Area(top, left, below - 1, beyond - 1)
            for top, below, left, beyond in sheet.merged_cells
        ]
        for row in range(sheet.nrows):
            cells = zip(sheet.row_types(row), sheet.row_values(row), strict=True)
            for column, (kind, value) in enumerate(cells):
                if struck and value != "" and sheet.cell_xf_index(row, column) in struck:
                    grid.remarks[column, STRUCK].append(row)
                if kind in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
                    code = codes.get(sheet.cell_xf_index(row, column), "")
                    grid.put_number(row, column, *formats.spell(repr(value), code, book.datemode))
                elif kind == xlrd.XL_CELL_BOOLEAN:
                    grid.put(row, column, str(bool(value)))
                elif kind == xlrd.XL_CELL_ERROR:
                    grid.put(row, column, _ERRORS.get(value, "#N/A"))
                elif runs := sheet.rich_text_runlist_map.get((row, column)):
                    first = book.xf_list[sheet.cell_xf_index(row, column)].font_index
                    starts = [(at, positions.get(font, LEVEL)) for at, font in [(0, first), *runs]]
                    grid.put(row, column, with_positions(value, starts))
                elif value:
                    grid.put(row, column, value)
        book.unload_sheet(index)
        yield grid


def _xls_formulas(stream: bytes, start: int, length: int) -> Iterator[bytes]:
    """Yield the tokens of each formula, of which xlrd keeps only the result ([MS-XLS] 2.4.127)."""
    end = min(start + length, len(stream))
    while start + 4 <= end:
        kind, size = struct.unpack_from("<HH", stream, start)
        if kind in _XLS_FORMULAS:
            yield stream[start + 4 + _XLS_FORMULAS[kind] : start + 4 + size]
        start += 4 + size


def read_xlsb(package: Package) -> Iterator[Grid]:
    records = list(_records(package, package.workbook))
    is_1904 = any(kind == _Record.PROPERTIES and data[0] & 1 for kind, data in records)
    shared = _records(package, package.related(package.workbook, "sharedStrings"))
    styles = _records(package, package.related(package.workbook, "styles"))
    positions = dict(enumerate(data[6] for kind, data in styles if kind == _Record.FONT))
    strings = [
        _rich_string(data, positions) for kind, data in shared if kind == _Record.SHARED_STRING
    ]
    codes = _format_codes(package)
    related = package.relationships(package.workbook)
    for kind, data in records:
        if kind != _Record.SHEET:
            continue
        key = _string(data, 8)
        if key in related and related[key].kind == "worksheet":
            grid = Grid(_string(data, 12 + 2 * len(key)))
            grid.is_hidden = bool(data[0])
            grid.doubts += beside_cells(package, related[key].part)
            _fill(grid, _records(package, related[key].part), strings, codes, is_1904)
            yield grid


def _format_codes(package: Package) -> dict[int, str]:
    custom: dict[int, str] = {}
    numbers: list[int] = []
    for kind, data in _records(package, package.related(package.workbook, "styles")):
        if kind == _Record.FORMAT:
            custom[_integer(data[:2])] = _string(data, 2)
        elif kind == _Record.BEGIN_CELL_STYLES:
            numbers.clear()  # those before were named styles
        elif kind == _Record.STYLE:
            numbers.append(_integer(data[2:4]))
    return {index: formats.format_code(number, custom) for index, number in enumerate(numbers)}


def _fill(
    grid: Grid,
    records: Iterator[tuple[int, bytes]],
    strings: list[str],
    codes: dict[int, str],
    is_1904: bool,
) -> None:
    row = column = 0
    for kind, data in records:
        if kind in _XLSB_FORMULAS and DATED not in grid.doubts and _CLOCK.search(data, 12):
            grid.doubts.append(DATED)
        if kind == _Record.COLUMNS and data[16] & 1:
            grid.hidden_columns.append(range(_integer(data[:4]), _integer(data[4:8]) + 1))
        elif kind == _Record.ROW:
            row, column = _integer(data[:4]), -1
            if data[11] & 0x10:
                grid.hidden_rows.append(row)
        elif kind == _Record.MERGE:
            top, bottom, left, right = struct.unpack_from("<4I", data)
            grid.merged.append(Area(top, left, bottom, right))
        elif holds := _CELL_KINDS.get(kind):
            column, data = (
                (column + 1, data) if 12 <= kind <= 18 else (_integer(data[:4]), data[4:])
            )
            match holds:
                case "packed" | "double":
                    value = _unpack(data[4:8]) if holds == "packed" else _double(data[4:12])
                    code = codes.get(_integer(data[:3]), "")
                    grid.put_number(row, column, *formats.spell(repr(value), code, is_1904))
                case "error":
                    grid.put(row, column, _ERRORS.get(data[4], "#N/A"))
                case "boolean":
                    grid.put(row, column, str(bool(data[4])))
                case "text" | "rich":
                    grid.put(row, column, _string(data, 4 + (holds == "rich")))
                case "shared":
                    grid.put(row, column, strings[_integer(data[4:8])])


def _records(package: Package, part: str | None) -> Iterator[tuple[int, bytes]]:
    if part is None:
        return
    with package.open(part) as file:
        stream = io.BytesIO(file.read())
    while (kind := _varint(stream)) is not None:
        yield kind, stream.read(_varint(stream) or 0)


def _varint(stream: io.BytesIO) -> int | None:
    number = 0
    for shift in range(0, 28, 7):
        if not (byte := stream.read(1)):
            return None
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            break
    return number


def _unpack(data: bytes) -> float:
    """Decode an RkNumber: 30 bits of an integer or a double, and a flag for hundredths."""
    bits = int.from_bytes(data, "little", signed=True)
    value = bits >> 2 if bits & 2 else _double(bytes(4) + struct.pack("<i", bits & ~3))
    return value / 100 if bits & 1 else value


def _double(data: bytes) -> float:
    return float(struct.unpack("<d", data)[0])


def _integer(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _rich_string(data: bytes, positions: dict[int, int]) -> str:
    """Decode a RichStr, given the position of each font."""
    text = _string(data, 1)
    if not data[0] & 1:
        return text
    start = 9 + 2 * _integer(data[1:5])
    runs = struct.iter_unpack("<HH", data[start : start + 4 * _integer(data[start - 4 : start])])
    return with_positions(text, [(at, positions.get(font, LEVEL)) for at, font in runs])


def _string(data: bytes, offset: int) -> str:
    length = _integer(data[offset : offset + 4])
    return data[offset + 4 : offset + 4 + 2 * length].decode("utf-16-le", "replace")
