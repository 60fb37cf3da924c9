"""Counts calls in moving windows, in this process or in Valkey for all replicas."""

import asyncio
import math
import time
from collections.abc import Sequence
from typing import Any

from limits import RateLimitItem
from limits.aio.storage import MemoryStorage, RedisStorage
from limits.aio.strategies import MovingWindowRateLimiter
from limits.errors import ConfigurationError, StorageError
from msgspec import Struct

from vagus.errors import ConfigError
from vagus.extras import install_command

VALKEY_SECONDS = 2
# A burst that opened a connection for each call would spend the timeout on opening them.
_MAX_CONNECTIONS = 16
_QUEUE_SECONDS = 10


class RateExceeded(Struct, frozen=True):
    """Why a call was refused, and how long to wait before trying again."""

    cause: str
    wait: int  # seconds


class Rates:
    """The rate counters, kept by the `limits` library."""

    def __init__(self, valkey: str | None) -> None:
        self._storage = _valkey_storage(valkey) if valkey else MemoryStorage()
        self._windows = MovingWindowRateLimiter(self._storage)
        self._connections = asyncio.Semaphore(_MAX_CONNECTIONS) if valkey else None

    async def hit(
        self, caller: str, rates: Sequence[tuple[RateLimitItem, str]]
    ) -> RateExceeded | None:
        """Count one call in each window, or return why it is refused.

        A call that one window refuses is not counted in the others.
        """
        if self._connections is None:
            return await self._count(caller, rates)
        try:
            async with asyncio.timeout(_QUEUE_SECONDS), self._connections:
                return await self._count(caller, rates)
        except (StorageError, TimeoutError):
            return RateExceeded("Valkey, which counts the calls, cannot be reached", VALKEY_SECONDS)

    async def _count(
        self, caller: str, rates: Sequence[tuple[RateLimitItem, str]]
    ) -> RateExceeded | None:
        for rate, key in rates[1:]:
            if not await self._windows.test(rate, caller, key):
                return await self._exceeded(rate, caller, key)
        for rate, key in rates:
            if not await self._windows.hit(rate, caller, key):
                return await self._exceeded(rate, caller, key)
        return None

    async def close(self) -> None:
        storage: Any = self._storage  # the library has no public way to close either kind
        if isinstance(self._storage, RedisStorage):
            await storage.bridge.get_connection().aclose()
        elif storage.timer:
            storage.timer.cancel()

    async def _exceeded(self, rate: RateLimitItem, caller: str, key: str) -> RateExceeded:
        window = await self._windows.get_window_stats(rate, caller, key)
        cause = str(rate).replace(" per 1 ", " per ")
        return RateExceeded(cause, max(math.ceil(window.reset_time - time.time()), 1))


def _valkey_storage(url: str) -> RedisStorage:
    scheme, _, rest = url.partition("://")
    if scheme not in ("redis", "rediss", "valkey", "valkeys"):
        raise ConfigError('cluster.valkey is a URL, such as "redis://127.0.0.1:6379".')
    try:
        return RedisStorage(
            f"async+{scheme.replace('redis', 'valkey')}://{rest}",
            implementation="valkey",
            wrap_exceptions=True,
            key_prefix="vagus",
            socket_timeout=VALKEY_SECONDS,
            socket_connect_timeout=VALKEY_SECONDS,
        )
    except ConfigurationError as error:
        raise ConfigError(
            f"cluster.valkey needs an extra. Run: {install_command('cluster')}"
        ) from error
    except ValueError as error:
        raise ConfigError(f"cluster.valkey is not a valid URL: {error}.") from error
