"""Hooks: code that sees each call on its way through the hub."""

from typing import Literal

from msgspec import Struct

from vagus.guard.caller import Caller
from vagus.protocol.result import Json, Result
from vagus.protocol.wire.errors import RpcError
from vagus.sources.primitive import Primitive

Status = Literal[
    "ok", "error", "denied", "invalid", "not_found", "limited", "unavailable", "unknown", "timeout"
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
    arguments: Json
    run_id: str | None


class CallDenied(Exception):
    """Stops a call before it is sent. The caller reads the message."""


class CallHook:
    """Override either method, and add the hook to `Hub.hooks`. No hook can overrule the guard."""

    async def before_call(self, call: HookCall) -> Json | None:
        """Check a call after its validation and before the guard.

        Return other arguments to edit it; they are validated again. Raise `CallDenied` to stop
        it. Any other exception stops it too.
        """
        return None

    async def after_call(self, call: HookCall, outcome: Outcome) -> None:
        """See a call's outcome, a refusal too, once the audit log has it."""
