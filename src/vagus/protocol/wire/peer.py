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
    """What a transport reports to. `Peer` implements it."""

    def on_message(self, data: bytes, during: int | None = None) -> None:
        """Handle one message. `during` is the request on whose own stream it came, if any."""

    def on_failure(self, id: int, error: VagusError) -> None:
        """Fail one request that will get no response. The others are not affected."""

    def on_close(self, reason: str) -> None:
        """Handle the end of the connection, after which nothing more arrives."""

    def is_pending(self, id: int) -> bool:
        """Return whether this request is still unanswered."""

    def hold(self, id: int | None) -> AbstractContextManager[None]:
        """Pause a request's idle timeout within a `with` block, while it waits for a login."""


class Transport(Protocol):
    """A channel that carries encoded messages to a server, and reports back to a `Receiver`."""

    async def open(self, receiver: Receiver) -> None:
        """Start or connect, or raise NotSent."""

    def send(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        """Queue one message, or raise NotSent. Only a request has an `id`."""

    def abandon(self, id: int) -> bool:
        """Close this request's own stream. Return False if it has none."""

    async def finish_handshake(self) -> None:
        """Wait until later messages cannot overtake the handshake's, which are already queued."""

    async def close(self) -> None:
        """Release everything. It is called once, at any point, and is not cancelled."""


class PendingRequest(msgspec.Struct, Generic[Context], eq=False):
    """A request that was sent and awaits its response, with its deadlines."""

    id: int
    method: str
    context: Context  # whatever its sender wants to know about it later
    answer: Answer  # the sender may put a new future here, to go on waiting after an interruption
    idle_seconds: float  # how long it may go without progress
    idle_deadline: float  # when that time is up, on the loop's clock
    began: float
    max_seconds: float  # how long it may take, whatever happens
    holds: int = 0  # while above 0, the other side waits for us, and the idle timeout is paused


class Handler(Protocol[Context]):
    """What a `Peer` tells of everything other than responses."""

    def on_request(self, message: RpcMessage, during: PendingRequest[Context] | None) -> None:
        """Handle a request from the other side, by calling `Peer.reply` now or later."""

    def on_notification(
        self, method: str, params: dict[str, Any], during: PendingRequest[Context] | None
    ) -> None:
        """Handle a notification from the other side."""

    def on_abandoned(self, call: PendingRequest[Context], *, stream_closed: bool) -> None:
        """Handle a call that nobody awaits any more. The other side may still be working on it."""

    def on_skipped(self, text: str) -> None:
        """Handle input that was not a usable message."""

    def on_close(self, reason: str) -> None:
        """Handle the end of the connection. Every pending call has already failed."""


class Peer(Generic[Context]):
    """One end of a JSON-RPC connection: it sends requests, matches responses and times them out."""

    def __init__(self, transport: Transport, handler: Handler[Context]) -> None:
        self.transport = transport
        self.calls: dict[Id | None, PendingRequest[Context]] = {}
        self.next_id = _FIRST_ID
        self.headers: Headers | None = None  # for every message
        self.close_reason: str | None = None  # set once the connection has ended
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
        idle_seconds: float = math.inf,
        max_seconds: float = math.inf,
        headers: Headers | None = None,
    ) -> PendingRequest[Context]:
        """Send a request, or raise NotSent.

        It times out after `idle_seconds` without progress, and after `max_seconds` in any case.
        """
        if self.close_reason is not None:
            raise Disconnected(self.close_reason)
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
        call = PendingRequest(
            id, method, context, answer, idle_seconds, now + idle_seconds, now, max_seconds
        )
        self.calls[id] = call
        self._schedule_timer(now + min(idle_seconds, max_seconds))
        return call

    async def wait(self, call: PendingRequest[Context], answer: Answer | None = None) -> bytes:
        """Return a call's result, or raise RpcError, NotSent or OutcomeUnknown.

        Cancelling the wait abandons the call.
        """
        try:
            outcome = await (answer or call.answer)
        except asyncio.CancelledError:
            self.abandon(call, OutcomeUnknown("the call was cancelled."))
            raise
        if isinstance(outcome, VagusError):
            raise outcome
        return outcome

    def extend(self, call: PendingRequest[Context]) -> None:
        """Restart a call's idle timeout, as after a progress notification."""
        call.idle_deadline = self._loop.time() + call.idle_seconds
        self._schedule_timer(call.idle_deadline)

    def abandon(self, call: PendingRequest[Context], error: VagusError) -> None:
        """Fail a pending call with this error, and let the handler cancel it at the other side."""
        if call.id in self.calls:
            self._resolve(call.id, error)
            self._handler.on_abandoned(call, stream_closed=self.transport.abandon(call.id))

    def notify(self, method: str, params: dict[str, Any] | None = None) -> None:
        self._send_best_effort(messages.notification(method, params))

    def reply(self, id: Id, answer: dict[str, Any] | RpcError) -> None:
        if isinstance(answer, RpcError):
            self._send_best_effort(messages.error_response(id, answer))
        else:
            self._send_best_effort(messages.response(id, msgspec.json.encode(answer)))

    async def close(self) -> None:
        """Fail the pending calls and close the transport. It may be called more than once."""
        self.on_close("the connection was closed.")
        self._closing = self._closing or asyncio.create_task(self.transport.close())
        try:
            await asyncio.shield(self._closing)
        except asyncio.CancelledError:
            await wait_first(self._closing)  # it is brief, and must not be left half done
            raise

    # What the transport reports

    def on_message(self, data: bytes, during: int | None = None) -> None:
        try:
            if isinstance(data, Oversized):
                raise MalformedMessage(TOO_LARGE)
            decoded = messages.decode(data)
        except MalformedMessage as error:
            self._on_malformed(data, error, during)
            return
        for message in decoded if isinstance(decoded, list) else (decoded,):
            if message.method is None:
                self._on_response(message, data)
            elif message.id is None:
                self._handler.on_notification(
                    message.method, message.params or {}, self.calls.get(during)
                )
            else:
                self._handler.on_request(message, self.calls.get(during))

    def on_failure(self, id: int, error: VagusError) -> None:
        self._resolve(id, error)

    def on_close(self, reason: str) -> None:
        if self.close_reason is not None:
            return
        self.close_reason = reason
        if self._timer:
            self._timer.cancel()
        for id in list(self.calls):
            self._resolve(id, ConnectionLost(reason))
        self._handler.on_close(reason)

    def is_pending(self, id: int) -> bool:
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

    def _on_response(self, message: RpcMessage, data: bytes) -> None:
        id = message.id
        if isinstance(id, str) and id.isdecimal() and len(id) < 19:  # some echo ids as text
            id = int(id)
        if id is None or (message.error is None and not message.result):
            self._skip(data)
        else:
            self._resolve(id, bytes(message.result) if message.error is None else message.failure())

    def _on_malformed(self, data: bytes, error: MalformedMessage, during: int | None) -> None:
        self._skip(data)
        waiting = [call.id for call in self.calls.values() if call.idle_seconds < math.inf]
        likely = during or (waiting[0] if len(waiting) == 1 else None)
        id = messages.answered_id(data, likely)
        self._resolve(id, OutcomeUnknown(f"its answer could not be read: {error}."))

    def _skip(self, data: bytes) -> None:
        self._handler.on_skipped(data[:2000].decode(errors="replace"))

    def _resolve(self, id: Id | None, outcome: bytes | VagusError) -> None:
        call = self.calls.pop(id, None)
        if call and not call.answer.done():
            call.answer.set_result(outcome)

    def _send_best_effort(self, data: bytes) -> None:
        # Nobody waits on these, and the calls that depend on them have their own deadlines.
        if self.close_reason is None:
            with suppress(NotSent):
                self.transport.send(data, None, self.headers)

    def _schedule_timer(self, when: float) -> None:
        """Make sure that the timer fires no later than this time."""
        if when < self._timer_at and self.close_reason is None:
            if self._timer:
                self._timer.cancel()
            self._timer_at = when
            self._timer = self._loop.call_at(when + _TICK_SECONDS, self._expire_calls)

    def _expire_calls(self) -> None:
        self._timer, self._timer_at = None, math.inf
        now, soonest = self._loop.time(), math.inf
        for call in list(self.calls.values()):
            idle_deadline = math.inf if call.holds else call.idle_deadline
            if now >= call.began + call.max_seconds:
                self.abandon(call, TotalTimeExceeded(call.max_seconds))
            elif now >= idle_deadline:
                silence = f"timed out: no answer or progress came in {call.idle_seconds:g} s."
                self.abandon(call, TimedOut(silence))
            else:
                soonest = min(soonest, idle_deadline, call.began + call.max_seconds)
        self._schedule_timer(soonest)
