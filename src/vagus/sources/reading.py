"""Reads all that a running server offers into a `Listing`."""

import asyncio
from collections.abc import Collection

from vagus.errors import VagusError
from vagus.protocol.connection import Connection
from vagus.protocol.lists import PROMPTS, RESOURCES, TEMPLATES, TOOLS, ListKind, read_list
from vagus.protocol.result import Json
from vagus.sources.source import Listing
from vagus.wire.failures import METHOD_NOT_FOUND, Broken, Disconnected, RpcError

CAPABILITIES = ("tools", "prompts", "resources")
OPTIONAL_SECONDS = 10  # how long prompts and resources may keep the tools waiting


async def read_listing(
    connection: Connection, old: Listing | None, stale: Collection[str], patience: float
) -> Listing:
    """Read the lists of the `stale` capabilities again. Returns `old` itself if nothing changed."""

    async def read(kind: ListKind, before: tuple[Json, ...]) -> tuple[Json, ...]:
        if kind.capability not in stale:
            return before
        if kind is TOOLS:
            return tuple(connection.learn(await _tools(connection, patience)))
        declared = kind.capability in connection.capabilities
        return tuple(await _optional(connection, kind, patience) if declared else ())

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
    differs = {
        "tools": old.tools != new.tools,
        "prompts": old.prompts != new.prompts,
        "resources": (old.resources, old.templates) != (new.resources, new.templates),
    }
    return [kind for kind in CAPABILITIES if differs[kind]]


async def _tools(connection: Connection, patience: float) -> list[Json]:
    if "tools" not in connection.capabilities:
        # A server that declares nothing at all has usually just forgotten to.
        forgot = not any(each in connection.capabilities for each in CAPABILITIES)
        return await _optional(connection, TOOLS, patience) if forgot else []
    try:
        return await read_list(connection, TOOLS, patience)
    except RpcError as error:
        if error.code == METHOD_NOT_FOUND:
            return []
        raise


async def _optional(connection: Connection, kind: ListKind, patience: float) -> list[Json]:
    seconds = min(patience, OPTIONAL_SECONDS)
    try:
        async with asyncio.timeout(seconds):
            return await read_list(connection, kind, seconds)
    except (Broken, Disconnected):
        raise
    except (VagusError, TimeoutError) as error:
        if not isinstance(error, RpcError) or error.code != METHOD_NOT_FOUND:
            cause = str(error) or f"it took more than {seconds:g} s."
            connection.link.client.log(f"Vagus counts {kind.method} as empty: {cause}")
        return []
