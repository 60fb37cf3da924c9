"""The long-running commands: `vagus serve` and `vagus worker`."""

import gc
import logging
import os
import secrets
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from vagus.cli.common import ConfigFile, service_host
from vagus.cli.output import say
from vagus.cli.signals import stop_signal
from vagus.errors import ConfigError

if TYPE_CHECKING:
    from vagus.host import Host
    from vagus.server.api.app import ApiApp
    from vagus.server.app import Gateway
    from vagus.server.mcp.http import Receive, Scope, Transmit


_log = logging.getLogger("vagus")


async def serve(
    *,
    host: Annotated[str, Parameter(help="The address to listen on (127.0.0.1).")] = "127.0.0.1",
    port: Annotated[int, Parameter(help="The port (8765). 0 takes any free one.")] = 8765,
    stdio: Annotated[bool, Parameter(help="Serve one client on stdin and stdout.")] = False,
    profile: Annotated[str | None, Parameter(help="With --stdio: serve this profile.")] = None,
    config: ConfigFile = None,
) -> None:
    if profile and not stdio:
        raise ConfigError(f"--profile goes with --stdio. Over HTTP, it is at /mcp/{profile}.")
    backend = service_host(config)
    await (_on_stdio(backend, profile) if stdio else _on_port(backend, host, port))


async def _on_stdio(host: "Host", profile: str | None) -> None:
    from vagus.server.mcp.channels import serve_stdio
    from vagus.server.mcp.handler import McpHandler

    caller = host.caller(profile)
    async with host:
        handler = McpHandler(host)
        try:
            with stop_signal() as stop:
                await serve_stdio(handler, caller, stop)
        finally:
            await handler.close()


async def _on_port(host: "Host", name: str, port: int) -> None:
    from vagus.server.app import Gateway
    from vagus.server.listening import address_of, bind, serving

    with bind(host.config, name, port) as listener:
        async with Gateway(host) as gateway, serving(gateway, host.config, listener):
            address = gateway.access.address = address_of(host.config, name, listener)
            gateway.fallback = console = _Console(host, gateway)
            gateway.handler.pending.attended = True
            gc.freeze()  # what start-up made will never be garbage
            gc.set_threshold(10_000, 10, 10)  # what a restarted server leaves soon is
            try:
                with stop_signal() as stop:
                    _log.info("Serving %s/mcp", address)
                    say(f"MCP:     {address}/mcp\nConsole: {address}/#token={console.token}")
                    await stop
                _log.info("Stopping, with %d calls in flight.", gateway.handler.in_flight)
                await gateway.handler.drain()
            finally:
                await console.close()


class _Console:
    """The API and the console, which are loaded when someone first asks for them."""

    def __init__(self, host: "Host", gateway: "Gateway") -> None:
        self.token = os.environ.get("VAGUS_TOKEN") or secrets.token_urlsafe(32)
        self._host = host
        self._gateway = gateway
        self._app: ApiApp | None = None

    async def __call__(self, scope: "Scope", receive: "Receive", transmit: "Transmit") -> None:
        if self._app is None:
            from vagus.cli.detached import runner_for
            from vagus.server.api.app import ApiApp

            config, store = self._host.config, self._host.store
            runner = runner_for(config, store) if config.cluster.temporal else None
            self._app = ApiApp(self._host, self._gateway, self.token, runner)
        await self._app(scope, receive, transmit)

    async def close(self) -> None:
        if self._app:
            await self._app.close()


async def worker(
    *,
    slots: Annotated[
        int, Parameter(help="How many runs at once, and as many steps of plans (100).")
    ] = 100,
    config: ConfigFile = None,
) -> None:
    from vagus.runs.temporal.client import TemporalClient
    from vagus.runs.temporal.worker import run_worker

    if not 1 <= slots <= 10_000:
        raise ConfigError("--slots is from 1 to 10,000.")
    host = service_host(config)
    temporal = TemporalClient(host.config.cluster)
    async with host, run_worker(host, temporal, slots):
        with stop_signal() as stop:
            _log.info("Working for Temporal at %s.", temporal.address)
            await stop
        _log.info("Stopping. Other workers will take over.")
