"""Reads HTML as blocks."""

import base64
import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from vagus.toolbox.documents.blocks import Block, Heading, ListItem, Paragraph
from vagus.toolbox.documents.grid import MAX_CELLS, Cell, cell_text, table_blocks
from vagus.toolbox.documents.markdown import as_cell_text
from vagus.toolbox.documents.ocr import read_embedded_picture

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_UNSEEN = ("script", "style", "template", "head", "title")
_CONTAINERS = re.compile(
    "p|div|section|article|aside|main|nav|header|footer|blockquote|figure|figcaption|form|"
    "fieldset|details|summary|address|center|dl|dt|dd|li|tr|td|th|caption|hr"
)
_MARKS = {"sup": ("^", ""), "s": ("~~", "~~"), "del": ("~~", "~~"), "strike": ("~~", "~~")}
_MAX_SPAN = 1000


def parse_html(html: str) -> Iterator[Block]:
    """Yield a page's blocks. Its title is the top heading, unless it has an `h1`."""
    from bs4 import BeautifulSoup

    page = BeautifulSoup(html, "lxml")
    if page.title and not page.h1 and (title := " ".join(page.title.get_text().split())):
        yield Heading(title)
    yield from _blocks(page)


def _blocks(parent: Any) -> Iterator[Block]:
    """Yield an element's blocks, joining the text between them into paragraphs."""
    pending: list[str] = []
    for part in [*_parts(parent), None]:
        if isinstance(part, str):
            pending.append(part)
            continue
        if text := re.sub(" *\n *", "\n", re.sub(" +", " ", "".join(pending))).strip():
            yield Paragraph(text)
        pending = []
        if part:
            yield part


def _parts(parent: Any) -> Iterator[Block | str | None]:
    """Yield blocks and inline text. None ends a paragraph."""
    from bs4 import NavigableString

    for node in parent.children:
        if type(node) is NavigableString:  # its subclasses are comments and declarations
            yield re.sub(r"\s+", " ", node)
        elif node.name is None or node.name in _UNSEEN:
            continue
        elif node.name in _HEADINGS:
            if text := " ".join(as_cell_text(_blocks(node)).split()):
                yield Heading(text, int(node.name[1]))
        elif node.name == "br":
            yield "\n"
        elif node.name == "pre":
            yield Paragraph(f"```\n{node.get_text().strip(chr(10))}\n```")
        elif node.name in ("ul", "ol"):
            yield from _list(node)
        elif node.name == "table" and not _is_for_layout(node):
            yield from _table(node)
        elif node.name == "img":
            yield f" {node.get('alt', '')} "
            if data := re.fullmatch(r"data:[^,]*;base64,((?:[\w+/=]{4})*)", node.get("src", "")):
                yield from read_embedded_picture(base64.urlsafe_b64decode(data[1]))
        elif _CONTAINERS.fullmatch(node.name):
            yield from [None, *_parts(node), None]
        else:
            opening, closing = _MARKS.get(node.name, ("", ""))
            if node.name == "a" and re.match("https?:|mailto:", node.get("href", "")):
                closing = "" if node["href"] == node.get_text() else f" ({node['href']})"
            yield from [opening, *_parts(node), closing]


def _list(node: Any) -> Iterator[Block]:
    number, depth = _integer(node, "start", 1), len(node.find_parents(["ul", "ol"]))
    for item in node.find_all(recursive=False):
        if item.name in ("ul", "ol"):
            yield from _list(item)
            continue
        blocks, number = list(_blocks(item)), _integer(item, "value", number)
        if blocks and isinstance(first := blocks[0], Paragraph):
            blocks[0] = ListItem(first.text, f"{number}." if node.name == "ol" else "-", depth)
        yield from blocks
        number += 1


def _is_for_layout(table: Any) -> bool:
    """Return whether a table holds headings or tables, and has no header of its own."""
    return bool(table.find(["table", *_HEADINGS])) and not _own(table, "th")


def _own(table: Any, tag: str) -> list[Any]:
    return [each for each in table.find_all(tag) if each.find_parent("table") is table]


def _table(node: Any) -> Iterator[Block]:
    if node.caption:
        yield from _blocks(node.caption)
    cells: list[Cell] = []
    taken_until: dict[int, int] = {}  # for each column, the first row that is free
    rows = _own(node, "tr")
    inner: list[Block] = []
    for top, row in enumerate(rows):
        left = 0
        for cell in row.find_all(["td", "th"]):
            if cell.find_parent("tr") is not row:
                continue
            left = next(column for column in count(left) if taken_until.get(column, 0) <= top)
            bottom = min(top + (_integer(cell, "rowspan", 1) or len(rows)), len(rows))
            columns = range(left, left + min(_integer(cell, "colspan", 1) or 1, _MAX_SPAN))
            cells.append(Cell(cell_text(_blocks(cell), inner), range(top, bottom), columns))
            taken_until |= dict.fromkeys(columns, bottom)
            if columns.stop * len(rows) > MAX_CELLS:
                break  # `table_blocks` refuses it
    yield from table_blocks(cells)
    yield from inner


def _integer(node: Any, attribute: str, default: int) -> int:
    value = node.get(attribute, "").strip()
    return int(value) if value.isdecimal() else default
