"""Streamable HTTP, for both eras."""

import asyncio
import math

from vagus.gateway import mirrors, stateless
from vagus.gateway.access import Pass
from vagus.gateway.calls import RETRY_KEY
from vagus.gateway.http import (
    JSON,
    Receive,
    Refusal,
    Reply,
    Transmit,
    Unwatched,
    departure,
    read_message,
    respond,
    stream,
)
from vagus.gateway.outbox import Outbox
from vagus.gateway.service import Busy, Service
from vagus.gateway.session import Session
from vagus.gateway.sessions import Sessions
from vagus.protocol.revisions import (
    HANDSHAKE_REVISIONS,
    HEADER_MISMATCH,
    MISSING_CAPABILITY,
    NEWEST,
    UNSUPPORTED_VERSION,
)
from vagus.wire import messages
from vagus.wire.failures import METHOD_NOT_FOUND, RpcError
from vagus.wire.messages import Message

_STATUS = {METHOD_NOT_FOUND: 404} | dict.fromkeys(
    (HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION), 400
)
_OLDER = {None, *(revision.encode() for revision in HANDSHAKE_REVISIONS)}
_NEWEST = NEWEST.encode()


class Streamable:
    def __init__(self, service: Service, sessions: Sessions) -> None:
        self._service = service
        self._sessions = sessions
        self._unwatched = Unwatched()

    async def post(self, who: Pass, receive: Receive, transmit: Transmit) -> None:
        headers = who.headers
        limit = self._service.host.config.gateway.max_body_bytes
        incoming = await read_message(receive, headers, limit)
        version, id = headers.get(b"mcp-protocol-version"), headers.get(b"mcp-session-id")
        reply = Reply(headers, receive, transmit)
        if id and version != _NEWEST:
            answering = self._session(who).take(incoming, reply.send, headers)
        elif isinstance(incoming, list):
            raise Refusal(400, "A batch needs a session.")
        elif version == _NEWEST or stateless.is_stateless(incoming):
            answering = self._answer_alone(who, incoming, reply)
        else:
            answering = self._initialize(who, incoming, reply)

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

    async def get(self, who: Pass, receive: Receive, transmit: Transmit) -> None:
        """A session's stream of what belongs to no request."""
        session, outbox = self._session(who), Outbox()
        try:
            session.attach(outbox.put)
            await self._sessions.hold(
                who, session, outbox, stream(transmit, outbox), departure(receive)
            )
        finally:
            session.detach(outbox.put)

    async def delete(self, who: Pass, transmit: Transmit) -> None:
        self._sessions.end(self._session(who))
        await respond(transmit, 200, b"", ())

    def _session(self, who: Pass) -> Session:
        id = who.headers.get(b"mcp-session-id")
        if id is None:
            raise Refusal(
                405, "With no Mcp-Session-Id, only POST is served.", [(b"allow", b"POST")]
            )
        if who.headers.get(b"mcp-protocol-version") not in _OLDER:
            raise Refusal(400, f"A session's revision is one of {', '.join(HANDSHAKE_REVISIONS)}.")
        return self._sessions.find(id.decode("latin-1"), who)

    async def _initialize(self, who: Pass, message: Message, reply: Reply) -> bytes | None:
        if message.method != "initialize" or message.id is None:
            raise Refusal(
                400, f"Begin with initialize and send its Mcp-Session-Id, or speak {NEWEST}."
            )
        self._service.tenants.of(who.caller)  # so that a lack of room is an HTTP error
        session = self._sessions.begin(who)
        try:
            body = await session.take(message, reply.send)
        finally:
            if session.revision is None:
                self._sessions.end(session)
        if session.revision:
            reply.headers = (JSON, (b"mcp-session-id", session.id.encode()))
        return body

    async def _answer_alone(self, who: Pass, message: Message, reply: Reply) -> bytes | None:
        """A request of the newest revision, which its client cancels by leaving."""
        if message.id is None:
            return None
        service, status, guard = self._service, 400, None
        task = reply.cancels = asyncio.current_task()
        try:
            request = stateless.read(message, who.caller, reply.send, None, who.headers)
            mirrors.check_standard(request, who.headers)
            status = 200
            if request.method == "tools/call":
                await mirrors.check_arguments(
                    service.tenants.of(who.caller).hub, request, who.headers
                )
            elif request.method == "subscriptions/listen":
                guard = service.chores.begin(_end_with(who, reply))
            return await stateless.answer(service, message.id, request)
        except asyncio.CancelledError:
            if not reply.abandoned or task is None or task.uncancel():
                raise
            return None
        except Exception as error:
            failure = service.failure(error)
            reply.status = _STATUS.get(failure.code, status)
            if isinstance(failure, Busy):
                reply.status, reply.headers = 503, (JSON, retry_header(failure))
            return messages.error_response(message.id, failure)
        finally:
            if guard:
                guard.cancel()


def _is_request(incoming: Message | list[Message]) -> bool:
    return isinstance(incoming, Message) and bool(incoming.method) and incoming.id is not None


async def _end_with(who: Pass, reply: Reply) -> None:
    await who.expiry()
    reply.abandon()


def retry_header(busy: RpcError) -> tuple[bytes, bytes]:
    return b"retry-after", b"%d" % math.ceil(busy.data[RETRY_KEY])
