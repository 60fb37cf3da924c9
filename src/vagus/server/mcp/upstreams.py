"""The health of a gateway's upstream servers, whichever caller's copy was tried last."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator
from typing import NoReturn

from msgspec import Struct
from msgspec.structs import replace

from vagus.background import BackgroundTasks
from vagus.config.servers import OpenApi, Remote, ServerConfig
from vagus.errors import VagusError
from vagus.host import Host
from vagus.hub.account import account_kind
from vagus.hub.catalog import Catalog
from vagus.hub.hooks import Outcome
from vagus.hub.pool import ServerPool, source_of
from vagus.sources.login.bearer import BearerAuth
from vagus.sources.login.state import LoginNeeded, OwnAccount

REPEAT_SECONDS = 60  # a failure that lasts is logged again after this long
REMOTE_SECONDS = 2  # for which what was seen of a remote server is believed
PROGRAM_SECONDS = 30  # after which a program that has failed is tried again
PROBE_SECONDS = 5  # for a remote server to answer
SCRAPE_SECONDS = 2  # for which a scrape waits for its probes

_log = logging.getLogger("vagus")


class _Evidence(Struct, frozen=True):
    works: bool = False
    at: float = -math.inf


class _NoLogin:
    """The `TokenProvider` of a probe, for a server to which each caller logs in by themselves."""

    was_asked = False

    async def token(self) -> None:
        return None

    async def renew(self, rejected: str | None, status: int, challenge: str) -> NoReturn:
        self.was_asked = True
        raise LoginNeeded("it needs a login")


class UpstreamMonitor:
    """Logs the servers' failures and warnings, and tells which of them are up."""

    def __init__(self, host: Host, background: BackgroundTasks) -> None:
        self._host = host
        self._background = background
        self._reported: dict[str, float] = {}
        self._servers = host.config.servers
        self._evidence: dict[str, _Evidence] = {}
        self._probes: dict[str, asyncio.Task[None]] = {}
        self._checked = False
        host.on_reload(self._forget_changed)

    async def check(self) -> None:
        """Start each server once, so that a broken one is named before anyone needs it."""
        host, config = self._host, self._host.config
        servers = {name: each for name, each in config.servers.items() if not each.credentials}
        if config.gateway.auth != "none":
            await self._warn_of_logins()
            for name, server in list(servers.items()):
                if account_kind(server):
                    self._start_probe(servers.pop(name))
        # Where each caller will start their own, the one that is tried is not kept.
        tried = {
            k: each
            for k, each in servers.items()
            if config.gateway.auth != "none" and not each.shared
        }
        trial = ServerPool(host.pool.hub.guard, host.store.audit, host.pool.hub.tool_search)
        trial.relaying = True
        trial.apply_config(replace(config, servers=tried))
        try:
            kept = servers.keys() - tried.keys()
            await asyncio.gather(
                trial.catalog.load(fresh=True), host.pool.catalog.load(kept, fresh=True)
            )
            self._observe(trial.catalog)
            self.log_problems()
        finally:
            self._checked = True
            await trial.close()

    def note_call(self, outcome: Outcome) -> None:
        primitive = outcome.primitive
        if outcome.status == "ok" and primitive and not primitive.is_link:
            self._evidence[primitive.server] = _Evidence(True, time.monotonic())

    async def up(self) -> dict[str, bool]:
        """Tell which servers work, after trying those of which too little is known."""
        self.log_problems()
        now = time.monotonic()
        for name, server in self._servers.items():
            seen = self._evidence.get(name, _Evidence())
            if isinstance(server.endpoint, Remote | OpenApi):
                if now - seen.at > REMOTE_SECONDS:
                    self._start_probe(server)
            elif self._checked and not seen.works and now - seen.at > PROGRAM_SECONDS:
                self._start_probe(server)
        if running := [each for each in self._probes.values() if not each.done()]:
            await asyncio.wait(running, timeout=SCRAPE_SECONDS)
        up = {name: self._evidence.get(name, _Evidence()).works for name in self._servers}
        return up | dict.fromkeys(self._host.config.broken, False)

    def log_problems(self) -> None:
        """Log the current failures and any new warnings."""
        for catalog in self._catalogs():
            self._observe(catalog)
            while catalog.notices:
                self.report(None, catalog.notices.pop(0))

    def report(self, server: str | None, cause: str) -> None:
        """Log a warning, unless the same one was logged in the last `REPEAT_SECONDS`."""
        now = time.monotonic()
        if self._reported.get(cause, 0) <= now:
            self._reported = {key: due for key, due in self._reported.items() if due > now}
            self._reported[cause] = now + REPEAT_SECONDS
            _log.warning("%s", self._host.config.secrets.mask(cause), extra={"server": server})

    def _observe(self, catalog: Catalog) -> None:
        for name, source in catalog.sources.items():
            health = source.health()
            late = catalog.failures.get(name) if health.state == "starting" else None
            if cause := health.failure or late:
                self.report(name, cause)
            # An OpenAPI source is ready once its document is read, which may be a local file.
            works = health.state == "ready" and not isinstance(source.config.endpoint, OpenApi)
            seen = self._evidence.get(name)
            if (works or health.state == "failed") and (seen is None or health.at > seen.at):
                self._evidence[name] = _Evidence(works, health.at)

    def _start_probe(self, server: ServerConfig) -> None:
        is_remote = isinstance(server.endpoint, Remote | OpenApi)
        running = self._probes.get(server.name)
        # A program that needs a caller's credentials cannot be started without a caller.
        if (is_remote or not (server.credentials or server.own_key)) and (
            running is None or running.done()
        ):
            seconds = PROBE_SECONDS if is_remote else server.start_timeout_seconds
            self._probes[server.name] = self._background.start(self._probe(server, seconds))

    async def _probe(self, server: ServerConfig, seconds: float) -> None:
        """Try a copy of a server. One that rightly asks who is calling counts as working."""
        config, login = self._host.config, _NoLogin()
        has_callers = config.gateway.auth != "none"
        is_personal = has_callers and bool(server.credentials or account_kind(server))
        account = OwnAccount(config.secrets, login) if is_personal else None
        source, failure = source_of(server, config, relaying=True, account=account), None
        try:
            async with asyncio.timeout(seconds):
                await source.listing(fresh=True)
                if isinstance(server.endpoint, OpenApi):
                    from vagus.sources.openapi import OpenApiSource

                    assert isinstance(source, OpenApiSource)
                    await source.reach_service()
        except TimeoutError:
            failure = f'server "{server.name}": it did not answer in {seconds:g} s.'
        except VagusError as error:
            failure = None if login.was_asked else str(error)
        finally:
            await source.close()
        self._evidence[server.name] = _Evidence(failure is None, time.monotonic())
        if failure:
            self.report(server.name, failure)

    async def _warn_of_logins(self) -> None:
        """Say whom each of this machine's logins serves, now that there are other callers."""
        config = self._host.config
        for name, server in config.servers.items():
            login = BearerAuth.of(server, config.secrets)
            if login and await login.is_logged_in():
                whom = (
                    'only you. Other callers link their own, unless the entry has "sharedLogin".'
                    if account_kind(server)
                    else "every caller, as its entry says."
                )
                self.report(name, f'server "{name}": the login on this machine serves {whom}')

    def _forget_changed(self) -> None:
        old, self._servers = self._servers, self._host.config.servers
        for name in old:
            if old[name] != self._servers.get(name):
                self._evidence.pop(name, None)

    def _catalogs(self) -> Iterator[Catalog]:
        yield self._host.pool.catalog
        yield from (tenant.hub.catalog for tenant in self._host.tenants.active.values())
