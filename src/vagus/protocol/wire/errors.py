"""The ways in which a request ends without a result.

They differ in the one thing that decides whether it may be retried: whether it was sent.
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
    """The request was sent and no usable response came, so it may or may not have taken effect."""


class ConnectionLost(OutcomeUnknown):
    """The connection broke during the request. An idempotent request may be retried."""


class TimedOut(OutcomeUnknown):
    """The request was sent, and was cancelled when its time ran out."""


class TotalTimeExceeded(TimedOut):
    """The request reached its overall time limit, which progress does not extend."""

    def __init__(self, limit: float) -> None:
        super().__init__(f"timed out: the call reached its overall limit of {limit:g} s.")


class Disconnected(NotSent):
    """The connection or its session ended before the request was sent. A new one may work."""


class HttpRefused(NotSent):
    """The server refused the request with an HTTP status, without acting on it."""

    def __init__(self, message: str, status: int, error: RpcError | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.error = error  # what the body said, if it was JSON-RPC


def rpc_error_in(failure: VagusError) -> RpcError | None:
    """Return the JSON-RPC error in a failure, also if it came in the body of an HTTP error."""
    if isinstance(failure, HttpRefused):
        return failure.error
    return failure if isinstance(failure, RpcError) else None


@contextmanager
def after_acceptance() -> Iterator[None]:
    """Turn NotSent into OutcomeUnknown, for follow-ups to a call that the server has accepted."""
    try:
        yield
    except NotSent as error:
        raise OutcomeUnknown(str(error)) from None
