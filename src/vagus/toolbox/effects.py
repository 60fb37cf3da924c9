"""What the current tool call reads and changes, which its result reports to the host.

`Server.call_tool` opens one `Effects` for each call. `existing_file` and `write_with_undo` fill it
in, so a tool that uses them needs no code of its own for previews or for these reports.
"""

import difflib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import msgspec

from vagus.sandbox.roots import current_scratchpad

MAX_DIFF_LINES = 400
_MAX_LINE_CHARACTERS = 500
_MAX_LINES_COMPARED = 3000  # the comparison takes quadratic time
_CONTEXT_LINES = 3


class FileChange(msgspec.Struct, frozen=True, omit_defaults=True):
    """One entry of a preview, or of a result's `vagus/changes`."""

    path: str  # absolute
    action: Literal["create", "replace", "delete"]
    diff: list[str] = []
    link: bool = False  # whether it becomes a symbolic link


class PreviewEnded(Exception):
    """Ends a preview early, with the changes that have been recorded so far."""


@dataclass
class Effects:
    """The files that one call has read and changed. In a preview, nothing is really changed."""

    preview: bool = False
    session: str = ""  # the run or client that the call belongs to
    scratchpad: Path | None = None  # of that run
    changes: list[FileChange] = field(default_factory=list)
    read: list[Path] = field(default_factory=list)  # the result may hold their content
    opened: dict[Path, str] = field(default_factory=dict)  # with each one's version at the time
    notes: list[str] = field(default_factory=list)  # doubts, which are added to the result

    def forget(self, path: Path) -> None:
        """Take back the record of a file that was found, but whose content is not returned."""
        self.read.remove(path)
        del self.opened[path]

    def to_meta(self) -> dict[str, Any]:
        """Return the entries for the result's `_meta`."""
        meta = {
            "vagus/changes": msgspec.to_builtins(self.changes),
            "vagus/read": list(dict.fromkeys(map(str, self.read))),
        }
        return {key: value for key, value in meta.items() if value}


_current: ContextVar[Effects] = ContextVar("effects")


def current_effects() -> Effects:
    """Return the effects of the call in progress. Outside a call, what is recorded is dropped."""
    return _current.get(None) or Effects()


@contextmanager
def recording(effects: Effects) -> Iterator[None]:
    """Make `effects` the current ones, in this task and the threads that it starts."""
    token, scratchpad = _current.set(effects), current_scratchpad.set(effects.scratchpad)
    try:
        yield
    finally:
        _current.reset(token)
        current_scratchpad.reset(scratchpad)


def unified_diff(name: str, before: str, after: str) -> list[str]:
    """Return a unified diff of at most `MAX_DIFF_LINES`, and a last line if it was cut short."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    skipped = max(0, _common_length(iter(old), iter(new)) - _CONTEXT_LINES)
    old, new = old[skipped:], new[skipped:]
    if (tail := _common_length(reversed(old), reversed(new)) - _CONTEXT_LINES) > 0:
        old, new = old[:-tail], new[:-tail]
    diff = difflib.unified_diff(
        old[:_MAX_LINES_COMPARED], new[:_MAX_LINES_COMPARED], name, name, n=_CONTEXT_LINES
    )
    lines = [_format_line(line, skipped) for line in islice(diff, MAX_DIFF_LINES + 1)]
    if len(lines) > MAX_DIFF_LINES or max(len(old), len(new)) > _MAX_LINES_COMPARED:
        return [*lines[:MAX_DIFF_LINES], "[More changes are not shown.]"]
    return lines


def _common_length(old: Iterator[str], new: Iterator[str]) -> int:
    length = 0
    for left, right in zip(old, new, strict=False):
        if left != right:
            break
        length += 1
    return length


def _format_line(line: str, skipped: int) -> str:
    if line.startswith("@@"):
        line = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + skipped), line)
    line = line.rstrip("\r\n")
    hidden = len(line) - _MAX_LINE_CHARACTERS
    return f"{line[:_MAX_LINE_CHARACTERS]} [and {hidden} more characters]" if hidden > 0 else line
