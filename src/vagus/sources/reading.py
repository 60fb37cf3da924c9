"""Reads all that a running server offers into a `Listing`."""

import asyncio
from collections.abc import Collection

from vagus.errors import VagusError
from vagus.protocol.connection import Connection
from vagus.protocol.lists import PROMPTS, RESOURCES, TEMPLATES, TOOLS, ListKind, read_list
from vagus.protocol.result import Json
from vagus.sources.source import Listing
from vagus.wire.failures import METHOD_NOT_FOUND, RpcError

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
            return tuple(await _tools(connection, patience))
        return tuple(await _optional(connection, kind, min(patience, OPTIONAL_SECONDS)))

    before = old or Listing()
    optional = asyncio.gather(
        read(PROMPTS, before.prompts),
        read(RESOURCES, before.resources),
        read(TEMPLATES, before.templates),
    )
    try:
        tools = await read(TOOLS, before.tools)
    except BaseException:
        optional.cancel()
        await asyncio.gather(optional, return_exceptions=True)
        raise
    prompts, resources, templates = await optional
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
    # A server that declares nothing at all has usually just forgotten to.
    declared = "tools" in connection.capabilities
    if not declared and any(each in connection.capabilities for each in CAPABILITIES):
        return []
    if not declared:
        return connection.learn(await _tolerantly(connection, TOOLS, OPTIONAL_SECONDS))
    try:
        return connection.learn(await read_list(connection, TOOLS, patience))
    except RpcError as error:
        if error.code == METHOD_NOT_FOUND:
            return []
        raise


async def _optional(connection: Connection, kind: ListKind, seconds: float) -> list[Json]:
    declared = kind.capability in connection.capabilities
    return await _tolerantly(connection, kind, seconds) if declared else []


async def _tolerantly(connection: Connection, kind: ListKind, seconds: float) -> list[Json]:
    try:
        async with asyncio.timeout(seconds):
            return await read_list(connection, kind, seconds)
    except (VagusError, TimeoutError) as error:
        if not isinstance(error, RpcError) or error.code != METHOD_NOT_FOUND:
            cause = str(error) or f"it took more than {seconds:g} s."
            connection.link.client.log(f"Vagus counts {kind.method} as empty: {cause}")
        return []
