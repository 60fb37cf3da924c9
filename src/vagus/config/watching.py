"""Notices when config files change."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from pathlib import Path

POLL_SECONDS = 0.25


_FileState = tuple[int, int, int] | None


async def watch_files(files: Iterable[Path]) -> AsyncGenerator[None]:
    """Yield each time that any of `files` has changed and then been stable for one poll.

    A handful of `stat` calls needs no thread, and sees what a watch on a folder misses: a folder
    that appears later, a link that is pointed elsewhere, a network or container mount.
    """
    paths = tuple(files)
    reported = previous = _file_states(paths)
    while True:
        await asyncio.sleep(POLL_SECONDS)
        current = _file_states(paths)
        if current == previous != reported:
            reported = current
            yield
        previous = current


def _file_states(paths: tuple[Path, ...]) -> list[_FileState]:
    return [_file_state(path) for path in paths]


def _file_state(path: Path) -> _FileState:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
