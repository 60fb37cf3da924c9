"""Reads a document of any supported format as pages of Markdown."""

import base64
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from vagus.toolbox.knowledge.chunks import MarkdownPage
from vagus.toolbox.knowledge.ocr import read_picture
from vagus.toolbox.knowledge.pdf import read_pdf
from vagus.toolbox.text import read_text

MAX_FILE_BYTES = 512 << 20
_SLIDE = re.compile(r"<!-- Slide number: (\d+) -->")
_PICTURE = re.compile(r"!\[([^\]\n]{0,1000})\]\(data:[^,)]{0,100},([\w+/=]*)[^)\n]{0,1000}\)")
_EMPTY_TABLE_HEADER = re.compile(r"^\|[ |]*\n(\|[-| ]*\n)(\|.*\n?)", re.MULTILINE)


class UnreadableDocument(Exception):
    """A file cannot be read as a document. The message says why."""


def read_pages(path: Path) -> Iterator[MarkdownPage]:
    """Yield a file's pages, using the reader for its suffix, or raise `UnreadableDocument`."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES >> 20} MiB")
        for page in READERS[path.suffix.lower()](path):
            text = page.markdown.replace("\0", "").encode(errors="replace").decode()
            yield MarkdownPage(page.number, text)
    except Exception as error:  # each format's library has errors of its own
        raise UnreadableDocument(
            str(error).strip().partition("\n")[0] or type(error).__name__
        ) from error


def _read_plain(path: Path) -> Iterator[MarkdownPage]:
    yield MarkdownPage(None, read_text(path).text)


def _read_html(path: Path) -> Iterator[MarkdownPage]:
    from markitdown.converters import HtmlConverter

    converted = HtmlConverter().convert_string(read_text(path).text, keep_data_uris=True)
    has_title = converted.title and not re.search("^# ", converted.markdown, re.MULTILINE)
    title = f"# {' '.join(str(converted.title).split())}\n\n" if has_title else ""
    yield MarkdownPage(None, title + _clean_markdown(converted.markdown))


def _read_word(path: Path) -> Iterator[MarkdownPage]:
    from markitdown import StreamInfo
    from markitdown.converters import DocxConverter

    converted = DocxConverter().convert(_open_office_zip(path), StreamInfo(), keep_data_uris=True)
    yield MarkdownPage(None, _clean_markdown(converted.markdown))


def _read_slides(path: Path) -> Iterator[MarkdownPage]:
    from markitdown import StreamInfo
    from markitdown.converters import PptxConverter

    converted = PptxConverter().convert(_open_office_zip(path), StreamInfo(), keep_data_uris=True)
    parts = _SLIDE.split(converted.markdown)
    for number, slide in zip(parts[1::2], parts[2::2], strict=True):
        yield MarkdownPage(int(number), _clean_markdown(slide))


def _read_image(path: Path) -> Iterator[MarkdownPage]:
    from PIL import Image, ImageOps, ImageSequence

    with Image.open(path) as image:
        frames = ImageSequence.Iterator(image) if image.format == "TIFF" else [image]
        for number, frame in enumerate(frames, start=1):
            yield MarkdownPage(number, read_picture(ImageOps.exif_transpose(frame)))


def _open_office_zip(path: Path) -> io.BytesIO:
    if not zipfile.is_zipfile(path):
        raise ValueError(f"it is damaged, locked with a password or not a {path.suffix} file")
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_FILE_BYTES:
            raise ValueError(f"it unpacks to over {MAX_FILE_BYTES >> 20} MiB")
    return io.BytesIO(path.read_bytes())


def _clean_markdown(markdown: str) -> str:
    """Replace pictures with their text, and make a headerless table's first row its header."""
    return _EMPTY_TABLE_HEADER.sub(r"\2\1", _PICTURE.sub(_picture_text, markdown) + "\n")


def _picture_text(match: re.Match[str]) -> str:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(match[2]))) as picture:
            return f"{match[1]}\n{read_picture(picture)}".strip()
    except (OSError, ValueError):  # a vector drawing
        return match[1]


READERS: dict[str, Callable[[Path], Iterable[MarkdownPage]]] = {
    ".pdf": read_pdf,
    ".docx": _read_word,
    ".pptx": _read_slides,
    **dict.fromkeys((".html", ".htm"), _read_html),
    **dict.fromkeys((".md", ".markdown", ".mdx", ".txt", ".text", ".rst"), _read_plain),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff"), _read_image),
}
