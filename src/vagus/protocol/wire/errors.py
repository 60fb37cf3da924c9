"""The ways in which a request ends without a result.

They differ in the one thing that decides whether it may be sent again: did it leave?
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vagus.errors import VagusError

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603


class RpcError(VagusError):
    """The other side answered with a JSON-RPC error."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data


class NotSent(VagusError):
    """The request provably never reached the other side, or was refused unread."""


class OutcomeUnknown(VagusError):
    """The request left and no usable answer came back, so its outcome is unknown."""


class ConnectionLost(OutcomeUnknown):
    """The connection broke under the request. One that is safe to repeat may do better."""


class TimedOut(OutcomeUnknown):
    """The request left, and was cancelled when its time ran out."""


class TotalTimeExceeded(TimedOut):
    """It reached the limit that no progress extends."""

    def __init__(self, limit: float) -> None:
        super().__init__(f"timed out: the call reached its overall limit of {limit:g} s.")


class Disconnected(NotSent):
    """The connection or its session was over before the request left. A new one may serve."""


class HttpRefused(NotSent):
    """An HTTP status that turns a request away unread."""

    def __init__(self, message: str, status: int, error: RpcError | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.error = error  # what the body said, if it was JSON-RPC


def rpc_error_in(failure: VagusError) -> RpcError | None:
    """What the other side said in JSON-RPC, whether or not that came with an HTTP error."""
    if isinstance(failure, HttpRefused):
        return failure.error
    return failure if isinstance(failure, RpcError) else None


@contextmanager
def taken_on() -> Iterator[None]:
    """The other side is at work, so a follow-up that cannot be sent leaves the outcome unknown."""
    try:
        yield
    except NotSent as error:
        raise OutcomeUnknown(str(error)) from None
