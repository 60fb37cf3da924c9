"""One client's session, in the four revisions that begin with `initialize`.

Over stdio and WebSocket, a session is also where a client of the newest revision cancels.
"""

import asyncio
import secrets
import time
from functools import partial
from itertools import count
from typing import Any

import msgspec

from vagus.guard.caller import Caller
from vagus.hub.approvals import UntilLeft
from vagus.protocol.connection import severity
from vagus.protocol.context import IDENTITY
from vagus.protocol.input_required import ANSWER_SECONDS
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import HANDSHAKE_REVISIONS, LOG_LEVELS, TASKS_EXTENSION, object_at
from vagus.protocol.wire import messages
from vagus.protocol.wire.errors import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, RpcError
from vagus.protocol.wire.messages import Id, RpcMessage
from vagus.server.http import Headers
from vagus.server.mcp import stateless
from vagus.server.mcp.handler import McpHandler
from vagus.server.mcp.request import McpRequest, Send, can_answer
from vagus.server.mcp.subscriptions import ChangeSubscription

# The kinds of content that came after a revision.
_UNSUPPORTED_CONTENT = {"2024-11-05": ("audio", "resource_link"), "2025-03-26": ("resource_link",)}

MAX_BATCH = 100
MAX_CAPABILITY_BYTES = 16 * 1024

_OWN_METHODS = frozenset(
    ("initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")
)


class McpSession:
    """One client's negotiated revision, running requests and subscriptions."""

    def __init__(self, handler: McpHandler, caller: Caller) -> None:
        """Open a session, or raise Busy if the gateway is at its limit."""
        handler.open_session()
        self.id = secrets.token_hex(16)
        self.caller = caller  # as of its latest request
        self.revision: str | None = None  # None until `initialize`
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._handler = handler
        self._capabilities: Json = {}
        self._log_level = "info"
        self._used_at = time.monotonic()
        self._running: dict[asyncio.Task[Any], Id] = {}
        self._pending_requests: dict[Id | None, asyncio.Future[RpcMessage]] = {}
        self._request_ids = count(1)
        self._streams: list[Send] = []  # for what belongs to no request; the newest is used
        self._subscription: ChangeSubscription | None = None

    async def handle(
        self,
        incoming: RpcMessage | list[RpcMessage],
        send: Send,
        headers: Headers | None = None,
        until_left: UntilLeft | None = None,
    ) -> bytes | None:
        """Handle a message or batch, and return the response if one is due.

        A client that cancels a request cancels the task that runs this.
        """
        if isinstance(incoming, list):
            return await self._handle_batch(incoming, send, headers, until_left)
        id = incoming.id
        if id is None or incoming.method is None:
            self._used_at = time.monotonic()
            return self._on_notification_or_response(incoming)

        task = asyncio.current_task()
        assert task is not None
        self._running[task] = id
        try:
            if self.revision is None and stateless.is_stateless(incoming):
                request = stateless.parse_request(incoming, self.caller, send, self.id, headers)
                return await stateless.answer(self._handler, id, request)
            request = self._request(incoming, send, headers)
            request.until_left = until_left
            if self.revision is None or request.method in _OWN_METHODS:
                return messages.response(id, await self._answer_own(request))
            result = await self._handler.answer(request)
            return messages.response(id, _downgrade_result(request.method, result, self.revision))
        except asyncio.CancelledError:
            if task in self._running or task.uncancel():  # it was not the client who cancelled
                raise
            return None
        except Exception as error:
            return messages.error_response(id, self._handler.failure(error))
        finally:
            self._running.pop(task, None)
            self._used_at = time.monotonic()

    def attach(self, stream: Send) -> None:
        """Add a stream for the notifications that belong to no request."""
        self._streams.append(stream)
        if self.revision:
            self._ensure_subscription()

    def detach(self, stream: Send) -> None:
        self._streams.remove(stream)
        self._used_at = time.monotonic()
        if self._subscription and not self._streams and not self._subscription.sources:
            self._handler.background.start(self._subscription.close())
            self._subscription = None

    def idle_seconds(self) -> float:
        return 0 if self._running or self._streams else time.monotonic() - self._used_at

    def close(self) -> None:
        if self.closed.done():
            return
        self.closed.set_result(None)
        self._handler.sessions -= 1
        self._cancel(list(self._running))
        if self._subscription:
            self._handler.background.start(self._subscription.close())
            self._subscription = None

    async def _handle_batch(
        self,
        batch: list[RpcMessage],
        send: Send,
        headers: Headers | None,
        until_left: UntilLeft | None,
    ) -> bytes | None:
        if not 0 < len(batch) <= MAX_BATCH:
            refusal = RpcError(INVALID_REQUEST, f"A batch holds 1 to {MAX_BATCH} messages.")
            return messages.error_response(None, refusal)
        responses = await asyncio.gather(
            *(self.handle(each, send, headers, until_left) for each in batch)
        )
        return b"[%b]" % b",".join(filter(None, responses)) if any(responses) else None

    def _request(self, message: RpcMessage, send: Send, headers: Headers | None) -> McpRequest:
        params = message.params or {}
        return McpRequest(
            self.caller,
            message.method or "",
            params,
            object_at(params, "_meta"),
            self._capabilities,
            self._log_level,
            self.id,
            send,
            headers,
            partial(self._ask, send),
        )

    async def _answer_own(self, request: McpRequest) -> bytes:
        match request.method:
            case "initialize":
                return await self._initialize(request.params)
            case "ping":
                pass
            case _ if self.revision is None:
                raise RpcError(INVALID_REQUEST, "Begin with initialize, or server/discover.")
            case "logging/setLevel":
                if request.text("level") not in LOG_LEVELS:
                    raise RpcError(INVALID_PARAMS, f"A level is one of: {', '.join(LOG_LEVELS)}.")
                self._log_level = request.params["level"]
            case "resources/subscribe":
                await self._ensure_subscription().subscribe(request.text("uri"))
            case "resources/unsubscribe":
                await self._ensure_subscription().unsubscribe(request.text("uri"))
        return b"{}"

    async def _initialize(self, params: Json) -> bytes:
        wanted, capabilities = params.get("protocolVersion"), object_at(params, "capabilities")
        if not isinstance(wanted, str):
            raise RpcError(INVALID_PARAMS, 'initialize needs "protocolVersion", as a string.')
        if len(msgspec.json.encode(capabilities)) > MAX_CAPABILITY_BYTES:
            raise RpcError(INVALID_PARAMS, f"Capabilities may take {MAX_CAPABILITY_BYTES} bytes.")
        self._handler.reject_loop(capabilities)
        # Set before any wait, as some clients send their next request without waiting.
        self.revision = wanted if wanted in HANDSHAKE_REVISIONS else HANDSHAKE_REVISIONS[0]
        # Tasks are followed for such a client, which sees one ordinary call.
        self._capabilities = {k: each for k, each in capabilities.items() if k != "tasks"}
        self._capabilities["extensions"] = {
            name: each
            for name, each in object_at(capabilities, "extensions").items()
            if name != TASKS_EXTENSION
        }
        server_description = await self._handler.server_description(self.caller)
        if self._streams:
            self._ensure_subscription()
        return Result.of(
            server_description | {"protocolVersion": self.revision, "serverInfo": IDENTITY}
        ).raw

    def _on_notification_or_response(self, message: RpcMessage) -> bytes | None:
        """Handle a client's notification, or its response to a request of ours."""
        if message.method == "notifications/cancelled":
            id = object_at(message.params).get("requestId")
            self._cancel([task for task, running in self._running.items() if running == id])
        elif message.method is None:
            if message.error is None and not message.result:
                refusal = RpcError(INVALID_REQUEST, 'A request needs a "method".')
                return messages.error_response(message.id, refusal)
            if (pending := self._pending_requests.get(message.id)) and not pending.done():
                pending.set_result(message)
        return None

    def _cancel(self, tasks: list[asyncio.Task[Any]]) -> None:
        for task in tasks:
            del self._running[task]
            task.cancel()

    async def _ask(self, send: Send, method: str, params: Json) -> Json:
        """Send the client a request, such as an elicitation, and return its result."""
        if not can_answer(self._capabilities, method, params):
            raise RpcError(
                INVALID_REQUEST, f"The call needs {method[:100]}, which this client lacks."
            )
        id = next(self._request_ids)
        if params.get("mode") == "url":
            params = {"elicitationId": f"{self.id[:8]}-{id}"} | params
        self._pending_requests[id] = asyncio.get_running_loop().create_future()
        send(messages.request(id, method, params))
        try:
            response = await asyncio.wait_for(self._pending_requests[id], ANSWER_SECONDS)
        except BaseException as stop:
            send(messages.notification("notifications/cancelled", {"requestId": id}))
            if isinstance(stop, TimeoutError):
                raise RpcError(INTERNAL_ERROR, f"{method} had no answer in time.") from None
            raise
        finally:
            del self._pending_requests[id]
        if response.error is not None:
            raise response.failure()
        return Result.received(bytes(response.result)).json()

    def _ensure_subscription(self) -> ChangeSubscription:
        if self._subscription is None:
            self._subscription = ChangeSubscription(
                self._handler.tenants.of(self.caller), self.caller, self._notify
            )
        return self._subscription

    def _notify(self, method: str, params: Json) -> None:
        quiet = severity(params.get("level"), 0) < severity(self._log_level, 0)
        if self._streams and not (method == "notifications/message" and quiet):
            self._streams[-1](messages.notification(method, params))


def _downgrade_result(method: str, result: Result, revision: str) -> bytes:
    """Encode a result for an older revision, replacing what that revision lacks.

    Nearly every result needs no change, and passes as the bytes that it came in.
    """
    raw = result.raw
    if method == "tools/list":
        listed = result.json()
        return msgspec.json.encode(listed | {"tools": list(map(_downgrade_tool, listed["tools"]))})
    if method not in ("tools/call", "prompts/get"):
        return raw
    unsupported = _UNSUPPORTED_CONTENT.get(revision, ())
    too_new = unsupported and any(kind.encode() in raw for kind in unsupported)
    if not too_new and (raw.find(b'"structuredContent"') < 0 or _is_object(raw)):
        return raw

    value = result.json()
    if not isinstance(value.get("structuredContent", {}), dict):
        text = msgspec.json.encode(value.pop("structuredContent")).decode()
        value["content"] = value.get("content") or [{"type": "text", "text": text}]
    if isinstance(value.get("content"), list):
        value["content"] = [_downgrade_block(block, unsupported) for block in value["content"]]
    for message in value["messages"] if isinstance(value.get("messages"), list) else ():
        if "content" in object_at(message):
            message["content"] = _downgrade_block(message["content"], unsupported)
    return msgspec.json.encode(value)


class _Structured(msgspec.Struct, rename="camel"):
    structured_content: msgspec.Raw = msgspec.Raw(b"{}")


def _is_object(raw: bytes) -> bool:
    return memoryview(msgspec.json.decode(raw, type=_Structured).structured_content)[0] == ord("{")


def _downgrade_tool(tool: Json) -> Json:
    """Drop an output schema that is not an object's, which only the newest revision allows."""
    if object_at(tool, "outputSchema").get("type") != "object":
        tool.pop("outputSchema", None)
    return tool


def _downgrade_block(block: object, unsupported: tuple[str, ...]) -> object:
    """Replace a content block with text if the client's revision lacks its type."""
    fields = object_at(block)
    if fields.get("type") not in unsupported:
        return block
    text = fields.get("uri") or f"[{fields.get('mimeType')}, which this client cannot be sent]"
    return {"type": "text", "text": str(text)}
