"""Reads what the user types or pipes in, without blocking calls or the stop signals."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from vagus.errors import ConfigError

if TYPE_CHECKING:
    from prompt_toolkit.output import Output


YES = ("y", "yes", "是", "好")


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


class Interrupted(Exception):
    """Ctrl-C at a prompt. A KeyboardInterrupt there would stop the whole event loop."""


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


async def ask(question: str, default: str = "", *, hidden: bool = False) -> str | None:
    """One line, edited from `default`. None at Ctrl-D; Ctrl-C cancels the work that asked."""
    from prompt_toolkit import PromptSession

    session = PromptSession[str](output=quiet_output(), interrupt_exception=Interrupted)
    try:
        with restoring_stdin():
            return await session.prompt_async(
                question,
                default=default,
                is_password=hidden,
                handle_sigint=False,
                set_exception_handler=False,
            )
    except EOFError:
        return None
    except Interrupted:
        signal.raise_signal(signal.SIGINT)  # the prompt had the terminal, so the key raised none
        await asyncio.sleep(1)
        raise asyncio.CancelledError from None


@contextmanager
def restoring_stdin() -> Iterator[None]:
    """Wrap a prompt, which under uvloop leaves the terminal non-blocking, for the shell too."""
    blocking = sys.platform != "win32" and os.get_blocking(0)
    try:
        yield
    finally:
        if blocking:
            os.set_blocking(0, True)


async def confirm(question: str) -> bool:
    return (await ask(f"{question} [y/N] ") or "").strip().lower() in YES


def quiet_output() -> "Output":
    """Stderr, with no requests for the cursor's position, which not every terminal answers."""
    from prompt_toolkit.output import create_output
    from prompt_toolkit.output.vt100 import Vt100_Output

    output = create_output(sys.stderr)
    if isinstance(output, Vt100_Output):
        output.enable_cpr = False
    return output
