"""Writes cells in a workbook. Text stays text, and a save that would lose something is refused."""

import io
import re
import warnings
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import openpyxl
from mcp.server.mcpserver.exceptions import ToolError
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, MergedCell
from openpyxl.styles.numbers import is_date_format
from openpyxl.utils.cell import coordinate_to_tuple

Value = str | bool | int | float | None

MAX_CELLS = 500_000
MAX_UNPACKED_BYTES = 200 << 20
_LAST_ROW, _LAST_COLUMN, _MAX_CELL_CHARACTERS = 1_048_576, 16_384, 32_767  # Excel's own limits
# What openpyxl would silently drop, by the name of the part that holds it.
_UNSUPPORTED_PARTS = {
    "xl/slicers/": "slicers",
    "xl/timelines/": "timelines",
    "xl/threadedComments/": "threaded comments",
    "xl/ctrlProps/": "form controls",
    "xl/embeddings/": "embedded objects",
    "xl/connections.xml": "data connections",
    "xl/model/": "a data model",
    "xl/richData/": "pictures in cells",
    "xl/metadata.xml": "dynamic arrays",
    "xl/charts/chartEx": "charts of Excel 2016's kinds",
}


def update_workbook(
    path: Path, sheet: str, start: str, rows: Sequence[Sequence[Value]], overwrite: bool
) -> tuple[bytes, str]:
    """Return the bytes of the workbook with `rows` filled in, and the name of the sheet used.

    The file at `path`, which need not exist, is not changed. `overwrite` allows replacing formulas.
    """
    if not re.fullmatch(r"[A-Za-z]{1,3}[1-9]\d{0,6}", start):
        raise ToolError(f"start is {start!r}. Name one cell, like B2.")
    top, left = coordinate_to_tuple(start.upper())
    if top + len(rows) - 1 > _LAST_ROW or left + max(map(len, rows)) - 1 > _LAST_COLUMN:
        raise ToolError("The rows would pass the edge of the sheet.")
    if sum(map(len, rows)) > MAX_CELLS:
        raise ToolError(f"Write at most {MAX_CELLS:,} cells at a time.")
    book = _load_workbook(path) if path.exists() else openpyxl.Workbook()
    worksheet = _find_or_add_sheet(book, sheet, is_new=not path.exists())
    for row, values in enumerate(rows, top):
        for column, value in enumerate(values, left):
            if value is not None:
                _set_cell(worksheet.cell(row, column), value, overwrite)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue(), worksheet.title


def _load_workbook(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ToolError(f"{path.name} unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB.")
            lost = _unsupported_features(archive)
        with warnings.catch_warnings(record=True, action="always") as caught:
            book = openpyxl.load_workbook(path, rich_text=True)
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError):
        raise ToolError(f"{path.name} is not an .xlsx workbook, or has a password.") from None
    messages = (str(warning.message) for warning in caught)
    lost |= {text for text in messages if re.search("removed|lost|dropped", text)}
    if lost:
        raise ToolError(
            f"{path.name} was not changed, as saving it would lose: {', '.join(sorted(lost))}. "
            "Write to a new workbook."
        )
    return book


def _unsupported_features(archive: zipfile.ZipFile) -> set[str]:
    names = archive.namelist()
    found = {
        what for part, what in _UNSUPPORTED_PARTS.items() if any(n.startswith(part) for n in names)
    }
    drawings = (archive.read(name) for name in names if name.startswith("xl/drawings/drawing"))
    if any(re.search(rb"<(\w+:)?(sp|cxnSp|grpSp)[ >]", drawing) for drawing in drawings):
        found.add("shapes or text boxes")
    return found


def _find_or_add_sheet(book: Any, name: str, *, is_new: bool) -> Any:
    if not name:
        return book.worksheets[0]
    for worksheet in book.worksheets:
        if worksheet.title.casefold() == name.casefold():
            return worksheet
    if not re.fullmatch(r"[^\\/*?:\[\]\0-\x1f]{1,31}", name) or name.strip("'") != name:
        raise ToolError("A sheet's name has at most 31 characters, and none of \\ / * ? : [ ]")
    if is_new:
        book.remove(book.active)
    return book.create_sheet(name)


def _set_cell(cell: Any, value: str | float, overwrite: bool) -> None:
    if isinstance(cell, MergedCell):
        raise ToolError(f"{cell.coordinate} is inside a merged range. Write to its first cell.")
    if cell.data_type == "f" and not overwrite:
        raise ToolError(
            f"{cell.coordinate} holds a formula, so nothing was changed. Put null there to keep "
            "it, or pass overwrite=true if the user wants it replaced."
        )
    if not isinstance(value, str):
        cell.value = value
        return
    if len(value) > _MAX_CELL_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(value):
        raise ToolError(
            f"{cell.coordinate}: a cell holds at most {_MAX_CELL_CHARACTERS:,} characters, and no "
            "control characters."
        )
    if is_date_format(cell.number_format):
        with suppress(ValueError):
            cell.value = datetime.fromisoformat(value).replace(tzinfo=None)
            return
    cell.value = value or None
    if cell.data_type in ("f", "e"):  # it looks like a formula or an error code
        cell.data_type, cell.quotePrefix = "s", True
