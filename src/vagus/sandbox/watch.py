"""Notices when a path that a sandbox hides or keeps read-only is replaced from outside.

Linux drops a mount when its file is replaced, as many editors do on saving. The new file is then
in plain view, so the program has to be stopped.
"""

import asyncio
import os
import weakref
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

POLL_SECONDS = 0.02


class ReplacementWatch:
    """Remembers which file is at each path. Create it before the sandbox starts."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._inodes: dict[Path, int] = {}
        for path in paths:
            with suppress(OSError):
                # While it is open, no new file can be given its inode number.
                descriptor = os.open(path, getattr(os, "O_PATH", os.O_RDONLY))
                weakref.finalize(self, os.close, descriptor)
                self._inodes[path] = os.fstat(descriptor).st_ino

    def replaced(self) -> Path | None:
        """Return a path that now has another file, if there is one."""
        for path, inode in self._inodes.items():
            with suppress(OSError):
                if path.stat().st_ino != inode:
                    return path
        return None

    async def wait(self) -> Path:
        """Return the first path to be replaced."""
        if not self._inodes:
            await asyncio.Event().wait()
        while not (path := self.replaced()):
            await asyncio.sleep(POLL_SECONDS)
        return path
