"""Reading stdin, in such a way that Ctrl-C and the other stop signals still end the command."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from typing import TextIO

from vagus.errors import ConfigError


async def piped_text(limit: int) -> str:
    """All of it. `limit` is in characters."""
    return await _read(_stdin().read, limit)


async def piped_lines(limit: int) -> AsyncIterator[str]:
    stdin = _stdin()
    while line := await _read(stdin.readline, limit):
        yield line.removesuffix("\n")


def _stdin() -> TextIO:
    """Not `sys.stdin` itself, whose lock would hold up the exit if a read never returned."""
    return open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False)


async def _read(read: Callable[[int], str], limit: int) -> str:
    """On a daemon thread: the exit would wait for that of `asyncio.to_thread`."""
    outcome: Future[str] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(read(limit + 1))
        except (OSError, UnicodeError) as error:
            outcome.set_exception(ConfigError(f"Stdin cannot be read as UTF-8 text: {error}."))

    threading.Thread(target=work, daemon=True).start()
    text = await asyncio.wrap_future(outcome)
    if len(text) > limit:
        raise ConfigError(f"The text on stdin is over the limit of {limit:,} characters.")
    return text
