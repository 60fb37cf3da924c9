"""Replaces a file in one step, so that no reader and no crash ever sees half of it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# A draft among the user's files. Tools do not list these, and clear away those that a crash left.
DRAFT_NAME = re.compile(r"\.vagus-[0-9a-f]{16}(\..*)?")


def draft_name(suffix: str = "") -> str:
    """Return a new name that fits `DRAFT_NAME`."""
    return f".vagus-{os.urandom(8).hex()}{suffix}"


@contextmanager
def replacing(target: Path, name: str) -> Iterator[Path]:
    """Yield a path of that name beside `target`, and then move what the block put there over it."""
    draft = target.with_name(name)
    try:
        yield draft
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_atomically(target: Path, content: bytes) -> None:
    """Create or replace a file in one of Vagus's own folders."""
    # Not a `draft_name`, which a tool that writes in the same folder would take for a leftover.
    with replacing(target, f".{os.urandom(8).hex()}") as draft:
        draft.write_bytes(content)
