"""A run's own folder, for large results, the to-do list, and the files that tools pass on.

Sandboxed commands can write there, so no link in it is followed.
"""

import hashlib
import os
import re
from itertools import islice
from pathlib import Path

from vagus.agent.context import tokens
from vagus.errors import VagusError
from vagus.sandbox.atomic import write_atomically
from vagus.sandbox.folders import SCRATCH, scratchpad

MAX_MATCHES = 50
MAX_FILE_BYTES = 256 << 20
MATCH_MARGIN = 100  # characters on each side, within the line

KEPT_RESULT = re.compile(r"result-([0-9a-f]{10})\.\w+")  # named after its hash

_NO_TRICKS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)  # links, and pipes
_NAME = re.compile(r"\w[\w .-]{0,79}")


class ScratchpadError(VagusError):
    """A file of the scratchpad could not be read or written."""


class Scratchpad:
    """The files in `runs/RUN/` in the home. The model knows the folder as `$SCRATCH`."""

    def __init__(self, run_id: str) -> None:
        self.folder = scratchpad(run_id)

    def keep(self, content: bytes, suffix: str) -> Path:
        """Save content under a name made from its hash, and return the path.

        This is for content that the journal also has, so any process can recreate the file.
        """
        path = self.folder / f"result-{_short_hash(content)}{suffix}"
        if not path.exists():
            self.write(path.name, content)
        return path

    def write(self, name: str, content: bytes) -> None:
        """Create or replace a file atomically."""
        path = self._path(name)
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(path, content)
        except OSError as error:
            raise ScratchpadError(f"Could not write {path}: {error.strerror}.") from error

    def page(self, name: str, offset: int, max_tokens: int) -> str:
        """Return a file's text from character `offset`, with a note if more follows."""
        text = self._read(name)
        page = tokens.head(text[offset:], max_tokens)
        end = offset + len(page)
        if end < len(text):
            return f"{page}\n[{len(text) - end:,} more characters: go on with offset={end}]"
        return page or f"[The file ends at offset {len(text)}.]"

    def search(self, name: str, phrase: str, offset: int, max_tokens: int) -> str:
        """Return the matches of a phrase from `offset` on, ignoring case, each with its context."""
        text = self._read(name)
        lines: list[str] = []
        shown_to = 0
        for match in re.compile(re.escape(phrase), re.IGNORECASE).finditer(text, offset):
            if match.start() < shown_to:
                continue
            before = text[max(0, match.start() - MATCH_MARGIN) : match.start()].rpartition("\n")[2]
            after = text[match.end() : match.end() + MATCH_MARGIN].partition("\n")[0]
            line = f"offset {match.start() - len(before)}: {before}{match[0]}{after}"
            max_tokens -= tokens.count(line)
            if lines and (max_tokens < 0 or len(lines) == MAX_MATCHES):
                lines.append(f"[More matches: search again with offset={match.start()}]")
                break
            lines.append(line)
            shown_to = match.end() + len(after)
        return "\n".join(lines) or f"{name} does not contain {phrase!r}."

    def _read(self, name: str) -> str:
        try:
            path = self._path(name)
            with open(path, "rb", opener=lambda at, flags: os.open(at, flags | _NO_TRICKS)) as file:
                content = file.read(MAX_FILE_BYTES + 1) or b""
            if len(content) > MAX_FILE_BYTES:
                raise ScratchpadError(f"{name} is over {MAX_FILE_BYTES >> 20} MiB. Use a command.")
            if (kept := KEPT_RESULT.fullmatch(path.name)) and kept[1] != _short_hash(content):
                raise ScratchpadError(f"{name} has been changed since it was saved.")
            return content.decode()
        except UnicodeDecodeError:
            raise ScratchpadError(f"{name} is not text.") from None
        except OSError:
            names = ", ".join(path.name for path in islice(self.folder.glob("[!.]*"), 30))
            raise ScratchpadError(f"{SCRATCH} has no {name}. It has: {names or '-'}") from None

    def _path(self, name: str) -> Path:
        name = name.removeprefix(f"{SCRATCH}/")
        if not _NAME.fullmatch(name):
            raise ScratchpadError(f"{name[:100]!r} is not a plain file name, such as notes.md.")
        return self.folder / name


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:10]
