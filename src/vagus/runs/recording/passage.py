"""A text in a call's arguments, and the places in it that a replay fills anew."""

import re
from bisect import bisect_right
from typing import Literal

from msgspec import Struct, field

from vagus.runs.recording.parameters import ParameterPlace
from vagus.runs.recording.sources import Quantity, RowId

# prose: sentences. word: a name, a path or a number. grid: a list or an object, as JSON.
# code: SQL, a command or a program. query: any argument of a call that only reads.
PassageKind = Literal["prose", "word", "grid", "code", "query"]

_SENTENCE_END = re.compile(
    r"\n|(?<!\bvs)(?<!\bapprox)(?<!^\d)[.!?](?=\s)|[。！？；;]", re.MULTILINE
)
_CLAUSE_END = re.compile(
    rf"{_SENTENCE_END.pattern}|,(?!\d)|[，|]| (?:while|whereas|but) ", re.MULTILINE
)


class Reading(Struct, frozen=True):
    """One way in which a piece of text may have come about."""

    quantity: Quantity
    code: str  # gives the text
    score: int = 0  # how well the words around it agree
    weak: bool = False  # may be chance, unless every row of a list has it


class Slot(Struct):
    """A piece of a text that is a value."""

    start: int
    end: int
    kind: Literal["label", "figure", "word", "place"]
    readings: list[Reading] = field(default_factory=list)
    # The code to use unless the slot is part of a loop: a parameter, or the user's own constant.
    fixed: str = ""
    origin: str = ""  # of `fixed`
    pick: tuple[RowId, str] | None = None  # the row that it names for its rank, and code to find it

    @property
    def rows(self) -> set[RowId]:
        return {row for reading in self.readings for row in reading.quantity.rows}

    def best(self) -> list[Reading]:
        """Return the readings that the recording cannot tell apart, each in its best format."""
        sure = [reading for reading in self.readings if not reading.weak]
        top = max((reading.score for reading in sure), default=0)
        distinct = {r.quantity.code: r for r in reversed(sure) if r.score == top}
        return list(reversed(distinct.values()))


class TracedPassage:
    """One text of a call, with the slots found in it so far."""

    def __init__(
        self, text: str, argument: str, kind: PassageKind, places: list[ParameterPlace], others: str
    ) -> None:
        self.text = text
        self.argument = argument
        self.kind = kind
        self.places = places
        self.others = others  # the call's short arguments, which may name the row that it is about
        self.slots: list[Slot] = []
        self.doubts: list[str] = []  # what a replay cannot renew
        self.kept: list[tuple[int, int]] = []  # spans that the user vouches for
        self.relative_dates: list[str] = []  # that the model worked out from the day of the run
        self.settled = bytearray(len(text))  # 1 for each character that is accounted for
        self._sentences = [0, *(each.end() for each in _SENTENCE_END.finditer(text)), len(text) + 1]
        self._clauses = [0, *(each.end() for each in _CLAUSE_END.finditer(text)), len(text) + 1]

    def is_open(self, start: int, end: int) -> bool:
        return not any(self.settled[start:end])

    def settle(self, start: int, end: int) -> None:
        self.settled[start:end] = b"\1" * (end - start)

    def unsettled(self, start: int, end: int, mark: str) -> str:
        """Return a piece of the text, with `mark` for each character that is accounted for."""
        pairs = zip(self.text[start:end], self.settled[start:end], strict=True)
        return "".join(mark if is_settled else each for each, is_settled in pairs)

    def add(self, slot: Slot) -> Slot:
        self.settle(slot.start, slot.end)
        self.slots.insert(bisect_right(self.slots, slot.start, key=lambda each: each.start), slot)
        return slot

    def sentence(self, offset: int) -> tuple[int, int]:
        index = bisect_right(self._sentences, offset)
        return self._sentences[index - 1], self._sentences[index]

    def clause(self, offset: int) -> tuple[int, int]:
        index = bisect_right(self._clauses, offset)
        return self._clauses[index - 1], self._clauses[index]

    def sentences(self) -> list[tuple[int, int]]:
        return list(zip(self._sentences, self._sentences[1:], strict=False))

    def slots_in(self, start: int, end: int) -> list[Slot]:
        first, last = (bisect_right(self.slots, n - 1, key=lambda s: s.start) for n in (start, end))
        return self.slots[first:last]

    def column_header(self, offset: int) -> str:
        """Return the header above a cell of a Markdown table, a chart's data or a grid."""
        lines = self.text[max(0, offset - 20_000) : offset].split("\n")
        separator = "|" if "|" in lines[-1] else ","
        column = lines[-1].count(separator)
        header = ""
        for line in reversed(lines[:-1]) if column else ():
            if line.count(separator) < column or line.startswith("```"):
                break
            header = line.split(separator)[column]
        return header

    def doubt(self, start: int, end: int) -> None:
        """Note that a replay cannot renew a piece of the text."""
        self.settle(start, end)
        piece = self.text[start:end]
        first, last = end - len(piece.lstrip()), start + len(piece.rstrip())
        if not any(a <= first and last <= b for a, b in self.kept):
            self.doubts.append(" ".join(piece.split()))
