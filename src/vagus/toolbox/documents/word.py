"""Reads a Word file from its XML: what the page shows, with tracked changes accepted."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from vagus.toolbox.documents.blocks import (
    SUPERSCRIPTS,
    Block,
    Doubt,
    Heading,
    ListItem,
    Paragraph,
    PictureDoubt,
)
from vagus.toolbox.documents.drawings import (
    LINKED_PICTURE,
    embedded_objects,
    parse_part,
    read_drawing,
)
from vagus.toolbox.documents.grid import Cell, cell_text, table_blocks
from vagus.toolbox.documents.markdown import as_cell_text
from vagus.toolbox.documents.ocr import read_embedded_picture
from vagus.toolbox.documents.word_numbering import (
    Numbering,
    attribute,
    by_attribute,
    child,
    is_on,
    value,
)
from vagus.toolbox.documents.word_pages import find_pages

_UNSEEN = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "instrText", "rt"}
_NOT_TEXT = [f"{{*}}{tag}" for tag in ("del", "moveFrom", "rt", "oMath", "Fallback")]
_QUOTED_CHARACTERS = 100
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_TICKS = {"F0FE": "☒", "F0FD": "☒", "F052": "☒", "F053": "☒", "F054": "☒", "F0FC": "✓"}
_BOXES = dict.fromkeys(("F0A8", "F06F", "F0A3", "F071", "F072"), "☐")
_SYMBOL_FONT = dict(
    zip(
        b"abgdelmpqstwDSW\xa3\xb3\xb1\xb4\xb0\xb9\xbb\xae\xb7-",
        "αβγδελμπθστωΔΣΩ≤≥±×°≠≈→•−",
        strict=True,
    )
)
_RELATED = {"blip": "embed", "imagedata": "id", "chart": "id", "relIds": "dm"}


def read_word(path: Path) -> Iterator[Block]:
    """Yield each page header and footer once, and then the body."""
    with ZipFile(path) as archive:
        yield from _Document(archive).blocks()


class _Part:
    """One XML file in the archive, with the files that it refers to."""

    def __init__(self, archive: ZipFile, name: str) -> None:
        self._archive = archive
        self._names = {each.lower(): each for each in archive.namelist()}
        self.root: Any = parse_part(archive.read(name)) if name else None
        self._targets: dict[str | None, str] = {}  # by id, and by kind
        self.links: dict[str | None, str] = {}
        folder, file = posixpath.split(name)
        listing = self._names.get(posixpath.join(folder, "_rels", f"{file}.rels").lower())
        for each in parse_part(archive.read(listing)) if listing else ():
            target = posixpath.normpath(posixpath.join("/", folder, each.get("Target")))
            if each.get("TargetMode") == "External":
                self.links[each.get("Id")] = each.get("Target")
            elif found := self._names.get(target.lstrip("/").lower()):
                kind = posixpath.basename(each.get("Type"))
                self._targets[each.get("Id")] = self._targets[kind] = found

    def part(self, id_or_kind: str | None) -> "_Part":
        """Return a related part. If there is none, its root is None."""
        return _Part(self._archive, self._targets.get(id_or_kind, ""))

    def content(self, relation: str | None) -> bytes:
        return self._archive.read(self._targets[relation]) if relation in self._targets else b""


class _Document:
    def __init__(self, archive: ZipFile) -> None:
        package = _Part(archive, "")
        self._main = main = package.part("officeDocument")
        if child(main.root, "body") is None:
            raise ValueError("it is not a Word document")
        self._numbering = Numbering(main.part("styles").root, main.part("numbering").root)
        self._notes = {
            (kind, key): (note, part)
            for kind in ("footnote", "endnote", "comment")
            for part in [main.part(f"{kind}s")]
            for key, note in by_attribute(part.root, kind, "id").items()
        }
        self._note_count = 0
        self._read: set[Any] = set()  # the elements of text
        self._pages = find_pages(child(main.root, "body"), package.part("extended-properties").root)

    def blocks(self) -> Iterator[Block]:
        references = self._main.root.iter("{*}headerReference", "{*}footerReference")
        relations = dict.fromkeys(attribute(each, "id") for each in references)
        parts = list(map(self._main.part, relations))
        page_numbers = {number for part in parts for number in _page_numbers(part.root)}
        margins = (block for part in parts for block in self._blocks(part.root, part))
        for block in dict.fromkeys(margins):
            if isinstance(block, Paragraph) and block.text in page_numbers:
                continue  # what the field showed on one page, when it was last drawn
            yield Paragraph(block.text) if isinstance(block, Heading) else block
        yield from self._blocks(child(self._main.root, "body"), self._main)
        yield from self._doubts()

    def _doubts(self) -> Iterator[Doubt]:
        """Yield what the body holds that was not read, or that another view of it would show."""
        root = self._main.root
        if any(map(_has_text, root.iter("{*}ins", "{*}del", "{*}moveFrom", "{*}moveTo"))):
            yield Doubt("The file has tracked changes, which are read as if all were accepted.")
        if unread := [text for text in _texts(root) if text not in self._read]:
            sample = " ".join("".join(text.text for text in unread).split())[:_QUOTED_CHARACTERS]
            yield Doubt(f'Text that Word may not show was left out, beginning: "{sample}"')
        yield from embedded_objects(root)

    def _blocks(self, parent: Any, part: _Part) -> Iterator[Block]:
        for element in _descend(parent, "p", "tbl", "altChunk"):
            if _tag(element) == "p":
                page = self._pages.get(element)
                yield from (replace(each, page=page) for each in self._paragraph(element, part))
            elif _tag(element) == "tbl":
                inner: list[Block] = []
                cells = self._cells(element, part, inner)
                yield from table_blocks(cells, cells[0].page if cells else None)
                yield from inner
            else:
                yield Doubt("A part in another format was not read. Save the file again in Word.")

    def _paragraph(self, paragraph: Any, part: _Part) -> Iterator[Block]:
        """Yield a paragraph, followed by its notes, text boxes and pictures."""
        attached: list[Block] = []
        text = "".join(self._inline(paragraph, part, attached)).replace("~~~~", "").strip()
        if text or not is_on(paragraph, "pPr/rPr/del"):
            marker, depth = self._numbering.count(paragraph)
            if text and (level := self._numbering.heading_level(paragraph)):
                yield Heading(" ".join(f"{marker} {text}".split()), level)
            elif marker and (text or marker != "-"):
                yield ListItem(text, marker, depth)
            elif text:
                yield Paragraph(text)
        yield from attached

    def _inline(self, parent: Any, part: _Part, attached: list[Block]) -> Iterator[str]:
        for element in _visible(parent):
            tag = _tag(element)
            if tag == "t":
                self._read.add(element)
                yield element.text or ""
            elif tag == "r":
                yield _formatted(element, "".join(self._inline(element, part, attached)))
            elif tag in _CHARACTERS:
                yield _CHARACTERS[tag]
            elif tag == "sym":
                yield _symbol(element)
            elif tag == "ffData":
                yield _form_field(element)
            elif tag == "oMath":
                yield _formula(element)
            elif tag == "txbxContent":
                yield self._text_box(element, part, attached)
            elif tag in ("footnoteReference", "endnoteReference", "commentReference"):
                yield self._note(tag.removesuffix("Reference"), element, attached)
            elif tag == "docPr" and (description := element.get("descr", "").strip()):
                attached.append(Paragraph(f"Description of a picture: {description}"))
            elif tag in _RELATED and (content := part.content(attribute(element, _RELATED[tag]))):
                is_picture = tag in ("blip", "imagedata")
                attached += (read_embedded_picture if is_picture else read_drawing)(content)
            elif tag == "blip":
                attached.append(PictureDoubt(LINKED_PICTURE))
            else:
                yield (text := "".join(self._inline(element, part, attached)))
                link = part.links.get(attribute(element, "id")) if tag == "hyperlink" else None
                if link and (anchor := attribute(element, "anchor")):
                    link += f"#{anchor}"
                if link and text.strip() and text.strip() not in link:
                    yield f" ({link})"

    def _text_box(self, box: Any, part: _Part, attached: list[Block]) -> str:
        """Return the text of a box that stands within its line. Attach any other box."""
        blocks = list(self._blocks(box, part))
        frame = next(box.iterancestors("{*}inline", "{*}anchor"), None)
        is_in_line = frame is not None and _tag(frame) == "inline"
        if is_in_line and [type(block) for block in blocks] == [Paragraph]:
            return f"[Text box: {as_cell_text(blocks)}]"
        attached += blocks
        return ""

    def _note(self, kind: str, reference: Any, attached: list[Block]) -> str:
        """Attach a note's text, and return the mark that stands for it in the paragraph."""
        if not (found := self._notes.pop((kind, attribute(reference, "id")), None)):
            return ""
        text = as_cell_text(self._blocks(*found))
        if kind == "comment":
            attached.append(Paragraph(f"Comment: {text}"))
            return ""
        self._note_count += 1
        attached.append(Paragraph(f"[^{self._note_count}]: {text}"))
        return f"[^{self._note_count}]"

    def _cells(self, table: Any, part: _Part, inner: list[Block]) -> list[Cell]:
        cells: list[Cell] = []
        latest: dict[int, int] = {}  # for each column, the position in `cells` of its last cell
        rows = (row for row in _descend(table, "tr") if not is_on(row, "trPr/del"))
        for top, row in enumerate(rows):
            left = int(value(row, "trPr/gridBefore") or 0)
            for cell in _descend(row, "tc"):
                columns = range(left, left + max(1, int(value(cell, "tcPr/gridSpan") or 1)))
                if _is_merged(cell, "vMerge") and left in latest:
                    above = cells[latest[left]]
                    cells[latest[left]] = replace(above, rows=range(above.rows.start, top + 1))
                elif _is_merged(cell, "hMerge") and cells and cells[-1].columns.stop == left:
                    wider = range(cells[-1].columns.start, columns.stop)
                    cells[-1] = replace(cells[-1], columns=wider)
                else:
                    latest[left] = len(cells)
                    text = cell_text(self._blocks(cell, part), inner)
                    cells.append(Cell(text, range(top, top + 1), columns, self._pages.get(row)))
                left = columns.stop
        return cells


def _tag(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _visible(parent: Any) -> Iterator[Any]:
    """Yield the children that show. Of a drawing's several encodings, that is the first."""
    children = list(parent) if parent is not None else []
    for element in children[:1] if children and _tag(parent) == "AlternateContent" else children:
        if _tag(element) not in _UNSEEN and not is_on(element, "rPr/vanish"):
            yield element


def _descend(parent: Any, *tags: str) -> Iterator[Any]:
    """Yield the outermost elements with these tags, through wrappers such as content controls."""
    for element in _visible(parent):
        yield from [element] if _tag(element) in tags else _descend(element, *tags)


def _texts(parent: Any) -> Iterator[Any]:
    """Yield every element of text, apart from deleted ones, formulas and second encodings."""
    for text in parent.iter("{*}t"):
        if (text.text or "").strip() and next(text.iterancestors(*_NOT_TEXT), None) is None:
            yield text


def _page_numbers(margin: Any) -> Iterator[str]:
    """Yield the text of each paragraph in a header or footer that is a page's number alone."""
    for paragraph in margin.iter("{*}p") if margin is not None else ():
        codes = [each.text for each in paragraph.iter("{*}instrText")]
        codes += (attribute(each, "instr") for each in paragraph.iter("{*}fldSimple"))
        text = "".join(each.text for each in _texts(paragraph)).strip()
        if text.isdecimal() and any((code or "").split()[:1] == ["PAGE"] for code in codes):
            yield text


def _has_text(element: Any) -> bool:
    return any(text.strip() for text in element.itertext())


def _is_merged(cell: Any, direction: str) -> bool:
    path = f"tcPr/{direction}"
    return child(cell, path) is not None and value(cell, path) != "restart"


def _formatted(run: Any, text: str) -> str:
    """Mark the formats that change a text's meaning: 10 to the 3rd is not 103."""
    if value(run, "rPr/vertAlign") == "superscript" and re.fullmatch(r"[-−+]?\d+", text):
        text = text.translate(SUPERSCRIPTS)
    is_struck = is_on(run, "rPr/strike") or is_on(run, "rPr/dstrike")
    return f"~~{text}~~" if is_struck and text else text


def _symbol(element: Any) -> str:
    code = (attribute(element, "char") or "FFFD").upper()
    if attribute(element, "font") == "Symbol":
        return _SYMBOL_FONT.get(int(code, 16) & 0xFF, "\ufffd")
    return (_TICKS | _BOXES).get(code.replace("00", "F0", 1) if code < "01" else code, "\ufffd")


def _form_field(data: Any) -> str:
    """Return what a check box or drop-down field shows. Other fields store their text."""
    if (box := child(data, "checkBox")) is not None:
        state = "checked" if child(box, "checked") is not None else "default"
        return "☒" if is_on(box, state) else "☐"
    entries = [attribute(entry, "val") or "" for entry in data.iter("{*}listEntry")]
    chosen = int(value(data, "ddList/result") or value(data, "ddList/default") or 0)
    return "".join(entries[chosen : chosen + 1])


def _formula(element: Any) -> str:
    from markitdown.converter_utils.docx.math.omml import oMath2Latex

    try:
        return f"${oMath2Latex(element).latex}$"
    except (NotImplementedError, KeyError, AttributeError, TypeError):
        return f"[formula, with its layout lost: {' '.join(element.itertext())}]"
