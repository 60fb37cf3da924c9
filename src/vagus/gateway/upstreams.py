"""What the operator's log says about the servers behind the gateway."""

import logging
import time
from collections.abc import Iterator

from vagus.catalog.catalog import Catalog
from vagus.gateway.backend import Backend
from vagus.gateway.tenants import Tenants

REPEAT_SECONDS = 60  # a failure that lasts is logged again after this long

_log = logging.getLogger("vagus")


class Upstreams:
    def __init__(self, host: Backend, tenants: Tenants) -> None:
        self._host = host
        self._tenants = tenants
        self._reported: dict[str, float] = {}

    async def check(self) -> None:
        """Start each server once, so that a broken one is named before anyone needs it."""
        host, catalog = self._host, self._host.fleet.catalog
        servers = [name for name, each in host.config.servers.items() if not each.credentials]
        await catalog.load(servers, fresh=True)
        self.look()
        if host.config.gateway.auth != "none":  # each caller will start their own
            for name, server in host.config.servers.items():
                if not server.shared:
                    host.fleet.restart(name, host.config)

    def look(self) -> None:
        for name, cause in self.failures():
            self.report(name, cause)
        for catalog in self._catalogs():
            while catalog.notices:
                self.report(None, catalog.notices.pop(0))

    def failures(self) -> Iterator[tuple[str, str]]:
        """Each server that is failing for any caller, and why."""
        for catalog in self._catalogs():
            for name, source in catalog.sources.items():
                health = source.health()
                late = catalog.failures.get(name) if health.state == "starting" else None
                if cause := health.failure or late:
                    yield name, cause

    def report(self, server: str | None, cause: str) -> None:
        now = time.monotonic()
        if self._reported.get(cause, 0) <= now:
            self._reported = {key: due for key, due in self._reported.items() if due > now}
            self._reported[cause] = now + REPEAT_SECONDS
            _log.warning("%s", self._host.config.secrets.mask(cause), extra={"server": server})

    def _catalogs(self) -> list[Catalog]:
        tenants = self._tenants.active.values()
        return [self._host.fleet.catalog, *(each.hub.catalog for each in tenants)]
