"""Serves an ASGI app on a port with uvicorn, with TLS if the config asks for it.

It adds the client's certificate, limits on the size and time of a request's head, and a quicker
way to send a small response. Mounted in another server, the gateway works without these.
"""

import asyncio
import socket
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from vagus.config.settings import Config
from vagus.errors import ConfigError, VagusError
from vagus.host import Host
from vagus.net import is_loopback_host
from vagus.server.app import Server
from vagus.server.auth import CERTIFICATE
from vagus.server.http import App, HeaderList, Receive, Scope

MAX_HEAD_BYTES = 64 * 1024
IDLE_SECONDS = 75  # longer than a proxy's usual 60, so that it is the one who closes

BACKLOG = 2048


class HttpConnection(HttpToolsProtocol):
    """Uvicorn's HTTP protocol, with client certificates, a header limit and one idle timer."""

    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if certificate := transport.get_extra_info("peercert"):
            self.app_state = self.app_state | {CERTIFICATE: certificate}
        self._app, self.app = self.app, self._call_app
        self._active_at = time.monotonic()
        self._timer = self.loop.call_later(IDLE_SECONDS, self._close_if_idle)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self.app = self._app  # or it would wait for the garbage collector
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle and self.cycle.scope is self.scope:  # its head is whole
            self._head_bytes = 0
            self._active_at = time.monotonic()
        elif self in self.connections:  # it has not become a WebSocket
            self._head_bytes += min(len(data), MAX_HEAD_BYTES)  # a body may have come before it
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"The headers are over the limit of {MAX_HEAD_BYTES} bytes.")

    def on_response_complete(self) -> None:
        """Note the time for the connection's one timer, where uvicorn would set a new timer."""
        self._active_at = time.monotonic()
        if self.pipeline:
            super().on_response_complete()
        elif self.flow.read_paused and not self.transport.is_closing():
            self.flow.resume_reading()

    def _call_app(self, scope: Scope, receive: Receive, send: Any) -> Awaitable[None]:
        serving: Awaitable[None] = self._app(scope, receive, _Transmit(send.__self__))
        return serving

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


class _Transmit:
    """The ASGI `send` of one request, with a fast path for a whole response."""

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle = cycle

    def __call__(self, message: Any) -> Awaitable[None]:
        return self._cycle.send(message)

    def whole(self, status: int, body: bytes, headers: HeaderList) -> bool:
        """Send a response in one system call. Return False if it must go the ordinary way."""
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


def bind(config: Config, host: str, port: int) -> socket.socket:
    """Open the listening socket. Any host but loopback needs authentication."""
    auth, tls = config.gateway.auth, config.gateway.tls
    if auth == "none" and not is_loopback_host(host):
        raise ConfigError(
            f'Serving on "{host}" needs auth. Set "gateway": {{"auth": "keys"}} in the config, '
            "and run `vagus keys add NAME`."
        )
    if auth == "certificates" and not (tls and tls.client_ca):
        raise ConfigError('The auth "certificates" needs "gateway.tls.clientCa".')
    if not 0 <= port <= 65535:
        raise ConfigError("--port is from 0 to 65535.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        raise VagusError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(config: Config, host: str, listener: socket.socket) -> str:
    """Return the URL at which a client on this machine reaches the listener."""
    name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    scheme = "https" if config.gateway.tls else "http"
    return f"{scheme}://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}"


@asynccontextmanager
async def open_server(
    host: Host, name: str, port: int, console_token: str, *, is_logged: bool = False
) -> AsyncIterator[Server]:
    """Serve the gateway, the API and the console on a port. Leaving the block drains them."""
    with bind(host.config, name, port) as listener:
        address = address_of(host.config, name, listener)
        server = Server(host, address=address, console_token=console_token, is_logged=is_logged)
        async with server, serving(server, host.config, listener):
            yield server
            await server.drain()  # while the port is open, so that what is in flight is answered


@asynccontextmanager
async def serving(app: App, config: Config, listener: socket.socket) -> AsyncIterator[None]:
    """Run an ASGI app with uvicorn on the listener, for the duration of the block."""
    settings = uvicorn.Config(
        app,
        http=HttpConnection,
        interface="asgi3",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        backlog=BACKLOG,
        ws_max_size=config.gateway.max_body_bytes,
        timeout_graceful_shutdown=2,
    )
    settings.load()
    settings.ssl = _tls_context(config)
    server = _Uvicorn(settings)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await running


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the command decides what a signal does


def _tls_context(config: Config) -> ssl.SSLContext | None:
    tls = config.gateway.tls
    if tls is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(tls.cert, tls.key, password="")
        if tls.client_ca:
            context.load_verify_locations(tls.client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        files = ", ".join(filter(None, (tls.cert, tls.key, tls.client_ca)))
        raise ConfigError(
            f"gateway.tls: {error.strerror or error}. These must be PEM files, with no "
            f"passphrase on the key: {files}"
        ) from error
    return context
