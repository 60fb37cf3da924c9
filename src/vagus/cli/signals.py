"""What Ctrl-C and the other stop signals do, for as long as a block runs."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

_handlers: dict[int, list[Callable[[], object]]] = {}


async def until_stopped(work: Awaitable[object]) -> object:
    """A stop signal cancels the work, so that it ends its servers, and gives the exit status."""
    task = asyncio.ensure_future(work)
    heard: list[int] = []

    def stop(number: int) -> None:
        heard.append(number)
        task.cancel()

    with ExitStack() as handlers:
        numbers = [signal.SIGINT, signal.SIGTERM]
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
            numbers.append(signal.SIGHUP)
        for number in numbers:
            handlers.enter_context(on_interrupt(partial(stop, number), number))
        try:
            return await task
        except asyncio.CancelledError:
            return 128 + (heard[0] if heard else signal.SIGINT)


@contextmanager
def stop_signal() -> Iterator[asyncio.Future[None]]:
    """The first signal asks for a drain. After the block, another one stops at once."""
    stop = asyncio.get_running_loop().create_future()

    def heard() -> None:
        if not stop.done():
            stop.set_result(None)

    with on_interrupt(heard), on_interrupt(heard, signal.SIGTERM):
        yield stop


@contextmanager
def on_interrupt(handler: Callable[[], object], number: int = signal.SIGINT) -> Iterator[None]:
    """The innermost block's handler is the one that is called, on the running loop."""
    loop = asyncio.get_running_loop()
    stack = _handlers.setdefault(number, [])

    def heard() -> None:
        for innermost in stack[-1:]:
            innermost()

    if sys.platform == "win32":
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(heard))
    else:
        loop.add_signal_handler(number, heard)
    stack.append(handler)
    try:
        yield
    finally:
        stack.pop()
