"""The calling side of JSON-RPC (ids, replies and deadlines), and the interface of a transport.

A call costs one future. One timer serves all deadlines, and nothing here starts a task.
"""

import asyncio
import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from vagus.background import wait_first
from vagus.errors import VagusError
from vagus.protocol.wire import messages
from vagus.protocol.wire.errors import (
    ConnectionLost,
    Disconnected,
    NotSent,
    OutcomeUnknown,
    RpcError,
    TimedOut,
    TotalTimeExceeded,
)
from vagus.protocol.wire.framing import Oversized
from vagus.protocol.wire.messages import (
    MAX_MESSAGE_BYTES,
    TOO_LARGE,
    Id,
    MalformedMessage,
    RpcMessage,
)

Headers = Mapping[str, str]

# Clear of the other side's ids, so that its echo of our answer is never taken for an answer to us.
_FIRST_ID = 1000
_TICK_SECONDS = 0.02  # deadlines closer together than this share one look at the calls

Context = TypeVar("Context")
Answer = asyncio.Future[bytes | VagusError]


class Receiver(Protocol):
    def received(self, data: bytes, during: int | None = None) -> None:
        """One message. `during` is the request on whose own stream it came, if there is one."""

    def failed(self, id: int, error: VagusError) -> None:
        """This request will get no answer. The others may."""

    def ended(self, reason: str) -> None:
        """Nothing more will arrive."""

    def awaits(self, id: int) -> bool:
        """Whether this request is still unanswered."""

    def hold(self, id: int | None) -> AbstractContextManager[None]:
        """Meanwhile the request waits for a login, which does not count against its time."""


class Transport(Protocol):
    async def open(self, receiver: Receiver) -> None:
        """Start or connect, or raise NotSent."""

    def send(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        """Queue one message, or raise NotSent. Only a request has an `id`."""

    def abandon(self, id: int) -> bool:
        """Close this request's own stream. False if it has none."""

    async def settle(self) -> None:
        """The opening messages are queued. Return once later ones cannot overtake them."""

    async def close(self) -> None:
        """Release everything. It is called once, at any point, and is not cancelled."""


class PendingRequest(msgspec.Struct, Generic[Context], eq=False):
    id: int
    method: str
    context: Context  # whatever its sender wants to know about it later
    answer: Answer  # the sender may put a new future here, to go on waiting after an interruption
    patience: float  # how long it may go without a sign of life
    due: float
    began: float
    limit: float  # how long it may take, whatever happens
    holds: int = 0  # while there are any, it is the other side that waits


class Handler(Protocol[Context]):
    def asked(self, message: RpcMessage, during: PendingRequest[Context] | None) -> None:
        """A request from the other side, to be given to `Peer.reply` now or later."""

    def notified(
        self, method: str, params: dict[str, Any], during: PendingRequest[Context] | None
    ) -> None:
        """A notification from the other side."""

    def abandoned(self, call: PendingRequest[Context], *, stream_closed: bool) -> None:
        """Nobody waits for this call any more, and the other side may still be at work."""

    def skipped(self, text: str) -> None:
        """Something arrived that was no message."""

    def ended(self, reason: str) -> None:
        """The connection is over, and every call has failed."""


class Peer(Generic[Context]):
    def __init__(self, transport: Transport, handler: Handler[Context]) -> None:
        self.transport = transport
        self.calls: dict[Id | None, PendingRequest[Context]] = {}
        self.next_id = _FIRST_ID
        self.headers: Headers | None = None  # for every message
        self.end: str | None = None  # why it is over
        self._handler = handler
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf
        self._closing: asyncio.Task[None] | None = None

    def call(
        self,
        method: str,
        params: dict[str, Any],
        context: Context,
        *,
        patience: float = math.inf,
        limit: float = math.inf,
        headers: Headers | None = None,
    ) -> PendingRequest[Context]:
        """Send a request, or raise NotSent."""
        if self.end is not None:
            raise Disconnected(self.end)
        id = self.next_id
        try:
            data = messages.request(id, method, params)
        except (TypeError, ValueError, RecursionError) as error:
            raise NotSent(f"the request cannot be written as JSON: {error}.") from None
        if len(data) > MAX_MESSAGE_BYTES:
            raise NotSent(f"the request was not sent: {TOO_LARGE}.")
        self.transport.send(
            data, id, {**headers, **(self.headers or {})} if headers else self.headers
        )
        self.next_id += 1

        now = self._loop.time()
        answer = self._loop.create_future()
        call = PendingRequest(id, method, context, answer, patience, now + patience, now, limit)
        self.calls[id] = call
        self._wake_by(now + min(patience, limit))
        return call

    async def wait(self, call: PendingRequest[Context], answer: Answer | None = None) -> bytes:
        """Its result, or raise RpcError, NotSent or Lost. Cancelling this abandons the call."""
        try:
            outcome = await (answer or call.answer)
        except asyncio.CancelledError:
            self.abandon(call, OutcomeUnknown("the call was cancelled."))
            raise
        if isinstance(outcome, VagusError):
            raise outcome
        return outcome

    def extend(self, call: PendingRequest[Context]) -> None:
        """There was a sign of life."""
        call.due = self._loop.time() + call.patience
        self._wake_by(call.due)

    def abandon(self, call: PendingRequest[Context], why: VagusError) -> None:
        if call.id in self.calls:
            self._settle(call.id, why)
            self._handler.abandoned(call, stream_closed=self.transport.abandon(call.id))

    def notify(self, method: str, params: dict[str, Any] | None = None) -> None:
        self._send_quietly(messages.notification(method, params))

    def reply(self, id: Id, answer: dict[str, Any] | RpcError) -> None:
        if isinstance(answer, RpcError):
            self._send_quietly(messages.error_response(id, answer))
        else:
            self._send_quietly(messages.response(id, msgspec.json.encode(answer)))

    async def close(self) -> None:
        self.ended("the connection was closed.")
        self._closing = self._closing or asyncio.create_task(self.transport.close())
        try:
            await asyncio.shield(self._closing)
        except asyncio.CancelledError:
            await wait_first(self._closing)  # it is brief, and must not be left half done
            raise

    # What the transport reports

    def received(self, data: bytes, during: int | None = None) -> None:
        try:
            if isinstance(data, Oversized):
                raise MalformedMessage(TOO_LARGE)
            decoded = messages.decode(data)
        except MalformedMessage as why:
            self._unreadable(data, why, during)
            return
        for message in decoded if isinstance(decoded, list) else (decoded,):
            if message.method is None:
                self._answered(message, data)
            elif message.id is None:
                self._handler.notified(message.method, message.params or {}, self.calls.get(during))
            else:
                self._handler.asked(message, self.calls.get(during))

    def failed(self, id: int, error: VagusError) -> None:
        self._settle(id, error)

    def ended(self, reason: str) -> None:
        if self.end is not None:
            return
        self.end = reason
        if self._timer:
            self._timer.cancel()
        for id in list(self.calls):
            self._settle(id, ConnectionLost(reason))
        self._handler.ended(reason)

    def awaits(self, id: int) -> bool:
        return id in self.calls

    @contextmanager
    def hold(self, id: int | None) -> Iterator[None]:
        if call := self.calls.get(id):
            call.holds += 1
        try:
            yield
        finally:
            if call:
                call.holds -= 1
                self.extend(call)

    def _answered(self, message: RpcMessage, data: bytes) -> None:
        id = message.id
        if isinstance(id, str) and id.isdecimal() and len(id) < 19:  # some echo ids as text
            id = int(id)
        if id is None or (message.error is None and not message.result):
            self._skip(data)
        else:
            self._settle(id, bytes(message.result) if message.error is None else message.failure())

    def _unreadable(self, data: bytes, why: MalformedMessage, during: int | None) -> None:
        self._skip(data)
        waiting = [call.id for call in self.calls.values() if call.patience < math.inf]
        likely = during or (waiting[0] if len(waiting) == 1 else None)
        id = messages.answered_id(data, likely)
        self._settle(id, OutcomeUnknown(f"its answer could not be read: {why}."))

    def _skip(self, data: bytes) -> None:
        self._handler.skipped(data[:2000].decode(errors="replace"))

    def _settle(self, id: Id | None, outcome: bytes | VagusError) -> None:
        call = self.calls.pop(id, None)
        if call and not call.answer.done():
            call.answer.set_result(outcome)

    def _send_quietly(self, data: bytes) -> None:
        # Nobody waits on these, and the calls that depend on them have their own deadlines.
        if self.end is None:
            with suppress(NotSent):
                self.transport.send(data, None, self.headers)

    def _wake_by(self, when: float) -> None:
        if when < self._timer_at and self.end is None:
            if self._timer:
                self._timer.cancel()
            self._timer_at = when
            self._timer = self._loop.call_at(when + _TICK_SECONDS, self._expire)

    def _expire(self) -> None:
        self._timer, self._timer_at = None, math.inf
        now, soonest = self._loop.time(), math.inf
        for call in list(self.calls.values()):
            due = math.inf if call.holds else call.due
            if now >= call.began + call.limit:
                self.abandon(call, TotalTimeExceeded(call.limit))
            elif now >= due:
                silence = f"timed out: no answer or progress came in {call.patience:g} s."
                self.abandon(call, TimedOut(silence))
            else:
                soonest = min(soonest, due, call.began + call.limit)
        self._wake_by(soonest)
