"""`input_required` results: answering one, and making one from an older server's request.

Such a server sends a request of its own and keeps the call open. The call is parked here while
its caller finds the answer, and the caller's continuation takes up the wait where it stopped.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from typing import Self

import msgspec
from msgspec import Struct

from vagus.protocol.connection import PeerLink, Request
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import object_at
from vagus.protocol.wire.errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    OutcomeUnknown,
    RpcError,
    TimedOut,
)
from vagus.protocol.wire.messages import Id
from vagus.protocol.wire.peer import Answer

_PREFIX = "vagus-client:"

ANSWER_SECONDS = 900
STALE_SECONDS = 60  # a question that has waited this long is dropped if it blocks another
MAX_OPEN_QUESTIONS = 1000

_KEY = "question"
_CAPABILITY = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}


class Continuation(msgspec.Struct, frozen=True, omit_defaults=True):
    """What Vagus needs to continue an interrupted call. It travels as the `requestState`."""

    question: str | None = None  # names an older server's request, whose call is parked
    task: str | None = None  # a task that waits for input
    roots: tuple[str, ...] = ()  # requests for our roots, which the caller was not shown
    state: str | None = None  # the server's own `requestState`

    def to_result(self, requests: Json) -> Result:
        """Return an `input_required` result with these requests, and this as its state."""
        state = _PREFIX + msgspec.json.encode(self).decode()
        return Result.of(
            {"resultType": "input_required", "inputRequests": requests, "requestState": state}
        )

    @classmethod
    def from_state(cls, state: object) -> Self | None:
        """Decode a `requestState` that Vagus made. Return None for a server's own."""
        if not isinstance(state, str) or not state.startswith(_PREFIX):
            return None
        try:
            return msgspec.json.decode(state.removeprefix(_PREFIX), type=cls)
        except msgspec.DecodeError:
            raise RpcError(INVALID_PARAMS, "The requestState is not valid.") from None


class _InputRequest(msgspec.Struct):
    method: str
    params: Json = {}


class _InputRequired(msgspec.Struct, rename="camel"):
    input_requests: dict[str, _InputRequest] | None = None
    request_state: str | None = None


async def answer_input_requests(
    result: Result, supply: Callable[[str, Json], Awaitable[Json]]
) -> Json:
    """Answer each request of an `input_required` result, and return the parameters to resend."""
    try:
        wanted = msgspec.json.decode(result.raw, type=_InputRequired)
    except msgspec.DecodeError as error:
        raise OutcomeUnknown(f"The server's request for input is malformed: {error}.") from None
    if not wanted.input_requests and wanted.request_state is None:
        raise OutcomeUnknown("The server asked for input, and did not say what.")
    params: Json = {}
    try:
        if wanted.input_requests:
            params["inputResponses"] = {
                key: await supply(request.method, request.params)
                for key, request in wanted.input_requests.items()
            }
    except RpcError:
        continuation = Continuation.from_state(wanted.request_state)
        if not (continuation and continuation.question):
            raise
        params["inputResponses"] = {}  # an older server waits until it gets the refusal
    if wanted.request_state is not None:
        params["requestState"] = wanted.request_state
    return params


class _Parked(Struct):
    """A server's request that waits for an answer, with the call that it interrupted."""

    id: Id  # of the server's request
    form: Json  # the fields that it asks for, if it is an elicitation
    owner: str
    call: Request
    next_answer: Answer  # the call's result, or its next request for input
    held: list[Request]  # every call that may be the one that waits for this answer
    since: float
    expiry: asyncio.TimerHandle


class ServerRequests:
    """Turns an older server's elicitation, sampling and roots requests into `input_required`."""

    def __init__(self, link: PeerLink) -> None:
        self._link = link
        self._peer = link.peer
        self._parked: dict[str, _Parked] = {}
        link.request_handlers |= dict.fromkeys(_CAPABILITY, self._on_request)
        link.notification_handlers["notifications/cancelled"] = self._on_cancelled
        link.abandon_callbacks.append(self._refuse_all)
        link.closed.add_done_callback(lambda _: self._forget_all())

    def answer(self, name: str, responses: Json, context: RequestContext) -> tuple[Request, Answer]:
        """Send the server the caller's answer. Return the parked call and the future to await."""
        parked = self._parked.get(name)
        if parked is None or parked.owner != context.owner:
            raise OutcomeUnknown("the call that asked for this input is over.")
        response = responses.get(_KEY)
        if isinstance(response, dict):
            self._reply(name, _with_defaults(response, parked.form))
        else:
            self._reply(name, RpcError(INTERNAL_ERROR, "The client gave no answer."))
        parked.call.context = context
        return parked.call, parked.next_answer

    def _on_request(self, id: Id, method: str, params: Json, during: Request | None) -> None:
        client = self._link.client
        candidates = self._link.possible_causes(during)
        answerable = [call for call in candidates if self._can_answer(call, method, params)]
        if method == "roots/list" and (client.roots or not answerable):
            self._peer.reply(id, client.list_roots())
        elif answerable and len(self._parked) < MAX_OPEN_QUESTIONS:
            waiting = {parked.call.id for parked in self._parked.values()}
            call = next((call for call in answerable if call.id not in waiting), answerable[0])
            self._park(id, {"method": method, "params": params}, call, candidates)
        else:
            why = "its caller cannot be asked" if candidates else "it belongs to no single caller"
            if not candidates and during is None and self._drop_stale():
                why += ", as an old question was still open. Call again"
            client.log(f"Vagus refused {method}: {why}.")
            self._peer.reply(id, RpcError(INVALID_REQUEST, f"{method} was refused: {why}."))

    def _can_answer(self, call: Request, method: str, params: Json) -> bool:
        if call.context is None or call.answer.done():
            return False
        capabilities = self._link.client.declared_capabilities(call.context.capabilities)
        if params.get("mode") == "url":
            return "url" in object_at(capabilities, "elicitation")
        return _CAPABILITY[method] in capabilities

    def _park(self, id: Id, request: Json, call: Request, held: list[Request]) -> None:
        """Interrupt a call with an `input_required` result, and pause the timeouts of `held`."""
        assert call.context is not None
        loop = asyncio.get_running_loop()
        name = os.urandom(16).hex()
        interrupted, call.answer = call.answer, loop.create_future()
        for each in held:
            each.holds += 1
        expiry = loop.call_later(ANSWER_SECONDS, self._expire, name)
        form = object_at(request, "params", "requestedSchema", "properties")
        owner, now = call.context.owner, time.monotonic()
        self._parked[name] = _Parked(id, form, owner, call, call.answer, held, now, expiry)
        interrupted.set_result(Continuation(question=name).to_result({_KEY: request}).raw)

    def _reply(self, name: str, answer: Json | RpcError) -> None:
        parked = self._parked.pop(name)
        parked.expiry.cancel()
        if parked.held:
            self._peer.reply(parked.id, answer)
            self._release(parked)

    def _release(self, parked: _Parked) -> None:
        for call in parked.held:
            call.holds -= 1
            self._peer.extend(call)
        parked.held = []

    def _expire(self, name: str) -> None:
        call = self._parked[name].call
        self._reply(name, RpcError(INTERNAL_ERROR, "Nobody answered in time."))
        self._peer.abandon(call, TimedOut(f"its question had no answer in {ANSWER_SECONDS} s."))

    def _drop_stale(self) -> bool:
        """Refuse the requests that have long been unanswered, and return whether there were any.

        A client that walks away from a request says nothing, and its call keeps other callers'
        requests from being attributed. That call is left to end by itself, as a cancelled one would
        go on doing so for a while.
        """
        due = time.monotonic() - STALE_SECONDS
        stale = [name for name, each in self._parked.items() if each.held and each.since <= due]
        for name in stale:
            self._reply(name, RpcError(INTERNAL_ERROR, "Nobody answered in time."))
        return bool(stale)

    def _refuse_all(self, abandoned: Request) -> None:
        """Refuse a cancelled call's open requests, which would block a single-threaded server."""
        for name in [name for name, parked in self._parked.items() if parked.call is abandoned]:
            self._reply(name, RpcError(INTERNAL_ERROR, "The call was cancelled."))

    def _on_cancelled(self, params: Json) -> None:
        """Note that the server cancelled its request. The call stays parked, to be collected."""
        for parked in self._parked.values():
            if parked.id == params.get("requestId"):
                self._release(parked)

    def _forget_all(self) -> None:
        for parked in self._parked.values():
            parked.expiry.cancel()
        self._parked.clear()


def _with_defaults(response: Json, form: Json) -> Json:
    """Fill in the defaults of a form's omitted fields, as older servers expect of a client."""
    if response.get("action") != "accept" or not form:
        return response
    defaults = {name: object_at(form, name).get("default") for name in form}
    stated = {name: value for name, value in defaults.items() if value is not None}
    return response | {"content": stated | object_at(response, "content")}
