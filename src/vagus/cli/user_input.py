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

from vagus.cli import early_prompt
from vagus.errors import ConfigError

if TYPE_CHECKING:
    from prompt_toolkit.input import Input
    from prompt_toolkit.output import Output


YES_WORDS = ("y", "yes", "是", "好")
NO_WORDS = ("n", "no", "否", "不")


async def piped_text(limit: int) -> str:
    """Read all of stdin, up to `limit` characters."""
    return await _read_in_thread(_open_stdin().read, limit)


async def piped_bytes(limit: int) -> bytes:
    """Read stdin to its end, but no more than `limit` bytes."""
    # Latin-1 maps each byte to one character, so that the reader of text serves here too.
    stdin = open(sys.stdin.fileno(), encoding="latin-1", newline="", closefd=False)  # noqa: SIM115
    return (await _read_in_thread(lambda _: stdin.read(limit), limit)).encode("latin-1")


def stdin_has_data() -> bool:
    """Return whether a pipe or a file on stdin has something to read, without reading it."""
    if sys.platform == "win32" or sys.stdin.isatty():
        return False
    import fcntl
    import termios

    try:
        return any(fcntl.ioctl(sys.stdin.fileno(), termios.FIONREAD, bytes(4)))
    except (OSError, ValueError):  # such as /dev/null
        return False


async def piped_lines(limit: int) -> AsyncIterator[str]:
    """Yield the lines of stdin, each of up to `limit` characters."""
    stdin = _open_stdin()
    while line := await _read_in_thread(stdin.readline, limit):
        yield line.removesuffix("\n")


def _open_stdin() -> TextIO:
    """Open a second reader on stdin.

    The lock of `sys.stdin` itself would block the exit if a read never returned.
    """
    return open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False)


async def _read_in_thread(read: Callable[[int], str], limit: int) -> str:
    """Call `read` on a daemon thread, as the exit would wait for one from `asyncio.to_thread`."""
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
    """Raised for Ctrl-C at a prompt, where KeyboardInterrupt would stop the whole event loop."""


def can_ask() -> bool:
    """Return whether there is a terminal to prompt on."""
    return sys.stdin.isatty() and sys.stderr.isatty()


async def ask(prompt: str, default: str = "", *, hidden: bool = False) -> str | None:
    """Prompt for one line, prefilled with `default`.

    Returns None at Ctrl-D. Ctrl-C cancels the work that asked. Nothing that was typed before the
    prompt appeared is part of the answer.
    """
    from prompt_toolkit import PromptSession

    session = PromptSession[str](output=prompt_output(), interrupt_exception=Interrupted)
    early_prompt.take_keys()
    _discard_typeahead(session.input)
    try:
        with restoring_stdin():
            return await session.prompt_async(
                prompt,
                default=default,
                is_password=hidden,
                handle_sigint=False,
                set_exception_handler=False,
            )
    except EOFError:
        return None
    except Interrupted:
        signal.raise_signal(signal.SIGINT)  # in raw mode, the key itself sent no signal
        await asyncio.sleep(1)
        raise asyncio.CancelledError from None


def _discard_typeahead(keyboard: "Input") -> None:
    """Drop the keys that wait in the terminal, and those that an earlier prompt read too many."""
    from prompt_toolkit.input.typeahead import clear_typeahead

    if sys.platform == "win32":
        while keyboard.read_keys():
            pass
    elif sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    keyboard.flush_keys()
    clear_typeahead(keyboard)


@contextmanager
def restoring_stdin() -> Iterator[None]:
    """Restore stdin's blocking mode after a prompt.

    Under uvloop, a prompt leaves the terminal non-blocking, which also affects the shell.
    """
    blocking = sys.platform != "win32" and os.get_blocking(0)
    try:
        yield
    finally:
        if blocking:
            os.set_blocking(0, True)


async def confirm(prompt: str) -> bool:
    """Ask a yes-or-no question. The default is no."""
    return (await ask(f"{prompt} [y/N] ") or "").strip().lower() in YES_WORDS


def prompt_output() -> "Output":
    """Return stderr as a prompt's output.

    Cursor position requests are turned off, as not every terminal answers them.
    """
    from prompt_toolkit.output import create_output
    from prompt_toolkit.output.vt100 import Vt100_Output

    output = create_output(sys.stderr)
    if isinstance(output, Vt100_Output):
        output.enable_cpr = False
    return output
