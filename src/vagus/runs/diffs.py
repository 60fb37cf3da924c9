"""What a call would change in a file, for whoever is asked to approve it."""

import difflib
from functools import lru_cache
from pathlib import Path

from vagus.protocol.result import Json

MAX_DIFF_BYTES = 2**20


def diff_of(tool: str, arguments: Json, folder: Path | None) -> list[str]:
    """The lines of a unified diff, if it has one. Without a folder, no file is read."""
    match arguments:
        case {"old_text": str(before), "new_text": str(after)} if "content" not in arguments:
            return _compared(before, after)
        case {"path": str(path), "content": str(after)} if folder and tool.endswith("write_file"):
            try:
                file = folder / path
                if file.is_file() and file.stat().st_size <= MAX_DIFF_BYTES:
                    return _compared(file.read_text(encoding="utf-8-sig"), after)
            except (OSError, ValueError):
                pass
    return []


@lru_cache(16)  # the console asks again every second
def _compared(before: str, after: str) -> list[str]:
    if max(len(before), len(after)) > MAX_DIFF_BYTES:
        return []
    return list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))[2:]
