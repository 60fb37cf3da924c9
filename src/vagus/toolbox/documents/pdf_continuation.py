"""Gives a table that goes on from the page before its header back, and notes what is in doubt."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from vagus.toolbox.documents.blocks import Block, Doubt, Paragraph, Table
from vagus.toolbox.documents.grid import is_figure, is_quantity, layout_doubt
from vagus.toolbox.documents.pdf_tables import Placed

_MARGIN = 0.07  # of the page's height, where running heads stand
_MAX_FOOTER_BYTES = 200
_FURNITURE = re.compile(r"^\W*(page|第)?[\W\dof页共]*$|continued|cont'd|续表|[(（]续", re.I)
_GUESSED_HEADER = "the header is taken from the page before, but this may be a new table"
_OTHER_COLUMNS = "it may go on from the page before, whose table has other columns"


def link_tables(pages: Iterable[list[Placed]]) -> Iterator[Block]:
    """Yield the blocks of all pages. A table's later parts get its header and `continued`."""
    open_table: Table | None = None
    seen: set[str] = set()
    for page in pages:
        for position, each in enumerate(page):
            block = each.block
            if isinstance(block, Table):
                block = _link(open_table, block, each.has_header)
            if isinstance(block, Table) or not (
                each.box.bottom < _MARGIN or _FURNITURE.search(each.text) or _pattern(each) in seen
            ):
                open_table = None
            page[position] = replace(each, block=block)
            yield block
        open_table, seen = _last_table(page), set(map(_pattern, page))


def _pattern(placed: Placed) -> str:
    """Return what a running head or foot has in common from page to page."""
    return re.sub(r"\d+", "", placed.text) + f" {placed.box.top:.2f}"


def _last_table(page: list[Placed]) -> Table | None:
    """Return the table that ends the page, where only a footer follows it."""
    size = 0
    for each in reversed(page):
        if isinstance(each.block, Table):
            return each.block if size <= _MAX_FOOTER_BYTES else None
        if not isinstance(each.block, Doubt):
            size += len(each.text.encode()) * (each.box.top < 1 - 2 * _MARGIN)
    return None


def _link(earlier: Table | None, table: Table, has_header: bool) -> Block:
    first, doubts = table.rows[0], []
    if earlier and first == earlier.rows[0]:
        table = replace(table, continued=True)
    elif earlier and len(first) != len(earlier.rows[0]):
        doubts.append(_OTHER_COLUMNS if any(map(is_figure, first)) else "")
    elif earlier and (is_data := _is_data(first, earlier, has_header)) is not False:
        table = replace(table, rows=(earlier.rows[0], *table.rows), continued=True)
        doubts.append("" if is_data else _GUESSED_HEADER)
    if len(table.rows) == 1:
        return Paragraph(" ".join(filter(None, first)), table.page)
    return table.doubting(*doubts, layout_doubt(table.rows))


def _is_data(row: Sequence[str], earlier: Table, has_header: bool) -> bool | None:
    """Return whether a row is like the earlier table's data, or None if nothing tells."""
    under_figures = [
        (cell, any(map(is_quantity, column)))
        for cell, *column in zip(row, *earlier.rows[1:], strict=True)
        if cell and sum(map(is_figure, column)) * 2 > sum(map(bool, column))
    ]
    if any(is_quantity(cell) for cell, _ in under_figures):
        return True
    if has_header or any(has_quantities for _, has_quantities in under_figures):
        return False
    return None
