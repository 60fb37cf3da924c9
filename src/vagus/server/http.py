"""What the MCP gateway and the API share of HTTP: the ASGI types, an error, and a plain reply."""

from collections.abc import Awaitable, Callable, Mapping, MutableMapping, Sequence
from typing import Any

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Scope]]
Transmit = Callable[[Scope], Awaitable[None]]
App = Callable[[Scope, Receive, Transmit], Awaitable[None]]
Headers = dict[bytes, bytes]
HeaderList = Sequence[tuple[bytes, bytes]]

JSON = (b"content-type", b"application/json")


class HttpError(Exception):
    """A request is refused. The gateway writes this as a JSON-RPC error, and the API as its own."""

    def __init__(
        self,
        status: int,
        message: str,
        headers: Mapping[str, str] | None = None,
        *,
        rpc_code: int | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or {}
        self.rpc_code = rpc_code  # by default, "invalid request"


async def respond(transmit: Transmit, status: int, body: bytes, headers: HeaderList) -> None:
    """Send a whole response."""
    whole = getattr(transmit, "whole", None)  # the fast path of `HttpConnection`
    if whole is None or not whole(status, body, headers):
        headers = [*headers, (b"content-length", b"%d" % len(body))]
        await transmit({"type": "http.response.start", "status": status, "headers": headers})
        await transmit({"type": "http.response.body", "body": body})
