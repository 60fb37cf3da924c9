"""Background tasks that have an owner, and waiting for the first of several."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from vagus.errors import VagusError

_T = TypeVar("_T")


class BackgroundTasks:
    """A set of tasks with one owner, who cancels and awaits them all with `close`."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        """Run a coroutine as a task of this set.

        A VagusError that it raises goes to whoever awaits the task, and is dropped if nobody does.
        """
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_done)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            if not task.cancelling():
                task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _on_done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        with suppress(VagusError, asyncio.CancelledError):
            task.result()


async def wait_first(*futures: asyncio.Future[Any], seconds: float | None = None) -> None:
    """Wait until one of the futures is done or the time is up, without cancelling or raising."""
    await asyncio.wait(futures, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
