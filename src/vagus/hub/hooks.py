"""Hooks: code that sees each call on its way through the hub."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from vagus.guard.caller import Caller
from vagus.protocol.content import REMARK
from vagus.protocol.result import Json, Result
from vagus.protocol.wire.errors import RpcError
from vagus.sources.primitive import Kind, Primitive

CANCELLED_SECONDS = 3

Status = Literal[
    "ok",
    "error",
    "denied",
    "invalid",
    "not_found",
    "limited",
    "unavailable",
    "unknown",
    "timeout",
    "cancelled",
]


class Outcome(Struct, frozen=True):
    """How a call ended. The status is the one in the audit log."""

    status: Status
    result: Result  # an error result that gives the cause, unless the source itself answered
    primitive: Primitive | None = None  # None: the name was not found
    error: RpcError | None = None
    retry_after: float | None = None


class HookCall(Struct, frozen=True):
    """A tool call, resource read or prompt fetch, as a hook sees it."""

    caller: Caller
    name: str  # SERVER__NAME, whatever name the caller used
    arguments: Json  # the hook's own copy
    run_id: str | None
    kind: Kind = "tool"


class CallDenied(Exception):
    """Stops a call before it is sent. The caller reads the message."""


class CallHook:
    """A check on every call: override either method, and add the hook to `Hub.hooks`.

    No hook can overrule the guard.
    """

    async def before_call(self, call: HookCall) -> Json | None:
        """Check a call after its validation and before the guard.

        To edit it, return other arguments or change them in place; they are validated again. Raise
        `CallDenied` to stop it. Any other exception stops it too.
        """
        return None

    async def after_call(self, call: HookCall, outcome: Outcome) -> str | None:
        """See a call's outcome once the audit log has it, also a refusal or a cancellation.

        Return a remark to add it to a tool's result. After a cancellation, the hooks together
        have `CANCELLED_SECONDS`.
        """
        return None


def with_remark(outcome: Outcome, remark: str) -> Outcome:
    """Add a hook's remark to a tool's result, as a block that programs do not take for data."""
    result = outcome.result.json()
    content = result.get("content")
    block = {"type": "text", "text": f"[From a hook] {remark}", "_meta": {REMARK: True}}
    blocks = [*content, block] if isinstance(content, list) else [block]
    return replace(outcome, result=Result.of(result | {"content": blocks}))
