"""The limit on open files, which every connection and every server's pipe counts against."""

import asyncio
import errno
import logging
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from vagus.background import BackgroundTasks

# Tried in turn. macOS calls its hard limit infinite, and refuses more than the second.
_CEILINGS = (1 << 20, 10_240)
_CHECK_SECONDS = 0.25
_REPEAT_SECONDS = 60

_log = logging.getLogger("vagus")


def raise_file_limit() -> None:
    """Raise the soft limit, which is often 1,024, as far as the hard limit allows."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for ceiling in _CEILINGS:
        wanted = ceiling if hard == resource.RLIM_INFINITY else min(hard, ceiling)
        with suppress(ValueError, OSError):
            if 0 <= soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return


@asynccontextmanager
async def watching_file_limit() -> AsyncIterator[None]:
    """Log a warning whenever the process is out of files during the block.

    The event loop drops new connections then, and says nothing.
    """
    background = BackgroundTasks()
    background.start(_watch())
    try:
        yield
    finally:
        await background.close()


async def _watch() -> None:
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        try:
            os.close(os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                _log.warning(
                    "Vagus has reached its limit of open files, so new connections are dropped. "
                    "Raise the hard limit: `ulimit -n`, LimitNOFILE= in systemd, or --ulimit "
                    "nofile= in Docker."
                )
                await asyncio.sleep(_REPEAT_SECONDS)
