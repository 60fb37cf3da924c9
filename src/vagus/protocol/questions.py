"""A handshake-era server's questions, as `input_required` results.

Such a server sends a request of its own and keeps the call open. The call is parked here while
its caller finds the answer, and the caller's continuation takes up the wait where it stopped.
"""

import asyncio
import os
import time

from msgspec import Struct

from vagus.protocol.continuation import Continuation
from vagus.protocol.exchange import Exchange
from vagus.protocol.link import Link, Request
from vagus.protocol.result import Json
from vagus.protocol.revisions import section
from vagus.wire.failures import INTERNAL_ERROR, INVALID_REQUEST, Lost, RpcError, TimedOut
from vagus.wire.messages import Id
from vagus.wire.peer import Answer

ANSWER_SECONDS = 900
GIVE_WAY_SECONDS = 60  # a question that has waited this long is dropped if it blocks another
MAX_OPEN_QUESTIONS = 1000

_KEY = "question"
_CAPABILITY = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}


class _Parked(Struct):
    id: Id  # of the server's request
    form: Json  # the fields that it asks for, if it is an elicitation
    owner: str
    call: Request
    sequel: Answer  # what the call brings next: its result, or another question
    held: list[Request]  # every call that may be the one that waits for this answer
    since: float
    expiry: asyncio.TimerHandle


class Questions:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._peer = link.peer
        self._parked: dict[str, _Parked] = {}
        link.requests |= dict.fromkeys(_CAPABILITY, self._asked)
        link.notifications["notifications/cancelled"] = self._withdrawn
        link.on_abandon.append(self._refuse_all)
        link.over.add_done_callback(lambda _: self._forget_all())

    def answer(self, name: str, responses: Json, exchange: Exchange) -> tuple[Request, Answer]:
        """Give the server its answer. Returns the parked call, and what to wait on."""
        parked = self._parked.get(name)
        if parked is None or parked.owner != exchange.owner:
            raise Lost("the call that asked for this input is over.")
        response = responses.get(_KEY)
        if isinstance(response, dict):
            self._close(name, _with_defaults(response, parked.form))
        else:
            self._close(name, RpcError(INTERNAL_ERROR, "The client gave no answer."))
        parked.call.context = exchange
        return parked.call, parked.sequel

    def _asked(self, id: Id, method: str, params: Json, during: Request | None) -> None:
        client = self._link.client
        suspects = self._link.suspects(during)
        able = [call for call in suspects if self._can_answer(call, method, params)]
        if method == "roots/list" and (client.roots or not able):
            self._peer.reply(id, client.list_roots())
        elif able and len(self._parked) < MAX_OPEN_QUESTIONS:
            waiting = {parked.call.id for parked in self._parked.values()}
            call = next((call for call in able if call.id not in waiting), able[0])
            self._park(id, {"method": method, "params": params}, call, suspects)
        else:
            why = "its caller cannot be asked" if suspects else "it belongs to no single caller"
            if not suspects and during is None and self._drop_stale():
                why += ", as an old question was still open. Call again"
            client.log(f"Vagus refused {method}: {why}.")
            self._peer.reply(id, RpcError(INVALID_REQUEST, f"{method} was refused: {why}."))

    def _can_answer(self, call: Request, method: str, params: Json) -> bool:
        if call.context is None or call.answer.done():
            return False
        capabilities = self._link.client.declared(call.context.capabilities)
        if params.get("mode") == "url":
            return "url" in section(capabilities, "elicitation")
        return _CAPABILITY[method] in capabilities

    def _park(self, id: Id, request: Json, call: Request, held: list[Request]) -> None:
        assert call.context is not None
        loop = asyncio.get_running_loop()
        name = os.urandom(16).hex()
        interrupted, call.answer = call.answer, loop.create_future()
        for each in held:
            each.holds += 1
        expiry = loop.call_later(ANSWER_SECONDS, self._expire, name)
        form = section(request, "params", "requestedSchema", "properties")
        owner, now = call.context.owner, time.monotonic()
        self._parked[name] = _Parked(id, form, owner, call, call.answer, held, now, expiry)
        interrupted.set_result(Continuation(question=name).asking({_KEY: request}).raw)

    def _close(self, name: str, answer: Json | RpcError) -> None:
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
        self._close(name, RpcError(INTERNAL_ERROR, "Nobody answered in time."))
        self._peer.abandon(call, TimedOut(f"its question had no answer in {ANSWER_SECONDS} s."))

    def _drop_stale(self) -> bool:
        """A client that walks away from a question says nothing, and its call stays a suspect.

        That call is left to end by itself: a cancelled one would stay a suspect for a while.
        """
        due = time.monotonic() - GIVE_WAY_SECONDS
        stale = [name for name, each in self._parked.items() if each.held and each.since <= due]
        for name in stale:
            self._close(name, RpcError(INTERNAL_ERROR, "Nobody answered in time."))
        return bool(stale)

    def _refuse_all(self, abandoned: Request) -> None:
        """A server that takes one thing at a time would else wait for these answers first."""
        for name in [name for name, parked in self._parked.items() if parked.call is abandoned]:
            self._close(name, RpcError(INTERNAL_ERROR, "The call was cancelled."))

    def _withdrawn(self, params: Json) -> None:
        """The server has stopped waiting. Its call stays parked, to be collected."""
        for parked in self._parked.values():
            if parked.id == params.get("requestId"):
                self._release(parked)

    def _forget_all(self) -> None:
        for parked in self._parked.values():
            parked.expiry.cancel()
        self._parked.clear()


def _with_defaults(response: Json, form: Json) -> Json:
    """Servers of this era count on the client to fill in the fields that the user left alone."""
    if response.get("action") != "accept" or not form:
        return response
    defaults = {name: section(form, name).get("default") for name in form}
    stated = {name: value for name, value in defaults.items() if value is not None}
    return response | {"content": stated | section(response, "content")}
