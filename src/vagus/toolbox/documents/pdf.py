"""Reads a PDF as Markdown. Only pages with ruled lines or pictures need the slower readers."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from vagus.toolbox.documents.blocks import Block
from vagus.toolbox.documents.markdown import parse_markdown
from vagus.toolbox.documents.ocr import read_picture
from vagus.toolbox.documents.pdf_tables import TableExtractor

MAX_PAGES = 5000
_MIN_TEXT_CHARACTERS = 50  # a scan may carry a stamped page number, and no more
_TABLE_PATH_COUNTS = range(1, 5000)  # more paths than this are a drawing
_SCAN_PIXELS = 2000


def read_pdf(path: Path) -> Iterator[Block]:
    """Yield each page's text, with tables as Markdown and with OCR for scans and pictures."""
    import pypdfium2

    with closing(pypdfium2.PdfDocument(path)) as document:
        if len(document) > MAX_PAGES:
            raise ValueError(f"it has over {MAX_PAGES} pages")
        with closing(TableExtractor(path)) as tables:
            for number, page in enumerate(document, start=1):
                with closing(page):
                    yield from parse_markdown(_read_page(page, number, tables), number)


def _read_page(page: Any, number: int, tables: TableExtractor) -> str:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE, FPDF_PAGEOBJ_PATH

    # PDFium marks with U+FFFE the hyphen of a word that is broken over two lines.
    text: str = page.get_textpage().get_text_range().replace("\ufffe", "")
    pictures = list(page.get_objects([FPDF_PAGEOBJ_IMAGE]))
    paths = sum(1 for _ in page.get_objects([FPDF_PAGEOBJ_PATH]))
    if len(text.strip()) < _MIN_TEXT_CHARACTERS and (pictures or (paths and not text.strip())):
        scan = page.render(scale=_SCAN_PIXELS / max(page.get_size())).to_pil()
        return read_picture(scan) or text
    if paths in _TABLE_PATH_COUNTS:
        text = tables.page_with_tables(number) or text
    in_pictures = [
        read_picture(picture.get_bitmap().to_pil())
        for picture in pictures
        if not _lies_under_text(picture, page)
    ]
    return "\n\n".join([text, *in_pictures])


def _lies_under_text(picture: Any, page: Any) -> bool:
    """Return whether text covers the picture, as in a scan that has been through OCR already."""
    return len(page.get_textpage().get_text_bounded(*picture.get_bounds())) > _MIN_TEXT_CHARACTERS
