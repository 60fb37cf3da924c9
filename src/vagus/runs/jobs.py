"""Ends the background jobs of a run, once the run itself has ended."""

import asyncio
from contextlib import suppress

from vagus.agent.state import RunState
from vagus.errors import VagusError
from vagus.hub.bundled import END_OF_RUN, SESSION, call_directly
from vagus.hub.catalog import Catalog

_TIMEOUT_SECONDS = 30


async def end_jobs(catalog: Catalog, run_id: str, state: RunState) -> None:
    """Tell each bundled server at which the run started a job. A paused run keeps its jobs."""
    if state.ending is None or state.ending.cause == "question":
        return
    starters = {
        call.sent.origin["id"]
        for call in state.sent
        if call.sent and call.result and isinstance(data := call.result.structured, dict)
        if data.get("job")
    }
    for tool in starters:
        with suppress(VagusError, TimeoutError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                entry = await catalog.tool(tool)
                name = entry.primitive.bundled and entry.primitive.meta(END_OF_RUN)
                if name and entry.source.health().state == "ready":  # else they have ended with it
                    await call_directly(entry.source, name, {}, {SESSION: run_id})
