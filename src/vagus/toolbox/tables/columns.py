"""What a column of text holds. A type is chosen only if every value fits it, so nothing is lost.

Columns are judged by their shapes, the values with each digit as 9, of which there are few.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from vagus.toolbox.tables.names import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_SHAPES = 500
_MISSING = r"(?i)n/?a|#n/a|nan|null|none|\\N|[-–—*/?.]*|#[a-z/09]+[!?]"
_UNIT = r"[$€£¥￥%元]"
_GAPS = " '’\xa0\u202f"
_NUMBER = {
    mark: re.compile(
        rf"[-+]?((9+|9{{1,3}}([{group}{_GAPS}]999)+)([{mark}]9+)?"
        rf"|[{mark}]9+)([eE][-+]99?)?"
    )
    for mark, group in ((".", ","), (",", "."))
}
_TIMES = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_CLOCKS = ("", *(gap + time for gap in " T" for time in _TIMES))
_PLAIN_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y")
_NAMED_DAYS = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%y", "%d-%b-%Y")
_ORDERED_DAYS = {
    "day-first": ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y"),
    "month-first": ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y"),
}
_ISO_SHAPES = {"9999-99-99", "9999-99-99 99:99:99", "9999-99-99T99:99:99"}
_DATE_SHAPE = re.compile(
    r"(9999\D99?\D99?日?|99?\D99?\D9999|99?/99?/99|99?[ -]\w{3,9}[ -]99(99)?|\w{3,9} 99?, 9999)"
    r"([ T]99?:99.*)?"
)

Mark = Literal[".", ","]
DateOrder = Literal["day-first", "month-first"]


@dataclass(frozen=True)
class Spelling:
    """How to read what could be read in two ways. None: as the file's other values suggest."""

    decimal_mark: Mark | None = None
    date_order: DateOrder | None = None


@dataclass(frozen=True)
class Reading:
    sql: str
    note: str | None = None


def read_columns(
    database: "DuckDBPyConnection",
    columns: Mapping[str, str],
    spelling: Spelling,
    usual_mark: Mark,
    totals: Sequence[str] = (),
) -> list[Reading]:
    """How to read each of these text columns of the table `raw`, given with their headings."""
    found = [_Column(database, name, heading) for name, heading in columns.items()]
    proven = {column.marks[0] for column in found if len(column.marks) == 1}
    mark = spelling.decimal_mark or (proven.pop() if len(proven) == 1 else None)
    return [
        column.as_number(mark, usual_mark)
        or column.as_date(spelling.date_order)
        or column.as_date_without(totals, spelling.date_order)
        or column.as_boolean()
        or column.as_text()
        for column in found
    ]


class _Column:
    def __init__(self, database: "DuckDBPyConnection", name: str, heading: str) -> None:
        self._heading = heading
        self._database = database
        self._name = name
        found = database.execute(
            f"SELECT DISTINCT translate({name}, '012345678', '999999999') "
            f"FROM raw WHERE {name} IS NOT NULL LIMIT {_MOST_SHAPES}"
        ).fetchall()
        self._is_varied = len(found) == _MOST_SHAPES
        self._shapes: list[str] = [shape for (shape,) in found if not re.fullmatch(_MISSING, shape)]
        self._value = name
        if len(self._shapes) < len(found):
            self._value = f"(CASE WHEN NOT regexp_full_match({name}, '{_MISSING}') THEN {name} END)"
        self._bare = [_bare(shape) for shape in self._shapes]
        self.marks = self._decimal_marks()

    def _decimal_marks(self) -> list[Mark]:
        """The marks with which every value is a number."""
        marks: list[Mark] = [".", ","]
        if self._is_varied or not self._shapes:
            return []
        marks = [mark for mark in marks if all(map(_NUMBER[mark].fullmatch, self._bare))]
        if len(marks) == 2 and self._has("[.,]"):  # the comma of "0,123" marks no thousands
            marks = [mark for mark in marks if self._example(rf"\D*0[{mark}].*")] or marks
        return marks

    def as_number(self, known_mark: Mark | None, usual_mark: Mark) -> Reading | None:
        units = {unit for shape in self._shapes for unit in re.findall(_UNIT, shape)}
        if not self.marks or len(units) > 1 or self._example(r"0\d.*|\d{16,}|\+\d{10,}"):
            return None  # ids, postcodes and phone numbers are not for arithmetic
        notes = [f"is in {unit}" for unit in units]
        mark = self.marks[0] if len(self.marks) == 1 else known_mark or usual_mark
        if self._shapes == ["99999"] and re.search(r"(?i)(\b|_)date(\b|_)|日期", self._heading):
            notes.append("may count days as Excel does: add it to DATE '1899-12-30' as an INTEGER")
        is_open = len(self.marks) == 2 and not known_mark and self._has("[.,]")
        if is_open and (example := self._example(".*[.,].*" if usual_mark == "," else ".*,.*")):
            notes.append(
                f'has {example}, read with "{mark}" as the decimal mark (option "decimalMark")'
            )
        signed = rf"regexp_replace(replace({self._value}, '−', '-'), '^\((.*)\)$|^(.*)-$', '-\1\2')"
        digits = f"replace(regexp_replace({signed}, '[^-0-9eE{mark}]', '', 'g'), ',', '.')"
        if (mark == "." and not self._has("[^9.]")) or not self._has("[^9]"):
            digits = self._value  # the same, and faster
        is_whole = not any(re.search(f"[{mark}eE]|(9\\D?){{19}}", shape) for shape in self._bare)
        sql = f"CAST({digits} AS {'BIGINT' if is_whole else 'DOUBLE'})"
        return Reading(sql, " and ".join(notes) or None)

    def as_date(self, order: DateOrder | None) -> Reading | None:
        if self._is_varied or not self._shapes or not all(map(_DATE_SHAPE.fullmatch, self._shapes)):
            return None
        has_clock = self._has(":")
        as_iso = f"TRY_CAST({self._value} AS {'TIMESTAMP' if has_clock else 'DATE'})"
        if set(self._shapes) <= _ISO_SHAPES and self._fits(as_iso):
            return Reading(as_iso)
        if all(re.search(r":99(\.9+)?(Z|[-+]99:?99)$", shape) for shape in self._shapes):
            in_utc = f"timezone('UTC', TRY_CAST({self._value} AS TIMESTAMPTZ))"
            return Reading(in_utc, "is in UTC") if self._fits(in_utc) else None
        fitting = {}
        for name, days in _ORDERED_DAYS.items():
            formats = [
                literal(day + clock)
                for day in (*days, *_PLAIN_DAYS, *_NAMED_DAYS)
                for clock in (_CLOCKS if has_clock else [""])
                if day[:2] != "%Y" or self._has("^9999")
            ]
            sql = f"try_strptime({self._value}, [{', '.join(formats)}])"
            if self._fits(sql):
                fitting[name] = sql if has_clock else f"CAST({sql} AS DATE)"
        if len(fitting) == 2 and (unclear := self._first(" <> ".join(fitting.values()))):
            if order is None:
                return Reading(
                    self._name,
                    f"is left as text: {unclear} could be day-first or month-first. "
                    'Use strptime, or set the option "dateOrder"',
                )
            return Reading(fitting[order])
        return next(map(Reading, fitting.values()), None)

    def as_date_without(self, totals: Sequence[str], order: DateOrder | None) -> Reading | None:
        """As text, "Total" would pass for later than any date, and be summed with them."""
        is_total = f"{self._name} IN ({', '.join(map(literal, totals))})"
        if not totals or not (label := self._first(is_total)):
            return None
        rest = f"(CASE WHEN NOT {is_total} THEN {self._name} END)"
        dates = _Column(self._database, rest, self._heading).as_date(order)
        if dates is None:
            return None
        if dates.sql == rest:
            return Reading(self._name, dates.note)
        notes = [dates.note, f"is NULL in place of {literal(label)}"]
        return Reading(dates.sql, " and ".join(filter(None, notes)))

    def as_boolean(self) -> Reading | None:
        if self._shapes and {shape.lower() for shape in self._shapes} <= {"true", "false"}:
            return Reading(f"CAST({self._value} AS BOOLEAN)")
        return None

    def as_text(self) -> Reading:
        shapes = "|".join(shape.pattern for shape in (*_NUMBER.values(), _DATE_SHAPE))
        pattern = re.sub("9(?!})", r"\\d", shapes)  # but for the 9 of {3,9}
        is_value = f"regexp_full_match({self._value}, {literal(pattern)})"
        if not self.marks and self._has("9"):
            [(share,)] = self._database.execute(f"SELECT avg({is_value}::INT) FROM raw").fetchall()
            if share and share > 0.6 and (odd := self._first(f"NOT {is_value}")):
                return Reading(self._name, f"is text because of {odd[:40]!r}. Use TRY_CAST")
        return Reading(self._name)

    def _has(self, pattern: str) -> bool:
        return any(re.search(pattern, shape) for shape in self._shapes)

    def _fits(self, sql: str) -> bool:
        return self._first(f"{self._value} IS NOT NULL AND {sql} IS NULL") is None

    def _example(self, pattern: str) -> str | None:
        return self._first(f"regexp_full_match({self._value}, {literal(pattern)})")

    def _first(self, condition: str) -> str | None:
        query = f"SELECT {self._name} FROM raw WHERE {condition} LIMIT 1"
        return next((str(value) for (value,) in self._database.execute(query).fetchall()), None)


def _bare(shape: str) -> str:
    """A number's shape without its unit, and with an accountant's (9) or 9- as -9."""
    shape = re.sub(rf"^([-+−(]?){_UNIT}\s?|\s?{_UNIT}$", r"\1", shape).replace("−", "-")
    return re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", shape)
