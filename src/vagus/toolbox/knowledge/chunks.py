"""Markdown cut along its structure. Sizes are in UTF-8 bytes, which track tokens in any script."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

USUAL_BYTES = 1200  # short paragraphs are joined up to this
MOST_BYTES = 2400  # a longer paragraph or table is split
_HEADING_CHARACTERS = 120
_HEADING = re.compile(r"(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_TABLE_RULE = re.compile(r"[|: ]*-[-|: ]*")
_BREAKS = [re.compile(gap) for gap in (r"(?<=[.!?]\s)|(?<=[。！？；])", r"(?<=\n)", r"(?<=\s)", "")]


@dataclass(frozen=True)
class Page:
    number: int | None
    markdown: str


@dataclass(frozen=True)
class Chunk:
    page: int | None
    heading: str  # with those above it: "Leave > Sick leave"
    text: str


def chunks_of(pages: Iterable[Page]) -> Iterator[Chunk]:
    """No chunk crosses a page or a heading."""
    for page in pages:
        for heading, blocks in _sections(page.markdown):
            parts = [f"{part}\n\n" for block in blocks for part in _parts(block)]
            for text in _packed(parts, USUAL_BYTES):
                if text.strip():
                    yield Chunk(page.number, heading, text.strip())


def split(text: str, most_bytes: int, level: int = 0) -> list[str]:
    """Parts of about equal size, cut after sentences, or failing that lines, or words."""
    if _size(text) <= most_bytes:
        return [text]
    pieces = [
        part for piece in _BREAKS[level].split(text) for part in split(piece, most_bytes, level + 1)
    ]
    even = _size(text) / (_size(text) // most_bytes + 1)
    return list(_packed(pieces, min(even * 1.2, most_bytes)))


def _sections(markdown: str) -> Iterator[tuple[str, list[str]]]:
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
    """Headings with their level, and paragraphs, tables and fenced code with level 0."""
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


def _parts(block: str) -> list[str]:
    """Each part of a long table keeps the table's header."""
    lines = block.splitlines(keepends=True)
    header = "".join(lines[:2])
    is_table = len(lines) > 2 and "|" in lines[1] and _TABLE_RULE.fullmatch(lines[1].strip())
    if not is_table or _size(header) > USUAL_BYTES:
        return split(block, MOST_BYTES)
    room = MOST_BYTES - _size(header)
    rows = [part for row in lines[2:] for part in split(row, room)]
    return [header + part for part in _packed(rows, min(room, USUAL_BYTES))]


def _packed(pieces: Iterable[str], most_bytes: float) -> Iterator[str]:
    pack: list[str] = []
    size = 0
    for piece in pieces:
        if pack and size + _size(piece) > most_bytes:
            yield "".join(pack)
            pack, size = [], 0
        pack.append(piece)
        size += _size(piece)
    if pack:
        yield "".join(pack)


def _size(text: str) -> int:
    return len(text.encode())
