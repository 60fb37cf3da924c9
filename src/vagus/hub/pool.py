"""The servers that a config names, kept in step with it, behind one catalog and one hub."""

import asyncio
import hashlib
from collections.abc import Callable

import msgspec

from vagus.config.servers import Command, OpenApi, Remote, ServerConfig
from vagus.config.settings import Config
from vagus.guard.guard import Guard
from vagus.hub.catalog import Catalog
from vagus.hub.hub import Hub
from vagus.hub.search import ToolSearch
from vagus.protocol.apps import UI_CAPABILITY
from vagus.protocol.context import CAPABILITIES
from vagus.sources.login.state import OwnAccount, RedirectHandler
from vagus.sources.server import McpSource
from vagus.sources.source import Source
from vagus.store.audit import AuditLog

# The experimental capability in which a gateway names the entry that it is following.
RELAY_CAPABILITY = "vagus/relay"


class ServerPool:
    """Owns a source for each configured server, and the catalog and hub over them."""

    def __init__(
        self,
        guard: Guard,
        audit: AuditLog,
        search: ToolSearch,
        visit: RedirectHandler | None = None,
    ) -> None:
        self.relaying = False  # its callers are other hosts
        self.on_change: Callable[[], None] = lambda: None
        # Builds the source for an entry, in place of `source_of`, if it gives one.
        self.own_source: Callable[[ServerConfig, Config], Source | None] = lambda *_: None
        self._redirect_handler = visit
        self.catalog = Catalog((), guard.review)
        self.hub = Hub(self.catalog, guard, audit, search)
        self._sources: dict[str, Source] = {}
        self._retiring: dict[asyncio.Task[None], Source] = {}

    def apply_config(self, config: Config) -> None:
        """Add, replace and remove sources to match the config. Unchanged ones are left alone."""
        for name, source in list(self._sources.items()):
            if config.servers.get(name) != source.config:
                self._retire(name)
        for name, server in config.servers.items():
            if name not in self._sources:
                self._sources[name] = self.own_source(server, config) or source_of(
                    server, config, self._redirect_handler, relaying=self.relaying
                )
                self.catalog.add(self._sources[name])
        self.catalog.broken = config.broken
        self.on_change()

    def restart(self, name: str, config: Config) -> None:
        """Give one server a new process or connection, and a clean record."""
        self.forget(name)
        self.apply_config(config)

    def forget(self, name: str) -> None:
        """Drop a server's source, for `apply_config` to build anew."""
        if name in self._sources:
            self._retire(name)

    def relay(self, config: Config) -> None:
        """Serve other hosts from now on: withhold this machine's roots, and mark each connection.

        A server that is running already is left as it is.
        """
        self.relaying = True
        for name, source in list(self._sources.items()):
            if source.health().state == "idle":
                self.restart(name, config)

    async def close(self) -> None:
        await self.catalog.close()
        sources = [*self._sources.values(), *self._retiring.values()]
        for task in self._retiring:
            task.cancel()
        await asyncio.gather(*self._retiring, return_exceptions=True)
        await asyncio.gather(*(source.close() for source in sources))

    def _retire(self, name: str) -> None:
        source = self._sources.pop(name)
        self.catalog.remove(name)
        task = asyncio.create_task(self.hub.retire(source))
        self._retiring[task] = source
        task.add_done_callback(self._retiring.pop)


def source_of(
    server: ServerConfig,
    config: Config,
    visit: RedirectHandler | None = None,
    *,
    relaying: bool = False,
    account: OwnAccount | None = None,
) -> Source:
    """Build the source for a server's config entry, without starting it."""
    secrets = account.secrets if account else config.secrets
    if isinstance(server.endpoint, OpenApi):
        from vagus.sources.openapi import OpenApiSource

        return OpenApiSource(server, secrets=secrets)
    relay_capability = (
        {"experimental": {RELAY_CAPABILITY: {"entry": entry_fingerprint(server)}}}
        if relaying
        else {}
    )
    # The console and a gateway's clients show apps. A worker's runs are the console's.
    extensions = {"extensions": UI_CAPABILITY} if relaying or config.cluster.temporal else {}
    return McpSource(
        server,
        protected=config.files,
        secrets=secrets,
        capabilities=CAPABILITIES | relay_capability | extensions,
        roots=[] if relaying else [config.folder],  # a gateway's clients have their own
        visit=visit,
        account=account,
    )


def entry_fingerprint(server: ServerConfig) -> str:
    """Return a hash that identifies a server's config entry, to detect loops.

    A gateway sends it to that server. If a client sends a gateway the hash of one of its own
    entries, the gateway has connected to itself.
    """
    match server.endpoint:
        case Remote(url=url):
            place = [url.partition("?")[0].rpartition("@")[2]]  # without its secrets
        case Command(command=command, cwd=cwd):
            place = [command, cwd, str(server.origin)]
        case _:
            place = []
    return hashlib.sha256(msgspec.json.encode([server.name, *place])).hexdigest()[:16]
