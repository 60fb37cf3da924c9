"""The older HTTP+SSE transport: one stream brings every message, and first names where to post."""

import asyncio
from functools import partial

import aiohttp
from yarl import URL

from vagus.errors import VagusError
from vagus.wire.failures import Disconnected, Refused
from vagus.wire.framing import Events
from vagus.wire.http import ERRORS, failure, shown
from vagus.wire.posting import EVENT_STREAM, Posting, read_events
from vagus.wire.transport import Headers, Receiver
from vagus.wire.waiting import first_of

_ENDPOINT_SECONDS = 10


class Sse(Posting):
    async def open(self, receiver: Receiver) -> None:
        await super().open(receiver)
        url = self._endpoint.url
        try:
            response = await self._endpoint.request("GET", {"Accept": EVENT_STREAM})
        except ERRORS as error:
            raise failure(error, url) from None
        if response.status >= 300:
            raise await self._endpoint.refusal(response, None)

        self._post_to: asyncio.Future[URL] = asyncio.get_running_loop().create_future()
        if response.content_type == EVENT_STREAM:
            reading = self._chores.begin(self._read(response))
            await first_of(self._post_to, reading, seconds=_ENDPOINT_SECONDS)
        if not self._post_to.done():
            raise Refused(f'{shown(url)} named no address to post to. Check its "url".', 405)
        self._post_to.result()

    def abandon(self, id: int) -> bool:
        return False

    async def _read(self, response: aiohttp.ClientResponse) -> None:
        reason = "it closed the connection."
        try:
            async with response:
                async for event in read_events(response, Events()):
                    if event.name == "message":
                        self._receiver.received(event.data)
                    elif event.name == "endpoint" and not self._post_to.done():
                        reference = event.data.decode().strip()
                        self._post_to.set_result(self._endpoint.within(reference, response.url))
        except VagusError as error:
            self._post_to.set_exception(error)
        except ERRORS as error:
            reason = str(failure(error, self._endpoint.url))
        self._receiver.ended(reason)

    async def _post(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        sent = {**(headers or {}), "Content-Type": "application/json"}
        url, hold = self._post_to.result(), partial(self._receiver.hold, id)
        async with await self._endpoint.request("POST", sent, data, url=url, hold=hold) as response:
            if response.status == 404:
                raise Disconnected("its session has expired.")
            if response.status >= 300:
                raise await self._endpoint.refusal(response, id)

    async def _part(self) -> None:
        """Closing the stream says it."""
