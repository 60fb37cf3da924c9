"""Serving the gateway's app on a port, with TLS if the config asks for it."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from vagus.config.settings import Config
from vagus.errors import ConfigError, VagusError
from vagus.gateway.access import CERTIFICATE, is_local
from vagus.gateway.http import App

BACKLOG = 2048
MAX_HEAD_BYTES = 64 * 1024
KEEP_ALIVE_SECONDS = 75  # longer than a proxy's usual 60, so that it is the one who closes


def bind(config: Config, host: str, port: int) -> socket.socket:
    auth, tls = config.gateway.auth, config.gateway.tls
    if auth == "none" and not is_local(host):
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
    name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    scheme = "https" if config.gateway.tls else "http"
    return f"{scheme}://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}"


@asynccontextmanager
async def serving(app: App, config: Config, listener: socket.socket) -> AsyncIterator[None]:
    settings = uvicorn.Config(
        app,
        http=_Connection,
        interface="asgi3",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        backlog=BACKLOG,
        ws_max_size=config.gateway.max_body_bytes,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=2,
    )
    settings.load()
    settings.ssl = _tls(config)
    server = _Server(settings)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await running


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the command decides what a signal does


class _Connection(HttpToolsProtocol):
    """Adds the client's certificate, and limits on a request's head, which uvicorn lacks."""

    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Corked(transport)))
        if certificate := transport.get_extra_info("peercert"):
            self.app_state = self.app_state | {CERTIFICATE: certificate}
        self._await_head()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle and self.cycle.scope is self.scope:
            self._head_bytes = 0
        elif self in self.connections:  # it has not become a WebSocket
            self._head_bytes += min(len(data), MAX_HEAD_BYTES)  # a body may have come before it
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"The headers are over the limit of {MAX_HEAD_BYTES} bytes.")
            else:
                self._await_head()

    def _await_head(self) -> None:
        close = self.timeout_keep_alive_handler
        self.timeout_keep_alive_task = self.loop.call_later(KEEP_ALIVE_SECONDS, close)


class _Corked:
    """Sends a response's head together with its body, as a system call is a tenth of a call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._soon = asyncio.get_running_loop().call_soon
        self._head = b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._head:
            data, self._head = self._head + data, b""
        elif data[:12] == b"HTTP/1.1 200":
            self._head = data
            self._soon(self._flush)  # if no body follows at once
            return
        self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")


def _tls(config: Config) -> ssl.SSLContext | None:
    tls = config.gateway.tls
    if tls is None:
        return None
    folder = config.explicit.parent if config.explicit else config.folder

    def path(name: str) -> Path:
        return folder / Path(name).expanduser()

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(path(tls.cert), path(tls.key) if tls.key else None, password="")
        if tls.client_ca:
            context.load_verify_locations(path(tls.client_ca))
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        files = ", ".join(str(path(name)) for name in (tls.cert, tls.key, tls.client_ca) if name)
        raise ConfigError(
            f"gateway.tls: {error.strerror or error}. These must be PEM files, with no "
            f"passphrase on the key: {files}"
        ) from error
    return context
