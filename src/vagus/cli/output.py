"""Printing. Text from a server or a model passes through here, so it cannot drive the terminal."""

import os
import re
import shutil
import sys
import unicodedata
from collections.abc import Sequence
from typing import TextIO

# Controls but tab and newline, and the characters that reorder or hide text.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def escape_controls(text: str) -> str:
    """The text with each control character written out, as `\\x1b` is."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def styled(text: str, style: str, stream: TextIO | None = None) -> str:
    """Inert text, in colour if the stream (by default stderr) is a terminal that wants it."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    if plain or not (stream or sys.stderr).isatty():
        return escape_controls(text)
    return f"\x1b[{_STYLES[style]}m{escape_controls(text)}\x1b[0m"


def say(text: str) -> None:
    """A result, on stdout."""
    print(escape_controls(text), flush=True)


def say_json(value: object) -> None:
    """One line of JSON, on stdout."""
    import msgspec

    def escaped(match: re.Match[str]) -> str:
        units = match[0].encode("utf-16-be").hex(" ", 2).split()
        return "".join(f"\\u{unit}" for unit in units)

    print(_UNSAFE.sub(escaped, msgspec.json.encode(value).decode()), flush=True)


def note(text: str, style: str = "dim") -> None:
    """Anything but a result, on stderr."""
    print(styled(text, style), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(f"vagus: {text}", "yellow")


def say_table(rows: Sequence[Sequence[str]]) -> None:
    """Aligned columns, a row to a line. On a terminal, the last column is cut to fit."""
    cells = [[escape_controls(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [min(max(map(width, column)), 48) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (size - width(cell)) for cell, size in zip(row, widths, strict=True))
        line = "  ".join(padded).rstrip()
        print(clipped(line) if sys.stdout.isatty() else line)


def clipped(line: str, columns: int | None = None) -> str:
    """As much of the line as fits that many columns, or the terminal."""
    room = columns or shutil.get_terminal_size((100, 24)).columns
    if width(line[: room + 1]) <= room:
        return line
    line = line[:room]
    while width(line) >= room:
        line = line[:-1]
    return f"{line}…"


def width(text: str) -> int:
    """In terminal columns, of which a Chinese character takes two."""
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in text)
