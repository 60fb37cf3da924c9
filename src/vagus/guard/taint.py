"""Tracks what a run has read and done, so that a value can be traced to its source."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from vagus.guard.matching import full_names
from vagus.protocol.result import Json
from vagus.sources.primitive import Primitive

MAX_RESULT_CHARACTERS = 1_000_000  # a value further into a result than this is not traced to it

# Chinese and Japanese put no spaces round a value, so their characters do not extend one.
_LETTER = r"[^\W\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
_CONTINUATION = re.compile(rf"[-.@/\\:+%~=&#]*{_LETTER}|/?\?{_LETTER}")  # matched backwards too
_WEB_SCHEME = re.compile(r"https?://")
_CONTEXT_CHARACTERS = 16
_MAX_PARTIAL_MATCHES = 1000  # in one text, before the search gives up on the side of asking
_MIN_SUBSTRING_LENGTH = 6  # a shorter value occurs inside other words by chance


class _Passage(Struct, frozen=True):
    """The normalized text of one call's result or arguments."""

    # "written": the model put it in a call's arguments, after it had read outside content.
    kind: Literal["trusted", "outside", "written"]
    tool: str
    text: str


class TaintTracker:
    """The user's messages and the tool results of one run, labelled by trust.

    The run's sub-agents, macros and programs all share one tracker.
    """

    def __init__(self) -> None:
        self.succeeded: set[str] = set()  # tools, by their full names
        self.exposed_by: str | None = None  # the first tool that brought in outside content
        self._user_texts: list[str] = []
        self._passages: list[_Passage] = []

    def user_said(self, text: str) -> None:
        """Record text that the user wrote. Never pass a model's text."""
        self._user_texts.append(_normalize(text))

    def observed(self, primitive: Primitive, arguments: Json, result: Any, ok: bool) -> None:
        """Record a call that reached its server. `result` is any JSON that holds the reply."""
        if ok and primitive.kind == "tool":
            self.succeeded |= full_names(primitive)
        if self.exposed_by:
            self._passages.append(_Passage("written", primitive.id, _normalize(_text(arguments))))
        if primitive.outside:
            self.read_outside(primitive.id, result)
        elif primitive.trusted and ok:
            self._passages.append(_Passage("trusted", primitive.id, _searchable_text(result)))

    def read_outside(self, source: str, content: Any) -> None:
        """Record that the run has read outside content from `source`."""
        self._passages.append(_Passage("outside", source, _searchable_text(content)))
        self.exposed_by = self.exposed_by or source

    def vouches_for(self, spellings: Sequence[str]) -> bool:
        """Return whether the user or a trusted result gave this value, whole.

        A result does not count if the model had written the value first: a file that is read
        back, or a search that repeats its query, would otherwise launder any value.
        """
        values = [_normalize(each) for each in spellings]
        if any(_contains_whole(text, value) for text in self._user_texts for value in values):
            return True
        for passage in self._passages:
            if passage.kind == "written" and any(_contains(passage.text, each) for each in values):
                return False
            if passage.kind == "trusted" and any(
                _contains_whole(passage.text, each) for each in values
            ):
                return True
        return False

    def outside_source(self, spellings: Sequence[str]) -> str | None:
        """Return the first tool whose outside content contains this value, if any."""
        values = [_normalize(each) for each in spellings]
        outside = (passage for passage in self._passages if passage.kind == "outside")
        return next((it.tool for it in outside if any(_contains(it.text, v) for v in values)), None)


def _searchable_text(result: Any) -> str:
    return _normalize(_text(result)[:MAX_RESULT_CHARACTERS])


def _normalize(text: str) -> str:
    return _WEB_SCHEME.sub("", text.lower())


def _contains(text: str, value: str) -> bool:
    """Return whether the text contains the value. A short value must appear as a whole."""
    return (
        value in text
        if len(value) >= _MIN_SUBSTRING_LENGTH
        else _contains_whole(text, value, default=True)
    )


def _contains_whole(text: str, value: str, *, default: bool = False) -> bool:
    """Return whether the value appears as a whole: `bob@x.co` is not in `bob@x.com`.

    After too many partial matches the search stops, and returns `default`.
    """
    end = 0
    for _ in range(_MAX_PARTIAL_MATCHES):
        start = text.find(value, end)
        if start < 0 or not value:
            return False
        end = start + len(value)
        before = text[max(start - _CONTEXT_CHARACTERS, 0) : start][::-1]
        # A label such as `to:` or `email=` is no part of what follows it.
        begins = before.startswith((":", "=")) or not _CONTINUATION.match(before)
        if begins and not _CONTINUATION.match(text[end : end + _CONTEXT_CHARACTERS]):
            return True
    return default


def _text(value: Any) -> str:
    return "\n".join(_scalars(value))


def _scalars(value: Any) -> Iterator[str]:
    """Yield every key and scalar in a JSON value, skipping binary content blocks."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            binary = item.get("type") in ("image", "audio") or "blob" in item
            pending += () if binary and "mimeType" in item else [*item, *item.values()][::-1]
        elif isinstance(item, list | tuple):
            pending += reversed(item)
        elif isinstance(item, str) and (inner := _decode_escaped_json(item)):
            pending.append(inner)
        elif item is not None:
            yield str(item)


def _decode_escaped_json(text: str) -> Any:
    """Decode a string that holds JSON with escapes, or return None.

    Many servers answer with JSON in a text block, where an escape would hide a value.
    """
    if not text.startswith(("{", "[")) or "\\" not in text:
        return None
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None
