"""Checks the layout that was guessed for a PDF page against what else the page shows."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from vagus.toolbox.documents.alignment import TextBox
from vagus.toolbox.documents.blocks import Doubt, Table
from vagus.toolbox.documents.grid import is_quantity
from vagus.toolbox.documents.pdf_tables import (
    Box,
    Placed,
    has_figures_in_columns,
    letters,
    stray_rows,
)

_RUNS_ON = re.compile(r".{30}[a-z,-]\n[a-z]|.{12}[\u4e00-\u9fff]\n[\u4e00-\u9fff]")
_JOIN_LETTERS = 6
_MAX_BROKEN_SHARE = 1 / 3
_CHECK_BOX_POINTS = (6, 14)
_MIN_ROW_CELLS = 3
_MAX_STROKE_POINTS = 2
_STRIKE_LEVEL = (0.35, 0.7)  # from the top of a word, in its heights
_QUOTED_CHARACTERS = 100
_CUT_SHORT = "the text beside it is in columns too, so rows or columns may be missing"
_UNPROVEN = "it has no grid, and may be prose, a list or a chart's labels that happen to line up"
_AXIS = "some figures go in even steps, so they may be the scale of a chart, and not its values"
_PIECE_OF_PROSE = re.compile(r"[a-z]\S*( \S+){4}|.*[，。].*[\u4e00-\u9fff]$")
_MIN_TICKS = 3


def breaks_sentences(placed: list[Placed], stored_text: str) -> bool:
    """Return whether the blocks part many lines that run on in the order that the file stores.

    That happens when columns of prose were taken for one, or for a table.
    """
    kept = letters("".join(each.text for each in placed))
    joins = [
        letters(line)[-_JOIN_LETTERS:] + letters(following)[:_JOIN_LETTERS]
        for line, following in pairwise(map(str.strip, stored_text.splitlines()))
        if _RUNS_ON.fullmatch(f"{line[-(31 if line[-1:].isascii() else 13) :]}\n{following[:1]}")
    ]
    return sum(join not in kept for join in joins) > max(2, _MAX_BROKEN_SHARE * len(joins))


def doubt_tables(placed: list[Placed], texts: list[TextBox]) -> Iterator[Placed]:
    """Yield the blocks, with a doubt on each table that may be cut short, or be no table.

    Any text may line up, so a table must prove itself: by a grid, or by columns of figures.
    """
    for each in placed:
        if isinstance(table := each.block, Table):
            columns = list(zip(*table.rows, strict=True))
            is_plain = has_figures_in_columns(table.rows) and not any(map(_has_prose, columns))
            signs = {
                _CUT_SHORT: _has_row_beside(each.box, texts),
                _UNPROVEN: not (each.is_ruled or is_plain),
                _AXIS: not each.is_ruled and any(map(_is_scale, columns)),
            }
            each = replace(each, block=table.doubting(*filter(signs.get, signs)))
        yield each


def _has_prose(column: Sequence[str]) -> bool:
    """Return whether many of a column's cells begin or end in the middle of a sentence."""
    cells = list(filter(None, column))
    return sum(bool(_PIECE_OF_PROSE.match(cell)) for cell in cells) * 3 > len(cells)


def _is_scale(column: Sequence[str]) -> bool:
    """Return whether a column's figures fall in even steps, as those on an upright axis do."""
    ticks = [
        int(re.sub(r"\D", "", cell)[:15]) * (-1 if cell[0] in "-−" else 1)
        for cell in filter(is_quantity, column)
    ]
    steps = [upper - lower for upper, lower in pairwise(ticks)]
    even = max((steps.count(step) for step in set(steps) if step > 0), default=0)
    return even >= _MIN_TICKS - 1 and even * 2 > len(steps)


def _has_row_beside(box: Box, texts: list[TextBox]) -> bool:
    level = [text for text in texts if text.left < box.right and text.right > box.left]
    outside = [text for text in level if not box.holds_centre(Box.around([text]))]
    above = sum(-0.5 < (box.top - t.bottom) / (t.bottom - t.top or 1) < 1.5 for t in outside)
    below = sum(-0.5 < (t.top - box.bottom) / (t.bottom - t.top or 1) < 1.5 for t in outside)
    return max(above, below) >= _MIN_ROW_CELLS


def doubt_stray_rows(placed: list[Placed], texts: list[TextBox], page: int) -> Iterator[Placed]:
    """Yield a doubt if a line is set like a row of figures, but no table holds all of it."""
    if stray := stray_rows(placed, texts):
        example = " | ".join(text.text for text in stray[0])[-_QUOTED_CHARACTERS:]
        doubt = (
            f"Tables may be missing, or lack rows or columns. Page {page} has rows of figures that "
            f"are not whole in any table ({len(stray)}), such as: {example}"
        )
        yield Placed(Doubt(doubt, page))


def has_drawn_check_boxes(paths: list[Any]) -> bool:
    """Return whether several of PDFium's path objects are squares of a check box's size."""
    smallest, largest = _CHECK_BOX_POINTS
    bounds = (path.get_bounds() for path in paths)
    sizes = ((right - left, top - bottom) for left, bottom, right, top in bounds)
    return sum(smallest < wide < largest and abs(wide - high) < 0.5 for wide, high in sizes) > 1


def struck_words(paths: list[Any], page: Any, layout: Any) -> list[str]:
    """Return the words crossed by a level line that begins and ends with them, as no rule does."""
    if page.get_rotation():
        return []
    page_left, _, _, page_top = page.get_cropbox()
    words = sorted((w for item in layout.text_items for w in item.words or ()), key=lambda w: w.y)
    tops = [word.y for word in words]
    tallest = max((word.height for word in words), default=0)
    struck: list[str] = []
    for left, bottom, right, top in (path.get_bounds() for path in paths):
        if top - bottom > _MAX_STROKE_POINTS:
            continue
        start, end, level = left - page_left, right - page_left, page_top - (top + bottom) / 2
        crossed = [
            word
            for word in words[bisect_left(tops, level - tallest) : bisect_left(tops, level)]
            if _STRIKE_LEVEL[0] * word.height < level - word.y < _STRIKE_LEVEL[1] * word.height
            and start < word.x + word.width / 2 < end
        ]
        if crossed:
            crossed.sort(key=lambda word: word.x)
            first, last = crossed[0], crossed[-1]
            if max(abs(first.x - start), abs(last.x + last.width - end)) < first.height / 2:
                struck += (word.text for word in crossed)
    return struck
