"""Serves an ASGI app on a port with uvicorn, with TLS if the config asks for it."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import uvicorn

from vagus.config.settings import Config
from vagus.errors import ConfigError, VagusError
from vagus.host import Host
from vagus.net import is_loopback_host
from vagus.server.app import Server
from vagus.server.http import App
from vagus.server.http_connection import HttpConnection

BACKLOG = 2048


NewConnection = Callable[..., HttpConnection]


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
async def serving(
    app: App, config: Config, listener: socket.socket, connection: NewConnection = HttpConnection
) -> AsyncIterator[NewConnection]:
    """Run an ASGI app with uvicorn on the listener, for the duration of the block.

    Yields what makes a connection to it, for a socket that was accepted elsewhere.
    """
    settings = uvicorn.Config(
        app,
        http=connection,  # type: ignore[arg-type]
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
        yield partial(connection, config=settings, server_state=server.server_state, app_state={})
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
