"""Writes the code for a traced text: loops for its lists, and other rows by key or by rank."""

import re
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from vagus.runs.recording.figures import literal
from vagus.runs.recording.passage import Reading, Slot, TracedPassage
from vagus.runs.recording.program import MacroBody
from vagus.runs.recording.sources import (
    Quantity,
    ResultIndex,
    ResultTable,
    RowId,
    current_measures,
    row_mark,
)
from vagus.runs.recording.vocabulary import BY_SIZE, words_of

MAX_SLOTS_IN_A_ROW = 40

_MARK = re.compile(r"\0(\d+):(\d+)\0")
_COMMAS = re.compile(r"""[\s,，、;；'"*|/>\[\]<-]*""")
_AND = re.compile(r",? (?:and|&) |[和与及]|以及")


class _Loop(Struct):
    table: ResultTable
    rows: str  # code for them, in the text's order
    groups: list[list[Slot]]  # the slots of each row
    readings: list[list[Reading]]  # for each slot of a group, those that fit every row
    gaps: list[str]


class TemplateWriter:
    """Turns one passage into code.

    `origins` then has each value with where it comes from, and `keyed` the rows that it finds by a
    key that only the model chose.
    """

    def __init__(
        self,
        passage: TracedPassage,
        index: ResultIndex,
        body: MacroBody,
        is_given: Callable[[str], bool],
        user: str,
    ) -> None:
        self.origins: list[tuple[str, str]] = []
        self.keyed: defaultdict[int, set[int]] = defaultdict(set)
        self._passage = passage
        self._index = index
        self._body = body
        self._is_given = is_given
        self._user = user
        self._looped: set[int] = set()

    def code(self) -> str:
        passage = self._passage
        slots = [
            each for each in passage.slots if each.readings or each.kind != "label" or each.fixed
        ]
        parts: list[Slot | _Loop] = []
        position = 0
        while position < len(slots):
            loop = self._loop_at(slots, position)
            parts.append(loop or slots[position])
            position += sum(map(len, loop.groups)) if loop else 1
        self._looped = {part.table.index for part in parts if isinstance(part, _Loop)}
        pieces, position = [], 0
        for part in parts:
            first, last = (
                (part, part) if isinstance(part, Slot) else (part.groups[0][0], part.groups[-1][-1])
            )
            if code := self._slot_code(part) if isinstance(part, Slot) else self._loop_code(part):
                pieces += [passage.text[position : first.start], code]
                position = last.end
        return _f_string([*pieces, passage.text[position:]])

    def _slot_code(self, slot: Slot) -> str:
        """Return the variable for a slot outside any loop, or nothing if it stays as it is."""
        passage = self._passage
        written = passage.text[slot.start : slot.end]
        if slot.fixed and not slot.pick:
            if slot.origin:
                self.origins.append((written, slot.origin))
            if slot.fixed == literal(written):
                return ""
            return self._body.variable("given", self._escaped(slot, slot.fixed))
        readings = self._of_one_table(slot)
        codes = [self._with_rows(slot, each.code) for each in readings]
        if not codes or None in codes:
            if slot.kind != "word" or slot.best():
                passage.doubt(slot.start, slot.end)
            return ""
        self._explain(written, readings, ", by its rank" if slot.pick else "")
        code = _agreed(written, [each for each in codes if each])
        return self._body.variable(_name_for(readings[0]), self._escaped(slot, code))

    def _of_one_table(self, slot: Slot) -> list[Reading]:
        """Return the best readings. Where several tables have the value, take the one in use."""
        readings = slot.best()
        if slot.kind == "label":
            if shared := [each for each in readings if not each.quantity.rows and not slot.pick]:
                return shared[-1:]
            beside = self._passage.slots_in(*self._passage.sentence(slot.start))
            used = [
                r
                for s in beside
                if s.kind == "figure"
                for each in s.best()
                for r in each.quantity.rows
            ]
            rows = [slot.pick[0]] if slot.pick else [row for row in used if row in slot.rows]
            labels = [s.rows for s in beside if s.kind == "label" and s.rows & slot.rows]
            tables = [row[0] for row in set.intersection(slot.rows, *labels)]
            rows = rows or [
                row for row in set.intersection(slot.rows, *labels) if tables.count(row[0]) == 1
            ]
            return [each for each in readings if rows and each.quantity.rows == (max(rows),)][:1]
        last = max((row[0] for each in readings for row in each.quantity.rows), default=None)
        return [r for r in readings if not r.quantity.rows or last in dict(r.quantity.rows)][:6]

    def _with_rows(self, slot: Slot, code: str) -> str | None:
        """Replace the marks in code with variables that find those rows again, if that is safe."""
        for table, number in set(_MARK.findall(code)):
            row = int(table), int(number)
            if not (found := self._find_row(slot, row)):
                return None
            code = code.replace(row_mark(row), found)
        return code

    def _find_row(self, slot: Slot, row: RowId) -> str | None:
        passage, table = self._passage, self._index.tables[row[0]]
        start, end = passage.sentence(slot.start)
        labels = [s for s in passage.slots_in(0, end) if s.kind == "label" and row in s.rows]
        own = [each for each in labels if each.start >= start]
        for label in own or labels[-1:]:
            if label.pick:
                same = label.pick[0] == row
                return self._body.variable("ranked_row", label.pick[1]) if same else None
        values = {key: table.rows[row[1]][key] for key in table.keys}
        given = values and all(self._is_given(str(each)) for each in values.values())
        if len(table.rows) == 1:
            return self._body.variable(f"{table.variable}_1", f"only({table.variable})")
        if not values:
            return None
        if not given:
            beside = passage.slots_in(start, end)
            has_figure = any(s.kind == "figure" and row in s.rows for s in beside)
            if not (row[0] in self._looped and own and has_figure):
                self.keyed[row[0]].add(row[1])
        elif row[0] not in self._looped:
            self.keyed[row[0]].add(-1 - row[1])
        key = ", ".join(f"{literal(k)}: {self._index.key_code(v)}" for k, v in values.items())
        return self._body.variable(
            f"{table.keys[0]}_row", f"row_where({table.variable}, {{{key}}})"
        )

    def _escaped(self, slot: Slot, code: str) -> str:
        """Return code for a value such that it stays text inside the quotes of JSON or SQL."""
        passage = self._passage
        if slot.kind != "label" or slot.end - slot.start == len(passage.text):
            return code
        if passage.kind == "grid" or passage.argument == "code":
            return f"escaped({code})"
        if passage.argument in ("sql", "query") and passage.text.count("'", 0, slot.start) % 2:
            return f"""str({code}).replace("'", "''")"""
        return code

    def _explain(self, written: str, readings: list[Reading], how: str) -> None:
        origins = " or ".join(dict.fromkeys(each.quantity.origin for each in readings))
        for row in readings[0].quantity.rows[:1] if not how else ():
            table = self._index.tables[row[0]]
            how = (
                ", in the row of " + " ".join(str(table.rows[row[1]][key]) for key in table.keys)
                if table.keys
                else ""
            )
        self.origins.append((written, origins + how))

    def _loop_at(self, slots: list[Slot], first: int) -> _Loop | None:
        """Return the loop that begins at a slot: a run that treats all rows of a table alike."""
        leading = slots[first + (slots[first].kind == "place") :][:1]
        loops = [
            loop
            for index in sorted({row[0] for slot in leading for row in slot.rows}, reverse=True)
            if (count := len(self._index.tables[index].rows)) > 1
            for size in range(1, min(MAX_SLOTS_IN_A_ROW, (len(slots) - first) // count) + 1)
            if (
                loop := self._as_loop(
                    self._index.tables[index], slots[first : first + size * count], size
                )
            )
        ]
        return max(loops, key=lambda loop: sum(map(len, loop.groups)), default=None)

    def _as_loop(self, table: ResultTable, slots: list[Slot], size: int) -> _Loop | None:
        text = self._passage.text
        groups = [slots[n : n + size] for n in range(0, len(slots), size)]
        gaps = [text[a[-1].end : b[0].start] for a, b in pairwise(groups)]
        inner = {tuple(_squeezed(text[a.end : b.start]) for a, b in pairwise(g)) for g in groups}
        has_and = bool(re.search(_AND, gaps[-1])) and "\n" not in gaps[-1]
        alike = len(set(map(_squeezed, gaps[:-1] if has_and else gaps))) <= 1
        if len(inner) > 1 or not alike or any(slot.pick for slot in slots):
            return None
        if size == 1 and not all(_COMMAS.fullmatch(_AND.sub("", gap)) for gap in gaps):
            return None
        order: list[int] = []
        for group in groups:
            named = [{n for t, n in slot.rows if t == table.index} for slot in group]
            free = set.intersection(*filter(None, named), set(range(len(table.rows)))) - set(order)
            if not free or not any(named):
                return None
            order.append(min(free))
        readings = []
        for column in zip(*groups, strict=True):
            if not (common := _common_readings(text, table, column, order)):
                return None
            readings.append(common)
        rows = self._ordered(table, order, readings, numbered=slots[0].kind == "place")
        return _Loop(table, rows, groups, readings, gaps) if rows else None

    def _ordered(
        self, table: ResultTable, order: list[int], readings: list[list[Reading]], *, numbered: bool
    ) -> str:
        """Return code for a table's rows in this order, or nothing if no column gives it."""
        as_returned = order == sorted(order)
        if as_returned and not numbered and not self._sorted_by_model(table):
            return table.variable
        shown = [each[0].quantity.code for each in readings]
        measures: defaultdict[str, list[object]] = defaultdict(list)
        for number in order:
            quantities = table.quantities(number)
            current = current_measures(quantities)
            for each in sorted(quantities, key=lambda each: each not in current):
                code = each.code.replace(row_mark((table.index, number)), "row")
                if each.kind == "copy" or code in shown:
                    measures[code].append(each.value)
            for key in () if as_returned else table.keys:  # a ranking may be alphabetical by chance
                measures[f"row[{literal(key)}]"].append(str(table.rows[number][key]))
        for code in sorted(
            measures, key=lambda code: (code not in shown, isinstance(measures[code][0], str))
        ):
            values = measures[code]
            for descending in (True, False) if len(values) == len(order) else ():
                if values == sorted(values, reverse=descending):  # type: ignore[type-var]
                    reverse = ", reverse=True" if descending else ""
                    return f"sorted({table.variable}, key=lambda row: {code}{reverse})"
        return table.variable if as_returned else ""

    def _sorted_by_model(self, table: ResultTable) -> bool:
        """Return whether rows were wanted in order of size, which the query gave only by chance."""
        wanted = BY_SIZE.search(self._user) or BY_SIZE.search(self._passage.text)
        if not wanted or re.search(r"(?i)order by|sort", table.asked):
            return False
        return not words_of(wanted[1] or "") & words_of(" ".join(table.keys))

    def _loop_code(self, loop: _Loop) -> str:
        text, body, group = self._passage.text, self._body, loop.groups[0]
        name = body.new_name(f"{loop.table.keys[0] if loop.table.keys else 'row'}_lines")
        numbered = any(slot.kind == "place" for slot in group)
        head = (
            f"for row_number, row in enumerate({loop.rows}, 1):"
            if numbered
            else f"for row in {loop.rows}:"
        )
        lines, pieces = [f"{name} = []", head], [""]
        for slot, readings, following in zip(group, loop.readings, [*group[1:], None], strict=True):
            written = text[slot.start : slot.end]
            code = self._escaped(slot, _agreed(written, [each.code for each in readings]))
            variable = code if code.isidentifier() else body.new_name(_name_for(readings[0]))
            lines += [f"    {variable} = {code}"] if variable != code else []
            pieces += [variable, text[slot.end : following.start] if following else ""]
            if slot.kind != "place":
                self._explain(f"{written}, …", readings, ", in each row")
        item = _f_string(pieces)
        lines.append(f"    {name}.append({f'str({item})' if item.isidentifier() else item})")
        body.define(name, "\n".join(lines))
        separator, last = loop.gaps[0], loop.gaps[-1]
        if len(loop.gaps) == 1 and "\n" not in last:
            separator = _AND.sub(", " if last.isascii() else "、", last)
        joined = f"{literal(separator)}.join({name})"
        if _squeezed(separator) != _squeezed(last):
            joined = f"listed({name}, {literal(separator)}, {literal(last)})"
        return body.variable(name.replace("_lines", "_list"), joined)


def _common_readings(
    text: str, table: ResultTable, slots: tuple[Slot, ...], order: list[int]
) -> list[Reading]:
    """Return the best readings that explain the same slot of every row."""
    if slots[0].kind == "place" and all(
        text[slot.start : slot.end] == str(number) for number, slot in enumerate(slots, 1)
    ):
        return [Reading(Quantity("row_number", 1, "place"), "row_number")]
    scores: dict[str, int] | None = None
    first: dict[str, Reading] = {}
    for slot, number in zip(slots, order, strict=True):
        mark, own = row_mark((table.index, number)), {}
        for each in slot.readings:
            code = each.code.replace(mark, "row")
            if "\0" not in code and (each.quantity.rows or not each.weak):
                own[code] = each.score + 5 * bool(each.quantity.rows)
                general = each.quantity.code.replace(mark, "row")
                quantity = replace(each.quantity, code=general, value=None, rows=())
                first.setdefault(code, Reading(quantity, code))
        if slot.fixed:
            own[slot.fixed] = 0
            first.setdefault(
                slot.fixed,
                Reading(Quantity(slot.fixed, None, "given", origin=slot.origin), slot.fixed),
            )
        scores = own if scores is None else {c: s + own[c] for c, s in scores.items() if c in own}
    top = max((scores or {}).values(), default=0)
    best = [first[code] for code, score in (scores or {}).items() if score == top]
    return list({each.quantity.code: each for each in reversed(best)}.values())[::-1][:6]


def _agreed(written: str, codes: list[str]) -> str:
    codes = list(dict.fromkeys(codes))
    return codes[0] if len(codes) == 1 else f"agreed({literal(written)}, {', '.join(codes)})"


def _name_for(reading: Reading) -> str:
    if not reading.code.startswith(("plural(", "trend(")):
        kind, name = reading.quantity.kind, reading.quantity.name
        return name if kind in ("copy", name) else "count" if kind == "count" else f"{name}_{kind}"
    return "noun" if reading.code.startswith("plural(") else "direction"


def _squeezed(text: str) -> str:
    return re.sub(" +", " ", text)


def _f_string(pieces: list[str]) -> str:
    """Return code for constant texts with a variable's name between each two."""
    if len(pieces) == 1:
        return literal(pieces[0])
    if len(pieces) == 3 and not pieces[0] + pieces[2]:
        return pieces[1]
    parts = (
        f"{{{piece}}}" if index % 2 else literal(piece)[1:-1].replace("{", "{{").replace("}", "}}")
        for index, piece in enumerate(pieces)
    )
    return f'f"{"".join(parts)}"'
