"""One client's subscriptions to list changes and resource updates."""

import asyncio
from contextlib import ExitStack

from vagus.background import BackgroundTasks
from vagus.guard.caller import Caller
from vagus.hub.tenants import Tenant
from vagus.protocol.result import Json
from vagus.protocol.wire.errors import INVALID_PARAMS, RpcError
from vagus.sources.source import Listener, Source

MAX_SUBSCRIPTIONS = 1000  # of one client


class ChangeSubscription:
    """Passes a tenant's notifications to one client, and keeps the tenant open until closed."""

    def __init__(self, tenant: Tenant, caller: Caller, listener: Listener) -> None:
        self.sources: dict[str, tuple[Source, str]] = {}  # by the client's URI, with the server's
        self._caller = caller
        self._listener = listener
        self._renewals = BackgroundTasks()
        self._exits = ExitStack()
        self._hub = self._exits.enter_context(tenant)
        self._exits.callback(self._hub.catalog.listen(self._on_notification))

    async def subscribe(self, uri: str) -> bool:
        """Subscribe to a resource. Return False if its server sends no updates.

        Raises VagusError if the caller may not read it.
        """
        if uri in self.sources:
            return True
        if len(self.sources) >= MAX_SUBSCRIPTIONS:
            raise RpcError(INVALID_PARAMS, f"A client may have {MAX_SUBSCRIPTIONS} subscriptions.")
        guard, caller = self._hub.guard, self._caller
        entry = await self._hub.catalog.find(
            "resource", uri, lambda primitive: guard.is_visible(caller, primitive), lenient=False
        )
        decision = await guard.decide(caller, entry.primitive, {})
        if decision.action == "deny":
            raise RpcError(INVALID_PARAMS, f"{entry.primitive.id} was denied: {decision.reason}")
        if not await entry.source.subscribe(entry.primitive.name):
            return False
        await self.unsubscribe(uri)  # the same request may have come twice meanwhile
        self.sources[uri] = (entry.source, entry.primitive.name)
        return True

    async def unsubscribe(self, uri: str) -> None:
        if subscribed := self.sources.pop(uri, None):
            source, name = subscribed
            await source.unsubscribe(name)

    async def close(self) -> None:
        self._exits.close()
        await self._renewals.close()
        await asyncio.gather(*map(self.unsubscribe, list(self.sources)))

    async def _renew(self, uri: str) -> None:
        """Subscribe again after the resource's server was replaced, as by a config edit."""
        if self.sources.pop(uri, None):
            await self.subscribe(uri)

    def _on_notification(self, method: str, params: Json) -> None:
        if method.endswith("/list_changed"):
            for uri, (source, _) in self.sources.items():
                if self._hub.catalog.sources.get(source.config.name) is not source:
                    self._renewals.start(self._renew(uri))
        if method != "notifications/resources/updated" or params.get("uri") in self.sources:
            self._listener(method, params)
