"""Noticing that a config file was saved, replaced, created or deleted."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from pathlib import Path

POLL_SECONDS = 0.25

_Stamp = tuple[int, int, int] | None


async def changes(files: Iterable[Path]) -> AsyncGenerator[None]:
    """Yield each time that any of `files` has changed and then stayed still for a moment.

    A handful of `stat` calls needs no thread, and sees what a watch on a folder misses: a folder
    that appears later, a link that is pointed elsewhere, a network or container mount.
    """
    paths = tuple(files)
    reported = previous = _stamps(paths)
    while True:
        await asyncio.sleep(POLL_SECONDS)
        current = _stamps(paths)
        if current == previous != reported:
            reported = current
            yield
        previous = current


def _stamps(paths: tuple[Path, ...]) -> list[_Stamp]:
    return [_stamp(path) for path in paths]


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
