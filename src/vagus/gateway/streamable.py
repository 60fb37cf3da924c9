"""Streamable HTTP, for both eras."""

import asyncio
import math

from vagus.gateway import mirrors, stateless
from vagus.gateway.access import Pass
from vagus.gateway.calls import RETRY_KEY
from vagus.gateway.http import (
    JSON,
    HeaderList,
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
from vagus.gateway.request import Headers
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
_PLAIN: HeaderList = (JSON,)

_Answer = tuple[int, bytes, HeaderList]
_ACCEPTED: _Answer = (202, b"", ())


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
            answering = _answer_in(self._session(who), incoming, reply, headers)
        elif isinstance(incoming, list):
            raise Refusal(400, "A batch needs a session.")
        elif version == _NEWEST or stateless.is_stateless(incoming):
            answering = self._answer_alone(who, incoming, reply)
        else:
            answering = self._initialize(who, incoming, reply)

        self._unwatched.add(reply)
        try:
            status, body, extra = await answering
            self._unwatched.discard(reply)
            await reply.finish(status, body, extra)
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

    async def _initialize(self, who: Pass, message: Message, reply: Reply) -> _Answer:
        if message.method != "initialize" or message.id is None:
            raise Refusal(
                400, f"Begin with initialize and send its Mcp-Session-Id, or speak {NEWEST}."
            )
        self._service.tenants.of(who.caller)  # so that a lack of room is an HTTP error
        session = self._sessions.begin(who)
        try:
            body = await session.take(message, reply.send) or b""
        finally:
            if session.revision is None:
                self._sessions.end(session)
        named = [(b"mcp-session-id", session.id.encode())] if session.revision else []
        return 200, body, [JSON, *named]

    async def _answer_alone(self, who: Pass, message: Message, reply: Reply) -> _Answer:
        """A request of the newest revision, which its client cancels by leaving."""
        if message.id is None:
            return _ACCEPTED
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
            return 200, await stateless.answer(service, message.id, request), _PLAIN
        except asyncio.CancelledError:
            if not reply.abandoned or task is None or task.uncancel():
                raise
            return _ACCEPTED
        except Exception as error:
            failure = service.failure(error)
            body = messages.error_response(message.id, failure)
            if isinstance(failure, Busy):
                return 503, body, (JSON, retry_header(failure))
            return _STATUS.get(failure.code, status), body, _PLAIN
        finally:
            if guard:
                guard.cancel()


async def _answer_in(
    session: Session, incoming: Message | list[Message], reply: Reply, headers: Headers
) -> _Answer:
    if body := await session.take(incoming, reply.send, headers):
        return 200, body, _PLAIN
    if isinstance(incoming, Message) and incoming.method and incoming.id is not None:
        reply.send(b"")  # it was cancelled, so its stream ends with no response
    return _ACCEPTED


async def _end_with(who: Pass, reply: Reply) -> None:
    await who.expiry()
    reply.abandon()


def retry_header(busy: RpcError) -> tuple[bytes, bytes]:
    return b"retry-after", b"%d" % math.ceil(busy.data[RETRY_KEY])
