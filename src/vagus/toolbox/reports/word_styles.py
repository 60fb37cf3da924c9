"""An empty Word file whose page and styles look like the PDF's."""

from typing import Any

import docx
from docx.enum.text import WD_TAB_ALIGNMENT
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Cm, Pt, RGBColor

from vagus.toolbox.reports.document import ACCENT, FAINT, SHADE, Document

TABLE = "Report"
TEXT_WIDTH = Cm(16.6)

_HEADING_POINTS = (20, 13, 11.5, 10.5, 10.5, 10.5)
_TABLE_STYLE = f"""
<w:style {nsdecls("w")} w:type="table" w:customStyle="1" w:styleId="{TABLE}">
  <w:name w:val="{TABLE}"/>
  <w:pPr><w:spacing w:after="0" w:line="240" w:lineRule="auto"/></w:pPr>
  <w:tblPr>
    <w:tblStyleRowBandSize w:val="1"/>
    <w:tblBorders>
      <w:bottom w:val="single" w:sz="4" w:color="{FAINT[1:]}"/>
      <w:insideH w:val="single" w:sz="4" w:color="{FAINT[1:]}"/>
    </w:tblBorders>
    <w:tblCellMar>
      <w:top w:w="80" w:type="dxa"/><w:left w:w="120" w:type="dxa"/>
      <w:bottom w:w="80" w:type="dxa"/><w:right w:w="120" w:type="dxa"/>
    </w:tblCellMar>
  </w:tblPr>
  <w:tblStylePr w:type="firstRow">
    <w:rPr><w:b/><w:color w:val="FFFFFF"/></w:rPr>
    <w:tcPr><w:shd w:val="clear" w:fill="{ACCENT[1:]}"/></w:tcPr>
  </w:tblStylePr>
  <w:tblStylePr w:type="band2Horz">
    <w:tcPr><w:shd w:val="clear" w:fill="{SHADE[1:]}"/></w:tcPr>
  </w:tblStylePr>
</w:style>"""
_TITLE_RULE = f"""
<w:pBdr {nsdecls("w")}>
  <w:bottom w:val="single" w:sz="10" w:space="6" w:color="{ACCENT[1:]}"/>
</w:pBdr>"""


def empty_file(document: Document) -> Any:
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
        _set_font(heading, points, ACCENT)
        heading.paragraph_format.space_before = Pt(14)
        heading.paragraph_format.space_after = Pt(points / 2)
    styles["Heading 1"].element.pPr.spacing.addprevious(parse_xml(_TITLE_RULE))
    styles["Quote"].paragraph_format.left_indent = Cm(0.6)
    footer = styles["Footer"]
    _set_font(footer, 8, "#6e6e6e")
    footer.paragraph_format.tab_stops.clear_all()
    footer.paragraph_format.tab_stops.add_tab_stop(TEXT_WIDTH, WD_TAB_ALIGNMENT.RIGHT)


def _set_font(style: Any, points: float, color: str | None = None) -> None:
    style.font.size = Pt(points)
    if color:
        style.font.color.rgb = RGBColor.from_string(color[1:])
    names = style.element.rPr.get_or_add_rFonts()
    names.attrib.clear()  # the theme's fonts would win over these
    names.set(qn("w:eastAsia"), "Microsoft YaHei")
    style.font.name = "Arial"
