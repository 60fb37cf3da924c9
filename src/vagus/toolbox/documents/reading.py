"""Reads a document of any supported format as blocks."""

import base64
import io
import re
import threading
import zipfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from vagus.extras import install_command
from vagus.toolbox.documents.blocks import Block, Table
from vagus.toolbox.documents.markdown import parse_markdown, parse_text
from vagus.toolbox.documents.ocr import read_picture
from vagus.toolbox.documents.pdf import read_pdf
from vagus.toolbox.text import read_text

MAX_FILE_BYTES = 512 << 20
_LOCK = threading.Lock()  # PDFium serves one thread at a time
_SLIDE = re.compile(r"<!-- Slide number: (\d+) -->")
_PICTURE = re.compile(r"!\[([^\]\n]{0,1000})\]\(data:[^,)]{0,100},([\w+/=]*)[^)\n]{0,1000}\)")
_EMPTY_TABLE_HEADER = re.compile(r"^\|[ |]*\n(\|[-| ]*\n)(\|.*\n?)", re.MULTILINE)


class UnreadableDocument(Exception):
    """A file cannot be read as a document. The message says why."""


def read_document(path: Path, on_page: Callable[[int], None] = lambda _: None) -> list[Block]:
    """Return a file's blocks in reading order, or raise `UnreadableDocument`.

    `on_page` is told of each page that was read, and may raise to stop the work.
    """
    blocks: list[Block] = []
    with _LOCK, closing(_read_blocks(path)) as found:
        for block in found:
            if block.page and (not blocks or block.page != blocks[-1].page):
                on_page(block.page)
            blocks.append(block)
    return blocks


def _read_blocks(path: Path) -> Generator[Block]:
    try:
        if path.suffix.lower() not in _READERS:
            raise ValueError(f"these kinds can be read: {' '.join(SUFFIXES)}")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES >> 20} MiB")
        yield from map(_storable, _READERS[path.suffix.lower()](path))
    except ModuleNotFoundError as error:
        raise UnreadableDocument(
            f"{path.suffix} files need more libraries. Run: {install_command('knowledge')}"
        ) from error
    except Exception as error:  # each format's library has errors of its own
        raise UnreadableDocument(
            str(error).strip().partition("\n")[0] or type(error).__name__
        ) from error


def _storable(block: Block) -> Block:
    """Remove what databases and JSON refuse: NUL characters and lone surrogates."""

    def clean(text: str) -> str:
        return text.replace("\0", "").encode(errors="replace").decode()

    if isinstance(block, Table):
        return replace(block, rows=tuple(tuple(map(clean, row)) for row in block.rows))
    return replace(block, text=clean(block.text))


def _read_plain(path: Path) -> Iterator[Block]:
    return parse_text(read_text(path).text)


def _read_markdown(path: Path) -> Iterator[Block]:
    return parse_markdown(read_text(path).text)


def _read_html(path: Path) -> Iterator[Block]:
    from markitdown.converters import HtmlConverter

    converted = HtmlConverter().convert_string(read_text(path).text, keep_data_uris=True)
    has_title = converted.title and not re.search("^# ", converted.markdown, re.MULTILINE)
    title = f"# {' '.join(str(converted.title).split())}\n\n" if has_title else ""
    yield from parse_markdown(title + _clean_markdown(converted.markdown))


def _read_word(path: Path) -> Iterator[Block]:
    from markitdown import StreamInfo
    from markitdown.converters import DocxConverter

    converted = DocxConverter().convert(_open_office_zip(path), StreamInfo(), keep_data_uris=True)
    yield from parse_markdown(_clean_markdown(converted.markdown))


def _read_slides(path: Path) -> Iterator[Block]:
    from markitdown import StreamInfo
    from markitdown.converters import PptxConverter

    converted = PptxConverter().convert(_open_office_zip(path), StreamInfo(), keep_data_uris=True)
    parts = _SLIDE.split(converted.markdown)
    for number, slide in zip(parts[1::2], parts[2::2], strict=True):
        yield from parse_markdown(_clean_markdown(slide), int(number))


def _read_image(path: Path) -> Iterator[Block]:
    from PIL import Image, ImageOps, ImageSequence

    with Image.open(path) as image:
        frames = ImageSequence.Iterator(image) if image.format == "TIFF" else [image]
        for number, frame in enumerate(frames, start=1):
            yield from parse_text(read_picture(ImageOps.exif_transpose(frame)), number)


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


_READERS: dict[str, Callable[[Path], Iterable[Block]]] = {
    ".pdf": read_pdf,
    ".docx": _read_word,
    ".pptx": _read_slides,
    **dict.fromkeys((".html", ".htm"), _read_html),
    **dict.fromkeys((".md", ".markdown", ".mdx"), _read_markdown),
    **dict.fromkeys((".txt", ".text", ".rst"), _read_plain),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff"), _read_image),
}
SUFFIXES = tuple(_READERS)
