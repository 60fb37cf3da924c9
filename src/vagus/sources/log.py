"""One server's log: its stderr, its log messages and Vagus's own notes about it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from vagus.config.secrets import Secrets
from vagus.processes import decode_output
from vagus.protocol.wire.framing import LineSplitter, Oversized
from vagus.sandbox.folders import home

MAX_FILE_BYTES = 2**20  # then it becomes NAME.log.1, in place of the one before
_LINE_BYTES = 16 * 2**10
_TAIL_CHARACTERS = 8000


def file_name(server: str) -> str:
    """Return a server's name in a form that is safe as a file name."""
    return re.sub(r"[^\w-]", "_", server)[:60]


class ServerLog:
    """A server's rotating log file, with secrets masked, and its latest text in memory."""

    def __init__(self, server: str, secrets: Secrets) -> None:
        self._server = server
        self._secrets = secrets
        self._lines = LineSplitter(_LINE_BYTES)
        self.tail = ""  # since the server last started

    @property
    def path(self) -> Path:
        return home() / "logs" / f"{file_name(self._server)}.log"

    def feed(self, chunk: bytes) -> None:
        """Log a chunk of stderr, in whole lines, so that a split secret is still masked."""
        lines = [
            b"(a line of more than 16 KiB)" if isinstance(line, Oversized) else line
            for line in self._lines.feed(chunk)
        ]
        if lines:
            self.write(decode_output(b"\n".join(lines)))

    def write(self, text: str) -> None:
        text = self._secrets.mask(text)[-MAX_FILE_BYTES // 8 :] + "\n"
        self.tail = (self.tail + text)[-_TAIL_CHARACTERS:]
        with suppress(OSError):  # a full disk must not take the server down
            self._append(text.encode(errors="replace"))

    def read_tail(self) -> str:
        """Return the end of the file, to which every caller's process of the server writes."""
        with suppress(OSError):
            text = self.path.read_bytes().decode(errors="replace")
            is_cut = len(text) > _TAIL_CHARACTERS
            return text[-_TAIL_CHARACTERS:].partition("\n")[2] if is_cut else text
        return self.tail

    def format_tail(self) -> str:
        """Return the log's last lines, formatted to follow an error message."""
        if unfinished := self._lines.feed(b"\n")[0]:
            self.feed(unfinished + b"\n")
        lines = [line[:300] for line in self.tail.splitlines() if line.strip()]
        # Node prints an error's message first, and a long stack after it.
        causes = [line for line in lines[:-8] if re.match(r"\w*Error\b", line)]
        lines = causes[-1:] + lines[-8:]
        return "".join([" Its last output:", *(f"\n  {line}" for line in lines)]) if lines else ""

    def _append(self, data: bytes) -> None:
        path = self.path
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        elif path.stat().st_size + len(data) > MAX_FILE_BYTES:
            path.replace(path.with_suffix(".log.1"))
        with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
