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
        session = None
        if id and version != _NEWEST:
            session = self._session(who)
        elif isinstance(incoming, list):
            raise Refusal(400, "A batch needs a session.")
        elif version != _NEWEST and not stateless.is_stateless(incoming):
            return await self._initialize(who, incoming, Reply(headers, receive, transmit))

        reply = Reply(headers, receive, transmit)
        self._unwatched.add(reply)
        try:
            if session is None:
                assert isinstance(incoming, Message)
                status, body, extra = await self._answer(who, incoming, reply)
            else:
                status, extra = 200, _PLAIN
                body = await session.take(incoming, reply.send, headers) or b""
                if (
                    not body
                    and isinstance(incoming, Message)
                    and None not in (incoming.id, incoming.method)
                ):
                    reply.send(b"")  # it was cancelled, so its stream ends with no response
            self._unwatched.discard(reply)
            await reply.finish(status if body else 202, body, extra if body else ())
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

    async def _initialize(self, who: Pass, message: Message, reply: Reply) -> None:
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
        await reply.finish(200, body, [JSON, *named])

    async def _answer(
        self, who: Pass, message: Message, reply: Reply
    ) -> tuple[int, bytes, HeaderList]:
        """A request of the newest revision, which its client cancels by leaving."""
        if message.id is None:
            return 202, b"", ()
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
            return 202, b"", ()
        except Exception as error:
            failure = service.failure(error)
            body = messages.error_response(message.id, failure)
            if isinstance(failure, Busy):
                return 503, body, (JSON, retry_header(failure))
            return _STATUS.get(failure.code, status), body, _PLAIN
        finally:
            if guard:
                guard.cancel()


async def _end_with(who: Pass, reply: Reply) -> None:
    await who.expiry()
    reply.abandon()


def retry_header(busy: RpcError) -> tuple[bytes, bytes]:
    return b"retry-after", b"%d" % math.ceil(busy.data[RETRY_KEY])
