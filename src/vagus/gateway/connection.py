"""One client's HTTP connection: uvicorn's, with what that lacks.

It adds the client's certificate, limits on the size and time of a request's head, and a quicker
way to send a small response. Mounted in another server, the gateway works without these.
"""

import asyncio
import time
from collections.abc import Awaitable
from typing import Any

from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from vagus.gateway.access import CERTIFICATE
from vagus.gateway.http import HeaderList, Receive, Scope

MAX_HEAD_BYTES = 64 * 1024
IDLE_SECONDS = 75  # longer than a proxy's usual 60, so that it is the one who closes


class Connection(HttpToolsProtocol):
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if certificate := transport.get_extra_info("peercert"):
            self.app_state = self.app_state | {CERTIFICATE: certificate}
        self._app, self.app = self.app, self._enter
        self._stirred_at = time.monotonic()
        self._timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self.app = self._app  # or it would wait for the garbage collector
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle and self.cycle.scope is self.scope:  # its head is whole
            self._head_bytes = 0
            self._stirred_at = time.monotonic()
        elif self in self.connections:  # it has not become a WebSocket
            self._head_bytes += min(len(data), MAX_HEAD_BYTES)  # a body may have come before it
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"The headers are over the limit of {MAX_HEAD_BYTES} bytes.")

    def on_response_complete(self) -> None:
        """One timer serves the connection, where uvicorn would set one for each request."""
        self._stirred_at = time.monotonic()
        if self.pipeline:
            super().on_response_complete()
        elif self.flow.read_paused and not self.transport.is_closing():
            self.flow.resume_reading()

    def _enter(self, scope: Scope, receive: Receive, send: Any) -> Awaitable[None]:
        serving: Awaitable[None] = self._app(scope, receive, _Transmit(send.__self__))
        return serving

    def _close_if_idle(self) -> None:
        if self not in self.connections:
            return
        cycle = self.cycle
        clients_turn = cycle is None or cycle.response_complete or cycle.more_body
        idle = time.monotonic() - self._stirred_at
        if not clients_turn or self.flow.read_paused:
            idle = 0
        if idle >= IDLE_SECONDS:
            self.transport.close()
        else:
            self._timer = self.loop.call_later(IDLE_SECONDS - idle, self._close_if_idle)


class _Transmit:
    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle = cycle

    def __call__(self, message: Any) -> Awaitable[None]:
        return self._cycle.send(message)

    def whole(self, status: int, body: bytes, headers: HeaderList) -> bool:
        """Send a response in one system call. False in any but the plain case."""
        cycle = self._cycle
        plain = cycle.keep_alive and cycle.scope["method"] == "POST" and not cycle.more_body
        if not plain or cycle.disconnected or cycle.flow.write_paused:
            return False
        head = STATUS_LINE[status]
        for header in headers:
            head += b"%b: %b\r\n" % header
        cycle.transport.write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body))
        cycle.response_started = cycle.response_complete = True
        cycle.message_event.set()
        cycle.on_response()
        return True
