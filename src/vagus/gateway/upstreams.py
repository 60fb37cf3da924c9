"""What the operator's log says about the servers behind the gateway."""

import asyncio
import logging
import time
from collections.abc import Iterator

from msgspec.structs import replace

from vagus.catalog.catalog import Catalog
from vagus.fleet import Fleet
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
        host, config = self._host, self._host.config
        servers = {name: each for name, each in config.servers.items() if not each.credentials}
        # Where each caller will start their own, the one that is tried is not kept.
        tried = {
            k: each
            for k, each in servers.items()
            if config.gateway.auth != "none" and not each.shared
        }
        trial = Fleet(host.fleet.hub.guard, host.store.audit, host.fleet.hub.tool_search)
        trial.relaying = True
        trial.follow(replace(config, servers=tried))
        try:
            kept = servers.keys() - tried.keys()
            await asyncio.gather(
                trial.catalog.load(fresh=True), host.fleet.catalog.load(kept, fresh=True)
            )
            for name, cause in trial.catalog.failures.items():
                self.report(name, cause)
            self.look()
        finally:
            await trial.close()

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
