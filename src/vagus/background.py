"""Background tasks that have an owner, and waiting for the first of several."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from vagus.errors import VagusError

_T = TypeVar("_T")


class BackgroundTasks:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        """A VagusError in it is for whoever awaits it, and is dropped if nobody does."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            if not task.cancelling():
                task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        with suppress(VagusError, asyncio.CancelledError):
            task.result()


async def wait_first(*futures: asyncio.Future[Any], seconds: float | None = None) -> None:
    """Return when one is done or the time is up. None of them is cancelled, and none raises."""
    await asyncio.wait(futures, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
