"""Reads a PowerPoint file. Each slide is a page, with its title as the heading."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from vagus.toolbox.documents.blocks import Block, Doubt, Heading, ListItem, Paragraph, PictureDoubt
from vagus.toolbox.documents.drawings import (
    LINKED_PICTURE,
    embedded_objects,
    parse_part,
    read_drawing,
)
from vagus.toolbox.documents.grid import Cell, table_blocks
from vagus.toolbox.documents.markdown import as_markdown, parse_text
from vagus.toolbox.documents.number_formats import format_number
from vagus.toolbox.documents.ocr import read_embedded_picture

_RELATED = ".//*[local-name()='blip' or local-name()='chart' or local-name()='relIds']"
_STYLES = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
    "ea1Ch": "chineseCounting",
}
_SHAPES = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


def read_slides(path: Path) -> Iterator[Block]:
    import pptx

    for number, slide in enumerate(pptx.Presentation(str(path)).slides, start=1):
        title = next((shape for shape in slide.placeholders if _is_title(shape)), None)
        text = " ".join(title.text.split()) if title is not None else ""
        yield Heading(text or f"Slide {number}", page=number)
        if slide.element.get("show") in ("0", "false"):
            yield Doubt(f"Slide {number} is hidden.", number)
        blocks = list(_shapes((shape for shape in slide.shapes if shape != title), number))
        yield from blocks
        yield from _left_out(slide, f"{text} {as_markdown(blocks)}", number)
        yield from embedded_objects(slide.element, number)
        for link in slide.part.rels.values():
            if link.reltype.endswith("/comments"):
                for comment in parse_part(link.target_part.blob).iter("{*}text", "{*}txBody"):
                    yield Paragraph(f"Comment: {''.join(comment.itertext()).strip()}", number)
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame):
            yield from parse_text(notes.text and f"Notes: {notes.text}", number)


def _is_title(placeholder: Any) -> bool:
    """Go by its type. The library takes any placeholder with no index for the title."""
    return bool(placeholder.element.xpath(".//p:ph[@type='title' or @type='ctrTitle']"))


def _left_out(slide: Any, read: str, number: int) -> Iterator[Block]:
    """Yield the slide's text that is in no shape which the library knows, as beside a formula."""
    known = "".join(read.replace("\\|", "|").split())
    lines = ([t.text or "" for t in line.iter("{*}t")] for line in slide.element.iter("{*}p"))
    lost = ("".join(runs) for runs in lines if any("".join(r.split()) not in known for r in runs))
    yield from parse_text("\n".join(dict.fromkeys(lost)), number)


def _shapes(shapes: Iterable[Any], number: int) -> Iterator[Block]:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if hasattr(shape, "shapes"):
            yield from _shapes(shape.shapes, number)
        elif shape.has_text_frame:
            yield from _text(shape.text_frame, number)
        elif getattr(shape, "has_table", False):
            yield from table_blocks(list(_cells(shape.table)), number)
        else:
            if description := " ".join(shape.element.xpath(".//p:cNvPr/@descr")).strip():
                yield Paragraph(f"Description of a picture: {description}", number)
            if shape.element.xpath(".//a:blip[@r:link and not(@r:embed)]"):
                yield PictureDoubt(LINKED_PICTURE, number)
            for reference in shape.element.xpath(f"{_RELATED}/@r:embed"):
                yield from read_embedded_picture(shape.part.related_part(reference).blob, number)
            for reference in shape.element.xpath(f"{_RELATED}/@r:id | {_RELATED}/@r:dm"):
                yield from read_drawing(shape.part.related_part(reference).blob, number)


def _text(frame: Any, number: int) -> Iterator[Block]:
    """Yield a shape's text, as a list if its paragraphs have numbers or come under others."""
    lines = [line for line in frame.paragraphs if line.text.strip()]
    markers = list(_markers(lines))
    is_nested = len({line.level for line in lines}) > 1
    if not is_nested and not any(markers):
        yield from parse_text(frame.text, number)
        return
    for line, marker in zip(lines, markers, strict=True):
        text = " ".join(line.text.split())
        is_item = marker or is_nested
        yield (
            ListItem(text, marker or "-", line.level, number)
            if is_item
            else Paragraph(text, number)
        )


def _markers(lines: list[Any]) -> Iterator[str]:
    """Yield each paragraph's automatic number, or nothing (ECMA-376 part 1, 21.1.2.4.1)."""
    counts: dict[tuple[int, str, int], int] = {}  # by level, scheme and first number
    for line in lines:
        rule = line._p.find("{*}pPr/{*}buAutoNum")
        scheme = "" if rule is None else rule.get("type", "")
        start = 1 if rule is None else int(rule.get("startAt", 1))
        key = line.level, scheme, start
        count = counts.get(key, start - 1) + 1
        counts = {each: n for each, n in counts.items() if each[0] < line.level} | {key: count}
        style = next(
            (style for name, style in _STYLES.items() if scheme.startswith(name)), "decimal"
        )
        shape = next((shape for name, shape in _SHAPES.items() if scheme.endswith(name)), "{}.")
        yield shape.format(format_number(count, style)) if scheme else ""


def _cells(table: Any) -> Iterator[Cell]:
    for top, row in enumerate(table.rows):
        for left, cell in enumerate(row.cells):
            if not cell.is_spanned:
                rows = range(top, top + cell.span_height)
                yield Cell(cell.text, rows, range(left, left + cell.span_width))
