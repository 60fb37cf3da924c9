"""Shows an approver what a call would change in a file, and reads the diffs in events."""

import re
from functools import lru_cache
from pathlib import Path

from vagus.protocol.result import Json

MAX_DIFF_BYTES = 2**20

_LEFT_OUT = re.compile(r"^\[More changes|\[and \d+ more characters\]$")


def diff_body(change: Json) -> list[str]:
    """Return the diff of one of an event's `changes`, without its two lines of file names."""
    diff: list[str] = change.get("diff") or []
    return diff[2:] if diff and diff[0].startswith("--- ") else diff


def is_whole(change: Json) -> bool:
    """Return whether a change has a diff, and one that leaves nothing out."""
    body = diff_body(change)
    return bool(body) and not any(map(_LEFT_OUT.search, body))


def preview_diff(tool: str, arguments: Json, folder: Path | None) -> list[str]:
    """Return the lines of a unified diff for a call that edits or overwrites a file.

    Any other call gives no lines. Without `folder`, no file is read.
    """
    match arguments:
        case {"old_text": str(before), "new_text": str(after)} if "content" not in arguments:
            return _unified_diff(before, after)
        case {"path": str(path), "content": str(after)} if folder and tool.endswith("write_file"):
            try:
                file = folder / path
                if file.is_file() and file.stat().st_size <= MAX_DIFF_BYTES:
                    return _unified_diff(file.read_text(encoding="utf-8-sig"), after)
            except (OSError, ValueError):
                pass
    return []


@lru_cache(16)  # the console asks again every second
def _unified_diff(before: str, after: str) -> list[str]:
    import difflib

    if max(len(before), len(after)) > MAX_DIFF_BYTES:
        return []
    return list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))[2:]
