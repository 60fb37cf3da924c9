"""The interface of a connection to an MCP server, and the part that every revision shares."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from vagus.protocol.context import ClientSettings, RequestContext
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import LOG_LEVELS, SUBSCRIPTION_KEY, object_at
from vagus.protocol.wire.errors import METHOD_NOT_FOUND, RpcError
from vagus.protocol.wire.messages import Id, RpcMessage
from vagus.protocol.wire.peer import Peer, PendingRequest, Transport

# How long a server may go on working for the owner of a call that was cancelled.
LINGER_SECONDS = 60

# Vagus's own requests, such as lists, have no context.
Request = PendingRequest[RequestContext | None]
# Sends a method and its parameters, with the seconds that it may go without progress.
Send = Callable[[str, Json, RequestContext | None, float], Request]


class PeerLink:
    """Routes what a server sends unasked to the calls that it belongs to.

    This is the `Handler` of a connection's `Peer`. The code for a revision takes over a method by
    adding it to `request_handlers` or `notification_handlers`.
    """

    def __init__(self, transport: Transport, client: ClientSettings) -> None:
        self.client = client
        self.peer: Peer[RequestContext | None] = Peer(transport, self)
        # Done once the connection has ended. Its result is the reason.
        self.closed: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.closing_stream_cancels = False  # if so, no `notifications/cancelled` is needed
        self.abandon_callbacks: list[Callable[[Request], None]] = []
        self.request_handlers: dict[str, Callable[[Id, str, Json, Request | None], None]] = {}
        self.notification_handlers: dict[str, Callable[[Json], None]] = {
            "notifications/progress": self._on_progress
        }
        self._lingering: dict[str, float] = {}

    def caller_requests(self) -> list[Request]:
        """Return the calls in flight that a caller made, leaving out Vagus's own."""
        return [call for call in self.peer.calls.values() if call.context is not None]

    def possible_causes(self, during: Request | None) -> list[Request]:
        """Return the calls that may have caused a message, newest first, if they have one owner.

        Only a request's own stream ties a message to it. A guess could show one caller's data to
        another.
        """
        if during is not None:
            return [during] if during.context else []
        calls = self.caller_requests()
        owners = {call.context.owner for call in calls if call.context}
        return calls[::-1] if len(owners | self._lingering_owners()) == 1 else []

    def on_request(self, message: RpcMessage, during: Request | None) -> None:
        id, method = message.id, message.method
        assert id is not None and method is not None
        if method == "ping":
            self.peer.reply(id, {})
        elif handler := self.request_handlers.get(method):
            handler(id, method, message.params or {}, during)
        else:
            self.peer.reply(id, RpcError(METHOD_NOT_FOUND, f"Method not found: {method[:100]}"))

    def on_notification(self, method: str, params: Json, during: Request | None) -> None:
        if handler := self.notification_handlers.get(method):
            handler(params)
        elif method == "notifications/message":
            self._on_log(method, params, during)
        elif method.endswith(("/list_changed", "/resources/updated")):
            self.client.on_notification(method, _without_subscription(params))
        else:
            self._forward(method, params, self.possible_causes(during))

    def on_abandoned(self, call: Request, *, stream_closed: bool) -> None:
        if call.context:
            self._lingering_owners()
            self._lingering[call.context.owner] = time.monotonic() + LINGER_SECONDS
        opening = call.method in ("initialize", "server/discover")
        if not opening and not (stream_closed and self.closing_stream_cancels):
            self.peer.notify("notifications/cancelled", {"requestId": call.id})
        for callback in self.abandon_callbacks:
            callback(call)

    def on_skipped(self, text: str) -> None:
        self.client.log(text)

    def on_close(self, reason: str) -> None:
        self.closed.set_result(reason)

    async def drain(self) -> None:
        """Wait for the calls in flight, each of which has a deadline."""
        while answers := [each.answer for each in self.caller_requests() if not each.answer.done()]:
            await asyncio.wait(answers)

    def _lingering_owners(self) -> set[str]:
        """Return the owners of recently cancelled calls, on which the server may still work."""
        now = time.monotonic()
        self._lingering = {owner: end for owner, end in self._lingering.items() if end > now}
        return set(self._lingering)

    def _on_progress(self, params: Json) -> None:
        token = params.get("progressToken")
        if isinstance(token, int) and (call := self.peer.calls.get(token)):
            self.peer.extend(call)
            if call.context:
                report_progress(call.context, params)

    def _on_log(self, method: str, params: Json, during: Request | None) -> None:
        level, data = params.get("level"), params.get("data")
        text = data if isinstance(data, str) else msgspec.json.encode(data).decode()
        self.client.log(f"[{level}] {text}")
        if not self.caller_requests() and not self._lingering_owners():
            self.client.on_notification(method, params)
        interested = [
            call
            for call in self.possible_causes(during)
            if call.context and severity(level, 0) >= severity(call.context.log_level, math.inf)
        ]
        self._forward(method, params, interested)

    def _forward(self, method: str, params: Json, calls: list[Request]) -> None:
        if calls and (context := calls[0].context) and context.notify:
            context.notify(method, params)


def report_progress(context: RequestContext, params: Json) -> None:
    """Send a progress notification to the caller, under its own token if it gave one."""
    if context.notify:
        if context.meta and "progressToken" in context.meta:
            params = params | {"progressToken": context.meta["progressToken"]}
        context.notify("notifications/progress", params)


def severity(level: Any, otherwise: float) -> float:
    """Return a log level's rank, or `otherwise` if it is no known level."""
    return LOG_LEVELS.index(level) if level in LOG_LEVELS else otherwise


def _without_subscription(params: Json) -> Json:
    meta = {
        key: each for key, each in object_at(params, "_meta").items() if key != SUBSCRIPTION_KEY
    }
    rest = {key: each for key, each in params.items() if key != "_meta"}
    return rest | {"_meta": meta} if meta else rest


class Connection(Protocol):
    """An open connection to an MCP server, which behaves the same in every revision."""

    link: PeerLink
    revision: str
    capabilities: Json
    instructions: str

    async def request(self, method: str, params: Json, context: RequestContext) -> Result:
        """Send a caller's request, and return the result in the newest revision's form."""

    async def own_request(self, method: str, params: Json, idle_seconds: float) -> Json:
        """Send one of Vagus's own requests, such as `tools/list`, and return its result."""

    def register_tools(self, tools: list[Json]) -> list[Json]:
        """Record how the server's tools must be called, and return them as callers see them."""

    async def watch(self, uris: frozenset[str]) -> None:
        """Subscribe to list changes and to updates of exactly these resources."""
