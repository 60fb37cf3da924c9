"""`vagus worker`."""

import logging
from typing import Annotated

from cyclopts import Parameter

from vagus.cli.frame import ConfigFile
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
    from vagus.gateway.logs import start_logging
    from vagus.host import Host

    if not 1 <= slots <= 10_000:
        raise ConfigError("--slots is from 1 to 10,000.")
    log = start_logging()
    host = Host(config, watch=True, bundled=False, report=lambda text: _log.warning("%s", text))
    log.secrets = host.config.secrets
    temporal = Temporal(host.config.cluster)
    async with host, working(host, temporal, slots):
        with stop_signal() as stop:
            _log.info("Working for Temporal at %s.", temporal.address)
            await stop
        _log.info("Stopping. Other workers will take over.")
