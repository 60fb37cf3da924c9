"""A run's own folder, for large and binary results, the to-do list and sub-agents' files."""

import hashlib
import re
from itertools import islice
from pathlib import Path

from vagus.agent.context import tokens
from vagus.errors import VagusError
from vagus.sandbox.folders import home

MAX_MATCHES = 50
MATCH_MARGIN = 100  # characters on each side, within the line

_NAME = re.compile(r"\w[\w .-]{0,79}")


class ScratchpadError(VagusError):
    """A file of the scratchpad could not be read or written."""


class Scratchpad:
    """The files in `runs/RUN/` in the home. The model knows them as its "workspace"."""

    def __init__(self, run_id: str) -> None:
        self.folder = home() / "runs" / run_id

    def keep(self, content: bytes, suffix: str) -> Path:
        """Save content under a name made from its hash, and return the path.

        This is for content that the journal also has, so any process can recreate the file.
        """
        path = self.folder / f"result-{hashlib.sha256(content).hexdigest()[:10]}{suffix}"
        if not path.exists():
            self.write(path.name, content)
        return path

    def write(self, name: str, content: bytes) -> None:
        """Create or replace a file atomically."""
        path = self._path(name)
        temporary = path.with_name(f".{name}")
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            temporary.write_bytes(content)
            temporary.replace(path)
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
            return self._path(name).read_bytes().decode()
        except UnicodeDecodeError:
            raise ScratchpadError(f"{name} is not text.") from None
        except OSError:
            names = ", ".join(path.name for path in islice(self.folder.glob("[!.]*"), 30))
            raise ScratchpadError(f"The workspace has no {name}. It has: {names or '-'}") from None

    def _path(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise ScratchpadError(f"{name[:100]!r} is not a plain file name, such as notes.md.")
        return self.folder / name
