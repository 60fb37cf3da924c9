"""What the host and its bundled servers tell each other in the `_meta` of requests and results.

No other server is sent these keys, or believed about them.
"""

from msgspec import Struct

from vagus.hub.hooks import Outcome
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import object_at

# In a request. Only the host may set these.
SESSION = "vagus/session"  # the run's id, or else the caller's session or name
PREVIEW = "vagus/preview"  # change nothing, and say what would change. A tool declares it too.
REVIEW = "vagus/review"  # a command must hold back what it replaces, deletes or could steer with
_HOST_ONLY = frozenset((SESSION, PREVIEW, REVIEW))

# In a result.
CHANGES = "vagus/changes"
READ = "vagus/read"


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
