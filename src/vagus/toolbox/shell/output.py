"""Keeps a command's output in a file, and shows it as a person at a terminal would have seen it."""

import re
from pathlib import Path

from vagus.processes import decode_output

KEPT_BYTES = 10_000  # of the output's start, and again of its end
MAX_BYTES = 256 << 20
_RENDERED_BYTES = 1 << 20  # of the start and of the end, before they are cut to that
_LIVE_BYTES = 2000
_LIVE_CHARACTERS = 200
_MAX_ERROR_LINES = 5

_CONTROL = re.compile(
    r"(\r|\n|\x08|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]?)"
)
_ERROR_LINE = re.compile(r"(?im)^.{0,200}?\b(error|fatal|failed|panic|exception)\b.{0,200}")


class Output:
    """The output of one command. `shown_path` is where later commands find the file."""

    def __init__(self, file: Path, shown_path: Path) -> None:
        self.size = 0
        self._file, self._shown_path = file, shown_path
        self._writer = file.open("wb", buffering=0)
        self._taken = 0
        self._is_needed = False  # a result has pointed to the file

    def write(self, data: bytes) -> None:
        if not self._writer.closed:
            self.size += self._writer.write(data)

    def close(self, size: int | None = None) -> None:
        """Take no more, and drop whatever came after the first `size` bytes."""
        if size is not None:
            self.size = self._writer.truncate(max(size, self._taken))
        self._writer.close()

    def discard_unless_needed(self) -> None:
        if not self._is_needed:
            self._file.unlink(missing_ok=True)

    def last_line(self) -> str:
        """Return the newest line, for a report of progress."""
        lines = render(self._read(max(0, self.size - _LIVE_BYTES), self.size)).strip().splitlines()
        return lines[-1][:_LIVE_CHARACTERS] if lines else ""

    def take(self) -> tuple[str, list[str]]:
        """Return what is new since the last time, and notes on what that leaves out."""
        start, end, self._taken = self._taken, self.size, self.size
        unread = max(0, end - start - 2 * _RENDERED_BYTES)
        middle = start + _RENDERED_BYTES if unread else end
        pieces = (self._read(start, middle), self._read(middle + unread, end))
        shown = "\n".join(render(piece) for piece in pieces if piece).encode()
        if not unread and len(shown) <= 2 * KEPT_BYTES:
            return shown.decode(), []
        kept = min(KEPT_BYTES, len(shown) // 2)
        head, omitted, tail = shown[:kept], shown[kept:-kept], shown[len(shown) - kept :]
        gap = f"\n[{len(omitted) + unread:,} bytes left out]\n".encode()
        self._is_needed = True
        notes = [f"The whole output is in {self._shown_path}. Search it with grep."]
        errors = dict.fromkeys(
            line[0] for line in _ERROR_LINE.finditer(omitted.decode(errors="ignore"))
        )
        notes += [f"Among the lines left out: {line}" for line in list(errors)[:_MAX_ERROR_LINES]]
        return (head + gap + tail).decode(errors="ignore"), notes

    def _read(self, start: int, end: int) -> bytes:
        if start >= end:
            return b""
        with self._file.open("rb") as file:
            file.seek(start)
            return file.read(end - start)


def render(raw: bytes) -> str:
    """Return output without colours, and with each redrawn line in its last state."""
    text = decode_output(raw)
    if not re.search("[\r\x08\x1b]", text):
        return text
    lines, row, restart = [""], 0, False
    for piece in filter(None, _CONTROL.split(text)):
        command = piece[-1] if piece.startswith("\x1b[") else ""
        if piece == "\n":
            row, restart = row + 1, True
            lines += [""] * (row + 1 - len(lines))
        elif piece == "\r" or command == "G":
            restart = True
        elif piece == "\x08":
            lines[row] = lines[row][:-1]
        elif command in ("A", "F"):
            count = piece[2:-1][:6]
            row, restart = max(0, row - (int(count) if count.isdecimal() else 1)), True
        elif command in ("K", "J"):
            if restart or piece[2] == "2":
                lines[row] = ""
            if command == "J":
                del lines[row + 1 :]
        elif not piece.startswith("\x1b"):
            lines[row], restart = piece if restart else lines[row] + piece, False
    return "\n".join(lines)
