"""Keeps a server's listing current while it runs."""

import asyncio
import time
from collections.abc import Callable, Collection

from vagus.errors import VagusError
from vagus.protocol.connection import Connection
from vagus.protocol.revisions import section
from vagus.sources.reading import CAPABILITIES, read_listing
from vagus.sources.source import Listing
from vagus.wire.chores import Chores
from vagus.wire.failures import Broken, Disconnected
from vagus.wire.waiting import first_of

UNANNOUNCED_SECONDS = 60  # how long the list of a server that announces no changes is believed
_PAUSE_SECONDS = 0.1  # between refreshes, for a server that announces changes without end


class Refresher:
    """At most one refresh runs. One more waits its turn, with all that was announced meanwhile."""

    def __init__(
        self,
        chores: Chores,
        read: Callable[[Listing | None, Listing], None],
        lost: Callable[[Connection, str], None],
    ) -> None:
        self.listing: Listing | None = None
        self._chores = chores
        self._on_read = read  # takes the listing from before, and the new one
        self._on_lost = lost
        self._stale: set[str] = set()
        self._latest: asyncio.Task[None] | None = None
        self._queued_for: Connection | None = None
        self._read_at = 0.0

    async def read_all(self, connection: Connection, patience: float) -> None:
        self._stale = set(CAPABILITIES)
        await self._read(connection, patience)

    def outdate(self, connection: Connection | None, capabilities: Collection[str] = ()) -> None:
        self._stale.update(capabilities)
        if self._stale and connection and connection is not self._queued_for:
            self._queued_for = connection
            self._latest = self._chores.begin(self._refresh(connection, self._latest))

    def outdate_if_old(self, connection: Connection) -> None:
        announces = section(connection.capabilities, "tools").get("listChanged")
        if not announces and time.monotonic() - self._read_at > UNANNOUNCED_SECONDS:
            self.outdate(connection, CAPABILITIES)

    async def caught_up(self) -> None:
        if self._latest and not self._latest.done():
            await first_of(self._latest)

    async def _refresh(self, connection: Connection, earlier: asyncio.Task[None] | None) -> None:
        if earlier and not earlier.done():
            await first_of(earlier)
            await asyncio.sleep(_PAUSE_SECONDS)
        if connection is not self._queued_for:
            return
        self._queued_for = None
        client = connection.link.client
        try:
            await self._read(connection, client.patience)
        except (Broken, Disconnected) as error:
            self._on_lost(connection, str(error))
        except VagusError as error:
            client.log(f"Vagus keeps the lists that it had: {error}")

    async def _read(self, connection: Connection, patience: float) -> None:
        stale, self._stale, self._read_at = self._stale, set(), time.monotonic()
        new = await read_listing(connection, self.listing, stale, patience)
        old, self.listing = self.listing, new
        self._on_read(old, new)
