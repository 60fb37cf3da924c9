"""What a run has read and done, and so where a value can have come from."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from vagus.guard.matching import full_names
from vagus.protocol.result import Json
from vagus.sources.primitive import Primitive

MAX_RESULT_CHARACTERS = 1_000_000  # a value further into a result than this is not traced to it

# Chinese and Japanese put no spaces round a value, so their characters do not prolong one.
_LETTER = r"[^\W\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
_GOES_ON = re.compile(rf"[-.@/\\:+%~=&#]*{_LETTER}|/?\?{_LETTER}")  # matched backwards too
_WEB_SCHEME = re.compile(r"https?://")
_CONTEXT = 16
_NEAR_MISSES = 1000  # in one text, before the search gives up on the side of asking
_DISTINCTIVE = 6  # a shorter value occurs inside other words by chance


class _Passage(Struct, frozen=True):
    # "written": the model put it in a call's arguments, after it had read outside content.
    kind: Literal["trusted", "outside", "written"]
    tool: str
    text: str


class TaintTracker:
    """One for a whole run: its sub-agents, macros and programs share it."""

    def __init__(self) -> None:
        self.succeeded: set[str] = set()  # tools, by their full names
        self.exposed_by: str | None = None  # the first tool that brought in outside content
        self._said: list[str] = []
        self._passages: list[_Passage] = []

    def user_said(self, text: str) -> None:
        """The user's own words, and never a model's."""
        self._said.append(_fold(text))

    def observed(self, primitive: Primitive, arguments: Json, result: Any, ok: bool) -> None:
        """A call that reached its server. `result` is any JSON that holds what came back."""
        if ok and primitive.kind == "tool":
            self.succeeded |= full_names(primitive)
        if self.exposed_by:
            self._passages.append(_Passage("written", primitive.id, _fold(_text(arguments))))
        if primitive.outside:
            self.read_outside(primitive.id, result)
        elif primitive.trusted and ok:
            self._passages.append(_Passage("trusted", primitive.id, _traced(result)))

    def read_outside(self, source: str, content: Any) -> None:
        self._passages.append(_Passage("outside", source, _traced(content)))
        self.exposed_by = self.exposed_by or source

    def vouches_for(self, spellings: Sequence[str]) -> bool:
        """Whether the user or a trusted result gave this value, whole.

        A result does not count if the model had written the value first: a file that is read
        back, or a search that repeats its query, would otherwise clean anything.
        """
        values = [_fold(each) for each in spellings]
        if any(_names(text, value) for text in self._said for value in values):
            return True
        for passage in self._passages:
            if passage.kind == "written" and any(_holds(passage.text, each) for each in values):
                return False
            if passage.kind == "trusted" and any(_names(passage.text, each) for each in values):
                return True
        return False

    def outside_source(self, spellings: Sequence[str]) -> str | None:
        values = [_fold(each) for each in spellings]
        outside = (passage for passage in self._passages if passage.kind == "outside")
        return next((it.tool for it in outside if any(_holds(it.text, v) for v in values)), None)


def _traced(result: Any) -> str:
    return _fold(_text(result)[:MAX_RESULT_CHARACTERS])


def _fold(text: str) -> str:
    return _WEB_SCHEME.sub("", text.lower())


def _holds(text: str, value: str) -> bool:
    return value in text if len(value) >= _DISTINCTIVE else _names(text, value, in_doubt=True)


def _names(text: str, value: str, *, in_doubt: bool = False) -> bool:
    """Whether the value stands in the text by itself: `bob@x.co` is not in `bob@x.com`."""
    end = 0
    for _ in range(_NEAR_MISSES):
        start = text.find(value, end)
        if start < 0 or not value:
            return False
        end = start + len(value)
        before = text[max(start - _CONTEXT, 0) : start][::-1]
        # A label such as `to:` or `email=` is no part of what follows it.
        begins = before.startswith((":", "=")) or not _GOES_ON.match(before)
        if begins and not _GOES_ON.match(text[end : end + _CONTEXT]):
            return True
    return in_doubt


def _text(value: Any) -> str:
    return "\n".join(_scalars(value))


def _scalars(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            binary = item.get("type") in ("image", "audio") or "blob" in item
            pending += () if binary and "mimeType" in item else [*item, *item.values()][::-1]
        elif isinstance(item, list | tuple):
            pending += reversed(item)
        elif isinstance(item, str) and (inner := _escaped_json(item)):
            pending.append(inner)
        elif item is not None:
            yield str(item)


def _escaped_json(text: str) -> Any:
    """Many servers answer with JSON in a text block, where an escape would hide a value."""
    if not text.startswith(("{", "[")) or "\\" not in text:
        return None
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None
