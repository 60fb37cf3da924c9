"""The background tasks of one owner, which ends them all when it closes."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from vagus.errors import VagusError

_T = TypeVar("_T")


class Chores:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def begin(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        """A VagusError in it is for whoever awaits it, and is dropped if nobody does."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def end(self) -> None:
        for task in self._tasks:
            if not task.cancelling():
                task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        with suppress(VagusError, asyncio.CancelledError):
            task.result()
