"""The models that a host has opened: one for each config, however many runs use it."""

import asyncio

import msgspec

from vagus.config.sections import ModelConfig
from vagus.models.model import Model


class ModelPool:
    """Opens each configured model on first use, and shares it between runs."""

    def __init__(self) -> None:
        self._tasks: dict[bytes, asyncio.Task[Model]] = {}

    async def get(self, config: ModelConfig) -> Model:
        """Return the model for a config, opening it if it is new or last failed to open."""
        from vagus.models.opening import open_model

        key = msgspec.json.encode(config)
        task = self._tasks.get(key)
        if task is None or (task.done() and not _succeeded(task)):
            task = self._tasks[key] = asyncio.create_task(open_model(config))
        return await asyncio.shield(task)  # another run may be waiting for it too

    async def close(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(task.result().close() for task in tasks if _succeeded(task)))


def _succeeded(task: asyncio.Task[Model]) -> bool:
    return not task.cancelled() and task.exception() is None
