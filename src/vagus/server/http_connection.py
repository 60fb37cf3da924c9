"""Uvicorn's HTTP connection, with what a gateway needs beyond it.

It adds the client's certificate, limits on the size and time of a request's head, and a quicker
way through for a plain POST. It keeps the body of a request that offers HTTP/2, and notices a
client that leaves with requests pipelined. Mounted in another server, the gateway lacks these.
"""

import asyncio
import logging
import re
import time
from collections.abc import Awaitable
from functools import lru_cache
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from vagus.server.auth import CERTIFICATE
from vagus.server.http import HeaderList, Scope

MAX_HEAD_BYTES = 64 * 1024
MAX_READ_AHEAD = 16  # pipelined requests
IDLE_SECONDS = 75  # longer than a proxy's usual 60, so that it is the one who closes

_INVALID = "Invalid HTTP request received."
_PLAIN_PATH = re.compile(rb"(/[\w.-]+)+")  # it needs no decoding, and has no query


class HttpConnection(HttpToolsProtocol):
    """One client's connection. All parsing is Uvicorn's."""

    _head_bytes = 0
    _ahead: RequestResponseCycle | None = None  # being answered, with `cycle` pipelined behind it

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if certificate := transport.get_extra_info("peercert"):
            self.app_state = self.app_state | {CERTIFICATE: certificate}
        self._active_at = time.monotonic()
        self._timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        if self._ahead:
            self._ahead.disconnected = True
            self._ahead.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        unparsed = data
        while unparsed:
            try:
                self.parser.feed_data(unparsed)
                break
            except HttpParserUpgrade as upgrade:
                unparsed = self._take_upgrade(unparsed[upgrade.args[0] :])
            except HttpParserError:
                self.logger.warning(_INVALID)
                self.send_400_response(_INVALID)
                return
        if self.cycle and self.cycle.scope is self.scope:  # its head is whole
            self._head_bytes = 0
            self._active_at = time.monotonic()
        elif self in self.connections:  # it has not become a WebSocket
            self._head_bytes += min(len(data), MAX_HEAD_BYTES)  # a body may have come before it
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"The headers are over the limit of {MAX_HEAD_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        """Start on a request. A plain POST, as nearly every call is, takes the short way."""
        parser = self.parser
        if (
            parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and not (self.expect_100_continue or parser.should_upgrade())
            and (self.cycle is None or self.cycle.response_complete)
            and (target := _plain_target(self.url))
        ):
            self.scope |= target  # type: ignore[typeddict-item]
            self.cycle = _PlainPost(self)
        elif self._should_upgrade():
            self.scope["method"] = parser.get_method().decode()
            return
        else:
            if self.cycle and not (self.cycle.response_complete or self.pipeline):
                self._ahead = self.cycle
            super().on_headers_complete()
            if 0 < len(self.pipeline) <= MAX_READ_AHEAD:
                self.flow.resume_reading()  # or a client that hangs up would not be noticed
        self.headers = []  # the parser adds a chunked body's trailers, which are no headers

    def on_response_complete(self) -> None:
        """Note the time for the connection's one timer, where uvicorn would set a new timer."""
        self._active_at = time.monotonic()
        if self.pipeline:
            self._ahead = self.pipeline[-1][0]
            super().on_response_complete()
        elif self.flow.read_paused and not self.transport.is_closing():
            self.flow.resume_reading()

    def head(self, *, without: bytes) -> bytes:
        """Write the current request's line and headers again, with no blank line after them."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        lines = (b"%b: %b\r\n" % header for header in self.headers if header[0] != without)
        return b"%b %b HTTP/%b\r\n%b" % (method, self.url, version, b"".join(lines))

    def _should_upgrade(self) -> bool:
        """Tell whether the request names another protocol. The parser then skips its body."""
        return self.parser.should_upgrade() and b"upgrade" in dict(self.headers)

    def _take_upgrade(self, rest: bytes) -> bytes:
        """Become a WebSocket, or else return the request as plain HTTP, to be parsed again.

        Java's HTTP client and `curl --http2` offer HTTP/2 with their first request.
        """
        if super()._should_upgrade():
            self.handle_websocket_upgrade()
        elif self._should_upgrade():
            head = self.head(without=b"upgrade")
            self.parser = HttpRequestParser(self)  # the old one may take nothing after a "close"
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
            return b"%b\r\n%b" % (head, rest)
        return b""

    def _close_if_idle(self) -> None:
        if self not in self.connections:
            return
        cycle = self.cycle
        clients_turn = cycle is None or cycle.response_complete or cycle.more_body
        idle = time.monotonic() - self._active_at
        if not clients_turn or self.flow.read_paused:
            idle = 0
        if idle >= IDLE_SECONDS:
            self.transport.close()
        else:
            self._timer = self.loop.call_later(IDLE_SECONDS - idle, self._close_if_idle)


@lru_cache(64)
def _plain_target(url: bytes) -> Scope | None:
    """Return what the URL of a POST adds to its ASGI scope, if it is a plain path."""
    if not _PLAIN_PATH.fullmatch(url):
        return None
    return {"method": "POST", "path": url.decode(), "raw_path": url, "query_string": b""}


class _PlainPost(RequestResponseCycle):
    """A POST on a connection that stays open. It starts its task, and is its own ASGI `send`."""

    logger = logging.getLogger("uvicorn.error")
    default_headers = []  # noqa: RUF012 never changed
    access_log = disconnected = waiting_for_100_continue = False
    response_started = response_complete = False
    keep_alive = more_body = True
    chunked_encoding = None
    expected_content_length = 0

    def __init__(self, connection: HttpConnection) -> None:
        self.scope = connection.scope
        self.transport = connection.transport
        self.flow = connection.flow
        self.on_response = connection.on_response_complete
        self.message_event = asyncio.Event()
        self.body = bytearray()
        self._app, self._tasks = connection.app, connection.tasks
        self._task = asyncio.Task(self._run(), loop=connection.loop, name="request")
        self._tasks.add(self._task)

    async def _run(self) -> None:
        try:
            await self.run_asgi(self._call_app)
        finally:  # a callback would cost another turn of the event loop
            self._tasks.discard(self._task)

    def _call_app(self, scope: Any, receive: Any, _send: Any) -> Any:
        return self._app(scope, receive, self)

    def __call__(self, message: Any) -> Awaitable[None]:
        return self.send(message)

    def whole(self, status: int, body: bytes, headers: HeaderList) -> bool:
        """Send a response in one system call. Return False if it must go the ordinary way."""
        if not self.keep_alive or self.more_body or self.disconnected or self.flow.write_paused:
            return False
        head = STATUS_LINE[status]
        for header in headers:
            head += b"%b: %b\r\n" % header
        self.transport.write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body))
        self.response_started = self.response_complete = True
        self.message_event.set()
        self.on_response()
        return True
