"""The interface of a connection to an MCP server, and the part that every revision shares."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from vagus.protocol.context import ClientSettings, RequestContext
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import LOG_LEVELS, SUBSCRIPTION_KEY, section
from vagus.protocol.wire.errors import METHOD_NOT_FOUND, RpcError
from vagus.protocol.wire.messages import Id, RpcMessage
from vagus.protocol.wire.peer import Peer, PendingRequest, Transport

# How long a server may go on working for the owner of a call that was cancelled.
LINGER_SECONDS = 60

# Vagus's own requests, such as lists, have no exchange.
Request = PendingRequest[RequestContext | None]
# Sends a method and its parameters, with the seconds that it may go without progress.
Send = Callable[[str, Json, RequestContext | None, float], Request]


class PeerLink:
    """The peer's handler. An era takes over a method by entering it in one of the two tables."""

    def __init__(self, transport: Transport, client: ClientSettings) -> None:
        self.client = client
        self.peer: Peer[RequestContext | None] = Peer(transport, self)
        self.over: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.closing_cancels = False  # whether closing a request's stream is all that it takes
        self.on_abandon: list[Callable[[Request], None]] = []
        self.requests: dict[str, Callable[[Id, str, Json, Request | None], None]] = {}
        self.notifications: dict[str, Callable[[Json], None]] = {
            "notifications/progress": self._progressed
        }
        self._lingering: dict[str, float] = {}

    def callers(self) -> list[Request]:
        return [call for call in self.peer.calls.values() if call.context is not None]

    def suspects(self, during: Request | None) -> list[Request]:
        """The calls that may have caused a message, newest first. Empty unless they have one owner.

        Only a request's own stream ties a message to it. A guess could show one caller's data
        to another.
        """
        if during is not None:
            return [during] if during.context else []
        calls = self.callers()
        owners = {call.context.owner for call in calls if call.context}
        return calls[::-1] if len(owners | self._still_lingering()) == 1 else []

    def asked(self, message: RpcMessage, during: Request | None) -> None:
        id, method = message.id, message.method
        assert id is not None and method is not None
        if method == "ping":
            self.peer.reply(id, {})
        elif take := self.requests.get(method):
            take(id, method, message.params or {}, during)
        else:
            self.peer.reply(id, RpcError(METHOD_NOT_FOUND, f"Method not found: {method[:100]}"))

    def notified(self, method: str, params: Json, during: Request | None) -> None:
        if take := self.notifications.get(method):
            take(params)
        elif method == "notifications/message":
            self._logged(method, params, during)
        elif method.endswith(("/list_changed", "/resources/updated")):
            self.client.notified(method, _without_subscription(params))
        else:
            self._pass_on(method, params, self.suspects(during))

    def abandoned(self, call: Request, *, stream_closed: bool) -> None:
        if call.context:
            self._still_lingering()
            self._lingering[call.context.owner] = time.monotonic() + LINGER_SECONDS
        opening = call.method in ("initialize", "server/discover")
        if not opening and not (stream_closed and self.closing_cancels):
            self.peer.notify("notifications/cancelled", {"requestId": call.id})
        for tidy in self.on_abandon:
            tidy(call)

    def skipped(self, text: str) -> None:
        self.client.log(text)

    def ended(self, reason: str) -> None:
        self.over.set_result(reason)

    async def drain(self) -> None:
        """Wait for the calls in flight, each of which has a deadline."""
        while answers := [each.answer for each in self.callers() if not each.answer.done()]:
            await asyncio.wait(answers)

    def _still_lingering(self) -> set[str]:
        now = time.monotonic()
        self._lingering = {owner: end for owner, end in self._lingering.items() if end > now}
        return set(self._lingering)

    def _progressed(self, params: Json) -> None:
        token = params.get("progressToken")
        if isinstance(token, int) and (call := self.peer.calls.get(token)):
            self.peer.extend(call)
            if call.context:
                report_progress(call.context, params)

    def _logged(self, method: str, params: Json, during: Request | None) -> None:
        level, data = params.get("level"), params.get("data")
        text = data if isinstance(data, str) else msgspec.json.encode(data).decode()
        self.client.log(f"[{level}] {text}")
        if not self.callers() and not self._still_lingering():
            self.client.notified(method, params)
        wanting = [
            call
            for call in self.suspects(during)
            if call.context and severity(level, 0) >= severity(call.context.log_level, math.inf)
        ]
        self._pass_on(method, params, wanting)

    def _pass_on(self, method: str, params: Json, calls: list[Request]) -> None:
        if calls and (context := calls[0].context) and context.notify:
            context.notify(method, params)


def report_progress(context: RequestContext, params: Json) -> None:
    """Tell the caller, under its own token if it gave one."""
    if context.notify:
        if context.meta and "progressToken" in context.meta:
            params = params | {"progressToken": context.meta["progressToken"]}
        context.notify("notifications/progress", params)


def severity(level: Any, otherwise: float) -> float:
    return LOG_LEVELS.index(level) if level in LOG_LEVELS else otherwise


def _without_subscription(params: Json) -> Json:
    meta = {key: each for key, each in section(params, "_meta").items() if key != SUBSCRIPTION_KEY}
    rest = {key: each for key, each in params.items() if key != "_meta"}
    return rest | {"_meta": meta} if meta else rest


class Connection(Protocol):
    link: PeerLink
    revision: str
    capabilities: Json
    instructions: str

    async def request(self, method: str, params: Json, context: RequestContext) -> Result:
        """A caller's request, and its result in the newest revision's terms."""

    async def ask(self, method: str, params: Json, patience: float) -> Json:
        """One of Vagus's own requests."""

    def learn(self, tools: list[Json]) -> list[Json]:
        """Note how its tools are to be called. Returns them as they are to be offered."""

    async def watch(self, uris: frozenset[str]) -> None:
        """From now on, hear of list changes and of updates to exactly these resources."""
