"""What the two HTTP transports share: each message is a POST, in a task of its own."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator

import aiohttp

from vagus.errors import VagusError
from vagus.wire.chores import Chores
from vagus.wire.failures import NotSent
from vagus.wire.framing import Event, Events
from vagus.wire.http import ERRORS, Address, Endpoint, failure
from vagus.wire.transport import Headers, Receiver

EVENT_STREAM = "text/event-stream"
MAX_OPEN_POSTS = 10_000
PARTING_SECONDS = 1.0
_SETTLE_SECONDS = 5.0


class Posting(ABC):
    def __init__(self, address: Address) -> None:
        self._endpoint = Endpoint(address)
        self._chores = Chores()
        self._requests: dict[int, asyncio.Task[None]] = {}
        self._notices: set[asyncio.Task[None]] = set()  # the posts that expect no answer

    async def open(self, receiver: Receiver) -> None:
        self._receiver = receiver

    def send(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        if len(self._chores) >= MAX_OPEN_POSTS:
            raise NotSent(f"{MAX_OPEN_POSTS:,} requests to it are open already. Try again later.")
        task = self._chores.begin(self._deliver(data, id, headers))
        if id is None:
            self._notices.add(task)
            task.add_done_callback(self._notices.discard)
        else:
            self._requests[id] = task
            task.add_done_callback(lambda _: self._requests.pop(id))

    def abandon(self, id: int) -> bool:
        return id in self._requests and self._requests[id].cancel()

    async def settle(self) -> None:
        await self._flush(_SETTLE_SECONDS)

    async def close(self) -> None:
        try:
            await self._flush(PARTING_SECONDS)  # cancellations, most likely
            await self._chores.end()
            await self._part()
        finally:
            await self._endpoint.session.close()

    @abstractmethod
    async def _post(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        """Send one message, and pass on whatever the response brings."""

    @abstractmethod
    async def _part(self) -> None:
        """Tell the server that we are leaving."""

    async def _deliver(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        try:
            await self._post(data, id, headers)
        except (VagusError, *ERRORS) as error:
            if id is not None:
                url = self._endpoint.url
                self._receiver.failed(
                    id, error if isinstance(error, VagusError) else failure(error, url)
                )

    async def _flush(self, seconds: float) -> None:
        if self._notices:
            await asyncio.wait(self._notices, timeout=seconds)


async def read_events(response: aiohttp.ClientResponse, parser: Events) -> AsyncIterator[Event]:
    parser.restart()
    while chunk := await response.content.readany():
        for event in parser.feed(chunk):
            yield event
