"""Restores marks that a reader took for lines: full stops, and underscores that are drawn."""

import re
from collections.abc import Iterator
from ctypes import c_double
from typing import Any

from vagus.toolbox.documents.pdf_page import Placed

_Context = tuple[str, str, str]  # a word, between the one before it and the one after it

# A word and its full stop, unless that begins a row of dots.
_WORD = re.compile(r"(?<!\S)(\S*[^\s.])(\.(?=\s|$)(?!\s*\.))?")
_NEIGHBOURS = re.compile(r"(?<![^\W_])([^\W_]+) (?=([^\W_]+))")
_MAX_WORD = 60
# In points.
_UNDERSCORE_WIDTH = (2, 9)
_MAX_STROKE = 1.5
_REACH = 2
_MAX_UNDERSCORES = 500  # on a page. Each is a pass over its characters.


def with_full_stops(placed: list[Placed], text_page: Any) -> list[Placed]:
    """Return a page's blocks, with a stop after each word that the page has one after.

    A word is known by the one before or after it, if the page never has that pair without a stop.
    """
    found = _WORD.findall(text_page.get_text_range())
    stopped: set[_Context] = set()
    unstopped: set[_Context] = set()
    for contexts, (_, stop) in zip(_contexts([word for word, _ in found]), found, strict=True):
        (stopped if stop else unstopped).update(contexts)
    stopped -= unstopped

    def restored(text: str) -> str:
        words = text.split(" ")
        return " ".join(
            word + "." * any(context in stopped for context in contexts)
            for word, contexts in zip(words, _contexts(words), strict=True)
        )

    return [each.rewritten(restored) for each in placed] if stopped else placed


def _contexts(words: list[str]) -> Iterator[list[_Context]]:
    """Yield for each word the pairs that it makes with its neighbours."""
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        pairs = [(before, word, ""), ("", word, after)]
        yield [pair for pair in pairs if pair[0] or pair[2]]


def with_underscores(placed: list[Placed], text_page: Any, paths: list[Any]) -> list[Placed]:
    """Return a page's blocks, with words joined where a short line lies between them, as in TeX."""
    joined = set(_underscored(text_page, paths))
    if not joined:
        return placed

    def space_or_underscore(found: re.Match[str]) -> str:
        return found[1] + ("_" if (found[1], found[2]) in joined else " ")

    def restored(text: str) -> str:
        return _NEIGHBOURS.sub(space_or_underscore, text)

    return [each.rewritten(restored) for each in placed]


def _underscored(text_page: Any, paths: list[Any]) -> Iterator[tuple[str, str]]:
    """Yield the words before and after each short line that fills a space on the baseline."""
    from pypdfium2.raw import FPDFText_GetCharOrigin

    narrowest, widest = _UNDERSCORE_WIDTH
    lines = [
        (left, right, top)
        for left, bottom, right, top in (path.get_bounds() for path in paths)
        if narrowest < right - left < widest and top - bottom < _MAX_STROKE
    ]
    for left, right, top in lines[:_MAX_UNDERSCORES]:
        before = text_page.get_index(left - _REACH, top + _REACH, _REACH, _REACH)
        after = text_page.get_index(right + _REACH, top + _REACH, _REACH, _REACH)
        if before is None or after != before + 2:
            continue
        start, baseline = c_double(), c_double()
        FPDFText_GetCharOrigin(text_page.raw, after, start, baseline)
        end = text_page.get_charbox(before, loose=True)[2]
        if max(abs(end - left), abs(start.value - right), abs(baseline.value - top)) < _MAX_STROKE:
            first = max(before - _MAX_WORD, 0)
            one = re.search(r"[^\W_]+$", text_page.get_text_range(first, before + 1 - first))
            count = min(_MAX_WORD, text_page.count_chars() - after)
            other = re.match(r"[^\W_]+", text_page.get_text_range(after, count))
            if one and other:
                yield one[0], other[0]
