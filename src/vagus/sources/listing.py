"""Reads a running server's tools, prompts and resources, and keeps those lists current."""

import asyncio
import time
from collections.abc import Callable, Collection

from msgspec import Struct

from vagus.background import BackgroundTasks, wait_first
from vagus.errors import VagusError
from vagus.protocol.connection import Connection
from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at
from vagus.protocol.wire.errors import (
    METHOD_NOT_FOUND,
    ConnectionLost,
    Disconnected,
    OutcomeUnknown,
    RpcError,
)
from vagus.sources.source import Listing

MAX_PAGES = 1000
MAX_ITEMS = 100_000

CAPABILITIES = ("tools", "prompts", "resources")
OPTIONAL_SECONDS = 10  # how long prompts and resources may keep the tools waiting

UNANNOUNCED_SECONDS = 60  # how long the list of a server that announces no changes is used
_PAUSE_SECONDS = 0.1  # between refreshes, for a server that announces changes without end


class ListKind(Struct, frozen=True):
    """One of MCP's list methods, and how to read its result."""

    method: str
    field: str  # of the result
    key: str  # what tells its items apart
    capability: str


TOOLS = ListKind("tools/list", "tools", "name", "tools")
PROMPTS = ListKind("prompts/list", "prompts", "name", "prompts")
RESOURCES = ListKind("resources/list", "resources", "uri", "resources")
TEMPLATES = ListKind("resources/templates/list", "resourceTemplates", "uriTemplate", "resources")


async def _read_list(connection: Connection, kind: ListKind, timeout_seconds: float) -> list[Json]:
    """Read all pages of a list. Duplicates and items without a name are left out."""
    items: dict[str, Json] = {}
    cursors: list[object] = []
    while len(cursors) < MAX_PAGES and len(items) <= MAX_ITEMS:
        page = await connection.own_request(
            kind.method, {"cursor": cursors[-1]} if cursors else {}, timeout_seconds
        )
        listed = page.get(kind.field)
        for item in listed if isinstance(listed, list) else ():
            name = item.get(kind.key) if isinstance(item, dict) else None
            if name and isinstance(name, str):
                items.setdefault(name, item)
            else:
                connection.link.client.log(
                    f'Vagus left out one of the {kind.field}: no "{kind.key}".'
                )
        cursor = page.get("nextCursor")
        if (cursor is None or cursor in cursors) and len(items) <= MAX_ITEMS:
            return list(items.values())
        cursors.append(cursor)
    raise OutcomeUnknown(
        f"{kind.method} went past the limit of {MAX_PAGES:,} pages or {MAX_ITEMS:,} items."
    )


async def _read_listing(
    connection: Connection, old: Listing | None, stale: Collection[str], timeout_seconds: float
) -> Listing:
    """Read the lists of the `stale` capabilities again. Return `old` itself if nothing changed."""

    async def read(kind: ListKind, before: tuple[Json, ...]) -> tuple[Json, ...]:
        if kind.capability not in stale:
            return before
        if kind is TOOLS:
            return tuple(connection.register_tools(await _read_tools(connection, timeout_seconds)))
        declared = kind.capability in connection.capabilities
        return tuple(await _read_optional(connection, kind, timeout_seconds) if declared else ())

    before = old or Listing()
    readers = [
        asyncio.create_task(read(TOOLS, before.tools)),
        asyncio.create_task(read(PROMPTS, before.prompts)),
        asyncio.create_task(read(RESOURCES, before.resources)),
        asyncio.create_task(read(TEMPLATES, before.templates)),
    ]
    try:
        tools, prompts, resources, templates = await asyncio.gather(*readers)
    finally:
        for reader in readers:
            reader.cancel()
        await asyncio.gather(*readers, return_exceptions=True)
    listing = Listing(
        tools=tools,
        prompts=prompts,
        resources=resources,
        templates=templates,
        capabilities=connection.capabilities,
        instructions=connection.instructions,
    )
    return old if old and listing == old else listing


def changed_lists(old: Listing, new: Listing) -> list[str]:
    """Return the capabilities whose lists differ between two listings."""
    differs = {
        "tools": old.tools != new.tools,
        "prompts": old.prompts != new.prompts,
        "resources": (old.resources, old.templates) != (new.resources, new.templates),
    }
    return [kind for kind in CAPABILITIES if differs[kind]]


async def _read_tools(connection: Connection, timeout_seconds: float) -> list[Json]:
    if "tools" not in connection.capabilities:
        # A server that declares nothing at all has usually just forgotten to.
        forgot = not any(each in connection.capabilities for each in CAPABILITIES)
        return await _read_optional(connection, TOOLS, timeout_seconds) if forgot else []
    try:
        return await _read_list(connection, TOOLS, timeout_seconds)
    except RpcError as error:
        if error.code == METHOD_NOT_FOUND:
            return []
        raise


async def _read_optional(
    connection: Connection, kind: ListKind, timeout_seconds: float
) -> list[Json]:
    """Read a list that the server can do without: a failure is logged, and counts as empty."""
    seconds = min(timeout_seconds, OPTIONAL_SECONDS)
    try:
        async with asyncio.timeout(seconds):
            return await _read_list(connection, kind, seconds)
    except (ConnectionLost, Disconnected):
        raise
    except (VagusError, TimeoutError) as error:
        if not isinstance(error, RpcError) or error.code != METHOD_NOT_FOUND:
            cause = str(error) or f"it took more than {seconds:g} s."
            connection.link.client.log(f"Vagus counts {kind.method} as empty: {cause}")
        return []


class Refresher:
    """Holds a server's listing, and reads it again when the server announces a change.

    At most one refresh runs. One more waits its turn, with all that was announced meanwhile.
    """

    def __init__(
        self,
        background: BackgroundTasks,
        on_read: Callable[[Listing | None, Listing], None],
        on_lost: Callable[[Connection, str], None],
    ) -> None:
        self.listing: Listing | None = None
        self._background = background
        self._on_read = on_read  # takes the listing from before, and the new one
        self._on_lost = on_lost
        self._stale: set[str] = set()
        self._latest: asyncio.Task[None] | None = None
        self._queued_for: Connection | None = None
        self._read_at = 0.0

    async def read_all(self, connection: Connection, timeout_seconds: float) -> None:
        self._stale = set(CAPABILITIES)
        await self._read(connection, timeout_seconds)

    def invalidate(self, connection: Connection | None, capabilities: Collection[str] = ()) -> None:
        """Mark these lists as stale, and queue a refresh of all that are, if connected."""
        self._stale.update(capabilities)
        if self._stale and connection and connection is not self._queued_for:
            self._queued_for = connection
            self._latest = self._background.start(self._refresh(connection, self._latest))

    def invalidate_if_old(self, connection: Connection) -> None:
        """Queue a refresh if the server announces no changes and its lists are old."""
        announces = object_at(connection.capabilities, "tools").get("listChanged")
        if not announces and time.monotonic() - self._read_at > UNANNOUNCED_SECONDS:
            self.invalidate(connection, CAPABILITIES)

    async def wait_until_current(self) -> None:
        """Wait for the refreshes that are running or queued."""
        if self._latest and not self._latest.done():
            await wait_first(self._latest)

    async def _refresh(self, connection: Connection, earlier: asyncio.Task[None] | None) -> None:
        if earlier and not earlier.done():
            await wait_first(earlier)
            await asyncio.sleep(_PAUSE_SECONDS)
        if connection is not self._queued_for:
            return
        self._queued_for = None
        client = connection.link.client
        try:
            await self._read(connection, client.idle_seconds)
        except (ConnectionLost, Disconnected) as error:
            self._on_lost(connection, str(error))
        except VagusError as error:
            client.log(f"Vagus keeps the lists that it had: {error}")

    async def _read(self, connection: Connection, timeout_seconds: float) -> None:
        stale, self._stale, self._read_at = self._stale, set(), time.monotonic()
        new = await _read_listing(connection, self.listing, stale, timeout_seconds)
        old, self.listing = self.listing, new
        self._on_read(old, new)
