"""Each caller's own servers, beside the ones that all callers share."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from msgspec.structs import replace

from vagus.background import BackgroundTasks, wait_first
from vagus.config.servers import ServerConfig
from vagus.config.settings import Config
from vagus.guard.caller import LOCAL_USER, Caller
from vagus.guard.limits import LimitExceeded
from vagus.hub.account_source import AccountSource
from vagus.hub.accounts import Accounts, entry_for
from vagus.hub.hub import Hub
from vagus.hub.pool import ServerPool, source_of
from vagus.protocol.result import Json
from vagus.sources.source import Source
from vagus.store.database import StoreError
from vagus.store.revocations import POLL_SECONDS, Revocation, Revoked

EVICTABLE_AFTER_SECONDS = 60  # a caller who has been idle this long may make room for another
_LISTING_SECONDS = 5

TenantKey = tuple[str, bool]  # a caller's name, and whether they are at this machine


class Tenant:
    """One caller's hub, over that caller's own servers and the shared ones.

    `with tenant as hub` marks the tenant as in use, so idle clean-up does not close it.
    """

    def __init__(
        self, caller: Caller, host_pool: ServerPool, accounts: Accounts, *, local: bool
    ) -> None:
        self.name = caller.name
        self.names = caller.names  # by which `credentials` may list them
        self.is_counted = False  # against `gateway.maxCallers`
        self._is_admin = caller.is_admin
        self.local = local  # whoever is at this machine, and has the host's own servers
        self.pool = ServerPool(host_pool.hub.guard, host_pool.hub.audit, host_pool.hub.tool_search)
        self.pool.relaying = host_pool.relaying or not local
        self.hub = self.pool.hub
        self.hub.in_flight = host_pool.hub.in_flight
        self.hub.hooks = host_pool.hub.hooks
        self.hub.held = host_pool.hub.held
        if not local:
            self.pool.own_source = self._account_source
        self._accounts = accounts
        self.started: dict[object, asyncio.Task[object]] = {}  # by the servers of a profile
        self._host_pool = host_pool
        self._borrowed: dict[str, Source] = {}
        self._users = 0
        self._used_at = time.monotonic()

    def __enter__(self) -> Hub:
        self._users += 1
        return self.hub

    def __exit__(self, *_: object) -> None:
        self._users -= 1
        self._used_at = time.monotonic()

    def idle_seconds(self) -> float:
        return 0 if self._users else time.monotonic() - self._used_at

    def would_count(self, config: Config) -> bool:
        """Return whether it takes one of `gateway.maxCallers`: it has a server of its own."""
        borrowed = self._borrowable()
        return not self._is_admin and any(
            name not in borrowed and self._may_use(server) and not self._is_withheld(server)
            for name, server in config.servers.items()
        )

    def apply_config(self, config: Config) -> None:
        """Match this tenant's sources to the config.

        It borrows the host's shared sources, and starts the others for itself, with its caller's
        credentials. A local tenant borrows every source that needs no credentials.
        """
        catalog = self.hub.catalog
        borrowed = self._borrowable()
        for name in self._borrowed.keys() - borrowed.keys():
            catalog.remove(name)
        own, refused = {}, {}
        for name, server in config.servers.items():
            if (entry := entry_for(server, self.names)) is None:
                refused[name] = f'server "{name}": it has no "credentials" for "{self.names[-1]}".'
            elif name not in borrowed and not self._is_withheld(server):
                own[name] = entry
        self.pool.apply_config(replace(config, servers=own, broken=config.broken | refused))
        for name, source in borrowed.items():
            if catalog.sources.get(name) is not source:
                catalog.add(source, listen=False)
        self._borrowed = borrowed
        self.is_counted = self.would_count(config)
        self.started.clear()

    def _borrowable(self) -> dict[str, Source]:
        return {
            name: source
            for name, source in self._host_pool.catalog.sources.items()
            if (self.local or source.config.shared) and not source.config.credentials
            if not self._is_withheld(source.config)
        }

    def _is_withheld(self, server: ServerConfig) -> bool:
        return server.owner_only and self.name != LOCAL_USER

    def _may_use(self, server: ServerConfig) -> bool:
        return entry_for(server, self.names) is not None

    def _account_source(self, server: ServerConfig, config: Config) -> Source | None:
        """Build the source for a server at which the caller has, or may need, their own account."""
        if (account := self._accounts.account(self.name, server)) is None:
            return None
        return AccountSource(
            account,
            config.secrets,
            lambda entry, own: source_of(entry, config, relaying=True, account=own),
        )


class Tenants:
    """Every caller's tenant. One is made on first use, and ended when it has been idle."""

    def __init__(
        self,
        pool: ServerPool,
        config: Callable[[], Config],
        background: BackgroundTasks,
        accounts: Accounts,
    ) -> None:
        self.pool = pool  # the host's own servers
        self.active: dict[TenantKey, Tenant] = {}
        # Takes each server's notifications, with whose own server it is, for other replicas.
        self.on_notification: Callable[[TenantKey | None, Source, str, Json], None] = lambda *_: (
            None
        )
        self.on_restart: Callable[[str], None] = lambda _: None  # likewise
        self._config = config
        self._background = background
        self._closing: set[asyncio.Task[None]] = set()
        self._listened_to: set[Source] = set()
        self._cleanup_task: asyncio.Task[None] | None = None
        self._accounts = accounts
        self._watching = False
        accounts.on_change = self._reopen
        accounts.store.revocations.listen(self._end_revoked)
        pool.on_change = self._sync_all
        self._sync_all()

    def of(self, caller: Caller) -> Tenant:
        """Return the caller's tenant, creating it if need be.

        Raises LimitExceeded if that would pass `gateway.maxCallers`, and no tenant is idle.
        """
        key = (caller.name, caller.route == "open" or caller.is_local)
        if tenant := self.active.get(key):
            if caller.alias and caller.alias not in tenant.names:  # the issuer has renamed them
                tenant.names = caller.names
                self._sync_tenant(key)
            return tenant
        tenant = Tenant(caller, self.pool, self._accounts, local=key[1])
        if tenant.would_count(self._config()):
            self._make_room()
        self.active[key] = tenant
        self._sync_tenant(key)
        self._cleanup_task = self._cleanup_task or self._background.start(self._end_idle())
        return tenant

    @asynccontextmanager
    async def hub_for(self, caller: Caller) -> AsyncIterator[Hub]:
        """Give the hub that has the caller's own servers, credentials and lists.

        For the local user that is the host's own, unless the config has credentials for them.
        """
        has_credentials = (caller.name in s.credentials for s in self._config().servers.values())
        if caller.is_local and not self.pool.relaying and not any(has_credentials):
            yield self.pool.hub
            return
        if not caller.is_local:
            self.start_watching()
            if await self._accounts.store.revocations.is_revoked(caller.name):
                raise Revoked(caller.name)
        tenant = self.of(caller)
        with tenant as hub:
            if not tenant.local:
                await wait_first(self.start(tenant, caller), seconds=_LISTING_SECONDS)
            yield hub

    def start_watching(self) -> None:
        """Follow the revocations, links and unlinks that other processes make, from now on."""
        if not self._watching:
            self._watching = True
            self._background.start(self._accounts.store.revocations.watch())
            self._background.start(self._follow_accounts())

    def start(self, tenant: Tenant, caller: Caller) -> asyncio.Task[object]:
        """Start listing a tenant's servers, once for each profile, and return the task.

        The lists are fetched afresh, as a cached one may have been another caller's.
        """
        key = tuple(profile.servers for profile in caller.profiles)
        if key not in tenant.started:
            tenant.started[key] = self._background.start(tenant.hub.index(caller, fresh=True))
        return tenant.started[key]

    def restart(self, server: str) -> None:
        """Give one server a new process or connection, for every caller on every replica."""
        self.restart_here(server)
        self.on_restart(server)

    def restart_here(self, server: str) -> None:
        config = self._config()
        others = {name: each for name, each in config.servers.items() if name != server}
        for tenant in self.active.values():
            tenant.apply_config(replace(config, servers=others))
        self.pool.restart(server, config)  # which gives it back to them

    async def close(self) -> None:
        self.pool.on_change = lambda: None
        for key in list(self.active):
            self._end(key)
        await asyncio.gather(*self._closing)

    def _make_room(self) -> None:
        """At `gateway.maxCallers`, evict the tenant that has been idle longest, or raise."""
        counted = [key for key, tenant in self.active.items() if tenant.is_counted]
        if len(counted) < (limit := self._config().gateway.max_callers):
            return
        idlest = max(counted, key=lambda key: self.active[key].idle_seconds())
        if self.active[idlest].idle_seconds() < EVICTABLE_AFTER_SECONDS:
            cause = f"The gateway is at its limit of {limit} callers (gateway.maxCallers)."
            raise LimitExceeded(
                f"{cause} Try again in {EVICTABLE_AFTER_SECONDS} s.", EVICTABLE_AFTER_SECONDS
            )
        self._end(idlest)

    async def _follow_accounts(self) -> None:
        records, seq = self._accounts.store.accounts, 0
        while True:
            with suppress(StoreError):
                for record in await records.changed_after(seq):
                    seq = record.seq
                    self._reopen(record.caller, record.server, seq)
            await asyncio.sleep(POLL_SECONDS)

    def _reopen(self, caller: str, server: str, seq: float = math.inf) -> None:
        """Give a caller a new source for a server, unless theirs knows of the change `seq`."""
        tenant = self.active.get(key := (caller, False))
        source = tenant.hub.catalog.sources.get(server) if tenant else None
        if tenant and isinstance(source, AccountSource) and source.is_older_than(seq):
            tenant.pool.forget(server)
            self._sync_tenant(key)

    def _end_revoked(self, revocation: Revocation) -> None:
        if (key := (revocation.name, False)) in self.active:
            self._end(key)

    async def _end_idle(self) -> None:
        while True:
            await asyncio.sleep(1)
            for key, tenant in list(self.active.items()):
                if tenant.idle_seconds() > self._config().gateway.idle_seconds:
                    self._end(key)

    def _end(self, key: TenantKey) -> None:
        task = asyncio.create_task(self.active.pop(key).pool.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    def _sync_all(self) -> None:
        sources = set(self.pool.catalog.sources.values())
        for source in sources - self._listened_to:
            source.listen(partial(self._forward_notification, source))
        self._listened_to = sources
        for key in self.active:
            self._sync_tenant(key)

    def _sync_tenant(self, key: TenantKey) -> None:
        sources = self.active[key].hub.catalog.sources
        known = {*sources.values(), *self._listened_to}
        self.active[key].apply_config(self._config())
        for source in set(sources.values()) - known:
            source.listen(partial(self.on_notification, key, source))

    def _forward_notification(self, source: Source, method: str, params: Json) -> None:
        """Forward a notification from one of the host's sources to replicas and tenants."""
        self.on_notification(None, source, method, params)
        for tenant in self.active.values():
            # A shared server's log may speak of any caller.
            if tenant.local or method != "notifications/message":
                tenant.hub.catalog.on_notification(source, method, params)
