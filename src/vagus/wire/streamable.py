"""Streamable HTTP: a request is answered in its own response, as JSON or as a stream of events.

Sessions, resuming and the GET stream belong to the older form, and come into play only when a
server uses them.
"""

import asyncio
import time
from contextlib import suppress
from functools import partial

import aiohttp

from vagus.errors import VagusError
from vagus.wire.failures import Broken, Disconnected, Lost, Refused, RpcError
from vagus.wire.framing import Events
from vagus.wire.http import ERRORS, Address, failure, read_bounded, shown
from vagus.wire.messages import MAX_MESSAGE_BYTES, TOO_LARGE
from vagus.wire.posting import EVENT_STREAM, PARTING_SECONDS, Posting, read_events
from vagus.wire.transport import Headers

_SESSION = "Mcp-Session-Id"
_POST = {"Content-Type": "application/json", "Accept": f"application/json, {EVENT_STREAM}"}
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 60.0
_MAX_FRUITLESS_RESUMPTIONS = 3
_EXPIRED = "its session has expired."


class Streamable(Posting):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._session: dict[str, str] = {}
        self._agreed: Headers = {}  # what the peer puts on every message, after a handshake
        self._listening = False

    async def settle(self) -> None:
        await super().settle()
        self._chores.begin(self._listen())

    async def _post(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        if id is None and headers:
            self._agreed = headers
        sent = {**(headers or {}), **_POST, **self._session}
        hold = partial(self._receiver.hold, id)
        events = Events()
        async with await self._endpoint.request("POST", sent, data, hold=hold) as response:
            if response.status >= 300:
                raise await self._refusal(response, id)
            # Only the handshake goes out bare. Some servers offer a session to any request.
            if headers is None and _SESSION in response.headers:
                self._session = {_SESSION: response.headers[_SESSION]}
            if id is None:
                return
            if response.content_type != EVENT_STREAM:
                await self._take_body(response, id)
                return
            broken = await self._take_stream(response, events, id)
        await self._resume(events, id, headers or {}, broken)

    async def _take_body(self, response: aiohttp.ClientResponse, id: int) -> None:
        too_large = (response.content_length or 0) > MAX_MESSAGE_BYTES
        body = b"" if too_large else await read_bounded(response, MAX_MESSAGE_BYTES)
        if too_large or len(body) > MAX_MESSAGE_BYTES:
            raise Lost(f"its answer could not be read: {TOO_LARGE}.")
        if body:
            self._receiver.received(body, id)
        answers_on_get_stream = response.status == 202 and self._listening
        if self._receiver.awaits(id) and not answers_on_get_stream:
            raise Lost(
                f"{shown(self._endpoint.url)} answered HTTP {response.status} with "
                f"{response.content_type if body else 'nothing'}, not with a JSON-RPC response."
            )

    async def _take_stream(self, response: aiohttp.ClientResponse, events: Events, id: int) -> Lost:
        """Read up to the answer. Returns what to say should it not have come."""
        try:
            async with asyncio.timeout(None) as rest:
                async for event in read_events(response, events):
                    if event.name == "endpoint":
                        raise Refused("it speaks the older HTTP+SSE transport.", 405)
                    if event.name == "message":
                        self._receiver.received(event.data, id)
                    # A stream that is read to its end leaves its connection fit for another use.
                    if not self._receiver.awaits(id) and rest.when() is None:
                        rest.reschedule(asyncio.get_running_loop().time() + PARTING_SECONDS)
        except ERRORS as error:
            return Broken(str(failure(error, self._endpoint.url)))
        return Broken("it closed the connection without answering.")

    async def _resume(self, events: Events, id: int, headers: Headers, broken: Lost) -> None:
        """Fetch the rest of a stream whose events have ids. The request is never sent again."""
        fruitless = 0
        while self._receiver.awaits(id):
            if events.last_id is None or fruitless == _MAX_FRUITLESS_RESUMPTIONS:
                raise broken
            await asyncio.sleep(events.retry_seconds or _FIRST_PAUSE_SECONDS)
            before = events.last_id
            with suppress(VagusError, *ERRORS):
                async with await self._get(events, headers) as response:
                    if _is_stream(response):
                        await self._take_stream(response, events, id)
            fruitless = fruitless + 1 if events.last_id == before else 0

    async def _listen(self) -> None:
        """Keep the GET stream open, if the server has one."""
        events, pause = Events(), _FIRST_PAUSE_SECONDS
        while True:
            began = time.monotonic()
            with suppress(VagusError, *ERRORS):
                async with await self._get(events, self._agreed) as response:
                    if _is_stream(response):
                        self._listening = True
                        async for event in read_events(response, events):
                            if event.name == "message":
                                self._receiver.received(event.data)
                    elif response.status < 500 or not self._listening:
                        await self._stop_listening(response)
                        return
            if time.monotonic() - began > _LONGEST_PAUSE_SECONDS:
                pause = _FIRST_PAUSE_SECONDS
            await asyncio.sleep(max(pause, events.retry_seconds or 0))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    async def _stop_listening(self, response: aiohttp.ClientResponse) -> None:
        had_stream, self._listening = self._listening, False
        expired = had_stream and isinstance(await self._refusal(response, None), Disconnected)
        if expired and not self._requests:  # those find out by themselves that they went unread
            self._receiver.ended(_EXPIRED)

    async def _get(self, events: Events, headers: Headers) -> aiohttp.ClientResponse:
        resuming = {"Last-Event-ID": events.last_id} if events.last_id else {}
        sent = {**headers, "Accept": EVENT_STREAM, **self._session, **resuming}
        return await self._endpoint.request("GET", sent)

    async def _refusal(self, response: aiohttp.ClientResponse, id: int | None) -> VagusError:
        refusal = await self._endpoint.refusal(response, id)
        about_session = "session" in str(refusal).lower().rpartition(" answered ")[2]
        unknown = response.status == 404 and not isinstance(refusal, RpcError)
        # The spec says 404, and many servers say 400.
        if self._session and (unknown or (response.status in (400, 404) and about_session)):
            return Disconnected(_EXPIRED)
        return refusal

    async def _part(self) -> None:
        if self._session:
            with suppress(VagusError, *ERRORS):
                async with asyncio.timeout(PARTING_SECONDS):
                    response = await self._endpoint.request(
                        "DELETE", {**self._agreed, **self._session}
                    )
                    response.release()


def _is_stream(response: aiohttp.ClientResponse) -> bool:
    return response.status == 200 and response.content_type == EVENT_STREAM
