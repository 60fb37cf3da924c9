"""Traces a recorded value to a parameter or earlier result, and writes Python that gets it again.

No model is asked. A value that cannot be traced stays constant, and `recording.py` warns of it.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice, pairwise
from typing import Any

from msgspec import Struct

MAX_TRACED_VALUES = 5000  # of one result
MAX_DEPTH = 12

Key = str | int

_TOKEN = re.compile(r"[A-Za-z0-9]+(?:[-_./@][A-Za-z0-9]+)*")
_LABEL = re.compile(r"[^\W\d]{1,30}[^\w\n]{0,4}$")
_PART_OF_A_DATE = re.compile(r"((19|20)\d\d|\d\d?)([-/:]\d\d?)?")
_ID_NAME = re.compile(r"(?i:(^|_)(id|key|no|number|uuid)s?$)|[a-z]I[dD]$")


class ValueSource(Struct, frozen=True):
    """A place that a value can be taken from: a parameter, or a part of an earlier result."""

    root: str  # a variable
    path: tuple[Key, ...] = ()
    form: str = "{}"  # Python that converts it, with {} for the value

    @property
    def name(self) -> str:
        """The last dictionary key in the path, or else the variable."""
        return next((key for key in reversed(self.path) if isinstance(key, str)), self.root)

    @property
    def item(self) -> tuple["ValueSource", int] | None:
        """The outermost list that holds the value, and the index in that list."""
        for position, key in enumerate(self.path):
            if isinstance(key, int):
                return ValueSource(self.root, self.path[:position]), key
        return None

    def code(self) -> str:
        """Return the Python expression for the value."""
        return self.form.replace(
            "{}", self.root + "".join(f"[{to_literal(key)}]" for key in self.path), 1
        )


class ListPattern(Struct, frozen=True):
    """Text that repeats for every item of a list, however long the list is on a replay."""

    items: ValueSource
    pieces: tuple[str | ValueSource, ...]  # whose root is `item`
    separator: str


Piece = str | ValueSource | ListPattern


class KnownValues:
    """An index of the macro's parameters and the results so far, for tracing values to them."""

    def __init__(self, parameters: dict[str, str], task: str) -> None:
        self.parameters = parameters
        self._given_text = task  # a value in this came from the user or model, not a tool
        # By the value's text.
        self._sources: defaultdict[str, list[ValueSource]] = defaultdict(list)
        self._values: dict[ValueSource, Any] = {}

    def add_constants(self, text: str) -> None:
        """Note text that the model wrote, so that a result that echoes it is not its source."""
        self._given_text += f"\n{text}"

    def add_result(self, variable: str, value: Any) -> None:
        """Index a call's result, and every value nested in it."""
        for source, part in islice(_walk(ValueSource(variable), value), MAX_TRACED_VALUES):
            self._values[source] = part
            for text, form in _text_forms(part):
                self._sources[text].append(ValueSource(source.root, source.path, form))

    def find_source(self, name: str, value: Any) -> ValueSource | None:
        """Return where the whole value of the argument `name` came from, if that is known."""
        if isinstance(value, bool) or value in (None, "", [], {}):
            return None
        text = _canonical_text(value)
        for parameter, given in self.parameters.items():
            if given == text:
                return ValueSource(parameter)
        if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
            with suppress(ValueError, RecursionError):
                if source := self.find_source(name, json.loads(value)):
                    return _as_json_text(source, indented="\n" in value.strip())
        sources = [s for s in self._sources.get(text, ()) if _is_distinctive(text, s, name)]
        if not isinstance(value, dict | list) and _occurrences(text, self._given_text):
            # The id 1 may be in the task by chance, as a limit or a rank.
            sources = [s for s in sources if not s.item and _are_ids(s.name, name)]
        elif not sources and isinstance(value, str | int):
            return self._find_in_text_results(text, type(value))
        if not sources:
            return None
        best = max(
            sources, key=lambda s: (_shared_word_count(s, name), s.item is None, -len(s.path))
        )
        if isinstance(value, dict | list):
            return ValueSource(best.root, best.path)
        if best.form == "{}" and type(self._values[best]) is not type(value):
            return ValueSource(best.root, best.path, f"{type(value).__name__}({{}})")
        return best

    def split_text(self, text: str) -> list[Piece]:
        """Split text into constants and traced values. Longer matches take priority."""
        taken = bytearray(len(text))
        found: dict[int, tuple[int, list[ValueSource]]] = {}
        for value, sources in sorted(self._candidates_in(text), key=lambda each: -len(each[0])):
            for start in _occurrences(value, text) if sources else ():
                end = start + len(value)
                if not any(taken[start:end]):
                    taken[start:end] = b"\1" * len(value)
                    found[start] = (end, sources)

        pieces: list[Piece] = []
        position, last = 0, None
        for start, (end, sources) in sorted(found.items()):
            last = min(sources, key=lambda source: _distance(last, source))
            pieces += [text[position:start], last]
            position = end
        return [piece for piece in self._collapse_lists([*pieces, text[position:]]) if piece != ""]

    def find_projection(self, values: list[Any]) -> tuple[ValueSource, ValueSource] | None:
        """Return an earlier list and a path in its items, if `values` is that part of each item."""
        for source in self._sources.get(_canonical_text(values[0]), ()) if values else ():
            if (item := source.item) and item[1] == 0 and source.form == "{}":
                items, rest = item[0], source.path[len(item[0].path) + 1 :]
                indexes = range(len(self._values[items]))
                projected = [
                    self._values.get(ValueSource(items.root, (*items.path, i, *rest)))
                    for i in indexes
                ]
                if projected == values:
                    return items, ValueSource("item", rest)
        return None

    def _candidates_in(self, text: str) -> Iterator[tuple[str, list[ValueSource]]]:
        """Yield the strings that may occur in `text`, each with its possible sources."""
        for name, given in self.parameters.items():
            for cased, form in (
                (given, "{}"),
                (given.lower(), "{}.lower()"),
                (given.upper(), "{}.upper()"),
            ):
                yield cased, [ValueSource(name, form=form)]
                for gap in ("_", "-", "+", "%20") if " " in given else ():
                    joined = f"{form}.replace(' ', '{gap}')"
                    yield cased.replace(" ", gap), [ValueSource(name, form=joined)]
        for value, sources in self._sources.items():
            if value in text and not _occurrences(value, self._given_text):
                yield value, [source for source in sources if _is_distinctive(value, source, "")]
        for token in dict.fromkeys(_TOKEN.findall(text)):
            for part in dict.fromkeys([token, *re.split(r"[_/]", token.rpartition(".")[0])]):
                is_data = len(part) > 2 and re.search(r"[\d@]", part)
                if is_data and not _occurrences(part, self._given_text):
                    yield part, list(filter(None, [self._find_in_text_results(part, str)]))

    def _find_in_text_results(self, value: str, kind: type) -> ValueSource | None:
        """Find a token in a plain-text result, as a regex search by its label or its shape."""
        if not _TOKEN.fullmatch(value):
            return None
        for source, text in self._values.items():
            for start in _occurrences(value, text)[:3] if isinstance(text, str) else ():
                pattern = self._extraction_pattern(value, text[max(0, start - 40) : start])
                if pattern and (again := re.search(pattern, text, re.ASCII)) and again[1] == value:
                    form = f"re.search({to_literal(pattern)}, {{}}, re.ASCII)[1]"
                    return ValueSource(
                        source.root, source.path, f"int({form})" if kind is int else form
                    )
        return None

    def _extraction_pattern(self, value: str, before: str) -> str | None:
        label = _LABEL.search(before)
        words = label[0] if label else ""
        given = " ".join(self.parameters.values()).split()  # no label, as it is to change
        if not words or any(word in words for word in given):
            shape = re.sub(r"\d+", r"\\d+", re.escape(value))
            return rf"\b({shape})\b" if len(value) > 2 and re.search(r"\d", value) else None
        if re.search(r"[\d@]", value) or re.search("[:=：]", words):
            return re.escape(words).replace("\\ ", " ") + r"([\w./@-]*\w)"
        return None

    def _collapse_lists(self, pieces: list[Piece]) -> list[Piece]:
        """Replace each run of pieces that treats all items of a list alike with a `ListPattern`."""
        places = [
            (n, p.item) for n, p in enumerate(pieces) if isinstance(p, ValueSource) and p.item
        ]
        for items, run in groupby(places, key=lambda place: place[1][0]):
            spans = [
                [n for n, _ in each] for _, each in groupby(run, key=lambda place: place[1][1])
            ]
            if len(spans) < 2 or len(spans) != len(self._values[items]):
                continue
            texts = {
                _relative_to_item(pieces[s[0] : s[-1] + 1], items, i) for i, s in enumerate(spans)
            }
            gaps = {tuple(pieces[a[-1] + 1 : b[0]]) for a, b in pairwise(spans)}
            plain = all(_fits_an_f_string(pieces[n]) for span in spans for n in span)
            if plain and len(texts) == 1 and len(gaps) == 1:
                match gaps.pop():
                    case (str(separator),):
                        each = ListPattern(items, texts.pop(), separator)
                        rest = self._collapse_lists(pieces[spans[-1][-1] + 1 :])
                        return [*pieces[: spans[0][0]], each, *rest]
        return pieces


def to_literal(value: Key) -> str:
    """Return a string or integer as a Python literal, with double quotes."""
    return json.dumps(value, ensure_ascii=False)


def _walk(root: ValueSource, value: Any) -> Iterator[tuple[ValueSource, Any]]:
    """Yield a value and all its parts, breadth first so that a limit drops the deepest."""
    queue = [(root, value)]
    for source, part in queue:
        yield source, part
        if isinstance(part, dict | list) and len(source.path) < MAX_DEPTH:
            keyed = part.items() if isinstance(part, dict) else enumerate(part)
            queue += ((ValueSource(source.root, (*source.path, key)), each) for key, each in keyed)


def _text_forms(value: Any) -> Iterator[tuple[str, str]]:
    """Yield each way to write a value as text, with the `ValueSource.form` that produces it."""
    if isinstance(value, bool) or value in (None, "", [], {}):
        return
    if isinstance(value, dict | list):
        yield _canonical_text(value), "json.dumps({}, ensure_ascii=False)"
        for options in ({}, {"indent": 2}, {"separators": (",", ":")}):
            keywords = "".join(f", {name}={each!r}" for name, each in options.items())
            text = json.dumps(value, ensure_ascii=False, **options)
            yield text, f"json.dumps({{}}, ensure_ascii=False{keywords})"
        return
    yield str(value), "{}"
    if isinstance(value, str) and value.strip() not in (value, ""):
        yield value.strip(), "{}.strip()"
    if isinstance(value, float):
        yield f"{value:.2f}", "format({}, '.2f')"


def _canonical_text(value: Any) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, sort_keys=True)
    return str(value)


def _as_json_text(source: ValueSource, *, indented: bool) -> ValueSource:
    indent = ", indent=2" if indented else ""
    return ValueSource(source.root, source.path, f"json.dumps({{}}, ensure_ascii=False{indent})")


def _is_distinctive(text: str, source: ValueSource, argument: str) -> bool:
    """Return whether a match is unlikely to be chance.

    A value as short as 1 is in many results, so its name must agree with the argument's as well.
    """
    if len(text.encode()) > 2 or not source.path:
        return True
    if not argument:
        return len(text) > 1 or bool(_ID_NAME.search(source.name))
    if _ID_NAME.search(source.name):
        return len(text) > 1 or "id" in argument.lower() or _shared_word_count(source, argument) > 0
    return bool(_words(source.name) & _words(argument))


def _are_ids(*names: str) -> bool:
    return all(map(_ID_NAME.search, names))


def _shared_word_count(source: ValueSource, argument: str) -> int:
    return len(_words(" ".join(map(str, (source.root, *source.path)))) & _words(argument))


def _words(name: str) -> set[str]:
    return {word.lower().rstrip("s") for word in re.findall(r"[A-Z]?[a-z]+|[^\W_a-z]+", name)}


def _distance(last: ValueSource | None, source: ValueSource) -> tuple[int, int]:
    """Return a sort key that prefers the current list item, then the next, then no list."""
    here, there = last and last.item, source.item
    if here and there and here[0] == there[0] and source != last and there[1] - here[1] in (0, 1):
        return there[1] - here[1], len(source.path)
    return 3 if there else 2, len(source.path)


def _relative_to_item(pieces: list[Piece], items: ValueSource, index: int) -> tuple[Any, ...]:
    return tuple(
        ValueSource("item", piece.path[len(items.path) + 1 :], piece.form)
        if isinstance(piece, ValueSource) and piece.item == (items, index)
        else piece
        for piece in pieces
    )


def _fits_an_f_string(piece: Piece) -> bool:
    if not isinstance(piece, ValueSource) or "\\" in piece.form:
        return False
    return all(re.fullmatch(r"[\w .-]*", str(key)) for key in piece.path)


def _occurrences(value: str, text: str) -> list[int]:
    """Return the offsets where `value` stands alone: not in a word, a longer number or a date."""
    if not value or value not in text:
        return []
    joiners = "[-.:/]" if _PART_OF_A_DATE.fullmatch(value) else "[.]"
    before = after = ""
    if value[0].isascii() and value[0].isalnum():
        before = r"(?<![A-Za-z0-9])" + (rf"(?<!\d{joiners})" if value[0].isdigit() else "")
    if value[-1].isascii() and value[-1].isalnum():
        after = r"(?:(?![A-Za-z0-9])|(?=T\d\d:))" + (
            rf"(?!{joiners}\d)" if value[-1].isdigit() else ""
        )
    return [found.start() for found in re.finditer(before + re.escape(value) + after, text)]
