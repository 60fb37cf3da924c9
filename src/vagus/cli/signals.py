"""Handlers for Ctrl-C and the other stop signals, each in force for one `with` block."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

_handlers: dict[int, list[Callable[[], object]]] = {}


async def run_until_signal(work: Awaitable[object]) -> object:
    """Await the work. On a stop signal, cancel it and return the signal's exit status.

    Cancelling, instead of exiting, lets the work stop its servers.
    """
    task = asyncio.ensure_future(work)
    received: list[int] = []

    def stop(signum: int) -> None:
        received.append(signum)
        task.cancel()

    with ExitStack() as handlers:
        signums = [signal.SIGINT, signal.SIGTERM]
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
            signums.append(signal.SIGHUP)
        for signum in signums:
            handlers.enter_context(on_interrupt(partial(stop, signum), signum))
        try:
            return await task
        except asyncio.CancelledError:
            return 128 + (received[0] if received else signal.SIGINT)


@contextmanager
def stop_signal() -> Iterator[asyncio.Future[None]]:
    """Yield a future that the first SIGINT or SIGTERM completes, to begin a graceful shutdown.

    Once the block has ended, another signal stops the command at once.
    """
    stop = asyncio.get_running_loop().create_future()

    def request_stop() -> None:
        if not stop.done():
            stop.set_result(None)

    with on_interrupt(request_stop), on_interrupt(request_stop, signal.SIGTERM):
        yield stop


@contextmanager
def on_interrupt(handler: Callable[[], object], signum: int = signal.SIGINT) -> Iterator[None]:
    """Call `handler` on the running loop when the signal arrives. The innermost block wins."""
    loop = asyncio.get_running_loop()
    stack = _handlers.setdefault(signum, [])

    def call_innermost() -> None:
        for innermost in stack[-1:]:
            innermost()

    if sys.platform == "win32":
        signal.signal(signum, lambda *_: loop.call_soon_threadsafe(call_innermost))
    else:
        loop.add_signal_handler(signum, call_innermost)
    stack.append(handler)
    try:
        yield
    finally:
        stack.pop()
