"""The ways in which a request ends without a result.

They differ in the one thing that decides whether it may be sent again: did it leave?
"""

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


class Lost(VagusError):
    """The request left and no usable answer came back, so its outcome is unknown."""


class TimedOut(Lost):
    """The request left, and was cancelled when its time ran out."""
