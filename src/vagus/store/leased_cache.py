"""A cache of stored rows that never outlives a change to them, whichever process makes it.

Each change raises a version. A reader trusts its cache for one short lease after it has read that
version, and a change waits out a lease before it reports that it is done.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic

from vagus.store.cursors import Cursor, increment
from vagus.store.database import Database, StoreError, Transaction, Value

LEASE_SECONDS = 0.05
MAX_AGE_SECONDS = 30  # for rows that somebody edits by hand
MAX_ENTRIES = 10_000


class LeasedCache(Generic[Value]):
    """Values by key, for as long as the version named `version` stays as it is."""

    def __init__(self, database: Database, version: str) -> None:
        self._cursor = Cursor(database, version)
        self._version = -1
        self._values: dict[str, Value] = {}
        self._emptied_at = -math.inf
        self._lease = SharedRead(self._renew)

    async def get(self, key: str, load: Callable[[str], Awaitable[Value | None]]) -> Value | None:
        """Return a value, from `load` unless it is cached. None is never cached."""
        if time.monotonic() - self._lease.began > LEASE_SECONDS:
            await self._lease.refresh(LEASE_SECONDS)
        values = self._values  # if it is replaced meanwhile, what was loaded may be out of date
        if (value := values.get(key)) is None and (value := await load(key)) is not None:
            if len(values) >= MAX_ENTRIES:
                values.clear()
            values[key] = value
        return value

    async def _renew(self) -> None:
        version, now = await self._cursor.get(), time.monotonic()
        if version != self._version or now - self._emptied_at > MAX_AGE_SECONDS:
            self._version, self._values, self._emptied_at = version, {}, now


async def change(database: Database, version: str, write: Callable[[Transaction], None]) -> None:
    """Make a change, and return once no process can answer from what it had cached before."""

    def work(transaction: Transaction) -> None:
        increment(transaction, version)
        write(transaction)

    await database.run("sync", work)
    await asyncio.sleep(LEASE_SECONDS * 1.5)  # with a margin for coarse clocks


class SharedRead:
    """A read of the store whose result, or failure, serves all who wait for it."""

    def __init__(self, read: Callable[[], Awaitable[None]]) -> None:
        self.began = -math.inf  # the last that succeeded, by `time.monotonic`
        self._read = read
        self._reading = asyncio.Lock()
        self._failure: tuple[float, str] = (-math.inf, "")  # when the store last failed, and how

    async def refresh(self, max_age: float = 0) -> None:
        """Read again, unless the last read began less than `max_age` ago."""
        asked = time.monotonic()
        async with self._reading:
            if self.began > asked - max_age:
                return
            if self._failure[0] > asked:  # or each that waited would sit out a timeout in turn
                raise StoreError(self._failure[1])
            began = time.monotonic()
            try:
                await self._read()
            except StoreError as error:
                self._failure = (time.monotonic(), str(error))
                raise
            self.began = began
