"""Terminal output, escaped so that text from a server or a model cannot control the terminal."""

import os
import re
import shutil
import sys
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from vagus.cli import early_prompt

# Control characters other than tab and newline, and the characters that reorder or hide text.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def escape_controls(text: str) -> str:
    """Replace each control character with its escape sequence, such as `\\x1b`."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def styled(text: str, style: str, stream: TextIO | None = None) -> str:
    """Escape text, and colour it if the stream (by default stderr) is a colour terminal."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    if plain or not (stream or sys.stderr).isatty():
        return escape_controls(text)
    return f"\x1b[{_STYLES[style]}m{escape_controls(text)}\x1b[0m"


def print_result(text: str) -> None:
    """Print a command's result on stdout."""
    print(escape_controls(text), flush=True)


def print_json(value: object) -> None:
    """Print a value on stdout as one line of JSON."""
    import msgspec

    def escape_match(match: re.Match[str]) -> str:
        units = match[0].encode("utf-16-be").hex(" ", 2).split()
        return "".join(f"\\u{unit}" for unit in units)

    print(_UNSAFE.sub(escape_match, msgspec.json.encode(value).decode()), flush=True)


def note(text: str, style: str = "dim") -> None:
    """Print a message that is not part of the result on stderr."""
    early_prompt.erase()
    print(styled(text, style), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    """Print a warning or an error on stderr."""
    note(f"vagus: {text}", "yellow")


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows in aligned columns. On a terminal, each line is truncated to fit."""
    cells = [[escape_controls(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [min(max(map(display_width, column)), 48) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell + " " * (size - display_width(cell))
            for cell, size in zip(row, widths, strict=True)
        )
        line = "  ".join(padded).rstrip()
        print(truncate(line) if sys.stdout.isatty() else line)


def truncate(line: str, columns: int | None = None) -> str:
    """Shorten a line to fit `columns`, by default the terminal's width."""
    limit = columns or shutil.get_terminal_size((100, 24)).columns
    if display_width(line[: limit + 1]) <= limit:
        return line
    line = line[:limit]
    while display_width(line) >= limit:
        line = line[:-1]
    return f"{line}…"


def display_width(text: str) -> int:
    """Return the text's width in terminal columns. A Chinese character takes two."""
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in text)


def short_path(text: str) -> str:
    """Return a path from the current folder, if it lies in that."""
    path, folder = Path(text), Path.cwd()
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)
