"""Lines from a stdin that is no terminal."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import suppress

from vagus.cli.run import MAX_TASK_CHARACTERS
from vagus.errors import ConfigError


async def stdin_lines() -> AsyncIterator[str]:
    # A thread of its own, and not `sys.stdin`: a read that never returns must not hold up the exit.
    stdin = open(  # noqa: SIM115
        sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False
    )
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str] = asyncio.Queue()

    def read_one() -> None:
        line = stdin.readline(MAX_TASK_CHARACTERS + 1)
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lines.put_nowait, line)

    while True:
        threading.Thread(target=read_one, daemon=True).start()
        if not (line := await lines.get()):
            return
        if len(line) > MAX_TASK_CHARACTERS:
            raise ConfigError(f"A line is over {MAX_TASK_CHARACTERS:,} characters. Pin a file.")
        yield line.removesuffix("\n")
