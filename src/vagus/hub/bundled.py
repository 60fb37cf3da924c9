"""What the host and its bundled servers tell each other in the `_meta` of requests and results.

No other server is sent these keys, or believed about them.
"""

from msgspec.structs import replace

from vagus.guard.outside_files import OutsideFiles
from vagus.guard.taint import TaintTracker, Touched
from vagus.hub.hooks import Outcome
from vagus.protocol.content import error_text
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import object_at
from vagus.sources.source import Source

# In a request. Only the host may set these.
SESSION = "vagus/session"  # the run's id, or else the caller's session or name
CALLER = "vagus/caller"  # whose own folder the call may use
RUN = "vagus/run"  # the id of the run whose scratchpad the call may use
PREVIEW = "vagus/preview"  # change nothing, and say what would change. A tool declares it too.
REVIEW = "vagus/review"  # a command must hold back what it replaces, deletes or could steer with
RESTORED = "vagus/restored"  # in a preview of an undo: the paths that earlier steps will restore
STEERING = "vagus/steering"  # with REVIEW: the files that configured servers load
_HOST_ONLY = frozenset((SESSION, CALLER, RUN, PREVIEW, REVIEW, RESTORED, STEERING))

# In a result.
CHANGES = "vagus/changes"
READ = "vagus/read"
HELD = "vagus/held"  # the hidden call that applies what a command has held back
REMAINS = "vagus/remains"  # in a preview of an undo: what it cannot take back

# In a tool's definition.
END_OF_RUN = "vagus/endOfRun"  # the tool to call when a run that started a job has ended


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


async def traced(
    files: OutsideFiles, taint: TaintTracker, arguments: Json, outcome: Outcome
) -> Touched:
    """Return what a call touched, with the files among them that hold outside content.

    What the call wrote after outside content is marked as such, for later runs.
    """
    touched = touched_by(outcome)
    if (primitive := outcome.primitive) is None or outcome.status not in ("ok", "error"):
        return touched
    outside = await files.read_by(primitive, arguments, outcome.result.json(), touched.read, taint)
    restores = arguments in taint.undoing.values()  # what it puts back keeps the mark that it had
    if (taint.exposed_by or outside or primitive.outside) and not restores:
        await files.mark(change["path"] for change in touched.changes)
    return replace(touched, outside=outside)


def held_call(outcome: Outcome) -> tuple[str, Json] | None:
    """Return the tool and arguments that apply the changes which a command has held back."""
    if outcome.primitive and outcome.primitive.bundled:
        match object_at(outcome.result.json(), "_meta").get(HELD):
            case {"tool": str(tool), "arguments": dict(arguments)}:
                return f"{outcome.primitive.server}__{tool}", arguments
    return None


def held_outcome_note(applied: Result) -> Json:
    """Return a text block that tells the model what came of a command's held changes."""
    text = "[The changes that were held back have now been applied.]"
    if applied.is_error:
        text = f"[The changes that were held back were not applied. {error_text(applied)}]"
    return {"type": "text", "text": text}


def with_held_outcome(command: Result, applied: Result) -> Result:
    """Return a command's result, with what came of its held changes."""
    result = command.json()
    content = [*result["content"], held_outcome_note(applied)]
    meta = {key: value for key, value in result["_meta"].items() if key != HELD}
    failed = command.is_error or applied.is_error
    return Result.of(result | {"content": content, "_meta": meta, "isError": failed})
