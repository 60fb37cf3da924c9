"""Reads and writes text files in their own encoding and line endings, and pages long text."""

import math
from dataclasses import dataclass
from pathlib import Path

from mcp.server.mcpserver.exceptions import ToolError

MAX_BYTES = 64 << 20
PAGE_CHARACTERS = 40_000


@dataclass(frozen=True)
class TextFile:
    """A file's text, with the encoding and byte order mark needed to write it back."""

    text: str = ""  # with the file's own line endings
    encoding: str = "utf_8"
    bom: bool = False

    def with_line_endings(self, text: str) -> str:
        """Convert `text` to the line ending that most of this file's lines have."""
        if "\n" not in self.text:
            return text
        ending = "\r\n" if self.text.count("\r\n") * 2 > self.text.count("\n") else "\n"
        return text.replace("\r\n", "\n").replace("\n", ending)

    def encode(self, text: str) -> bytes:
        """Encode `text` as this file is encoded."""
        if self.bom and self.encoding != "utf_16":  # that codec writes its own mark
            text = "\ufeff" + text.removeprefix("\ufeff")
        try:
            content = text.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"A {self.encoding} file cannot hold {text[error.start]!a}. Write a new file."
            ) from None
        if len(content) > MAX_BYTES:
            raise ToolError(f"The limit for a text file is {MAX_BYTES >> 20} MiB.")
        return content


def read_text(path: Path) -> TextFile:
    if path.stat().st_size > MAX_BYTES:
        raise ToolError(f"{path.name} is over the limit of {MAX_BYTES >> 20} MiB for a text file.")
    return decode(path.read_bytes(), path.name)


def decode(content: bytes, name: str) -> TextFile:
    """Decode UTF-8, UTF-16, GB18030 or Windows-1252 text. `name` is used in the error message."""
    from charset_normalizer import from_bytes

    matches = from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "gb18030", "cp1252"],
        preemptive_behaviour=False,
        threshold=math.inf,  # source code and logs look like noise to it, and are still text
    )
    match = max(matches, key=lambda match: match.encoding == "utf_8", default=None)
    if match is None or "\0" in str(match):
        raise ToolError(
            f"{name} is not a text file, or has NUL bytes in it. Use a tool for its kind of file."
        )
    return TextFile(str(match).removeprefix("\ufeff"), match.encoding, match.bom)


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
