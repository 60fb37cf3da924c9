"""Finds the ruling lines of a PDF page, and the tables that they enclose, with pdfplumber."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from vagus.toolbox.documents.blocks import Table
from vagus.toolbox.documents.grid import Cell, table_blocks, unstack, unwrap
from vagus.toolbox.documents.pdf_page import Box, Placed

MIN_FILLED = 0.3  # of a table's cells. Emptier ones are charts and ornaments.
_MIN_SPACE = 0.18  # of the type's size. A narrower gap is within a word.
_TURNED_TEXT = {"char_dir_rotated": "btt", "line_dir_rotated": "ltr"}  # as in narrow headings
_TURNED = "some of its text is turned on its side, and those words may be out of order"
_MAX_RULE_POINTS = 3  # a thicker shape is shading


class Grids:
    """The grids of one file, which is opened only when first needed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._document: Any = None

    def read(self, number: int) -> tuple[list[Box], list[list[Placed]]]:
        """Return a page's level rules, and for each grid any titles in it and then its table.

        Shading may mark cells or merely lie behind their text, so it is tried both ways.
        """
        import pdfplumber
        from pdfplumber.table import merge_edges

        self._document = self._document or pdfplumber.open(self._path)
        with closing(self._document.pages[number - 1]) as page:
            # Spaces are told from gaps, as a file may store blanks that lie over other letters.
            inked = page.filter(lambda shape: shape.get("text") != " ")
            plain = inked.filter(lambda shape: not _is_shading(shape))
            grids = {tuple(g.cells): g for each in (inked, plain) for g in each.find_tables()}
            level = merge_edges(plain.horizontal_edges, 1, 1, _MAX_RULE_POINTS, 1)
            rules = [_box([e["x0"], e["top"], e["x1"], e["top"]], page) for e in level]
            return rules, list(filter(None, (list(_read(g, page)) for g in grids.values())))

    def close(self) -> None:
        if self._document:
            self._document.close()


def _is_shading(shape: dict[str, Any]) -> bool:
    is_thick = min(shape["width"], shape["height"]) > _MAX_RULE_POINTS
    return shape["object_type"] in ("rect", "curve") and is_thick and not shape["stroke"]


def _box(sides: Sequence[float], page: Any) -> Box:
    origin = page.bbox[:2] * 2
    return Box(*((side - zero) / page.height for side, zero in zip(sides, origin, strict=True)))


def _read(grid: Any, page: Any) -> Iterator[Placed]:
    texts = grid.extract(x_tolerance_ratio=_MIN_SPACE, **_TURNED_TEXT)
    found = [
        (text, _box(sides, page))
        for row, row_texts in zip(grid.rows, texts, strict=True)
        for sides, text in zip(row.cells, row_texts, strict=True)
        if sides and text
    ]
    # Only filled cells make rows and columns, as shading and double rules add empty slivers.
    lefts, tops = {box.left for _, box in found}, {box.top for _, box in found}
    if len(lefts) < 2 or len(found) < MIN_FILLED * len(lefts) * len(tops):
        return
    whole, number = _box(grid.bbox, page), page.page_number
    if len(rows := unstack([[text or "" for text in row] for row in texts])) > len(texts):
        yield Placed(Table.of(filter(any, rows), number), whole)
        return

    def covered(starts: set[float], start: float, end: float) -> range:
        return range(sum(each < start for each in starts), sum(each < end for each in starts))

    cells = [
        (Cell(unwrap(text), covered(tops, b.top, b.bottom), covered(lefts, b.left, b.right)), b)
        for text, b in found
    ]
    blocks = list(table_blocks([cell for cell, _ in cells], number))
    if blocks and isinstance(table := blocks[-1], Table):
        turned = (
            _box([c["x0"], c["top"], c["x1"], c["bottom"]], page)
            for c in page.chars
            if not c["upright"]
        )
        table = table.doubting(_TURNED if any(map(whole.holds_centre, turned)) else "")
        titles = list(map(Placed, blocks[:-1], (box for _, box in cells)))
        area = replace(whole, top=titles[-1].box.bottom) if titles else whole
        yield from [*titles, Placed(table, area, cells=tuple(cells))]
