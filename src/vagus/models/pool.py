"""The models that a host has opened: one for each config, however many runs use it."""

import asyncio

import msgspec

from vagus.config.sections import ModelConfig
from vagus.models.model import Model


class ModelPool:
    def __init__(self) -> None:
        self._opening: dict[bytes, asyncio.Task[Model]] = {}

    async def get(self, config: ModelConfig) -> Model:
        from vagus.models.opening import open_model

        key = msgspec.json.encode(config)
        task = self._opening.get(key)
        if task is None or (task.done() and not _opened(task)):
            task = self._opening[key] = asyncio.create_task(open_model(config))
        return await asyncio.shield(task)  # another run may be waiting for it too

    async def close(self) -> None:
        tasks = list(self._opening.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(task.result().close() for task in tasks if _opened(task)))


def _opened(task: asyncio.Task[Model]) -> bool:
    return not task.cancelled() and task.exception() is None
