"""Async work, from code that is not async."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

_Value = TypeVar("_Value")


def run_to_end(work: Coroutine[Any, Any, _Value]) -> _Value:
    """On a thread of its own, as a notebook's loop is already running on this one."""
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    task = loop.create_task(work)

    def finish() -> _Value:
        with runner:
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(1, "vagus") as thread:
        try:
            return thread.submit(finish).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)  # so that it ends its servers
            raise
