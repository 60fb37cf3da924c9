"""Reads OpenDocument spreadsheets (ODF 1.3 part 3, chapter 9)."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element, iterparse

from vagus.toolbox.workbooks import formats
from vagus.toolbox.workbooks.grid import NO_RESULT, STALE, Area, Grid
from vagus.toolbox.workbooks.package import attributes, local_name
from vagus.toolbox.workbooks.rich_text import LEVEL, LOWERED, RAISED, join_runs

_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_DURATION = re.compile(r"(-?)P(?:0+Y)?(?:0+M)?(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
_CODE = re.compile(r"0\d+|\(?\d+\)?([- ]\d+)*-\d+|[A-Za-z]+-\d+")  # as 00501 or 555-0100
_MAX_SPACES = 100


class _Time(NamedTuple):
    row: int
    column: int
    days: float


def read_opendocument(content: IO[bytes]) -> Iterator[Grid]:
    grid, row = Grid(None), 0
    times: list[_Time] = []
    positions: dict[str, int] = {}  # by the name of a style
    for _, element in iterparse(content):
        if element.tag.endswith("}style"):
            if position := _position(element):
                positions[attributes(element).get("name", "")] = position
        elif element.tag.endswith("}table-row"):
            if positions:
                _flatten_runs(element, positions)
            settings = attributes(element)
            rows = range(row, row + int(settings.get("number-rows-repeated", 1)))
            if (
                _add_rows(grid, rows, element, times)
                and settings.get("visibility", "visible") != "visible"
            ):
                grid.hidden_rows += rows
            row = rows.stop
            element.clear()
        elif element.tag.endswith("}table"):
            grid.name = attributes(element).get("name")
            element.clear()
            _mark_durations(grid, times)
            yield grid
            grid, row, times = Grid(None), 0, []


def _position(style: Element) -> int:
    for properties in style.iterfind("{*}text-properties"):
        shift = attributes(properties).get("text-position", "0%").partition(" ")[0]
        if shift != "0%":
            return LOWERED if shift.startswith(("sub", "-")) else RAISED
    return LEVEL


def _flatten_runs(row: Element, positions: dict[str, int]) -> None:
    """Replace the runs of each paragraph by their text, with raised digits written as such."""
    for paragraph in row.findall("*/{*}p"):
        runs = [(paragraph.text or "", LEVEL)]
        for child in paragraph:
            position = positions.get(attributes(child).get("style-name", ""), LEVEL)
            runs += [(_text(child), position), (child.tail or "", LEVEL)]
        paragraph.clear()
        paragraph.text = join_runs(run for run in runs if run[0])


def _mark_durations(grid: Grid, times: list[_Time]) -> None:
    """Spell as hours the times in a column that has one outside a day, as both have one type."""
    columns = {time.column for time in times if not 0 <= time.days < 1}
    for row, column, days in times:
        if column in columns and 0 <= days < 1:
            grid.put_number(row, column, *formats.spell(repr(days), "[h]:mm"))


def _add_rows(grid: Grid, rows: range, element: Element, times: list[_Time]) -> bool:
    """Add a row as many times as it is repeated, and return whether it has a filled cell."""
    column, is_filled = 0, False
    for cell in element:
        settings = attributes(cell)
        columns = range(column, column + int(settings.get("number-columns-repeated", 1)))
        column = columns.stop
        text, remark = _value(cell, settings)
        if not text.strip() or local_name(cell.tag) != "table-cell":
            continue
        is_filled = True
        grid.note_formula(settings.get("formula", ""))
        put = grid.put_number if "value" in settings else grid.put
        for row in rows:
            for each in columns:
                put(row, each, text, remark)
                if "time-value" in settings:
                    times.append(_Time(row, each, _days(settings["time-value"])))
        height = int(settings.get("number-rows-spanned", 1))
        width = int(settings.get("number-columns-spanned", 1))
        if height * width > 1:
            grid.merged.append(Area(rows[0], columns[0], rows[0] + height - 1, column + width - 2))
    return is_filled


def _value(cell: Element, settings: dict[str, str]) -> tuple[str, str | None]:
    shown = "\n".join(map(_text, cell.iterfind("{*}p")))
    if settings.get("value-type") == "error":
        return shown, None
    match cell.get(_VALUE_TYPE):
        case "float" if _CODE.fullmatch(shown):
            return shown, None
        case "float" | "currency" | "percentage" as kind:
            unit = settings.get("currency") or re.sub(r"E[-+]|[-+−\d\s.,'/()#]", "", shown)
            remark = f"is shown with {unit!r}" if unit else None
            text, _ = formats.spell(settings["value"], "")
            return text, formats.PERCENT if kind == "percentage" else remark
        case "date":
            return settings["date-value"].replace("T", " ").removesuffix(" 00:00:00"), None
        case "time":
            days = _days(settings["time-value"])
            return formats.spell(repr(days), "h:mm" if days < 1 else "[h]:mm")
        case "boolean":
            return str(settings["boolean-value"] == "true"), None
        case None if "formula" in settings and not len(cell):
            return STALE, NO_RESULT
    return settings.get("string-value") or shown, None


def _days(duration: str) -> float:
    if not (found := _DURATION.fullmatch(duration)):
        raise ValueError(f"{duration[:40]!r} is not a time")
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
    return (-1 if found[1] else 1) * (days + hours / 24 + minutes / 1440 + seconds / 86_400)


def _text(element: Element) -> str:
    match local_name(element.tag):
        case "s":
            return " " * min(int(attributes(element).get("c", 1)), _MAX_SPACES)
        case "tab":
            return "\t"
        case "line-break":
            return "\n"
    return (element.text or "") + "".join(_text(child) + (child.tail or "") for child in element)
