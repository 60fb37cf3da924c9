"""Serving the gateway's app on a port, with TLS if the config asks for it."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from vagus.config.settings import Config
from vagus.errors import ConfigError, VagusError
from vagus.gateway.access import is_local
from vagus.gateway.connection import Connection
from vagus.gateway.http import App

BACKLOG = 2048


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
        http=Connection,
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


def _tls(config: Config) -> ssl.SSLContext | None:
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
