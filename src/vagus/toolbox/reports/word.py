"""Renders a `Document` as a Word file, in Word's own styles so that it is easy to edit."""

import io
from collections.abc import Sequence
from typing import Any

import docx
from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_TAB_ALIGNMENT
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Cm, Pt, RGBColor
from mcp.server.mcpserver.exceptions import ToolError

from vagus.toolbox.reports import document as parts
from vagus.toolbox.reports.document import (
    ACCENT_COLOR,
    RULE_COLOR,
    SHADE_COLOR,
    Block,
    Document,
    Span,
)

_TABLE_STYLE_ID = "Report"
_TEXT_WIDTH = Cm(16.6)

_HEADING_POINTS = (20, 13, 11.5, 10.5, 10.5, 10.5)
_TABLE_STYLE = f"""
<w:style {nsdecls("w")} w:type="table" w:customStyle="1" w:styleId="{_TABLE_STYLE_ID}">
  <w:name w:val="{_TABLE_STYLE_ID}"/>
  <w:pPr><w:spacing w:after="0" w:line="240" w:lineRule="auto"/></w:pPr>
  <w:tblPr>
    <w:tblStyleRowBandSize w:val="1"/>
    <w:tblBorders>
      <w:bottom w:val="single" w:sz="4" w:color="{RULE_COLOR[1:]}"/>
      <w:insideH w:val="single" w:sz="4" w:color="{RULE_COLOR[1:]}"/>
    </w:tblBorders>
    <w:tblCellMar>
      <w:top w:w="80" w:type="dxa"/><w:left w:w="120" w:type="dxa"/>
      <w:bottom w:w="80" w:type="dxa"/><w:right w:w="120" w:type="dxa"/>
    </w:tblCellMar>
  </w:tblPr>
  <w:tblStylePr w:type="firstRow">
    <w:rPr><w:b/><w:color w:val="FFFFFF"/></w:rPr>
    <w:tcPr><w:shd w:val="clear" w:fill="{ACCENT_COLOR[1:]}"/></w:tcPr>
  </w:tblStylePr>
  <w:tblStylePr w:type="band2Horz">
    <w:tcPr><w:shd w:val="clear" w:fill="{SHADE_COLOR[1:]}"/></w:tcPr>
  </w:tblStylePr>
</w:style>"""
_TITLE_RULE = f"""
<w:pBdr {nsdecls("w")}>
  <w:bottom w:val="single" w:sz="10" w:space="6" w:color="{ACCENT_COLOR[1:]}"/>
</w:pBdr>"""
_MAX_PICTURE_HEIGHT = Cm(17)


def render(document: Document) -> bytes:
    file = _new_docx(document)
    _BodyWriter(file).add(document.blocks)
    content = io.BytesIO()
    file.save(content)
    return content.getvalue()


def _new_docx(document: Document) -> Any:
    """Create an empty A4 file with the report's styles, title and footer."""
    file: Any = docx.Document()
    properties, page = file.core_properties, file.sections[0]
    properties.title, properties.author, properties.comments = document.title[:255], "", ""
    page.page_width, page.page_height = Cm(21), Cm(29.7)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Cm(2.2)
    _set_styles(file.styles)
    footer = page.footer.paragraphs[0]
    footer.text = f"{document.title[:80]}\t"
    number = OxmlElement("w:fldSimple", {qn("w:instr"): "PAGE"})
    number.append(footer.add_run("1").element)
    footer._p.append(number)
    return file


def _set_styles(styles: Any) -> None:
    styles.element.append(parse_xml(_TABLE_STYLE))
    _set_font(styles["Normal"], 10.5)
    styles["Normal"].element.rPr.append(OxmlElement("w:lang", {qn("w:eastAsia"): "zh-CN"}))
    for level, points in enumerate(_HEADING_POINTS, start=1):
        heading = styles[f"Heading {level}"]
        _set_font(heading, points, ACCENT_COLOR)
        heading.paragraph_format.space_before = Pt(14)
        heading.paragraph_format.space_after = Pt(points / 2)
    styles["Heading 1"].element.pPr.spacing.addprevious(parse_xml(_TITLE_RULE))
    styles["Quote"].paragraph_format.left_indent = Cm(0.6)
    footer = styles["Footer"]
    _set_font(footer, 8, "#6e6e6e")
    footer.paragraph_format.tab_stops.clear_all()
    footer.paragraph_format.tab_stops.add_tab_stop(_TEXT_WIDTH, WD_TAB_ALIGNMENT.RIGHT)


def _set_font(style: Any, points: float, color: str | None = None) -> None:
    style.font.size = Pt(points)
    if color:
        style.font.color.rgb = RGBColor.from_string(color[1:])
    names = style.element.rPr.get_or_add_rFonts()
    names.attrib.clear()  # the theme's fonts would win over these
    names.set(qn("w:eastAsia"), "Microsoft YaHei")
    style.font.name = "Arial"


class _BodyWriter:
    """Adds blocks to a Word file.

    It inserts them before a final empty paragraph, since each append would search the whole file
    for its end.
    """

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
                case parts.ListBlock():
                    self._items(block, depth)
                case parts.TableBlock():
                    self._table(block)
                case parts.Picture():
                    self._picture(block)
                case parts.Rule():
                    self._paragraph([Span("* * *")]).alignment = WD_ALIGN_PARAGRAPH.CENTER

    def _paragraph(self, spans: Sequence[Span], style: str | None = None) -> Any:
        paragraph = self._end.insert_paragraph_before()
        if style:
            paragraph._p.style = style.replace(" ", "")  # its id: a search by name is slow
        _add_runs(paragraph, spans)
        return paragraph

    def _items(self, items: parts.ListBlock, depth: int) -> None:
        level = ("", " 2", " 3")[min(depth, 2)]
        for index, item in enumerate(items.items):
            spans = item[0].spans if item and isinstance(item[0], parts.Paragraph) else []
            if items.start is None:
                self._paragraph(spans, f"List Bullet{level}")
            else:  # Word's numbered style would count on from the list before
                self._paragraph([Span(f"{items.start + index}.\t"), *spans], f"List{level}")
            self.add(item[bool(spans) :], f"List Continue{level}", depth + 1)

    def _table(self, table: parts.TableBlock) -> None:
        grid = self._file.add_table(len(table.rows), len(table.aligns), _TABLE_STYLE_ID)
        for line, row in zip(grid.rows, table.rows, strict=True):
            for cell, spans, align in zip(line.cells, row, table.aligns, strict=True):
                paragraph = cell.paragraphs[0]
                paragraph.alignment = WD_ALIGN_PARAGRAPH[align.upper()]
                _add_runs(paragraph, spans)
        grid.rows[0]._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
        gap = self._paragraph([])
        gap.paragraph_format.space_after = 0
        gap._p.addprevious(grid._tbl)

    def _picture(self, picture: parts.Picture) -> None:
        paragraph = self._paragraph([])
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
        try:
            shape = paragraph.add_run().add_picture(io.BytesIO(picture.image.content))
        except Exception:  # the errors of python-docx's image readers share no other base
            raise ToolError(
                f"Word cannot take the image {picture.description!r}. Save it again as a PNG."
            ) from None
        scale = min(1, _TEXT_WIDTH / shape.width, _MAX_PICTURE_HEIGHT / shape.height)
        shape.width, shape.height = int(shape.width * scale), int(shape.height * scale)
        shape._inline.attrib.update({"distL": "0", "distR": "0"})  # or LibreOffice adds margins
        shape._inline.docPr.set("descr", picture.description)


def _add_runs(paragraph: Any, spans: Sequence[Span]) -> None:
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
            run.underline, run.font.color.rgb = True, RGBColor.from_string(ACCENT_COLOR[1:])
            target = paragraph.part.relate_to(span.link, RELATIONSHIP_TYPE.HYPERLINK, True)
            link = OxmlElement("w:hyperlink", {qn("r:id"): target})
            run.element.addprevious(link)
            link.append(run.element)
