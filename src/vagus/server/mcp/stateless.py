"""Clients of revision 2026-07-28, whose every request says all that is needed to serve it."""

from contextlib import suppress

import msgspec

from vagus.background import BackgroundTasks, wait_first
from vagus.errors import VagusError
from vagus.guard.caller import Caller
from vagus.protocol.context import IDENTITY
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import (
    CAPABILITIES_KEY,
    LOG_LEVEL_KEY,
    LOG_LEVELS,
    NEWEST,
    REVISIONS,
    SUBSCRIPTION_KEY,
    TASKS_EXTENSION,
    UNSUPPORTED_VERSION,
    VERSION_KEY,
    object_at,
)
from vagus.protocol.wire import messages
from vagus.protocol.wire.errors import INVALID_PARAMS, RpcError
from vagus.protocol.wire.messages import Id, RpcMessage
from vagus.server.http import Headers
from vagus.server.mcp import tasks
from vagus.server.mcp.handler import CAPABILITIES, LISTS, McpHandler
from vagus.server.mcp.request import McpRequest, Send
from vagus.server.mcp.subscriptions import MAX_SUBSCRIPTIONS, ChangeSubscription

_CACHED = {*LISTS, "resources/read", "server/discover"}
_CHANGES = {
    f"{kind}ListChanged": f"notifications/{kind}/list_changed"
    for kind in ("tools", "prompts", "resources")
}
_COMPLETE = b'{"resultType":"complete",'
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def is_stateless(message: RpcMessage) -> bool:
    """Return whether a message is of the newest revision, and so needs no session."""
    return message.method == "server/discover" or VERSION_KEY in object_at(message.params, "_meta")


def parse_request(
    message: RpcMessage, caller: Caller, send: Send, owner: str | None, headers: Headers | None
) -> McpRequest:
    """Build a request from a message whose `_meta` has the client's version and capabilities."""
    params = message.params or {}
    meta = object_at(params, "_meta")
    capabilities, level = meta.get(CAPABILITIES_KEY), meta.get(LOG_LEVEL_KEY)
    if not isinstance(meta.get(VERSION_KEY), str) or not isinstance(capabilities, dict):
        raise RpcError(INVALID_PARAMS, f'"_meta" needs {VERSION_KEY} and {CAPABILITIES_KEY}.')
    if level is not None and level not in LOG_LEVELS:
        raise RpcError(INVALID_PARAMS, f"A log level is one of: {', '.join(LOG_LEVELS)}.")
    method = message.method or ""
    return McpRequest(caller, method, params, meta, capabilities, level, owner, send, headers)


async def answer(handler: McpHandler, id: Id, request: McpRequest) -> bytes:
    """Return the encoded response. Pass any exception to `McpHandler.failure`."""
    if (version := request.meta[VERSION_KEY]) != NEWEST:
        versions = {"supported": REVISIONS, "requested": version}
        raise RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version", versions)
    if request.method == "server/discover":
        result = await _discover(handler, request)
    elif request.method == "subscriptions/listen":
        result = await _listen(handler, id, request)
    else:
        result = await handler.answer(request)

    raw = result.raw
    if request.method in _CACHED and not result.needs_input:
        # What a caller may see depends on who they are, whatever the server said.
        fields = {"resultType": "complete", "ttlMs": 0, **_fields(raw), "cacheScope": "private"}
        raw = msgspec.json.encode(fields)
    elif raw.find(b'"resultType"') < 0 or "resultType" not in _fields(raw):
        rest = raw.lstrip()[1:].lstrip()
        raw = _COMPLETE[:-1] + rest if rest.startswith(b"}") else _COMPLETE + rest
    return messages.response(id, raw)


async def _discover(handler: McpHandler, request: McpRequest) -> Result:
    handler.reject_loop(request.capabilities)
    server_description = await handler.server_description(request.caller)
    extensions = CAPABILITIES["extensions"] | {TASKS_EXTENSION: {}}
    return Result.of(
        server_description
        | {
            "supportedVersions": REVISIONS,
            "capabilities": CAPABILITIES | {"extensions": extensions},
            "_meta": {"io.modelcontextprotocol/serverInfo": IDENTITY},
        }
    )


async def _listen(handler: McpHandler, id: Id, request: McpRequest) -> Result:
    """Serve `subscriptions/listen`, until it is cancelled or the gateway stops."""
    wanted, label = object_at(request.params, "notifications"), {SUBSCRIPTION_KEY: id}
    uris = wanted.get("resourceSubscriptions") or []
    if not isinstance(uris, list) or len(uris) > MAX_SUBSCRIPTIONS:
        raise RpcError(
            INVALID_PARAMS, f"resourceSubscriptions lists up to {MAX_SUBSCRIPTIONS} URIs."
        )
    tickets, watches = handler.host.store.tickets, BackgroundTasks()
    task_ids = await tasks.watchable(tickets, request)
    agreed: Json = {key: True for key in _CHANGES if wanted.get(key) is True}
    methods: set[str] = set()  # empty until the acknowledgment, which must come first

    def forward(method: str, params: Json) -> None:
        if method in methods:
            request.notify(method, params | {"_meta": object_at(params, "_meta") | label})

    tenant = handler.tenants.of(request.caller)
    handler.open_session()
    subscription = ChangeSubscription(tenant, request.caller, forward)
    try:
        handler.tenants.start(tenant, request.caller)
        for uri in uris:
            with suppress(VagusError):
                await subscription.subscribe(str(uri))
        methods.update(map(_CHANGES.__getitem__, agreed), ["notifications/resources/updated"])
        if subscription.sources:
            agreed["resourceSubscriptions"] = list(subscription.sources)
        if task_ids:
            methods.add("notifications/tasks")
            agreed["taskIds"] = task_ids
        acknowledgment = {"_meta": label, "notifications": agreed}
        request.notify("notifications/subscriptions/acknowledged", acknowledgment)
        for task_id in task_ids:
            watches.start(tasks.watch(tickets, tenant.hub, request, task_id, forward))
        await wait_first(handler.drained)
    finally:
        handler.sessions -= 1
        handler.background.start(watches.close())
        handler.background.start(subscription.close())
    return Result.of({"_meta": label})
