"""Files in the home that other users must not read."""

import os
from pathlib import Path


def write_privately(path: Path, data: bytes) -> None:
    """Replace a file in one step, with one that only its owner can read."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft = path.with_name(f".{os.urandom(8).hex()}")
    try:
        draft.touch(0o600, exist_ok=False)
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
