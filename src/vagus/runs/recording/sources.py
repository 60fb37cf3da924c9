"""Indexes a run's results: every value in them, and what simple arithmetic makes of them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import combinations, permutations
from typing import Any

from msgspec import Struct, field

from vagus.macros import library
from vagus.runs.recording.figures import ISO_DATE, find_figures, literal, occurrences
from vagus.runs.recording.parameters import YEAR
from vagus.runs.recording.program import MacroBody
from vagus.runs.recording.vocabulary import CHANGE, words_of

MAX_TRACED_VALUES = 5000  # of one result, and as many rows of each table
MAX_DEPTH = 12
MAX_COMBINED_COLUMNS = 8
MAX_COMBINED_VALUES = 30
_TOTAL_LABEL = re.compile(r"(?i)(grand )?totals?|all|overall|[合总]计|全部")

RowId = tuple[int, int]  # a table's index, and the row's
ROW = "\0row\0"  # stands for the row in a column's code
PERIOD = re.compile(
    r"(?i)(^|_)(year|yr|quarter|month|week|wk|day|id|no|code)$|^(年份?|月份?|周|季度|编号)$"
)


def row_mark(row: RowId) -> str:
    """Return what stands for a row in code, until it is known how a replay finds that row."""
    return f"\0{row[0]}:{row[1]}\0"


class Quantity(Struct, frozen=True):
    """A value that a replay can get again, with the code that gets it."""

    code: str
    value: Any
    name: str  # of its column or field
    kind: str = "copy"  # or how it is derived: count, or a key of `vocabulary.CUES`
    rows: tuple[RowId, ...] = ()
    origin: str = ""  # for the user

    @property
    def is_change(self) -> bool:
        named = self.kind in ("copy", "sum") and CHANGE.search(self.name.replace("_", " "))
        return self.kind in ("difference", "growth") or bool(named)


class _Column(Struct, frozen=True):
    name: str
    code: str  # with ROW
    values: list[Any]

    def cell(self, row: RowId) -> Quantity:
        code = self.code.replace(ROW, row_mark(row))
        return Quantity(code, self.values[row[1]], self.name, "copy", (row,), self.name)


class ResultTable(Struct):
    """A list in a result, as rows with named columns."""

    index: int
    variable: str
    rows: list[dict[str, Any]]
    keys: list[str]  # the columns that tell its rows apart, if any do
    asked: str  # the arguments of the call that returned it
    columns: list[_Column] = field(default_factory=list)  # its numbers
    totals: list[Quantity] = field(default_factory=list)

    def quantities(self, index: int) -> list[Quantity]:
        """Return a row's numbers, their shares of the totals, and what each pair of them makes."""
        row = (self.index, index)
        cells = [each.cell(row) for each in self.columns if each.values[index] is not None]
        totals = {each.name: each for each in self.totals if each.kind == "sum"}
        shares = [
            _derived("share", "{} / {}", cell.value / total.value, cell, total)
            for cell in cells
            if (total := totals.get(cell.name)) and total.value
        ]
        return [*cells, *shares, *combine(cells[:MAX_COMBINED_COLUMNS])]

    def is_total(self, number: int) -> bool:
        """Return whether a row's label says that it holds the totals of the others."""
        labels = [str(self.rows[number][key]) for key in self.keys]
        return bool(labels) and all(map(_TOTAL_LABEL.fullmatch, labels))

    def add_totals(self, body: MacroBody) -> None:
        count = f"len({self.variable})"
        names = " ".join([*self.keys, self.variable])
        self.totals.append(Quantity(count, len(self.rows), names, "count", (), count))
        for column in self.columns:
            if None not in column.values:
                each = f"[{column.code.replace(ROW, 'each')} for each in {self.variable}]"
                total = body.variable(f"sum_of_{column.name}", f"sum({each})")
                for kind, code, value in (
                    ("sum", total, sum(column.values)),
                    ("mean", f"({total} / {count})", sum(column.values) / len(self.rows)),
                    ("most", f"max({each})", max(column.values)),
                    ("least", f"min({each})", min(column.values)),
                ):
                    origin = f"{kind} of {column.name}"
                    self.totals.append(Quantity(code, value, column.name, kind, (), origin))


def current_measures(measures: list[Quantity]) -> list[Quantity]:
    """Return the measures without those of an earlier period, which is there for comparison."""
    years = [year[0] for each in measures if (year := YEAR.search(each.name))]
    earlier = [year for year in years if year != max(years)]
    pattern = "|".join(["(?i)last|prev|prior|去年|上年|上[月周期]", *earlier])
    current = [each for each in measures if not re.search(pattern, each.origin) or each.is_change]
    return current or measures


def combine(values: list[Quantity]) -> Iterator[Quantity]:
    """Yield the sum, difference, ratio and growth of each pair."""
    for a, b in combinations(values, 2):
        yield _derived("sum", "{} + {}", a.value + b.value, a, b)
    for a, b in permutations(values, 2):
        yield _derived("difference", "{} - {}", a.value - b.value, a, b)
        if b.value:
            yield _derived("ratio", "{} / {}", a.value / b.value, a, b)
            yield _derived("growth", "{} / {} - 1", a.value / b.value - 1, a, b)


def _derived(kind: str, form: str, value: float, a: Quantity, b: Quantity) -> Quantity:
    rows = tuple(dict.fromkeys(a.rows + b.rows))
    name = a.name if kind == "share" else kind
    return Quantity(
        f"({form.format(a.code, b.code)})", value, name, kind, rows, form.format(a.origin, b.origin)
    )


def as_number(value: Any) -> Any:
    try:
        found = library.number(value)
    except ValueError:
        return None
    return found if abs(found) < 1e30 else None


class ResultIndex:
    """The results so far, by their values."""

    def __init__(self, body: MacroBody, parameters: dict[str, str]) -> None:
        self.tables: list[ResultTable] = []
        self.numbers: list[Quantity] = []  # that are in no row
        self.texts: defaultdict[str, list[Quantity]] = defaultdict(list)
        self.cells: defaultdict[float, list[Quantity]] = defaultdict(list)
        self.wholes: dict[str, str] = {}  # the code for each list and object, by its JSON
        self.names: set[str] = set()  # the words in the names of columns and fields
        self.prose: dict[str, str] = {}  # the results that are text, by their code
        self.echoes: set[str] = set()  # the code of values that a call was given and gave back
        self._tabular: set[str] = set()  # the code of the results that are or have a table
        self._body = body
        self._parameters = parameters

    def add(self, variable: str, result: Any, asked: str) -> None:
        """Index the result of a call whose arguments read `asked`."""
        queue: list[tuple[str, str, Any, int]] = [(variable, variable, result, 0)]
        for count, (code, name, value, depth) in enumerate(queue):
            if count >= MAX_TRACED_VALUES:
                break
            self.names |= words_of(name)
            is_query = isinstance(value, dict) and "columns" in value and "rows" in value
            if isinstance(value, dict | list) and value:
                self._add_whole(code, value)
            if is_query or isinstance(value, list | str) or _is_tally(value):
                self._add_table(code, name, value, asked)
            if is_query:
                self._add_whole(f'{code}["rows"]', value["rows"])
            elif isinstance(value, dict) and depth < MAX_DEPTH:
                queue += [(f"{code}[{literal(k)}]", k, v, depth + 1) for k, v in value.items()]
            elif isinstance(value, list):
                if not value:
                    self.numbers.append(
                        Quantity(f"len({code})", 0, name, "count", (), f"len({code})")
                    )
                elif len(value) == 1 and isinstance(value[0], dict) and depth < MAX_DEPTH:
                    lists = [(k, v) for k, v in value[0].items() if isinstance(v, list)]
                    queue += [(f"only({code})[{literal(k)}]", k, v, depth + 1) for k, v in lists]
            elif isinstance(value, str) or as_number(value) is not None:
                self._add_value(code, name, value, asked)

    def key_code(self, value: Any) -> str:
        """Return code for the key of a row, which follows a parameter that had this value."""
        for name, given in self._parameters.items():
            if given == str(value):
                return name
            if YEAR.fullmatch(given) and str(value) == str(int(given) - 1):
                return f"int({name}) - 1"
        return literal(value)

    def with_parameters(self, text: str, convert: str = "{}") -> str:
        """Return code for a text in which the parameters' values are replaced."""
        parts, position = [], 0
        found = [(s, n, v) for n, v in self._parameters.items() for s in occurrences(v, text)]
        for start, name, value in sorted(found):
            if start >= position:
                parts += [literal(text[position:start]), convert.format(f"str({name})")]
                position = start + len(value)
        parts.append(literal(text[position:]))
        return " + ".join(part for part in parts if part != '""') or '""'

    def _add_whole(self, code: str, value: Any) -> None:
        self.wholes[json.dumps(value, sort_keys=True)] = code
        for options in ({}, {"indent": 2}, {"separators": (",", ":")}) if value else ():
            keywords = "".join(f", {name}={each!r}" for name, each in options.items())
            text = json.dumps(value, ensure_ascii=False, **options)
            dumps = f"json.dumps({code}, ensure_ascii=False{keywords})"
            self.texts[text].append(Quantity(dumps, text, "text", origin=code))

    def _add_value(self, code: str, name: str, value: Any, asked: str) -> None:
        if occurrences(str(value), asked):
            self.echoes.add(code)
        if (number := as_number(value)) is not None:
            numeric = f"number({code})" if isinstance(value, str) else code
            self.numbers.append(Quantity(numeric, number, name, origin=code))
        if isinstance(value, str) and value.strip():
            if number is None or not re.fullmatch(r"[1-9][\d.,]*", value):
                self.texts[value].append(Quantity(code, value, name, origin=code))
            if value.strip() != value:
                self.texts[value.strip()].append(
                    Quantity(f"{code}.strip()", value, name, origin=code)
                )
            if number is None and re.search(r"[\s,:：]", value.strip()):
                self.prose[code] = library.page_text(value)

    def in_prose(self, token: str) -> Iterator[Quantity]:
        """Yield the places in text results that have a word or a code, each found by its label."""
        for code, text in self.prose.items():
            for start in occurrences(token, text)[:3]:
                yield from self._by_label(code, text, start, token, r"([\w./@-]*\w)")

    def numbers_in_prose(self) -> Iterator[tuple[float, str, int, str]]:
        """Yield the value, result, offset and spelling of each number in the text results."""
        for code, text in self.prose.items():
            for found in list(find_figures(text))[:MAX_TRACED_VALUES]:
                value = as_number(found.text)
                if value is not None and not (code in self._tabular and value in self.cells):
                    yield value, code, found.start, found.text

    def number_in_prose(self, value: float, code: str, start: int, text: str) -> Iterator[Quantity]:
        shape = r"([-+]?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?)"
        for found in self._by_label(code, self.prose[code], start, text, shape):
            yield Quantity(f"number({found.code})", value, found.name, origin=found.origin)

    def _by_label(
        self, code: str, text: str, start: int, token: str, shape: str
    ) -> Iterator[Quantity]:
        """Yield a search for a token by the text before it, which may be on the line above."""
        before = text[max(0, start - 200) : start]
        label = re.search(r"[^\n]*\n?[^\w\n]*$", before)
        words = label[0][-60:] if label else ""
        whole_line = "(?m)^" if label and len(label[0]) <= 60 else ""
        unit = re.match(r" ?[%万亿千]", text[start + len(token) :])
        pattern = ""
        for index, part in enumerate(re.split(r"(\d[\d,.]*\d|\d)", words)):
            is_other_number = index % 2 and not any(part in v for v in self._parameters.values())
            pattern += (
                r"[\d,.]+" if is_other_number else re.sub(r"([\\.^$*+?()\[\]{}|])", r"\\\1", part)
            )
        pattern = whole_line + pattern + shape + (unit[0] if unit else r"(?![\d万亿千%])")
        with suppress(ValueError):
            if library.find(text, pattern) == token:
                search = self.with_parameters(pattern, "re.escape({})")
                name = " ".join(words.split()) or code
                yield Quantity(
                    f"find({code}, {search})", token, name, origin=f"{code}, after “{name}”"
                )

    def _add_table(self, code: str, name: str, value: Any, asked: str) -> None:
        cut = isinstance(value, dict) and value.get("truncated")
        try:
            rows = library.table(value | {"truncated": False} if cut else value)
        except (ValueError, TypeError, RecursionError):
            return
        if cut or len(rows) > MAX_TRACED_VALUES:
            return  # what was made of a part of the rows cannot be renewed
        names = [each for each in rows[0] if all(each in row for row in rows)]
        self.names |= words_of(" ".join(names))
        self._tabular.add(code)
        labels = [each for each in names if _is_label(each, [row[each] for row in rows])]
        choices = [*combinations(labels, 1), *combinations(labels[:6], 2), tuple(labels)]
        unique = (
            c for c in choices if len({str([row[n] for n in c]) for row in rows}) == len(rows)
        )
        listed = "".join(f", {literal(each)}" for each in names if isinstance(value, dict))
        variable = self._body.variable(f"{name}_rows", f"table({code}{listed})")
        table = self._new_table(variable, rows, list(next(unique, ())), asked, labels)
        for column in names:
            values = [as_number(row[column]) for row in rows]
            if column not in labels and any(each is not None for each in values):
                cell = f"{ROW}[{literal(column)}]"
                cell = f"number({cell})" if any(isinstance(r[column], str) for r in rows) else cell
                table.columns.append(_Column(column, cell, values))
        for measure in table.columns:
            for index, number in enumerate(measure.values):
                self.cells[number].append(measure.cell((table.index, index)))
        self._add_pivot(table)
        self._add_join(table)
        for each in self.tables[table.index :]:
            each.add_totals(self._body)

    def _new_table(
        self, variable: str, rows: list[Any], keys: list[str], asked: str, labels: Iterable[str]
    ) -> ResultTable:
        table = ResultTable(len(self.tables), variable, rows, keys, asked)
        self.tables.append(table)
        for column in labels:
            if len(rows) > 1 and len({str(row[column]) for row in rows}) == 1:
                name, value = literal(column), rows[0][column]
                shared = f"agreed({name}, *[each[{name}] for each in {variable}])"
                self.texts[str(value)].append(Quantity(shared, value, column, origin=column))
            for index, row in enumerate(rows):
                if isinstance(row[column], str | int) and (text := str(row[column])).strip():
                    code = f"{row_mark((table.index, index))}[{literal(column)}]"
                    found = Quantity(
                        code, row[column], column, "copy", ((table.index, index),), column
                    )
                    self.texts[text].append(found)
        return table

    def _add_pivot(self, long: ResultTable) -> None:
        """Add a table with a row for each item, if this one has a row for each item and period."""
        for item, period in permutations(long.keys, 2) if len(long.keys) == 2 else ():
            items, periods = (list(dict.fromkeys(r[c] for r in long.rows)) for c in (item, period))
            if len(periods) != 2 or len(items) * 2 != len(long.rows):
                continue
            variable = self._body.variable(
                f"{item}_rows", f"groups({long.variable}, {literal(item)}, 2)"
            )
            wide = self._new_table(variable, [{item: i} for i in items], [item], long.asked, [item])
            position = {(row[item], row[period]): n for n, row in enumerate(long.rows)}
            for column in long.columns:
                for each in periods:
                    key = f"{literal(item)}: {ROW}[{literal(item)}]"
                    key += f", {literal(period)}: {self.key_code(each)}"
                    code = column.code.replace(ROW, f"row_where({long.variable}, {{{key}}})")
                    values = [column.values[position[i, each]] for i in items]
                    wide.columns.append(_Column(f"{column.name} {each}", code, values))

    def _add_join(self, table: ResultTable) -> None:
        """Give a table the columns of each earlier one that has the same keys."""
        for other in (
            self.tables[: table.index] if len(table.keys) == 1 and len(table.rows) > 1 else ()
        ):
            key = table.keys[0]
            position = (
                {str(row[key]): n for n, row in enumerate(other.rows)}
                if other.keys == [key]
                else {}
            )
            if set(position) != {str(row[key]) for row in table.rows}:
                continue
            same = f"same_length({other.variable}, {table.variable})"
            rows = self._body.variable(other.variable, same)
            for column in other.columns[:MAX_COMBINED_COLUMNS]:
                values = [column.values[position[str(row[key])]] for row in table.rows]
                if all(values != each.values for each in table.columns):
                    row = f"row_where({rows}, {{{literal(key)}: {ROW}[{literal(key)}]}})"
                    name = f"{column.name} ({other.variable})"
                    table.columns.append(_Column(name, column.code.replace(ROW, row), values))


def _is_tally(value: Any) -> bool:
    """Return whether an object is a table of names and numbers, as {"North": 5, "South": 7} is."""
    return isinstance(value, dict) and all(
        type(each) in (int, float) and not re.fullmatch(r"[a-z_]\w*", name, re.ASCII)
        for name, each in value.items()
    )


def _is_label(name: str, values: list[Any]) -> bool:
    """Return whether a column names its rows, and does not measure them."""
    present = [each for each in values if each is not None]
    if not present or any(isinstance(each, list | bool | float) for each in present):
        return False
    words = (as_number(each) is None or ISO_DATE.fullmatch(str(each)) for each in present)
    is_period = PERIOD.search(name) and not re.match(
        r"(?i)(this|last|prev\w*|cur\w*|prior|per)_", name
    )
    return any(words) or bool(
        is_period and (all(len(str(v)) < 5 for v in present) or "id" in name.lower())
    )
