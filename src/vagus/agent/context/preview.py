"""A preview of the current folder for small models, which tend to guess names.

The preview comes from calls to the bundled servers, so their roots and the policy apply to it.
"""

import re
from pathlib import PurePath

from vagus.agent.context import tokens
from vagus.agent.context.rendering import blocks_text
from vagus.agent.run_context import RunContext
from vagus.config.servers import Builtin
from vagus.guard.caller import Caller
from vagus.hub.hub import CallOptions
from vagus.protocol.content import result_value
from vagus.protocol.result import Json, Result

MAX_FILES = 40
MAX_TABLES = 2
MAX_TABLE_TOKENS = 600

_TABLE_SUFFIX = re.compile(r"\.(csv|tsv|xls|ods|parquet|sqlite|db)")


async def folder_preview(run: RunContext, caller: Caller, request: str) -> str:
    """List the folder's files, and the columns of the tables that `request` is likely about."""
    paths = _paths(await _call_bundled(run, caller, "files", "list_files", {}))
    parts = [_listing(paths)]
    for path in (await _likely_tables(run, caller, request.casefold(), paths))[:MAX_TABLES]:
        if result := await _call_bundled(run, caller, "tables", "describe", {"path": path}):
            text = blocks_text(result.json()["content"], run.scratchpad)
            if tokens.count(text) <= MAX_TABLE_TOKENS:
                parts.append(f"In {path}:\n{text}")
    return run.config.secrets.mask("\n\n".join(filter(None, parts)))


def _listing(paths: list[str]) -> str:
    """List every path of a small folder, and the top level of a large one."""
    shown = sorted(paths, key=_depth)
    if len(paths) > MAX_FILES:
        shown = [*[path for path in shown[:MAX_FILES] if not _depth(path)], "…"]
    return "\n".join(["Files in the current folder:", *shown]) if paths else ""


def _depth(path: str) -> int:
    return path.rstrip("/").count("/")


async def _likely_tables(
    run: RunContext, caller: Caller, request: str, paths: list[str]
) -> list[str]:
    """Return the tables that the request names, or else a small folder's only ones."""
    if _TABLE_SUFFIX.search(request):
        tables = _paths(await _call_bundled(run, caller, "tables", "describe", {}))
        return [each for each in tables if PurePath(each).name.casefold() in request]
    tables = [path for path in paths if _TABLE_SUFFIX.match(PurePath(path).suffix.casefold())]
    return tables if len(paths) <= MAX_FILES and len(tables) <= MAX_TABLES else []


async def _call_bundled(
    run: RunContext, caller: Caller, server: str, tool: str, arguments: Json
) -> Result | None:
    """Call a bundled tool. Return None if it is missing, fails or would need approval."""
    for entry in (await run.hub.index(caller)).tools.values():
        primitive, endpoint = entry.primitive, entry.source.config.endpoint
        matches = isinstance(endpoint, Builtin) and (endpoint.name, primitive.name) == (
            server,
            tool,
        )
        if matches and run.hub.guard.is_visible(caller, primitive):
            outcome = await run.hub.call(
                caller, primitive.id, arguments, CallOptions(run=run.run_id)
            )
            return outcome.result if outcome.status == "ok" else None
    return None


def _paths(result: Result | None) -> list[str]:
    return result_value(result)["paths"] if result else []
