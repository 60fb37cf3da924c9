"""A `Document` as a Word file, in Word's own styles so that it is easy to edit."""

import io
from collections.abc import Sequence
from typing import Any

import docx
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Cm, RGBColor

from vagus.toolbox.reports import document as parts
from vagus.toolbox.reports.document import ACCENT, Block, Document, Span

_PICTURE_WIDTH, _PICTURE_HEIGHT = Cm(16.5), Cm(17)


def render(document: Document) -> bytes:
    file = docx.Document()
    properties, page = file.core_properties, file.sections[0]
    properties.title, properties.author, properties.comments = document.title[:255], "", ""
    page.page_width, page.page_height = Cm(21), Cm(29.7)
    page.left_margin = page.right_margin = Cm(2.2)
    normal: Any = file.styles["Normal"]
    normal.font.name = "Calibri"
    normal.element.rPr.rFonts.set(qn("w:eastAsia"), "Microsoft YaHei")
    _Body(file).add(document.blocks)
    content = io.BytesIO()
    file.save(content)
    return content.getvalue()


class _Body:
    """Adds before a last paragraph, since each append would search the whole file for its end."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._end = file.add_paragraph()

    def add(self, blocks: Sequence[Block], style: str | None = None, depth: int = 0) -> None:
        for block in blocks:
            match block:
                case parts.Heading(level, spans):
                    self._paragraph(spans, f"Heading {level}")
                case parts.Paragraph(spans):
                    self._paragraph(spans, style)
                case parts.Code(text):
                    self._paragraph([Span(text, code=True)], style)
                case parts.Quote(inner):
                    self.add(inner, "Quote", depth)
                case parts.Items():
                    self._items(block, depth)
                case parts.Table():
                    self._table(block)
                case parts.Picture():
                    self._picture(block)
                case parts.Rule():
                    self._paragraph([Span("* * *")]).alignment = WD_ALIGN_PARAGRAPH.CENTER

    def _paragraph(self, spans: Sequence[Span], style: str | None = None) -> Any:
        paragraph = self._end.insert_paragraph_before()
        if style:
            paragraph._p.style = style.replace(" ", "")  # its id: a search by name is slow
        _write(paragraph, spans)
        return paragraph

    def _items(self, items: parts.Items, depth: int) -> None:
        level = ("", " 2", " 3")[min(depth, 2)]
        for index, item in enumerate(items.items):
            spans = item[0].spans if item and isinstance(item[0], parts.Paragraph) else []
            if items.start is None:
                self._paragraph(spans, f"List Bullet{level}")
            else:  # Word's numbered style would count on from the list before
                self._paragraph([Span(f"{items.start + index}.\t"), *spans], f"List{level}")
            self.add(item[bool(spans) :], f"List Continue{level}", depth + 1)

    def _table(self, table: parts.Table) -> None:
        grid = self._file.add_table(len(table.rows), len(table.aligns), "Light List Accent 1")
        for line, row in zip(grid.rows, table.rows, strict=True):
            for cell, spans, align in zip(line.cells, row, table.aligns, strict=True):
                paragraph = cell.paragraphs[0]
                paragraph.alignment = WD_ALIGN_PARAGRAPH[align.upper()]
                _write(paragraph, spans)
        grid.rows[0]._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
        self._paragraph([])._p.addprevious(grid._tbl)

    def _picture(self, picture: parts.Picture) -> None:
        shape = self._paragraph([]).add_run().add_picture(io.BytesIO(picture.image.content))
        scale = min(1, _PICTURE_WIDTH / shape.width, _PICTURE_HEIGHT / shape.height)
        shape.width, shape.height = int(shape.width * scale), int(shape.height * scale)
        shape._inline.docPr.set("descr", picture.description)


def _write(paragraph: Any, spans: Sequence[Span]) -> None:
    for span in spans:
        run = paragraph.add_run(span.text)
        if span.bold:
            run.bold = True
        if span.italic:
            run.italic = True
        if span.struck:
            run.font.strike = True
        if span.code:
            run.font.name = "Consolas"
        if span.link:
            run.underline, run.font.color.rgb = True, RGBColor.from_string(ACCENT[1:])
            target = paragraph.part.relate_to(span.link, RELATIONSHIP_TYPE.HYPERLINK, True)
            link = OxmlElement("w:hyperlink", {qn("r:id"): target})
            run.element.addprevious(link)
            link.append(run.element)
