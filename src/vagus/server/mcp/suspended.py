"""Macros for a client with no session, which answers a question by calling again.

Starting a macro anew would repeat its steps, so it waits here, in this process, for the answer.
"""

import asyncio
import os
from collections.abc import Callable

from msgspec.structs import replace

from vagus.background import BackgroundTasks, wait_first
from vagus.hub.hooks import Outcome
from vagus.hub.hub import CallCoroutine
from vagus.protocol.input_required import ANSWER_SECONDS
from vagus.protocol.result import Json
from vagus.protocol.wire.errors import INVALID_PARAMS, INVALID_REQUEST, RpcError
from vagus.server.mcp.request import McpRequest, can_answer
from vagus.store.revocations import Revocation, Revocations

MAX_SUSPENDED = 100
KEY = "vagus/question"


class SuspendedCall:
    """A macro that runs in the background, and outlives the request that started it."""

    def __init__(
        self,
        request: McpRequest,
        call: Callable[[McpRequest], CallCoroutine],
        registry: "SuspendedCalls",
    ) -> None:
        self.id = os.urandom(8).hex()
        self.caller = request.caller.name
        self._request = request  # the latest
        self._registry = registry
        self._question: asyncio.Future[Json] = asyncio.Future()
        self._response: asyncio.Future[Json] = asyncio.Future()
        self._asking = asyncio.Lock()
        inner = replace(request, ask=self._ask, send=lambda message: self._request.send(message))
        self._call = registry.background.start(call(inner))

    async def proceed(self) -> Outcome | Json:
        """Wait for the macro, and return its outcome or its next input request."""
        try:
            await wait_first(self._call, self._question)
        except asyncio.CancelledError:
            self._call.cancel()
            raise
        return self._call.result() if self._call.done() else self._question.result()

    def resume(self, request: McpRequest, response: Json) -> None:
        """Give the macro the client's response, which came in a new request."""
        self._request = request
        if response:  # if not, the same question is put again
            del self._registry.waiting[self.id]
            self._question = asyncio.Future()
            self._response.set_result(response)

    def cancel(self) -> None:
        self._call.cancel()

    async def _ask(self, method: str, params: Json) -> Json:
        async with self._asking:
            full = len(self._registry.waiting) >= MAX_SUSPENDED
            if full or not can_answer(self._request.capabilities, method, params):
                raise RpcError(INVALID_REQUEST, f"This client cannot be sent {method[:100]} now.")
            self._response = asyncio.Future()
            self._question.set_result({"method": method, "params": params})
            self._registry.waiting[self.id] = self
            expiry = asyncio.get_running_loop().call_later(ANSWER_SECONDS, self._call.cancel)
            try:
                return await self._response
            finally:
                expiry.cancel()
                self._registry.waiting.pop(self.id, None)


class SuspendedCalls:
    """The macros that wait for a client's input, by id."""

    def __init__(self, background: BackgroundTasks, revocations: Revocations) -> None:
        self.background = background
        self.waiting: dict[str, SuspendedCall] = {}
        revocations.listen(self._end_revoked)

    def find(self, id: str) -> SuspendedCall:
        if call := self.waiting.get(id):
            return call
        cause = "The macro that asked is over, or runs on another replica. Some of its steps ran."
        raise RpcError(INVALID_PARAMS, cause)

    def _end_revoked(self, revocation: Revocation) -> None:
        for call in self.waiting.values():
            if call.caller == revocation.name:
                call.cancel()
