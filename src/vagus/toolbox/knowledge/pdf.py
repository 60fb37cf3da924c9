"""A PDF's pages as Markdown. Only a page with ruled lines or pictures takes a slower reader."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from vagus.toolbox.knowledge.chunks import Page
from vagus.toolbox.knowledge.ocr import read_picture

MAX_PAGES = 5000
_LEAST_TEXT = 50  # a scan may carry a stamped page number, and no more
_RULES_OF_A_TABLE = range(1, 5000)  # more paths than this are a drawing
_SCAN_PIXELS = 2000


def read_pdf(path: Path) -> Iterator[Page]:
    import pypdfium2

    with closing(pypdfium2.PdfDocument(path)) as document:
        if len(document) > MAX_PAGES:
            raise ValueError(f"it has over {MAX_PAGES} pages")
        ruled = _Ruled(path)
        with closing(ruled):
            for number, page in enumerate(document, start=1):
                with closing(page):
                    yield Page(number, _read_page(page, number, ruled))


def _read_page(page: Any, number: int, ruled: "_Ruled") -> str:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE, FPDF_PAGEOBJ_PATH

    # PDFium marks with U+FFFE the hyphen of a word that is broken over two lines.
    text: str = page.get_textpage().get_text_range().replace("\ufffe", "")
    pictures = list(page.get_objects([FPDF_PAGEOBJ_IMAGE]))
    paths = sum(1 for _ in page.get_objects([FPDF_PAGEOBJ_PATH]))
    if len(text.strip()) < _LEAST_TEXT and (pictures or (paths and not text.strip())):
        scan = page.render(scale=_SCAN_PIXELS / max(page.get_size())).to_pil()
        return read_picture(scan) or text
    if paths in _RULES_OF_A_TABLE:
        text = ruled.with_tables(number) or text
    in_pictures = [
        read_picture(picture.get_bitmap().to_pil())
        for picture in pictures
        if not _lies_under_text(picture, page)
    ]
    return "\n\n".join([text, *in_pictures])


def _lies_under_text(picture: Any, page: Any) -> bool:
    """True of a scan that has been through OCR already."""
    return len(page.get_textpage().get_text_bounded(*picture.get_bounds())) > _LEAST_TEXT


class _Ruled:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._document: Any = None

    def with_tables(self, number: int) -> str | None:
        """The page from top to bottom with its tables as Markdown, if it has any."""
        import pdfplumber

        self._document = self._document or pdfplumber.open(self._path)
        with closing(self._document.pages[number - 1]) as page:
            blocks, rest = [], page
            for table in page.find_tables():
                rows = table.extract(x_tolerance=2)
                if len(rows) > 1 and len(rows[0]) > 1 and any(map(any, rows)):
                    blocks.append((table.bbox[1], f"\n{_markdown(rows)}\n"))
                    rest = rest.outside_bbox(table.bbox, strict=False)
            if not blocks:
                return None
            lines = rest.extract_text_lines(x_tolerance=2, use_text_flow=True)
            blocks += [(line["top"], line["text"]) for line in lines]
            return "\n".join(text for _, text in sorted(blocks, key=lambda block: block[0]))

    def close(self) -> None:
        if self._document:
            self._document.close()


def _markdown(rows: list[list[str | None]]) -> str:
    cells = [[" ".join((cell or "").split()).replace("|", "\\|") for cell in row] for row in rows]
    cells.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)
