"""The Streamable HTTP endpoint, for clients of every revision."""

import asyncio
import base64
import math

import msgspec

from vagus.errors import VagusError
from vagus.hub.hub import Hub
from vagus.protocol.headers import NAME_PARAMS
from vagus.protocol.revisions import (
    HANDSHAKE_REVISIONS,
    HEADER_MISMATCH,
    MISSING_CAPABILITY,
    NEWEST,
    UNSUPPORTED_VERSION,
    VERSION_KEY,
    object_at,
)
from vagus.protocol.wire import messages
from vagus.protocol.wire.errors import METHOD_NOT_FOUND, RpcError
from vagus.protocol.wire.messages import RpcMessage
from vagus.server.auth import AuthContext
from vagus.server.http import JSON, Headers, HttpError, Receive, Transmit, respond
from vagus.server.mcp import stateless
from vagus.server.mcp.calls import RETRY_KEY
from vagus.server.mcp.handler import Busy, McpHandler
from vagus.server.mcp.http import (
    DisconnectWatcher,
    PostResponse,
    read_message,
    stream,
    wait_for_disconnect,
)
from vagus.server.mcp.outbox import Outbox
from vagus.server.mcp.request import McpRequest
from vagus.server.mcp.session import McpSession
from vagus.server.mcp.sessions import McpSessions

_STATUS = {METHOD_NOT_FOUND: 404} | dict.fromkeys(
    (HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION), 400
)
_SESSION_VERSIONS = {None, *(revision.encode() for revision in HANDSHAKE_REVISIONS)}
_NEWEST = NEWEST.encode()


class StreamableHttpEndpoint:
    """Serves POST, GET and DELETE at `/mcp`."""

    def __init__(self, handler: McpHandler, sessions: McpSessions) -> None:
        self._handler = handler
        self._sessions = sessions
        self._unwatched = DisconnectWatcher()

    async def post(self, auth: AuthContext, receive: Receive, transmit: Transmit) -> None:
        """Answer a message: in its session, statelessly, or by beginning a session."""
        headers = auth.headers
        limit = self._handler.host.config.gateway.max_body_bytes
        incoming = await read_message(receive, headers, limit)
        version, id = headers.get(b"mcp-protocol-version"), headers.get(b"mcp-session-id")
        reply = PostResponse(headers, receive, transmit)
        if id and version != _NEWEST:
            answering = self._session(auth).handle(incoming, reply.send, headers, reply.until_left)
        elif isinstance(incoming, list):
            raise HttpError(400, "A batch needs a session.")
        elif version == _NEWEST or stateless.is_stateless(incoming):
            answering = self._answer_stateless(auth, incoming, reply)
        else:
            answering = self._initialize(auth, incoming, reply)

        self._unwatched.add(reply)
        try:
            body = await answering
            self._unwatched.discard(reply)
            if body is None and _is_request(incoming):
                reply.send(b"")  # it was cancelled, so its stream ends with no response
            await reply.finish(body)
        except BaseException:
            self._unwatched.discard(reply)
            reply.drop()
            raise

    async def get(self, auth: AuthContext, receive: Receive, transmit: Transmit) -> None:
        """Stream a session's notifications that belong to no request."""
        session, outbox = self._session(auth), Outbox()
        try:
            session.attach(outbox.put)
            await self._sessions.hold(
                auth, session, outbox, stream(transmit, outbox), wait_for_disconnect(receive)
            )
        finally:
            session.detach(outbox.put)

    async def delete(self, auth: AuthContext, _: Receive, transmit: Transmit) -> None:
        """End a session."""
        self._sessions.end(self._session(auth))
        await respond(transmit, 200, b"", ())

    def _session(self, auth: AuthContext) -> McpSession:
        id = auth.headers.get(b"mcp-session-id")
        if id is None:
            raise HttpError(405, "With no Mcp-Session-Id, only POST is served.", {"Allow": "POST"})
        if auth.headers.get(b"mcp-protocol-version") not in _SESSION_VERSIONS:
            raise HttpError(
                400, f"A session's revision is one of {', '.join(HANDSHAKE_REVISIONS)}."
            )
        return self._sessions.find(id.decode("latin-1"), auth)

    async def _initialize(
        self, auth: AuthContext, message: RpcMessage, reply: PostResponse
    ) -> bytes | None:
        if message.method != "initialize" or message.id is None:
            raise HttpError(
                400, f"Begin with initialize and send its Mcp-Session-Id, or speak {NEWEST}."
            )
        self._handler.tenants.of(auth.caller)  # so that a lack of room is an HTTP error
        session = self._sessions.begin(auth)
        try:
            body = await session.handle(message, reply.send)
        finally:
            if session.revision is None:
                self._sessions.end(session)
        if session.revision:
            reply.headers = (JSON, (b"mcp-session-id", session.id.encode()))
        return body

    async def _answer_stateless(
        self, auth: AuthContext, message: RpcMessage, reply: PostResponse
    ) -> bytes | None:
        """Answer a request of the newest revision, which its client cancels by disconnecting."""
        if message.id is None:
            return None
        handler, status, auth_watch = self._handler, 400, None
        task = reply.cancels = asyncio.current_task()
        try:
            request = stateless.parse_request(message, auth.caller, reply.send, None, auth.headers)
            _check_standard_headers(request, auth.headers)
            status = 200
            if request.method == "tools/call":
                await _check_param_headers(
                    handler.tenants.of(auth.caller).hub, request, auth.headers
                )
            elif request.method == "subscriptions/listen":
                auth_watch = handler.background.start(_cancel_when_invalid(auth, reply))
            return await stateless.answer(handler, message.id, request)
        except asyncio.CancelledError:
            if not reply.abandoned or task is None or task.uncancel():
                raise
            return None
        except Exception as error:
            failure = handler.failure(error)
            reply.status = _STATUS.get(failure.code, status)
            if isinstance(failure, Busy):
                reply.status, reply.headers = 503, (JSON, retry_header(failure))
            return messages.error_response(message.id, failure)
        finally:
            if auth_watch:
                auth_watch.cancel()


def _is_request(incoming: RpcMessage | list[RpcMessage]) -> bool:
    return isinstance(incoming, RpcMessage) and bool(incoming.method) and incoming.id is not None


async def _cancel_when_invalid(auth: AuthContext, reply: PostResponse) -> None:
    await auth.wait_until_invalid()
    reply.abandon()


def retry_header(busy: RpcError) -> tuple[bytes, bytes]:
    """Return the `Retry-After` header for a Busy error."""
    return b"retry-after", b"%d" % math.ceil(busy.data[RETRY_KEY])


def _check_standard_headers(request: McpRequest, headers: Headers) -> None:
    """Raise RpcError unless the version, method and name headers match the body."""
    _check_header(headers, b"mcp-protocol-version", request.meta[VERSION_KEY])
    _check_header(headers, b"mcp-method", request.method)
    if key := NAME_PARAMS.get(request.method):
        _check_header(headers, b"mcp-name", request.text(key))


async def _check_param_headers(hub: Hub, request: McpRequest, headers: Headers) -> None:
    """Raise RpcError unless the `Mcp-Param-*` headers match the arguments that they mirror."""
    tool = request.params["name"]
    try:
        entry = hub.catalog.running("tool", tool) or await hub.catalog.tool(tool)
    except VagusError:
        return  # the hub says why, and records it
    for name, (*parents, last) in entry.primitive.header_params.items():
        value = object_at(request.params, "arguments", *parents).get(last)
        _check_header(headers, f"mcp-param-{name}".lower().encode(), value)


def _check_header(headers: Headers, name: bytes, value: object) -> None:
    given = headers.get(name)
    if given is None:
        if value is None:
            return
        raise RpcError(HEADER_MISMATCH, f"The header {name.decode()} is missing.")
    try:
        text = given.decode("ascii")
        if text.startswith("=?base64?") and text.endswith("?="):
            text = base64.b64decode(text[9:-2], validate=True).decode()
        matches = value == (text if isinstance(value, str) else msgspec.json.decode(text))
    except ValueError:
        matches = False
    if not matches:
        raise RpcError(HEADER_MISMATCH, f"The header {name.decode()} does not match the body.")
