"""The long-running commands: `vagus serve` and `vagus worker`."""

import gc
import logging
import os
import secrets
import sys
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from vagus.cli.common import ConfigFile, service_host
from vagus.cli.output import print_result
from vagus.cli.signals import stop_signal
from vagus.errors import ConfigError

if TYPE_CHECKING:
    from vagus.host import Host


_NO_TOKEN = " (to sign in as an admin, set $VAGUS_TOKEN or run: vagus keys add NAME --group admin)"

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
    backend = service_host(config, console=not stdio)
    await (_serve_on_stdio(backend, profile) if stdio else _serve_on_port(backend, host, port))


async def _serve_on_stdio(host: "Host", profile: str | None) -> None:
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


async def _serve_on_port(host: "Host", address: str, port: int) -> None:
    from vagus.server.listening import open_server

    token = os.environ.get("VAGUS_TOKEN") or secrets.token_urlsafe(32)
    # Whoever has the token is an admin, and output that is not a terminal ends up in a log.
    is_log = not sys.stdout.isatty()
    is_shown = not is_log or host.config.gateway.auth == "none"
    async with open_server(host, address, port, token, is_logged=is_log and is_shown) as server:
        gc.freeze()  # objects made at start-up never become garbage
        gc.set_threshold(10_000, 10, 10)  # collect soon after a server is restarted
        with stop_signal() as stop:
            _log.info("Serving %s/mcp", server.address)
            console = f"{server.address}/{f'#token={token}' if is_shown else _NO_TOKEN}"
            print_result(f"MCP:     {server.address}/mcp\nConsole: {console}")
            await stop
        _log.info("Stopping, with %d calls in flight.", server.handler.in_flight)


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
    async with host:
        host.start_relaying()
        async with run_worker(host.runs, temporal, slots):
            with stop_signal() as stop:
                _log.info("Working for Temporal at %s.", temporal.address)
                await stop
            _log.info("Stopping. Other workers will take over.")
