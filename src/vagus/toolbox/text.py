"""Reads and writes text files in their own encoding and line endings, and pages long text."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

MAX_BYTES = 64 << 20
PAGE_CHARACTERS = 40_000

# The type of a tool's `encoding` argument.
Encoding = Annotated[
    str, Field(max_length=40, description="Only if the text came out wrong, such as shift_jis")
]

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")
_LEGACY = (
    *("cp932", "cp874", "koi8-r"),
    *(f"cp{page}" for page in range(1250, 1258)),
)
_PAIRED = ("gb18030", "big5", "euc_jp", "cp949")  # text in these has high bytes side by side
# Valid UTF-8 is never an accident, and Western text wins a close call with its neighbours.
_WEIGHTS = {"utf-8": 1000, "cp1252": 1.5}
_BIG_ENDIAN_MARKS = codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE


@dataclass(frozen=True)
class TextFile:
    """A file's text, with the encoding and byte order mark needed to write it back."""

    text: str = ""  # with the file's own line endings
    encoding: str = "utf-8"  # a codec that neither adds nor drops a mark
    bom: bool = False
    guessed: bool = False  # the bytes do not settle the encoding
    rivals: tuple[str, ...] = ()  # the next most likely encodings

    @property
    def note(self) -> str:
        """A sentence for the result that holds this text, if its encoding was a guess."""
        if not self.guessed:
            return ""
        examples = f", such as {' or '.join(self.rivals)}" if self.rivals else ""
        return (
            f"The encoding was guessed to be {self.encoding}. If the text looks wrong, name "
            f"another in the encoding argument{examples}."
        )

    def with_line_endings(self, text: str) -> str:
        """Convert `text` to the line ending that most of this file's lines have."""
        if "\n" not in text or "\n" not in self.text:
            return text
        ending = "\r\n" if self.text.count("\r\n") * 2 > self.text.count("\n") else "\n"
        return text.replace("\r\n", "\n").replace("\n", ending)

    def encode(self, text: str) -> bytes:
        """Encode `text` as the whole of this file."""
        content = self.encode_part("\ufeff" + text.removeprefix("\ufeff") if self.bom else text)
        check_size(content)
        return content

    def encode_part(self, text: str) -> bytes:
        """Encode `text` for a place within this file."""
        try:
            return text.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"A {self.encoding} file cannot hold {text[error.start]!a}. Write a new file. "
                f"{self.note}".rstrip()
            ) from None


def check_size(content: bytes) -> None:
    """Refuse content that is too large for a text file."""
    if len(content) > MAX_BYTES:
        raise ToolError(f"The limit for a text file is {MAX_BYTES >> 20} MiB.")


def read_text(path: Path, encoding: str = "") -> TextFile:
    """Read a text file, in `encoding` if one is named."""
    return decode(read_bytes(path), path.name, encoding)


def read_bytes(path: Path) -> bytes:
    """Read the bytes of a text file, within the limit on its size."""
    if path.stat().st_size > MAX_BYTES:
        raise ToolError(f"{path.name} is over the limit of {MAX_BYTES >> 20} MiB for a text file.")
    return path.read_bytes()


def empty_file(encoding: str) -> TextFile:
    """Return a new file in `encoding`, which by default is UTF-8."""
    try:
        return decode("".encode(encoding), "", encoding) if encoding else TextFile()
    except (LookupError, ValueError):
        raise ToolError(f"{encoding!r} is no encoding. Use a name like gbk.") from None


def decode(content: bytes, name: str, encoding: str = "") -> TextFile:
    """Decode text in `encoding`, or else in the likeliest one. `name` is used in errors.

    Whoever passes the text on must pass on its `note` too.
    """
    readings = _readings(content, [encoding] if encoding else _likely_encodings(content))
    codec, text = next(readings, ("", ""))
    if encoding and not codec:
        raise ToolError(f"{name} is not in {encoding}. Name another encoding, or leave it out.")
    if not codec or "\0" in text:
        raise ToolError(
            f"{name} is not a text file, or has NUL bytes in it. Use a tool for its kind of file, "
            "or name its encoding."
        )
    bom = text.startswith("\ufeff")
    if encoding or bom or codec == "utf-8":
        return TextFile(text.removeprefix("\ufeff"), codec, bom)
    rivals = islice((rival for rival, reading in readings if reading != text), 2)
    return TextFile(text, codec, guessed=True, rivals=tuple(rivals))


def _likely_encodings(content: bytes) -> list[str]:
    import chardet

    # The detector weighs only the start of what it is given, and ASCII tells it nothing.
    telling = None if content.isascii() else re.search(rb"[\x80-\xff]", content)
    start = max(0, telling.start() - 60) if telling else 0
    has_pairs = telling and re.search(rb"[\x80-\xff]{2}", content)
    guesses = chardet.detect_all(
        content[start:],
        ignore_threshold=True,
        max_bytes=len(content) or 1,
        include_encodings=_UNICODE + _LEGACY + (_PAIRED if has_pairs else ()),
        compat_names=False,
        prefer_superset=False,
    )
    guesses.sort(key=lambda guess: -guess["confidence"] * _WEIGHTS.get(guess["encoding"] or "", 1))
    return [(guess["encoding"] or "ascii").replace("ascii", "utf-8") for guess in guesses]


def _readings(content: bytes, encodings: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each encoding that fits, as a codec that keeps the byte order mark, with the text."""
    for encoding in encodings:
        try:
            codec = codecs.lookup(encoding).name.removesuffix("-sig")
            if codec in ("utf-16", "utf-32"):
                codec += "-be" if content.startswith(_BIG_ENDIAN_MARKS) else "-le"
            yield codec, content.decode(codec)
        except LookupError:
            raise ToolError(f"{encoding!r} is no encoding. Use a name like gbk.") from None
        except ValueError:
            continue


def page_starts(text: str) -> list[int]:
    """Return the offset at which each page begins.

    Pages break between lines, unless one line is longer than a page.
    """
    starts = [0]
    while (end := starts[-1] + PAGE_CHARACTERS) < len(text):
        starts.append(text.rfind("\n", starts[-1], end) + 1 or end)
    return starts


def paginate(text: str, page: int, name: str) -> tuple[str, int, str]:
    """Return one page of `text`, the page count, and a footer that says how to get the next."""
    bounds = [*page_starts(text), len(text)]
    pages = len(bounds) - 1
    if page > pages:
        raise ToolError(f"{name} ends with page {pages}.")
    more = f"\n[Page {page} of {pages}. Read page={page + 1} for more.]" if page < pages else ""
    return text[bounds[page - 1] : bounds[page]], pages, more
