"""The tables of one PDF page.

No one method finds them all. LiteParse's guess is tried against the alignment of the words, and
against any grid that is drawn. A reading wins if it loses no text and gives more figures a cell.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from vagus.toolbox.documents.alignment import (
    Line,
    TextBox,
    aligned_tables,
    is_row_of_figures,
    itemized_tables,
    level_lines,
)
from vagus.toolbox.documents.blocks import Block, Paragraph, Table
from vagus.toolbox.documents.grid import Cell, is_figure, is_quantity, table_blocks, unstack, unwrap

_MAX_LOSS = 0.02  # of the letters in the blocks that a table replaces
_MAX_REPEATED = 0.1  # of its own phrases, which other blocks have too
_MIN_GUTTER = 0.6  # in heights of the text. A narrower gap is a space between words.
_MIN_SPACE = 0.18  # of the type's size. A narrower gap is within a word.
_MIN_FILLED = 0.3  # of a grid's cells. Emptier grids are charts and ornaments.
_SENTENCE = re.compile(r"(\S+ ){4}\S+[.:]$|[，。]")
_ITEMIZED = "its rows were told by their figures, so other text may belong to the row after"
_STACKED = "a row has equally many lines in each cell, so it may be several rows run together"
_COMPARED_LETTERS = 10  # of a line, which a table may have cut into cells


@dataclass(frozen=True)
class Box:
    """A rectangle, in fractions of the page's width and height from its top left corner."""

    left: float = 0
    top: float = 0
    right: float = 0
    bottom: float = 0

    @classmethod
    def of(cls, shape: Any, page: Any) -> Self:
        """Convert a rectangle of LiteParse's, which may be None."""
        if shape is None:
            return cls()
        right, bottom = shape.x + shape.width, shape.y + shape.height
        return cls(
            shape.x / page.width, shape.y / page.height, right / page.width, bottom / page.height
        )

    @classmethod
    def around(cls, texts: list[TextBox]) -> Self:
        return cls(
            min(text.left for text in texts),
            min(text.top for text in texts),
            max(text.right for text in texts),
            max(text.bottom for text in texts),
        )

    def holds_centre(self, other: Self) -> bool:
        return (
            self.left < (other.left + other.right) / 2 < self.right
            and self.top < (other.top + other.bottom) / 2 < self.bottom
        )

    def overlaps(self, other: Self) -> bool:
        return self.holds_centre(other) or other.holds_centre(self)


@dataclass(frozen=True)
class Placed:
    """A block with its place on the page. The box is empty where the place is not known."""

    block: Block
    box: Box = field(default_factory=Box)
    has_header: bool = False  # a table's first row is set apart, as by bold type
    is_ruled: bool = False  # a table's cells were found by the lines around them

    @property
    def text(self) -> str:
        if isinstance(self.block, Table):
            return " ".join(cell for row in self.block.rows for cell in row)
        return f"{getattr(self.block, 'marker', '')} {self.block.text}".strip()


def letters(text: str) -> str:
    """Return a text's letters and digits, by which two readings of it are compared."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text)))


def guessed_table(found: Any, layout: Any) -> Iterator[Placed]:
    """Convert a table that LiteParse found by the alignment of its text."""
    box = Box.of(found.bbox, layout)
    cells = [found.header or [], *found.rows]
    rows = [[_with_line_breaks(cell, layout) for cell in row] for row in cells]
    if filled := list(filter(any, unstack(rows))):
        yield Placed(Table.of(filled, layout.page_num), box, has_header=bool(found.header))


def _with_line_breaks(cell: Any, layout: Any) -> str:
    if " " not in cell.text:
        return str(cell.text)
    box = Box.of(cell.bbox, layout)
    items = [item for item in layout.text_items if box.holds_centre(Box.of(item, layout))]
    lines = groupby(items, lambda item: round(item.y))
    text = "\n".join(" ".join(item.text for item in line) for _, line in lines)
    return text if text.split() == cell.text.split() else str(cell.text)


def phrases(layout: Any) -> list[TextBox]:
    """Return the runs of words on a page that no gutter divides, measured as `Box` is."""
    found: list[TextBox] = []
    for word in (word for item in layout.text_items for word in item.words or [item]):
        new = TextBox(word.text.strip(), *vars(Box.of(word, layout)).values())
        gutter = _MIN_GUTTER * word.height / layout.width
        if (
            found
            and found[-1].top < (new.top + new.bottom) / 2 < found[-1].bottom
            and abs(gap := new.left - found[-1].right) < gutter
        ):
            last, space = found.pop(), " " * (gap > gutter / 8)
            new = replace(last, text=f"{last.text}{space}{new.text}", right=new.right)
        if new.text:
            found.append(new)
    return found


def with_aligned_tables(placed: list[Placed], texts: list[TextBox], number: int) -> list[Placed]:
    """Return a page's blocks, with the tables that LiteParse missed or misread put right."""
    guessed = [each.box for each in placed if isinstance(each.block, Table)]
    for area in [*guessed, Box(0, 0, 1, 1)]:
        within = [text for text in texts if area.holds_centre(Box.around([text]))]
        for rows, inside in aligned_tables(within):
            box, table = Box.around(inside), Table.of(rows, number)
            covered = [each for each in placed if box.overlaps(each.box)]
            widths = [len(p.block.rows[0]) for p in covered if isinstance(p.block, Table)]
            gain = _count_quantities([Placed(table)]) - _count_quantities(covered)
            if widths:
                # Shaded rows can make one table look like several, or its header like a title.
                is_whole = len(covered) > 1 and all(any(map(is_figure, row)) for row in rows[1:])
                is_better = gain > 0 or len(rows[0]) + is_whole > max(widths)
            else:
                is_better = has_figures_in_columns(rows)
            if len(inside) <= _MIN_FILLED * len(rows) * len(rows[0]):
                continue
            if prose := _prose_taken_for_rows(covered, box, texts):
                above = Placed(
                    Paragraph("\n".join(t.text for t in prose), number), Box.around(prose)
                )
                placed = _substitute(placed, [table], box, texts, above)
            elif is_better:
                placed = _substitute(placed, [table], box, texts)
    return placed


def with_itemized_tables(placed: list[Placed], texts: list[TextBox], number: int) -> list[Placed]:
    """Return a page's blocks, with a table for rows of figures that no other method took whole."""
    for rows, inside in itemized_tables(texts):
        if stray_rows(placed, inside):
            table = Table.of(rows, number, _ITEMIZED)
            placed = _substitute(placed, [table], Box.around(inside), texts)
    return placed


def stray_rows(placed: list[Placed], texts: list[TextBox]) -> list[Line]:
    """Return the lines that are set like rows of figures, but are not whole in any table."""
    # A single row will not stay a table.
    tables = [each for each in placed if isinstance(each.block, Table) and each.block.rows[1:]]
    rows = filter(is_row_of_figures, level_lines(texts))
    return [row for row in rows if len(_within(tables, row)) < len(row)]


def _prose_taken_for_rows(covered: list[Placed], box: Box, texts: list[TextBox]) -> list[TextBox]:
    """Return the lines above `box` that a guessed table took in, if they hold a sentence.

    That happens where a rule under a heading looks like the table's top.
    """
    tables = [each for each in covered if isinstance(each.block, Table)]
    taken = letters("".join(each.text for each in tables))
    above = [
        text
        for text in _within(tables, texts)
        if text.bottom <= box.top and letters(text.text)[:_COMPARED_LETTERS] in taken
    ]
    are_lines = all(text.left <= box.left + (text.bottom - text.top) for text in above)
    return above if are_lines and any(_SENTENCE.search(text.text) for text in above) else []


def has_figures_in_columns(rows: Sequence[Sequence[str]]) -> bool:
    """Return whether aligned text is a table, and not a list, an address or a running head."""
    figures = [sum(map(is_figure, column)) for column in zip(*rows, strict=True)][1:]
    return sum(figures) > 1 and max(figures) * 2 >= len(rows)


class RuledTables:
    """Finds grids with pdfplumber, which opens the file only when first needed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._document: Any = None

    def improve(self, placed: list[Placed], texts: list[TextBox], number: int) -> list[Placed]:
        """Return a page's blocks, with each grid's table in place of the blocks that it covers."""
        import pdfplumber

        self._document = self._document or pdfplumber.open(self._path)
        with closing(self._document.pages[number - 1]) as page:
            left, top = page.bbox[:2]
            for grid in page.find_tables():
                x0, y0, x1, y1 = grid.bbox
                across = [(x - left) / page.width for x in (x0, x1)]
                down = [(y - top) / page.height for y in (y0, y1)]
                box = Box(across[0], down[0], across[1], down[1])
                placed = _substitute(placed, _read_grid(grid, number), box, texts, is_ruled=True)
        return placed

    def close(self) -> None:
        if self._document:
            self._document.close()


def _read_grid(grid: Any, number: int) -> list[Block]:
    texts = grid.extract(x_tolerance_ratio=_MIN_SPACE)
    found = [
        (text, box)
        for row, row_texts in zip(grid.rows, texts, strict=True)
        for box, text in zip(row.cells, row_texts, strict=True)
        if box and text
    ]
    # Only filled cells make rows and columns, as shading and double rules add empty slivers.
    lefts, tops = ({box[side] for _, box in found} for side in (0, 1))
    if len(lefts) < 2 or len(found) < _MIN_FILLED * len(lefts) * len(tops):
        return []
    if len(rows := unstack([[text or "" for text in row] for row in texts])) > len(texts):
        return [Table.of(filter(any, rows), number)]

    def covered(starts: set[float], start: float, end: float) -> range:
        return range(sum(each < start for each in starts), sum(each < end for each in starts))

    cells = [
        Cell(unwrap(text), covered(tops, top, bottom), covered(lefts, left, right))
        for text, (left, top, right, bottom) in found
    ]
    blocks = list(table_blocks(cells, number))
    if blocks and isinstance(table := blocks[-1], Table):
        body = list(filter(any, texts))[::-1][: len(table.rows) - 1]
        blocks[-1] = table.doubting(_STACKED if any(map(_may_be_several, body)) else "")
    return blocks


def _may_be_several(row: list[str | None]) -> bool:
    """Return whether a row's cells all have the same number of lines, and more than one."""
    counts = [len(text.splitlines()) for text in row if text]
    return len(counts) > 1 and min(counts) == max(counts) > 1


def _substitute(
    placed: list[Placed],
    blocks: list[Block],
    box: Box,
    texts: list[TextBox],
    *above: Placed,
    is_ruled: bool = False,
) -> list[Placed]:
    """Put a table's blocks in place of those under it, unless that loses text or structure."""
    covered = [each for each in placed if box.overlaps(each.box)]
    if not covered or not blocks or not isinstance(blocks[-1], Table):
        return placed
    has_header = any(each.has_header for each in covered)
    new = [*above, *(Placed(block, box, has_header, is_ruled) for block in blocks)]
    # A paragraph that was run together with the table keeps its own lines.
    prose = _within([each for each in covered if not isinstance(each.block, Table)], texts)
    beside = [text for text in prose if not box.holds_centre(Box.around([text]))]
    for is_above in (True, False):
        if part := [text for text in beside if (text.top < box.top) == is_above]:
            paragraph = Paragraph(" ".join(text.text for text in part), blocks[-1].page)
            new.insert(0 if is_above else len(new), Placed(paragraph, Box.around(part)))
    before = Counter(letters("".join(text.text for text in _within(covered, texts))))
    # A guessed table's box may reach over other blocks, whose text is not at stake.
    others = [each for each in placed if each not in covered and not isinstance(each.block, Table)]
    before -= Counter(letters("".join(t.text for t in _within(others, _within(covered, texts)))))
    after = Counter(letters("".join(each.text for each in new)))
    loses_text = (before - after).total() > _MAX_LOSS * before.total()
    inside = _within(new, texts)
    repeats_text = len(_within(covered, inside)) < len(inside) * (1 - _MAX_REPEATED)
    if (
        loses_text
        or repeats_text
        or _count_quantities(new) < _count_quantities(covered) * (1 - _MAX_LOSS)
    ):
        return placed
    first = placed.index(covered[0])
    return [*placed[:first], *new, *(each for each in placed[first:] if each not in covered)]


def _within(placed: list[Placed], texts: list[TextBox]) -> list[TextBox]:
    spots = (Box(text.left, text.top, text.right, text.bottom) for text in texts)
    return [
        text
        for text, spot in zip(texts, spots, strict=True)
        if any(each.box.holds_centre(spot) for each in placed)
    ]


def _count_quantities(placed: list[Placed]) -> int:
    tables = (each.block for each in placed if isinstance(each.block, Table))
    return sum(is_quantity(cell) for table in tables for row in table.rows for cell in row)
