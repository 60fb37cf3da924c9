"""A connection in revision 2026-07-28: no session, and all that a request needs in its `_meta`."""

import asyncio
import math
from contextlib import suppress

from vagus.background import wait_first
from vagus.protocol import tasks
from vagus.protocol.connection import PeerLink, Request, Send
from vagus.protocol.context import IDENTITY, RequestContext
from vagus.protocol.headers import HeaderParams, header_params_of, request_headers
from vagus.protocol.input_required import Continuation
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import (
    CAPABILITIES_KEY,
    CLIENT_KEY,
    LOG_LEVEL_KEY,
    NEWEST,
    SUBSCRIPTION_KEY,
    TASKS_EXTENSION,
    VERSION_KEY,
    object_at,
)
from vagus.protocol.wire.errors import METHOD_NOT_FOUND, NotSent, OutcomeUnknown, RpcError

_ACKNOWLEDGE_SECONDS = 5
_FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.25, 60.0

_MAX_ROOTS_ROUNDS = 10


class Subscription:
    """Keeps a `subscriptions/listen` request open, and reopens it with backoff if it ends."""

    def __init__(self, link: PeerLink, capabilities: Json, send: Send) -> None:
        self._link = link
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._lists = [
            kind
            for kind in ("tools", "prompts", "resources")
            if object_at(capabilities, kind).get("listChanged")
        ]
        self._uris: frozenset[str] = frozenset()
        self._call: Request | None = None
        self._acknowledged: asyncio.Future[None] = self._loop.create_future()
        self._backoff_seconds = _FIRST_BACKOFF_SECONDS
        self._interrupted = False
        link.notification_handlers["notifications/subscriptions/acknowledged"] = (
            self._on_acknowledged
        )

    async def watch(self, uris: frozenset[str]) -> None:
        """Listen for list changes and for updates of exactly these resources."""
        if self._call and uris == self._uris:
            return
        # The old request stays open until the new one is in force, so that nothing is missed.
        old, self._uris = self._call, uris
        try:
            self._listen()
            if self._call and uris:
                await wait_first(
                    self._acknowledged, self._call.answer, seconds=_ACKNOWLEDGE_SECONDS
                )
        finally:
            if old and old is not self._call:
                self._link.peer.abandon(old, OutcomeUnknown("the subscription was replaced."))

    def _listen(self) -> None:
        wanted: Json = {f"{kind}ListChanged": True for kind in self._lists}
        if self._uris:
            wanted["resourceSubscriptions"] = sorted(self._uris)
        if not wanted:
            self._call = None
            return
        call = self._send("subscriptions/listen", {"notifications": wanted}, None, math.inf)
        self._call, self._acknowledged = call, self._loop.create_future()
        call.answer.add_done_callback(lambda _: self._on_ended(call))

    def _on_acknowledged(self, params: Json) -> None:
        current = self._call and object_at(params, "_meta").get(SUBSCRIPTION_KEY) == self._call.id
        if not current or self._acknowledged.done():
            return
        self._acknowledged.set_result(None)
        if self._interrupted:  # anything may have changed meanwhile
            self._interrupted = False
            for kind in self._lists:
                self._link.client.on_notification(f"notifications/{kind}/list_changed", {})
            for uri in self._uris:
                self._link.client.on_notification("notifications/resources/updated", {"uri": uri})

    def _on_ended(self, call: Request) -> None:
        outcome = call.answer.result()
        unsupported = isinstance(outcome, RpcError) and outcome.code == METHOD_NOT_FOUND
        if call is not self._call or unsupported or self._link.closed.done():
            return
        if self._loop.time() - call.began > _MAX_BACKOFF_SECONDS:
            self._backoff_seconds = _FIRST_BACKOFF_SECONDS
        self._interrupted = True
        self._loop.call_later(self._backoff_seconds, self._listen_again, call)
        self._backoff_seconds = min(self._backoff_seconds * 2, _MAX_BACKOFF_SECONDS)

    def _listen_again(self, ended: Request) -> None:
        if ended is self._call:
            with suppress(NotSent):
                self._listen()


def request_meta(capabilities: Json) -> Json:
    """Return the `_meta` keys that every request carries in the newest revision."""
    return {VERSION_KEY: NEWEST, CLIENT_KEY: IDENTITY, CAPABILITIES_KEY: capabilities}


class StatelessConnection:
    """The `Connection` to a server of the newest revision."""

    revision = NEWEST

    def __init__(self, link: PeerLink, discovery: Json, *, over_http: bool) -> None:
        self.link = link
        self.capabilities = object_at(discovery, "capabilities")
        self.instructions = str(discovery.get("instructions") or "")
        self._peer = link.peer
        self._client = link.client
        self._over_http = over_http
        self._has_tasks = TASKS_EXTENSION in object_at(self.capabilities, "extensions")
        self._mirrors: dict[str, HeaderParams] = {}
        self._subscription = Subscription(link, self.capabilities, self._send)
        link.closing_stream_cancels = True

    async def request(self, method: str, params: Json, context: RequestContext) -> Result:
        if "requestState" in params and (
            continuation := Continuation.from_state(params["requestState"])
        ):
            return await self._continue(method, params, context, continuation)
        call = self._send(method, params, context, self._client.idle_seconds)
        result = Result.received(await self._peer.wait(call))
        if result.needs_input or result.is_task:
            return await self._complete(method, params, context, result)
        return result

    async def own_request(self, method: str, params: Json, idle_seconds: float) -> Json:
        call = self._send(method, params, None, idle_seconds)
        return Result.received(await self._peer.wait(call)).json()

    def register_tools(self, tools: list[Json]) -> list[Json]:
        if not self._over_http:
            return tools
        self._mirrors = {}
        for tool in tools:
            try:
                self._mirrors[tool["name"]] = header_params_of(tool.get("inputSchema"))
            except ValueError as error:
                self._client.log(f'Vagus left out the tool "{tool["name"]}": {error}.')
        return [tool for tool in tools if tool["name"] in self._mirrors]

    async def watch(self, uris: frozenset[str]) -> None:
        await self._subscription.watch(uris)

    def _send(
        self, method: str, params: Json, context: RequestContext | None, idle_seconds: float
    ) -> Request:
        capabilities = self._client.declared_capabilities(context.capabilities if context else None)
        if self._has_tasks and (context is None or context.follow_tasks):
            extensions: Json = {TASKS_EXTENSION: {}} | object_at(capabilities, "extensions")
            capabilities = capabilities | {"extensions": extensions}
        meta = request_meta(capabilities)
        if context:
            meta["progressToken"] = self._peer.next_id
            if context.log_level:
                meta[LOG_LEVEL_KEY] = context.log_level
            if context.meta:
                meta = context.meta | meta

        headers = None
        if self._over_http:
            mirrors = self._mirrors.get(params["name"]) if method == "tools/call" else None
            forwarded = context.headers if context else None
            headers = {**(forwarded or {}), **request_headers(method, params, mirrors)}
        return self._peer.call(
            method,
            {**params, "_meta": meta},
            context,
            idle_seconds=idle_seconds,
            max_seconds=self._client.max_seconds if context else math.inf,
            headers=headers,
        )

    async def _complete(
        self, method: str, params: Json, context: RequestContext, result: Result
    ) -> Result:
        """Do the steps that the caller need not see: poll a task, and answer `roots/list`."""
        for _ in range(_MAX_ROOTS_ROUNDS):
            if result.is_task and TASKS_EXTENSION not in object_at(
                context.capabilities, "extensions"
            ):
                return await tasks.TaskFollower(self.link, self._send, context).follow(
                    result.json()
                )
            if not result.needs_input:
                return result
            wanted = result.json()
            roots, others = self._client.split_root_requests(object_at(wanted, "inputRequests"))
            if not roots:
                return result
            state = wanted.get("requestState")
            continuation = Continuation(
                roots=roots, state=state if isinstance(state, str) else None
            )
            if others:
                return continuation.to_result(others)
            answered = self._restore_params(params | {"inputResponses": {}}, continuation)
            call = self._send(method, answered, context, self._client.idle_seconds)
            result = Result.received(await self._peer.wait(call))
        raise OutcomeUnknown(f"it still asked for the roots after {_MAX_ROOTS_ROUNDS} answers.")

    async def _continue(
        self, method: str, params: Json, context: RequestContext, continuation: Continuation
    ) -> Result:
        """Continue a call whose `requestState` Vagus made."""
        if continuation.question:
            raise OutcomeUnknown("the call that asked for this input is over.")
        params = self._restore_params(params, continuation)
        if continuation.task:
            follower = tasks.TaskFollower(self.link, self._send, context)
            return await follower.resume(continuation.task, params["inputResponses"])
        call = self._send(method, params, context, self._client.idle_seconds)
        result = Result.received(await self._peer.wait(call))
        return await self._complete(method, params, context, result)

    def _restore_params(self, params: Json, continuation: Continuation) -> Json:
        """Return a continuation's parameters with the server's own state and our roots put back."""
        roots = dict.fromkeys(continuation.roots, self._client.list_roots())
        params = params | {"inputResponses": object_at(params, "inputResponses") | roots}
        params.pop("requestState", None)
        return (
            params if continuation.state is None else params | {"requestState": continuation.state}
        )
