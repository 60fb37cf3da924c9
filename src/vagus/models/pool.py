"""The models that a host has opened: one for each config, however many runs use it."""

import asyncio
from functools import partial

import msgspec
from msgspec.structs import replace

from vagus.config.sections import ModelConfig
from vagus.models.fallback import FallbackModel
from vagus.models.model import Model


class ModelPool:
    """Opens each configured model on first use, and shares it between runs."""

    def __init__(self) -> None:
        self._tasks: dict[bytes, asyncio.Task[Model]] = {}
        self._chains: dict[bytes, FallbackModel] = {}

    async def get(self, config: ModelConfig) -> Model:
        """Return the model for a config, with its fallbacks behind it."""
        if not config.fallbacks:
            return await self._open(config)
        key = msgspec.json.encode(config)
        if key not in self._chains:
            *first, last = replace(config, fallbacks=()), *config.fallbacks
            openers = [partial(self._open, each, patient=False) for each in first]
            self._chains[key] = FallbackModel([*openers, partial(self._open, last)])
        await self._chains[key].choose()
        return self._chains[key]

    async def close(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(task.result().close() for task in tasks if _succeeded(task)))

    async def _open(self, config: ModelConfig, *, patient: bool = True) -> Model:
        """Return one model, opening it if it is new or last failed to open."""
        from vagus.models.opening import ask_server, open_model

        key = msgspec.json.encode([config, patient])
        task = self._tasks.get(key)
        if task is None or (task.done() and not _succeeded(task)):
            task = self._tasks[key] = asyncio.create_task(open_model(config, patient=patient))
        model = await asyncio.shield(task)  # another run may be waiting for it too
        await ask_server(model)
        return model


def _succeeded(task: asyncio.Task[Model]) -> bool:
    return not task.cancelled() and task.exception() is None
