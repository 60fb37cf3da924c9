"""The MCP methods that all revisions share, and the state that all transports share."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from typing import Any

from vagus.background import BackgroundTasks, wait_first
from vagus.errors import VagusError
from vagus.guard.caller import Caller
from vagus.guard.limits import LimitExceeded
from vagus.host import Host
from vagus.hub.account_source import AccountSource
from vagus.hub.catalog import NotFound
from vagus.hub.filtered import is_hidden, own_tool_names, servers_in_profiles
from vagus.hub.hooks import Outcome
from vagus.hub.hub import Hub
from vagus.hub.index import SourceEntries, instructions_for
from vagus.hub.masking import mask_result
from vagus.hub.pool import RELAY_CAPABILITY, entry_fingerprint
from vagus.hub.search import search_mode_tools
from vagus.hub.tenants import Tenant
from vagus.protocol.apps import UI_CAPABILITY, belongs_to_app
from vagus.protocol.result import UNKNOWN_OUTCOME, Json, Result
from vagus.protocol.revisions import object_at
from vagus.protocol.wire.errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    RpcError,
)
from vagus.server.mcp import apps, calls, tasks
from vagus.server.mcp.monitoring import Metrics, open_traces
from vagus.server.mcp.request import McpRequest
from vagus.server.mcp.upstreams import UpstreamMonitor
from vagus.store.database import StoreError
from vagus.store.revocations import Revoked

CAPABILITIES: Json = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
    "extensions": UI_CAPABILITY,
    "experimental": {RELAY_CAPABILITY: {}},  # by which another Vagus knows a gateway
}
LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
INSTRUCTIONS_SECONDS = 7  # a greeting's wait for servers that are starting; clients may allow 10
_OWN_LIST_SECONDS = 2  # of those, for the caller's own copies

_NAMES = ("name", "uri", "uriTemplate")

_log = logging.getLogger("vagus")


class Busy(RpcError):
    """The gateway is at a limit or is stopping, so the request was not begun. HTTP status 503."""

    def __init__(self, cause: str, seconds: float = 1) -> None:
        super().__init__(INTERNAL_ERROR, cause, {calls.RETRY_KEY: seconds})


class McpHandler:
    """Answers MCP methods for every transport and revision, through each caller's own hub.

    With `has_inbox`, a call that needs an admin waits for one. Otherwise it is refused.
    """

    def __init__(self, host: Host, *, has_inbox: bool = False) -> None:
        host.start_relaying()
        host.pending_approvals.start()
        self.host = host
        self.background = BackgroundTasks()
        self.metrics = Metrics()
        self.tenants = host.tenants
        self.upstreams = UpstreamMonitor(host, self.background)
        self.in_flight = 0
        self.sessions = 0  # with open streams and sockets
        self.draining = False
        self.drained: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._calls = calls.CallRelay(host, self.background, has_inbox=has_inbox)
        self._apps = apps.AppRouter()
        self._traces = open_traces()
        self._revocations = host.store.revocations
        self.background.start(self._monitor_upstreams())
        host.on_reload(self._on_reload)

    async def answer(self, request: McpRequest) -> Result:
        """Return a request's result. Pass any exception to `failure` for the client's error."""
        if self.draining or self.in_flight >= self.host.config.gateway.max_calls:
            raise self._busy(f"{self.in_flight} calls in flight (gateway.maxCalls)")
        tenant = self.tenants.of(request.caller)
        self.in_flight += 1
        try:
            with self._revocations.scope(request.caller.name), tenant as hub:
                if request.method not in calls.METHODS:
                    result = await self._answer_other(tenant, hub, request)
                    return self._masked(request.method, result)
                began, session = time.perf_counter(), request.owner
                if apps.shows_apps(request):
                    await self._apps.resolve(hub, request)
                call = self._calls.call(hub, request)
                outcome = await (self._traces.span(request, call) if self._traces else call)
                if not isinstance(outcome, Outcome):
                    return outcome
                self.metrics.count(request.method, outcome, time.perf_counter() - began)
                self.upstreams.note_call(outcome)
                result = await self._calls.result(request, outcome)
                if request.method == "resources/read":
                    return apps.under_asked_uri(request.params["uri"], outcome, result)
                self._apps.observe(request, session, outcome)
                return result
        finally:
            self.in_flight -= 1

    def failure(self, error: Exception) -> RpcError:
        """Convert an exception to the JSON-RPC error that the client gets, with no secrets."""
        if isinstance(error, RpcError):
            return error
        if isinstance(error, LimitExceeded):
            return Busy(str(error), error.retry_after)
        if isinstance(error, Revoked):
            cause = f"{error} A call that was already under way may have taken effect."
            return RpcError(INTERNAL_ERROR, cause, UNKNOWN_OUTCOME)
        if isinstance(error, StoreError):
            self.upstreams.report(None, str(error))
            return RpcError(
                INTERNAL_ERROR,
                "The gateway's store is down, so it refuses calls. One that was already under way "
                "may have taken effect.",
                UNKNOWN_OUTCOME,
            )
        if isinstance(error, VagusError):
            code = INVALID_PARAMS if isinstance(error, NotFound) else INTERNAL_ERROR
            return RpcError(code, self.host.config.secrets.mask(str(error)))
        _log.error("A request failed.", exc_info=error)
        return RpcError(
            INTERNAL_ERROR, "The gateway failed. Its log has the cause.", UNKNOWN_OUTCOME
        )

    def open_session(self) -> None:
        """Count a new session, or raise Busy. The caller decrements `sessions` when it ends."""
        if self.draining or self.sessions >= self.host.config.gateway.max_sessions:
            raise self._busy(f"{self.sessions} sessions (gateway.maxSessions)")
        self.sessions += 1

    def reject_loop(self, capabilities: Json) -> None:
        """Raise RpcError if the client is this gateway itself, following one of its own entries."""
        if mark := object_at(capabilities, "experimental", RELAY_CAPABILITY).get("entry"):
            for server in self.host.config.servers.values():
                if entry_fingerprint(server) == mark:
                    cause = "it is this gateway itself, which would be a loop, so it is skipped"
                    raise RpcError(INVALID_REQUEST, cause)

    async def server_description(self, caller: Caller) -> Json:
        """Return the capabilities and instructions for `initialize` and `server/discover`."""
        tenant = self.tenants.of(caller)
        with tenant as hub:
            await wait_first(self.tenants.start(tenant, caller), seconds=_OWN_LIST_SECONDS)
            groups = list((await hub.catalog.load(())).groups)
            groups += await self._stand_ins(caller, hub, groups)
            stated = instructions_for(groups, partial(hub.guard.is_visible, caller))
        notes = [profile.instructions for profile in caller.profiles]
        notes += (f"# {server}\n{text}" for server, text in stated.items())
        instructions = self.host.config.secrets.mask("\n\n".join(filter(None, notes)))
        return {"capabilities": CAPABILITIES} | (
            {"instructions": instructions} if instructions else {}
        )

    async def _stand_ins(
        self, caller: Caller, hub: Hub, listed: list[SourceEntries]
    ) -> list[SourceEntries]:
        """Return the lists of those of a caller's servers that are still starting.

        The host's copy stands in, unless the server may know who is calling, and tell each
        something else.
        """
        shared = self.host.catalog
        known = {group.source.config.name for group in listed} | hub.catalog.failures.keys()
        late = servers_in_profiles(caller, hub.catalog.sources) - known
        alike = {
            name
            for name in late & shared.sources.keys()
            if not shared.sources[name].config.credentials
            and not isinstance(hub.catalog.sources[name], AccountSource)
        }
        if not late:
            return []
        with suppress(TimeoutError):
            loads = asyncio.gather(shared.load(alike), hub.catalog.load(late - alike))
            await asyncio.wait_for(loads, INSTRUCTIONS_SECONDS - _OWN_LIST_SECONDS)
        return [
            group
            for catalog, names in ((shared, alike), (hub.catalog, late - alike))
            for group in (await catalog.load(())).groups
            if group.source.config.name in names
        ]

    async def drain(self) -> None:
        """Refuse new requests, give those in flight their time, and then end every stream."""
        self.draining = True
        self.host.pending_approvals.stop()
        deadline = time.monotonic() + self.host.config.gateway.drain_seconds
        while self.in_flight and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        if not self.drained.done():
            self.drained.set_result(None)

    async def close(self) -> None:
        await self.background.close()
        if self._traces:
            await self._traces.close()

    async def _answer_other(self, tenant: Tenant, hub: Hub, request: McpRequest) -> Result:
        request.params.pop("requestState", None)  # only one that was sealed here may go on
        if request.method in LISTS:
            if request.params.get("cursor"):
                raise RpcError(INVALID_PARAMS, "The cursor is not valid: lists come in one page.")
            await wait_first(self.tenants.start(tenant, request.caller))
            return Result.of(await self._list(hub, request))
        if request.method == "completion/complete":
            return await hub.complete(request.caller, request.params)
        if request.method in tasks.METHODS and request.ask is None:
            return await tasks.relay(self.host.store.tickets, hub, request)
        raise RpcError(METHOD_NOT_FOUND, f"Method not found: {request.method[:100]}")

    def _masked(self, method: str, result: Result) -> Result:
        """Mask a list, a completion or a task. A list keeps the names that a client calls by."""
        secrets = self.host.config.secrets
        if method not in LISTS or not secrets.may_be_in(result.raw):
            return mask_result(result, secrets)
        listed, kind = result.json(), LISTS[method]
        items = [
            {key: each if key in _NAMES else secrets.mask(each) for key, each in item.items()}
            for item in listed[kind]
        ]
        return Result.of(listed | {kind: items})

    async def _list(self, hub: Hub, request: McpRequest) -> Json:
        caller, kind = request.caller, LISTS[request.method]
        items: Any
        if kind != "tools":
            lister = {"prompts": hub.prompts, "resources": hub.resources}.get(kind, hub.templates)
            items = await lister(caller)
        elif self.host.config.tool_search == "on":
            tools = await hub.tools(caller)
            items = search_mode_tools(own_tool_names(tools))
            if apps.shows_apps(request):  # a host finds a tool's page only in this list
                items += map(_with_object_schema, filter(belongs_to_app, tools))
        else:
            items = [
                _with_object_schema(each) for each in await hub.tools(caller) if not is_hidden(each)
            ]
        failures = {
            server: self.host.config.secrets.mask(cause)
            for server, cause in (hub.catalog.broken | hub.catalog.failures).items()
            if all(each.servers is None or server in each.servers for each in caller.profiles)
        }
        return {kind: items, "_meta": {"vagus/failures": failures}} if failures else {kind: items}

    def _busy(self, limit: str) -> Busy:
        cause = "is stopping" if self.draining else f"is at its limit of {limit}"
        return Busy(f"The gateway {cause}. Try again.")

    def _on_reload(self) -> None:
        _log.info("The config was reloaded.")
        for tenant in self.tenants.active.values():  # a new rule or profile changes lists too
            for kind in ("tools", "prompts", "resources"):
                tenant.hub.catalog.notify(f"notifications/{kind}/list_changed", {})

    async def _monitor_upstreams(self) -> None:
        while True:
            await asyncio.sleep(1)
            self.upstreams.log_problems()


def _with_object_schema(tool: Json) -> Json:
    """Give a tool an object schema, as official clients reject a whole list for one without."""
    schema = object_at(tool, "inputSchema")
    return (
        tool
        if schema.get("type") == "object"
        else tool | {"inputSchema": schema | {"type": "object"}}
    )
