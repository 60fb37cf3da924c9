"""What the gateway needs of the host, which stands above it."""

from collections.abc import Callable
from typing import Protocol, Self

from vagus.config.settings import Config
from vagus.hub.pool import ServerPool
from vagus.store.store import Store


class Backend(Protocol):
    config: Config
    store: Store
    pool: ServerPool

    @property
    def is_open(self) -> bool: ...

    def on_reload(self, listener: Callable[[], None]) -> None: ...

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...
