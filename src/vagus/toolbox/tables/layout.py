"""Locates the table in a sheet, among the titles, blank rows and notes around it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

from vagus.toolbox.tables.cells import Row

_ROWS_SEARCHED = 300
_MAX_FOOTER_ROWS = 60
_MAX_PREAMBLE_ROWS = 12
_VALUE = re.compile(r"[-+−(]?[$€£¥￥]? ?[-+]?\.?\d[\d.,:/' \xa0\u202fTZeE年月日+-]*[%)€元]?")
_UNIT = re.compile(r"\D{1,12}[23]?[])]?")
_TOTAL = re.compile(
    r"(grand |sub-?)?totals?\b|(sum|summe|gesamt)\W*$|[合总總小]\s*[计計]\W*$", re.IGNORECASE
)
_REMARK = re.compile(
    r"(#|//|\*+) |[-=`]{3}|.*[:：]$"
    r"|(notes?|sources?|remarks?|注|备注|说明|(数据|资料)?来源)\s*\d*[:：]",
    re.IGNORECASE,
)
_PROSE = re.compile(r"[:：。©]|\S+ \S+ \S+ \S+|\w{3}[.!]$|^[*#(（]|^共.*[笔条]")


class Layout:
    """Splits a sheet's rows into header, units, data, and the text above and below the table.

    The header is found on construction. `width`, `below` and `totals` (the labels of total rows)
    are final only once `body` has been read to its end.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        rows = iter(rows)
        head = _read_head(rows)
        self._core_columns = _find_core_columns(head)
        self._first_column = min((min(_filled_columns(row)) for row in head if any(row)), default=0)
        start, has_header = (
            _find_header(head, self._core_columns) if self._core_columns else (0, False)
        )
        self._header = head[start] if has_header else []
        self._row_above_header = head[start - 1] if start else []
        below = head[start + has_header :]
        self._numeric_columns = _value_columns(below[1:] or below)
        self.units = below.pop(0) if has_header and self._starts_with_units(below) else []
        self._rows = chain(below, rows)
        self.header_row = start + 1 if has_header else None
        self.above = [_joined(row) for row in head[:start] if any(row)]
        self.below: list[str] = []
        self.totals: list[str] = []
        self.width = max(_filled_columns(self._header), default=-1) + 1

    def names(self) -> list[str]:
        """Return the name of each column, or "" where the header has none."""
        names = [" ".join(name.split()) for name in _padded(self._header, self.width)]
        repeated = {name for name, count in Counter(names).items() if name and count > 1}
        if (
            repeated and len(_filled_columns(self._row_above_header)) > 1
        ):  # a heading spans each group of columns
            group = ""
            for column, heading in enumerate(_padded(self._row_above_header, self.width)):
                group = heading or group
                if names[column] in repeated:
                    names[column] = f"{group} {names[column]}".strip()
        return names

    def body(self) -> Iterator[Row]:
        """Yield the rows of data. A row that may be a note is held back until data follows it."""
        pending: list[Row] = []
        for row in self._rows:
            if not any(row):
                if not pending or any(pending[-1]):
                    pending.append(row)
            elif row == self._header:
                continue  # repeated at the top of each printed page
            elif self._may_be_note(row):
                pending.append(row)
                if len(pending) > _MAX_FOOTER_ROWS:
                    yield from self._emit([pending.pop(0)])
            else:
                yield from self._emit([*pending, row])
                pending.clear()
        end = self._start_of_notes(pending)
        self.below = [_joined(row) for row in pending[end:] if any(row)]
        yield from self._emit(pending[:end])

    def _starts_with_units(self, rows: list[Row]) -> bool:
        """Return whether the first row only gives the units of the numbers below it."""
        filled = _filled_columns(rows[0]) if rows else set()
        is_over_numbers = bool(filled) and filled <= self._numeric_columns - {self._first_column}
        return is_over_numbers and all(_UNIT.fullmatch(rows[0][column]) for column in filled)

    def _emit(self, rows: list[Row]) -> Iterator[Row]:
        """Yield the rows that are not blank, updating `width` and `totals`."""
        for row in filter(any, rows):
            if any(row[self.width :]):
                self.width = max(_filled_columns(row)) + 1
            label = next(filter(None, row))
            if _TOTAL.match(label) and len(label) < 20 and label not in self.totals:
                self.totals = [*self.totals[-4:], label]
            yield row

    def _may_be_note(self, row: Row) -> bool:
        count = len(row) - row.count("")
        if count > 2 and count * 2 > len(self._core_columns):
            return False
        label = next(filter(None, row))
        if count > 1 and _TOTAL.match(label):
            return False
        if _REMARK.match(label):
            return True
        has_value = any(
            _is_value(row[column]) for column in _filled_columns(row) & self._numeric_columns
        )
        return count * 2 <= len(self._core_columns) and not has_value

    def _start_of_notes(self, tail: list[Row]) -> int:
        """Return where the notes begin: at the first blank row, or the first clear note."""
        gap = next((index for index, row in enumerate(tail) if not any(row)), len(tail))
        clear = [self._is_clearly_note(row) for row in tail[:gap]]
        if not any(clear):
            return gap
        first = clear.index(True)
        # An indented note continues from the row before.
        is_indented = min(_filled_columns(tail[first])) > self._first_column
        return max(first - is_indented, 0)

    def _is_clearly_note(self, row: Row) -> bool:
        filled = _filled_columns(row)
        return bool(
            _REMARK.match(_joined(row))
            or _PROSE.search(_joined(row))
            or filled & self._numeric_columns
            or min(filled) > self._first_column
        )


def _read_head(rows: Iterator[Row]) -> list[Row]:
    """Read the top of the sheet, not counting leading blank rows against the limit."""
    head = []
    for row in rows:
        head.append(row)
        if any(row):
            break
    return [*head, *islice(rows, _ROWS_SEARCHED)]


def _find_core_columns(rows: list[Row]) -> set[int]:
    """Return the columns that a typical row of the table fills."""
    fills = [filled for row in rows if (filled := _filled_columns(row))]
    frequency = Counter(map(len, fills))
    if not frequency:
        return set()
    if frequency[1] > 4 and frequency.total() - frequency[1] == 1 and len(fills[0]) == 1:
        return fills[-1]  # a list, with a stray delimiter in one row
    typical = max(frequency, key=lambda count: (count > 1, count * frequency[count], count))
    full = [filled for filled in fills if len(filled) >= typical]
    uses = Counter(chain.from_iterable(full))
    return {column for column, count in uses.items() if count * 2 >= len(full)} or full[0]


def _find_header(rows: list[Row], core: set[int]) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that row is a header."""
    indexes = [index for index, row in enumerate(rows) if any(row)]
    needed = core - {min(core)} or core  # the corner above row labels is often empty
    covering = [index for index in indexes if needed <= _filled_columns(rows[index])] or indexes
    candidates = [index for index in covering if not _is_remark(rows[index])] or covering
    first = candidates[0]
    for index in candidates[1:_MAX_PREAMBLE_ROWS]:
        if _starts_larger_table(rows, first, index):
            return index, True
    following = [rows[index] for index in indexes if index > first]
    if not following or not _is_data(rows[first], following[0]):
        return first, True
    for index in reversed([index for index in indexes if index < first]):
        if _all_labels(rows[index]) and len(_filled_columns(rows[index])) * 2 > len(core):
            return index, True  # a header that leaves some columns unnamed
    return first, False


def _starts_larger_table(rows: list[Row], first: int, index: int) -> bool:
    """Return whether the rows from `first` are only a summary, above a header at `index`."""
    below = [row for row in rows[index + 1 :] if any(row)]
    above = [row for row in rows[first:index] if any(row)]
    row = rows[index]
    is_wider = len(_filled_columns(row)) > max(len(_filled_columns(each)) for each in above)
    is_apart = not any(rows[index - 1]) and len(above) < len(below)
    return (
        (is_wider or is_apart)
        and _all_labels(row)
        and row != rows[first]
        and len(_filled_columns(row)) >= len(_filled_columns(rows[first]))
        and bool(values := _value_columns(below))
        and values <= _filled_columns(row)
    )


def _is_remark(row: Row) -> bool:
    filled = [cell for cell in row if cell]
    is_form_label = all(cell.endswith((":", "：")) for cell in filled)  # "Name:", "Age:"
    return bool(_REMARK.match(filled[0])) and not is_form_label and not filled[0].startswith("# of")


def _is_data(row: Row, following: Row) -> bool:
    """Return whether the row has values where the next one has, other than years or a series."""
    columns = {column for column, cell in enumerate(row) if _is_value(cell)}
    if not columns or columns != {at for at, cell in enumerate(following) if _is_value(cell)}:
        return False
    if min(columns) == min(_filled_columns(row)):
        return not all(re.fullmatch(r"(19|20)\d\d", row[column]) for column in columns)
    values = [row[column] for column in sorted(columns)]
    if all(re.fullmatch(r"(19|20)\d\d(\D.*)?|\d+[-/.]\d+[-/.]\d+", value) for value in values):
        return len(values) == 1 and len(values[0]) > 5
    numbers = [int(value) for value in values if value.isdecimal() and len(value) < 10]
    steps = {second - first for first, second in pairwise(numbers)}
    return len(numbers) < len(values) or steps != {1}


def _value_columns(rows: list[Row]) -> set[int]:
    """Return the columns that mostly hold numbers or dates."""
    balance: Counter[int] = Counter()
    for row in rows:
        if len(filled := _filled_columns(row)) > 1:
            for column in filled:
                balance[column] += 1 if _is_value(row[column]) else -1
    return {column for column, margin in balance.items() if margin > 0}


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def _all_labels(row: Row) -> bool:
    return not any(map(_is_value, row))


def _filled_columns(row: Row) -> set[int]:
    return {column for column, cell in enumerate(row) if cell}


def _padded(row: Row, width: int) -> Row:
    return [*row[:width], *[""] * (width - len(row))]


def _joined(row: Row) -> str:
    return " ".join(filter(None, row))
