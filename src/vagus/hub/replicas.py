"""What replicas tell each other: servers' changes, and calls that wait for an admin.

Nothing is kept for a replica that is away. While Valkey is down, each works as if it were alone.
"""

import asyncio
import logging
import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from vagus.background import BackgroundTasks
from vagus.config.settings import Config
from vagus.errors import ConfigError, VagusError
from vagus.extras import install_command
from vagus.hub.approvals import ApprovalSettled, PendingApproval, PendingApprovals
from vagus.hub.tenants import TenantKey, Tenants
from vagus.protocol.result import Json
from vagus.sources.source import Source

MAX_UNSENT = 1000
RETRY_SECONDS = 1

_UPDATED = "notifications/resources/updated"
_log = logging.getLogger("vagus")


class ServerChange(Struct, frozen=True):
    """A notification that a server's list or one of its resources has changed."""

    owner: TenantKey | None  # whose own server it is; None: the host's
    server: str
    method: str
    uri: str | None


class ReplicaMessage(Struct, frozen=True, omit_defaults=True, rename={"pending": "held"}):
    """One message on the replicas' channel. Its field names are part of the channel's format."""

    sender: str
    joined: bool = False
    change: ServerChange | None = None
    pending: PendingApproval | None = None
    settled: ApprovalSettled | None = None
    restart: str = ""  # a server's name


class ReplicaChannel(Protocol):
    """Carries each replica's messages to the others."""

    async def carry(
        self,
        unsent: asyncio.Queue[bytes],
        receive: Callable[[bytes], None],
        on_connected: Callable[[], None],
    ) -> None:
        """Send and receive until cancelled."""


class ValkeyChannel:
    """A `ReplicaChannel` over Valkey's pub/sub."""

    def __init__(self, config: Config) -> None:
        try:
            from valkey.asyncio import Valkey

            self._valkey = Valkey.from_url(
                str(config.cluster.valkey),
                socket_connect_timeout=2,
                socket_timeout=None,  # a channel may be silent for days
                socket_keepalive=True,
            )
        except ImportError as error:
            advice = install_command("cluster")
            raise ConfigError(f"cluster.valkey needs the cluster extra: {advice}") from error
        except ValueError as error:
            raise ConfigError('cluster.valkey is a URL, such as "redis://HOST:6379".') from error
        self._name = f"{config.cluster.name}:replicas:1"  # the last is the format

    async def carry(
        self,
        unsent: asyncio.Queue[bytes],
        receive: Callable[[bytes], None],
        on_connected: Callable[[], None],
    ) -> None:
        from valkey import ValkeyError

        was_connected = True
        try:
            while True:
                try:
                    async with self._valkey.pubsub() as channel, asyncio.TaskGroup() as tasks:
                        await channel.subscribe(self._name)
                        tasks.create_task(self._send(unsent))
                        async for frame in channel.listen():
                            if frame["type"] == "subscribe":
                                was_connected = True
                                on_connected()
                            elif frame["type"] == "message":
                                receive(frame["data"])
                except* (ValkeyError, OSError) as failures:
                    if was_connected:
                        cause = failures.exceptions[0]
                        _log.warning("Other replicas are not heard until Valkey is back: %s", cause)
                    was_connected = False
                await asyncio.sleep(RETRY_SECONDS)
        finally:
            await self._valkey.aclose()

    async def _send(self, unsent: asyncio.Queue[bytes]) -> None:
        while True:
            await self._valkey.publish(self._name, await unsent.get())


class Replicas:
    """This process's link to the other replicas."""

    def __init__(
        self,
        config: Config,
        tenants: Tenants,
        pending: PendingApprovals,
        background: BackgroundTasks,
        channel: ReplicaChannel,
    ) -> None:
        self._mask = config.secrets.mask
        self._tenants, self._pending, self._background = tenants, pending, background
        self._replica_id = os.urandom(8).hex()
        self._unsent: asyncio.Queue[bytes] = asyncio.Queue(MAX_UNSENT)
        self._relisting: Counter[Source] = Counter()
        tenants.on_notification = self._share_change
        tenants.on_restart = self._share_restart
        pending.publish = self._share_approval
        background.start(channel.carry(self._unsent, self._receive, self._join))

    def _share_change(
        self, owner: TenantKey | None, source: Source, method: str, params: Json
    ) -> None:
        # What a relisting finds is not passed on, or two replicas could keep each other at it.
        listed = method.endswith("/list_changed") and source not in self._relisting
        if listed or method == _UPDATED:
            uri = str(params["uri"]) if "uri" in params else None
            self._publish(change=ServerChange(owner, source.config.name, method, uri))

    def _share_restart(self, server: str) -> None:
        self._publish(restart=server)

    def _share_approval(self, update: PendingApproval | ApprovalSettled) -> None:
        if isinstance(update, ApprovalSettled):
            self._publish(settled=update)
            return
        arguments = self._mask(update.request.arguments)
        request = replace(update.request, arguments=arguments)
        caller = replace(update.caller, profiles=())  # a profile's model may hold a key
        self._publish(pending=replace(update, caller=caller, request=request))

    def _publish(self, **fields: Any) -> None:
        with suppress(asyncio.QueueFull):
            self._unsent.put_nowait(msgspec.json.encode(ReplicaMessage(self._replica_id, **fields)))

    def _join(self) -> None:
        self._pending.elsewhere.clear()
        self._publish(joined=True)
        self._pending.publish_all()

    def _receive(self, data: bytes) -> None:
        with suppress(msgspec.DecodeError):
            self._on_message(msgspec.json.decode(data, type=ReplicaMessage))

    def _on_message(self, message: ReplicaMessage) -> None:
        if message.sender == self._replica_id:
            return
        if message.joined:
            self._pending.publish_all()
        if update := message.pending or message.settled:
            self._pending.receive(update)
        if message.restart:
            self._tenants.restart_here(message.restart)
        if message.change:
            self._background.start(self._apply_change(message.change))

    async def _apply_change(self, change: ServerChange) -> None:
        """Apply a change that another replica saw, and notify this replica's clients."""
        owner = self._tenants.active.get(change.owner) if change.owner else self._tenants
        if not (source := owner and owner.pool.catalog.sources.get(change.server)):
            return
        if change.method != _UPDATED:
            self._relisting[source] += 1
            with suppress(VagusError):
                await source.listing(fresh=True)
            self._relisting -= Counter([source])
        for catalog in (tenant.hub.catalog for tenant in self._tenants.active.values()):
            if change.method == _UPDATED:
                catalog.on_notification(source, _UPDATED, {"uri": change.uri})
            elif catalog.sources.get(change.server) is source:
                catalog.notify(change.method, {})  # its next list may come from the other replica
