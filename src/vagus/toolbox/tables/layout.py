"""Where the table is, among the titles, blank rows and notes that people put around it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

from vagus.toolbox.tables.cells import Row

_ROWS_SEARCHED = 300
_LONGEST_FOOTER = 60
_LONGEST_PREAMBLE = 12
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
    """Reads the header at once. `width`, `below` and `totals` are known once `body` has ended."""

    def __init__(self, rows: Iterable[Row]) -> None:
        rows = iter(rows)
        head = _head(rows)
        self._core = _core_columns(head)
        self._left = min((min(_filled(row)) for row in head if any(row)), default=0)
        start, has_header = _find_header(head, self._core) if self._core else (0, False)
        self._header = head[start] if has_header else []
        self._upper = head[start - 1] if start else []
        below = head[start + has_header :]
        self._numeric = _value_columns(below[1:] or below)
        self.units = below.pop(0) if has_header and self._starts_with_units(below) else []
        self._rows = chain(below, rows)
        self.header_row = start + 1 if has_header else None
        self.above = [_joined(row) for row in head[:start] if any(row)]
        self.below: list[str] = []
        self.totals: list[str] = []
        self.width = max(_filled(self._header), default=-1) + 1

    def names(self) -> list[str]:
        """One for each column, and "" where the header has none."""
        names = [" ".join(name.split()) for name in _padded(self._header, self.width)]
        repeated = {name for name, count in Counter(names).items() if name and count > 1}
        if repeated and len(_filled(self._upper)) > 1:  # a heading spans each group of columns
            group = ""
            for column, heading in enumerate(_padded(self._upper, self.width)):
                group = heading or group
                if names[column] in repeated:
                    names[column] = f"{group} {names[column]}".strip()
        return names

    def body(self) -> Iterator[Row]:
        """The rows of data. Those that may be notes wait, until a row of data follows them."""
        waiting: list[Row] = []
        for row in self._rows:
            if not any(row):
                if not waiting or any(waiting[-1]):
                    waiting.append(row)
            elif row == self._header:
                continue  # repeated at the top of each printed page
            elif self._may_be_note(row):
                waiting.append(row)
                if len(waiting) > _LONGEST_FOOTER:
                    yield from self._kept([waiting.pop(0)])
            else:
                yield from self._kept([*waiting, row])
                waiting.clear()
        end = self._start_of_notes(waiting)
        self.below = [_joined(row) for row in waiting[end:] if any(row)]
        yield from self._kept(waiting[:end])

    def _starts_with_units(self, rows: list[Row]) -> bool:
        """Whether the first row only says what the numbers below are measured in."""
        filled = _filled(rows[0]) if rows else set()
        is_over_numbers = bool(filled) and filled <= self._numeric - {self._left}
        return is_over_numbers and all(_UNIT.fullmatch(rows[0][column]) for column in filled)

    def _kept(self, rows: list[Row]) -> Iterator[Row]:
        for row in filter(any, rows):
            if any(row[self.width :]):
                self.width = max(_filled(row)) + 1
            label = next(filter(None, row))
            if _TOTAL.match(label) and len(label) < 20 and label not in self.totals:
                self.totals = [*self.totals[-4:], label]
            yield row

    def _may_be_note(self, row: Row) -> bool:
        count = len(row) - row.count("")
        if count > 2 and count * 2 > len(self._core):
            return False
        label = next(filter(None, row))
        if count > 1 and _TOTAL.match(label):
            return False
        if _REMARK.match(label):
            return True
        has_value = any(_is_value(row[column]) for column in _filled(row) & self._numeric)
        return count * 2 <= len(self._core) and not has_value

    def _start_of_notes(self, tail: list[Row]) -> int:
        """All below a blank row are notes, and so is all from a row that is clearly one."""
        gap = next((place for place, row in enumerate(tail) if not any(row)), len(tail))
        clear = [self._is_clearly_note(row) for row in tail[:gap]]
        if not any(clear):
            return gap
        first = clear.index(True)
        is_indented = min(_filled(tail[first])) > self._left  # so it goes on from the row before
        return max(first - is_indented, 0)

    def _is_clearly_note(self, row: Row) -> bool:
        filled = _filled(row)
        return bool(
            _REMARK.match(_joined(row))
            or _PROSE.search(_joined(row))
            or filled & self._numeric
            or min(filled) > self._left
        )


def _head(rows: Iterator[Row]) -> list[Row]:
    """The top of the sheet, counted from its first row that is not blank."""
    head = []
    for row in rows:
        head.append(row)
        if any(row):
            break
    return [*head, *islice(rows, _ROWS_SEARCHED)]


def _core_columns(rows: list[Row]) -> set[int]:
    """The columns that a typical row of the table fills."""
    fills = [filled for row in rows if (filled := _filled(row))]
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
    """The index of the table's first row, and whether that row is a header."""
    places = [place for place, row in enumerate(rows) if any(row)]
    needed = core - {min(core)} or core  # the corner above row labels is often empty
    covering = [place for place in places if needed <= _filled(rows[place])] or places
    candidates = [place for place in covering if not _is_remark(rows[place])] or covering
    first = candidates[0]
    for place in candidates[1:_LONGEST_PREAMBLE]:
        if _starts_larger_table(rows, first, place):
            return place, True
    following = [rows[place] for place in places if place > first]
    if not following or not _is_data(rows[first], following[0]):
        return first, True
    for place in reversed([place for place in places if place < first]):
        if _all_labels(rows[place]) and len(_filled(rows[place])) * 2 > len(core):
            return place, True  # a header that leaves some columns unnamed
    return first, False


def _starts_larger_table(rows: list[Row], first: int, place: int) -> bool:
    """Whether the rows from `first` were only a summary, above the header at `place`."""
    below = [row for row in rows[place + 1 :] if any(row)]
    above = [row for row in rows[first:place] if any(row)]
    row = rows[place]
    is_wider = len(_filled(row)) > max(len(_filled(each)) for each in above)
    is_apart = not any(rows[place - 1]) and len(above) < len(below)
    return (
        (is_wider or is_apart)
        and _all_labels(row)
        and row != rows[first]
        and len(_filled(row)) >= len(_filled(rows[first]))
        and bool(values := _value_columns(below))
        and values <= _filled(row)
    )


def _is_remark(row: Row) -> bool:
    filled = [cell for cell in row if cell]
    is_form_label = all(cell.endswith((":", "：")) for cell in filled)  # "Name:", "Age:"
    return bool(_REMARK.match(filled[0])) and not is_form_label and not filled[0].startswith("# of")


def _is_data(row: Row, following: Row) -> bool:
    """Whether the row has values where the next one has, and they are not years or a series."""
    columns = {column for column, cell in enumerate(row) if _is_value(cell)}
    if not columns or columns != {at for at, cell in enumerate(following) if _is_value(cell)}:
        return False
    if min(columns) == min(_filled(row)):
        return not all(re.fullmatch(r"(19|20)\d\d", row[column]) for column in columns)
    values = [row[column] for column in sorted(columns)]
    if all(re.fullmatch(r"(19|20)\d\d(\D.*)?|\d+[-/.]\d+[-/.]\d+", value) for value in values):
        return len(values) == 1 and len(values[0]) > 5
    numbers = [int(value) for value in values if value.isdecimal() and len(value) < 10]
    steps = {second - first for first, second in pairwise(numbers)}
    return len(numbers) < len(values) or steps != {1}


def _value_columns(rows: list[Row]) -> set[int]:
    """The columns that mostly hold numbers or dates."""
    balance: Counter[int] = Counter()
    for row in rows:
        if len(filled := _filled(row)) > 1:
            for column in filled:
                balance[column] += 1 if _is_value(row[column]) else -1
    return {column for column, lead in balance.items() if lead > 0}


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def _all_labels(row: Row) -> bool:
    return not any(map(_is_value, row))


def _filled(row: Row) -> set[int]:
    return {column for column, cell in enumerate(row) if cell}


def _padded(row: Row, width: int) -> Row:
    return [*row[:width], *[""] * (width - len(row))]


def _joined(row: Row) -> str:
    return " ".join(filter(None, row))
