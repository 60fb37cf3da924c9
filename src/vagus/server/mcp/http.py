"""Raw ASGI: reading a request, and answering with one body or with a stream of events."""

import asyncio
from collections.abc import Awaitable
from typing import Any

from vagus.protocol.wire import messages
from vagus.protocol.wire.errors import INVALID_REQUEST, PARSE_ERROR, RpcError
from vagus.protocol.wire.messages import MalformedMessage, RpcMessage
from vagus.server.http import (
    JSON,
    HeaderList,
    Headers,
    HttpError,
    Receive,
    Scope,
    Transmit,
    respond,
)
from vagus.server.mcp.outbox import KEEP_ALIVE_SECONDS, Outbox

BODY_SECONDS = 60  # for each further part of a body
WATCH_SECONDS = 0.1  # a reply that takes longer gets a task that notices if its client leaves

_EVENTS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
)


async def refuse(error: HttpError, scope: Scope, transmit: Transmit) -> None:
    """Answer with an HTTP error whose body is a JSON-RPC error with no id."""
    body = messages.error_response(None, RpcError(error.rpc_code or INVALID_REQUEST, str(error)))
    headers = [JSON, *((k.lower().encode(), v.encode()) for k, v in error.headers.items())]
    if scope["type"] == "http":
        await respond(transmit, error.status, body, headers)
    elif "websocket.http.response" in scope.get("extensions", ()):

        async def as_denial(message: Scope) -> None:
            await transmit({**message, "type": f"websocket.{message['type']}"})

        await respond(as_denial, error.status, body, headers)
    else:
        await transmit({"type": "websocket.close"})


async def read_message(
    receive: Receive, headers: Headers, limit: int
) -> RpcMessage | list[RpcMessage]:
    """Read and decode a POST's JSON-RPC message or batch, or raise HttpError."""
    # A web page can send other types to any address without asking.
    if not headers.get(b"content-type", b"").lower().startswith(b"application/json"):
        raise HttpError(415, "The Content-Type must be application/json.")
    size = int(headers.get(b"content-length", 0))
    if size <= limit:
        part = await receive()
        body = part.get("body", b"")
        if part.get("more_body"):
            body = await _read_rest(receive, bytearray(body), limit)
        size = len(body)
    if size > limit:
        raise HttpError(413, f"The body is over the limit of {limit} bytes (gateway.maxBodyBytes).")
    try:
        return messages.decode(body)
    except MalformedMessage as why:
        error = malformed_error(why)
        raise HttpError(400, error.message, rpc_code=error.code) from None


def malformed_error(why: MalformedMessage) -> RpcError:
    """Return the JSON-RPC error for a message that could not be decoded."""
    code = INVALID_REQUEST if "JSON-RPC" in str(why) else PARSE_ERROR
    return RpcError(code, f"The message was refused: {why}.")


async def _read_rest(receive: Receive, body: bytearray, limit: int) -> bytes:
    more = True
    while more and len(body) <= limit:
        try:
            part = await asyncio.wait_for(receive(), BODY_SECONDS)
        except TimeoutError:
            raise HttpError(408, f"The body stopped coming for {BODY_SECONDS} s.") from None
        body += part.get("body", b"")
        more = part.get("more_body", False)
    return bytes(body)


async def wait_for_disconnect(receive: Receive) -> None:
    """Wait until the client disconnects."""
    while (await receive())["type"] != "http.disconnect":
        pass


async def stream(transmit: Transmit, outbox: Outbox, first: bytes = b"") -> None:
    """Send an outbox's messages as server-sent events, after the raw bytes in `first`."""

    async def write(message: bytes) -> None:
        event = b"event: message\ndata: %b\n\n" % message if message else b":\n\n"
        await transmit({"type": "http.response.body", "body": event, "more_body": True})

    await transmit({"type": "http.response.start", "status": 200, "headers": _EVENTS})
    await transmit({"type": "http.response.body", "body": first, "more_body": True})
    await outbox.deliver(write)
    try:
        await asyncio.wait_for(transmit({"type": "http.response.body"}), 1)
    except OSError:
        return  # the server drops a connection whose response was left unfinished


class PostResponse:
    """The answer to one POST: plain JSON, unless something must be sent before the response.

    Most calls are quick and silent, and cost no task or timer here.
    """

    status = 200
    headers: HeaderList = (JSON,)
    cancels: asyncio.Task[Any] | None = None  # the task to cancel if the client leaves
    abandoned = False
    _outbox: Outbox | None = None
    _streaming: asyncio.Task[None] | None = None
    _watching: asyncio.Task[None] | None = None
    _finished = False

    def __init__(self, request_headers: Headers, receive: Receive, transmit: Transmit) -> None:
        self._request_headers = request_headers
        self._receive = receive
        self._transmit = transmit

    def send(self, message: bytes) -> None:
        """Send a message ahead of the response, which turns the response into an event stream."""
        if self._finished:
            return
        if self._outbox is None:
            accepted = self._request_headers.get(b"accept", b"*/*")
            if b"text/event-stream" not in accepted and b"*/*" not in accepted:
                return
            self._outbox = Outbox()
            self._streaming = asyncio.create_task(stream(self._transmit, self._outbox))
        self._outbox.put(message)

    def watch(self) -> None:
        """Start watching for the client to disconnect."""
        self._watching = self._watching or asyncio.create_task(self._watch())

    async def until_left(self) -> None:
        """Wait until the client has disconnected."""
        self.watch()
        assert self._watching
        await asyncio.wait([self._watching])

    def finish(self, body: bytes | None) -> Awaitable[None]:
        """Send the final response. With no body and no stream, that is 202 Accepted."""
        self._finished = True
        if self._watching:
            self._watching.cancel()
        if self._outbox and self._streaming:
            self._outbox.put(body or b"")
            self._outbox.close()
            return self._streaming
        if body is None:
            return respond(self._transmit, 202, b"", ())
        return respond(self._transmit, self.status, body, self.headers)

    def drop(self) -> None:
        """Stop this response's tasks without answering."""
        for task in (self._watching, self._streaming):
            if task:
                task.cancel()

    async def _watch(self) -> None:
        # As a stream, a long call shows the proxies on the way that it is alive.
        timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self.send, b"")
        try:
            await wait_for_disconnect(self._receive)
        finally:
            timer.cancel()
        self.abandon()

    def abandon(self) -> None:
        """Cancel the request, as its client has disconnected or lost access."""
        if self.cancels and not self.abandoned and not self._finished:
            self.abandoned = True
            self.cancels.cancel()


class DisconnectWatcher:
    """Starts watching for a disconnect once a response has taken `WATCH_SECONDS`.

    One timer serves all responses, so a quick one costs no task.
    """

    def __init__(self) -> None:
        self._new: set[PostResponse] = set()
        self._old: set[PostResponse] = set()
        self._timer: asyncio.TimerHandle | None = None

    def add(self, reply: PostResponse) -> None:
        self._new.add(reply)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(WATCH_SECONDS, self._age)

    def discard(self, reply: PostResponse) -> None:
        self._new.discard(reply)
        self._old.discard(reply)

    def _age(self) -> None:
        for reply in self._old:
            reply.watch()
        self._old, self._new, self._timer = self._new, set(), None
        if self._old:
            self._timer = asyncio.get_running_loop().call_later(WATCH_SECONDS, self._age)
