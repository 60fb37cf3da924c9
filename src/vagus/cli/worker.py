"""`vagus worker`."""

import logging
from typing import Annotated

from cyclopts import Parameter

from vagus.cli.frame import ConfigFile, service_host
from vagus.cli.interrupts import stop_signal
from vagus.errors import ConfigError

_log = logging.getLogger("vagus")


async def worker(
    *,
    slots: Annotated[
        int, Parameter(help="How many runs at once, and as many steps of plans (100).")
    ] = 100,
    config: ConfigFile = None,
) -> None:
    from vagus.cluster.temporal import Temporal
    from vagus.cluster.worker import working

    if not 1 <= slots <= 10_000:
        raise ConfigError("--slots is from 1 to 10,000.")
    host = service_host(config)
    temporal = Temporal(host.config.cluster)
    async with host, working(host, temporal, slots):
        with stop_signal() as stop:
            _log.info("Working for Temporal at %s.", temporal.address)
            await stop
        _log.info("Stopping. Other workers will take over.")
