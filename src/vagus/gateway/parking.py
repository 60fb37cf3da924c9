"""Macros for a client with no session, which answers a question by calling again.

Starting a macro anew would repeat its steps, so it waits here, in this process, for the answer.
"""

import asyncio
import os
from collections.abc import Callable

from msgspec.structs import replace

from vagus.gateway.request import Request, can_answer
from vagus.hub import Calling, Outcome
from vagus.protocol.questions import ANSWER_SECONDS
from vagus.protocol.result import Json
from vagus.wire.chores import Chores
from vagus.wire.failures import INVALID_PARAMS, INVALID_REQUEST, RpcError
from vagus.wire.waiting import first_of

MAX_PARKED = 100
KEY = "vagus/question"


class Parked:
    def __init__(self, request: Request, call: Callable[[Request], Calling], lot: "Lot") -> None:
        self.id = os.urandom(8).hex()
        self._request = request  # the latest
        self._lot = lot
        self._question: asyncio.Future[Json] = asyncio.Future()
        self._response: asyncio.Future[Json] = asyncio.Future()
        self._turn = asyncio.Lock()
        inner = replace(request, ask=self._ask, send=lambda message: self._request.send(message))
        self._call = lot.chores.begin(call(inner))

    async def proceed(self) -> Outcome | Json:
        """How it ended, or its next question."""
        try:
            await first_of(self._call, self._question)
        except asyncio.CancelledError:
            self._call.cancel()
            raise
        return self._call.result() if self._call.done() else self._question.result()

    def resume(self, request: Request, response: Json) -> None:
        self._request = request
        if response:  # if not, the same question is put again
            del self._lot.waiting[self.id]
            self._question = asyncio.Future()
            self._response.set_result(response)

    async def _ask(self, method: str, params: Json) -> Json:
        async with self._turn:
            full = len(self._lot.waiting) >= MAX_PARKED
            if full or not can_answer(self._request.capabilities, method, params):
                raise RpcError(INVALID_REQUEST, f"This client cannot be sent {method[:100]} now.")
            self._response = asyncio.Future()
            self._question.set_result({"method": method, "params": params})
            self._lot.waiting[self.id] = self
            expiry = asyncio.get_running_loop().call_later(ANSWER_SECONDS, self._call.cancel)
            try:
                return await self._response
            finally:
                expiry.cancel()
                self._lot.waiting.pop(self.id, None)


class Lot:
    def __init__(self, chores: Chores) -> None:
        self.chores = chores
        self.waiting: dict[str, Parked] = {}

    def find(self, id: str) -> Parked:
        if parked := self.waiting.get(id):
            return parked
        cause = "The macro that asked is over, or runs on another replica. Some of its steps ran."
        raise RpcError(INVALID_PARAMS, cause)
