"""Splits Markdown into chunks along its structure.

Sizes are in UTF-8 bytes, which track token counts in any script.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

TARGET_CHUNK_BYTES = 1200  # short paragraphs are joined up to this
MAX_CHUNK_BYTES = 2400  # a longer paragraph or table is split
_HEADING_CHARACTERS = 120
_HEADING = re.compile(r"(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_TABLE_RULE = re.compile(r"[|: ]*-[-|: ]*")
_BREAKS = [re.compile(gap) for gap in (r"(?<=[.!?]\s)|(?<=[。！？；])", r"(?<=\n)", r"(?<=\s)", "")]


@dataclass(frozen=True)
class MarkdownPage:
    """One page or slide of a document. `number` is None in a format with no pages."""

    number: int | None
    markdown: str


@dataclass(frozen=True)
class Chunk:
    """The unit of text that is indexed and returned by a search."""

    page: int | None
    heading: str  # with those above it: "Leave > Sick leave"
    text: str


def chunk_pages(pages: Iterable[MarkdownPage]) -> Iterator[Chunk]:
    """Split pages into chunks, none of which crosses a page or a heading."""
    for page in pages:
        for heading, blocks in _sections(page.markdown):
            parts = [f"{part}\n\n" for block in blocks for part in _split_block(block)]
            for text in _pack(parts, TARGET_CHUNK_BYTES):
                if text.strip():
                    yield Chunk(page.number, heading, text.strip())


def split(text: str, max_bytes: int, level: int = 0) -> list[str]:
    """Split text into parts of about equal size: at sentences, or failing that lines, or words."""
    if _size(text) <= max_bytes:
        return [text]
    pieces = [
        part for piece in _BREAKS[level].split(text) for part in split(piece, max_bytes, level + 1)
    ]
    even_size = _size(text) / (_size(text) // max_bytes + 1)
    return list(_pack(pieces, min(even_size * 1.2, max_bytes)))


def _sections(markdown: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each section's heading path and its blocks."""
    path: dict[int, str] = {}
    blocks: list[str] = []
    for level, text in _blocks(markdown):
        if not level:
            blocks.append(text)
            continue
        if blocks or (path and level <= max(path)):  # a heading with nothing below is text too
            yield " > ".join(path.values()), blocks or [path[max(path)]]
        path = {above: name for above, name in path.items() if above < level}
        path[level] = text[:_HEADING_CHARACTERS]
        blocks = [text] if len(text) > _HEADING_CHARACTERS else []
    if blocks or path:
        yield " > ".join(path.values()), blocks or [path[max(path)]]


def _blocks(markdown: str) -> Iterator[tuple[int, str]]:
    """Yield headings with their level, and paragraphs, tables and fenced code with level 0."""
    lines: list[str] = []
    fence = ""
    for line in map(str.rstrip, markdown.splitlines()):
        if fence or line.lstrip().startswith(("```", "~~~")):
            mark = line.lstrip()[:3]
            fence = ("" if mark == fence else fence) if fence else mark
            lines.append(line)
        elif len(lines) == 1 and _UNDERLINE.fullmatch(line):
            yield 1 if line[0] == "=" else 2, lines.pop().strip()
        elif (heading := _HEADING.fullmatch(line)) or not line:
            if lines:
                yield 0, "\n".join(lines)
                lines = []
            if heading:
                yield len(heading[1]), heading[2]
        else:
            lines.append(line)
    if lines:
        yield 0, "\n".join(lines)


def _split_block(block: str) -> list[str]:
    """Split a block that is too long. Each part of a table repeats the table's header."""
    lines = block.splitlines(keepends=True)
    header = "".join(lines[:2])
    is_table = len(lines) > 2 and "|" in lines[1] and _TABLE_RULE.fullmatch(lines[1].strip())
    if not is_table or _size(header) > TARGET_CHUNK_BYTES:
        return split(block, MAX_CHUNK_BYTES)
    max_row_bytes = MAX_CHUNK_BYTES - _size(header)
    rows = [part for row in lines[2:] for part in split(row, max_row_bytes)]
    return [header + part for part in _pack(rows, min(max_row_bytes, TARGET_CHUNK_BYTES))]


def _pack(pieces: Iterable[str], max_bytes: float) -> Iterator[str]:
    """Join consecutive pieces for as long as they fit in `max_bytes`."""
    pack: list[str] = []
    size = 0
    for piece in pieces:
        if pack and size + _size(piece) > max_bytes:
            yield "".join(pack)
            pack, size = [], 0
        pack.append(piece)
        size += _size(piece)
    if pack:
        yield "".join(pack)


def _size(text: str) -> int:
    return len(text.encode())
