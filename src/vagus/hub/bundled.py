"""What the host and its bundled servers tell each other in the `_meta` of requests and results.

No other server is sent these keys, or believed about them.
"""

from msgspec import Struct

from vagus.hub.hooks import Outcome
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import object_at
from vagus.sources.source import Source

# In a request. Only the host may set these.
SESSION = "vagus/session"  # the run's id, or else the caller's session or name
PREVIEW = "vagus/preview"  # change nothing, and say what would change. A tool declares it too.
REVIEW = "vagus/review"  # a command must hold back what it replaces, deletes or could steer with
RESTORED = "vagus/restored"  # in a preview of an undo: the paths that earlier steps will restore
_HOST_ONLY = frozenset((SESSION, PREVIEW, REVIEW))

# In a result.
CHANGES = "vagus/changes"
READ = "vagus/read"
REMAINS = "vagus/remains"  # in a preview of an undo: what it cannot take back

# In a tool's definition.
END_OF_RUN = "vagus/endOfRun"  # the tool to call when a run that started a job has ended


class Touched(Struct, frozen=True):
    """The files that a call wrote, and the absolute paths of those whose content it returned."""

    changes: list[Json] = []  # each has a "path", an "action" and perhaps a "diff"
    read: list[str] = []


def without_host_keys(meta: Json | None) -> Json | None:
    """Return a caller's `_meta` without the keys that only the host may set."""
    if not meta or _HOST_ONLY.isdisjoint(meta):
        return meta
    return {key: value for key, value in meta.items() if key not in _HOST_ONLY}


def touched_by(outcome: Outcome) -> Touched:
    """Return the files that a bundled tool says it wrote and read."""
    if not (outcome.primitive and outcome.primitive.bundled):
        return Touched()
    meta = object_at(outcome.result.json(), "_meta")
    return Touched(meta.get(CHANGES) or [], meta.get(READ) or [])


def previewed_changes(preview: Result) -> list[Json] | None:
    """Return the changes in a tool's answer to a preview, or None if it could not tell."""
    changes = object_at(preview.json(), "structuredContent").get("changes")
    return changes if isinstance(changes, list) else None


async def call_directly(source: Source, tool: str, arguments: Json, meta: Json) -> Result:
    """Call a bundled tool past the guard. This is only for previews and for the host's tidying."""
    params = {"name": tool, "arguments": arguments}
    return await source.request("tools/call", params, RequestContext(meta=meta), repeatable=True)
