"""The two HTTP transports: Streamable HTTP, and the older HTTP+SSE.

In Streamable HTTP, sessions, resuming and the GET stream belong to the revisions that begin with
`initialize`, and come into play only when a server uses them.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

import aiohttp
from yarl import URL

from vagus.background import BackgroundTasks, wait_first
from vagus.errors import VagusError
from vagus.net import read_bounded
from vagus.protocol.wire.errors import (
    ConnectionLost,
    Disconnected,
    HttpRefused,
    NotSent,
    OutcomeUnknown,
    RpcError,
)
from vagus.protocol.wire.framing import SseEvent, SseParser
from vagus.protocol.wire.http import (
    REQUEST_ERRORS,
    Address,
    HttpEndpoint,
    redact_url,
    translate_error,
)
from vagus.protocol.wire.messages import MAX_MESSAGE_BYTES, TOO_LARGE
from vagus.protocol.wire.peer import Headers, Receiver

EVENT_STREAM = "text/event-stream"
MAX_OPEN_POSTS = 10_000
CLOSE_SECONDS = 1.0
_HANDSHAKE_SECONDS = 5.0

_SESSION = "Mcp-Session-Id"
_POST = {"Content-Type": "application/json", "Accept": f"application/json, {EVENT_STREAM}"}
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 60.0
_MAX_EMPTY_RESUMPTIONS = 3
_EXPIRED = "its session has expired."
_ENDPOINT_SECONDS = 10


class PostTransport(ABC):
    """The base of the transports that send each message in a POST of its own."""

    def __init__(self, address: Address) -> None:
        self._endpoint = HttpEndpoint(address)
        self._background = BackgroundTasks()
        self._requests: dict[int, asyncio.Task[None]] = {}
        self._one_way_posts: set[asyncio.Task[None]] = set()  # the posts that expect no answer

    async def open(self, receiver: Receiver) -> None:
        self._receiver = receiver

    def send(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        if len(self._background) >= MAX_OPEN_POSTS:
            raise NotSent(f"{MAX_OPEN_POSTS:,} requests to it are open already. Try again later.")
        task = self._background.start(self._deliver(data, id, headers))
        if id is None:
            self._one_way_posts.add(task)
            task.add_done_callback(self._one_way_posts.discard)
        else:
            self._requests[id] = task
            task.add_done_callback(lambda _: self._requests.pop(id))

    def abandon(self, id: int) -> bool:
        return id in self._requests and self._requests[id].cancel()

    async def finish_handshake(self) -> None:
        await self._flush(_HANDSHAKE_SECONDS)

    async def close(self) -> None:
        try:
            await self._flush(CLOSE_SECONDS)  # cancellations, most likely
            await self._background.close()
            await self._end_session()
        finally:
            await self._endpoint.session.close()

    @abstractmethod
    async def _post(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        """Send one message, and pass on whatever the response brings."""

    @abstractmethod
    async def _end_session(self) -> None:
        """Tell the server that the session is over."""

    async def _deliver(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        try:
            await self._post(data, id, headers)
        except (VagusError, *REQUEST_ERRORS) as error:
            if id is not None:
                url = self._endpoint.url
                self._receiver.on_failure(
                    id, error if isinstance(error, VagusError) else translate_error(error, url)
                )

    async def _flush(self, seconds: float) -> None:
        if self._one_way_posts:
            await asyncio.wait(self._one_way_posts, timeout=seconds)


async def _read_events(
    response: aiohttp.ClientResponse, parser: SseParser
) -> AsyncIterator[SseEvent]:
    """Yield the server-sent events of a response."""
    parser.restart()
    while chunk := await response.content.readany():
        for event in parser.feed(chunk):
            yield event


class StreamableHttpTransport(PostTransport):
    """The Streamable HTTP transport: the response to each POST is JSON or an event stream."""

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._session_header: dict[str, str] = {}
        self._negotiated_headers: Headers = {}  # on every message after a handshake
        self._listening = False

    async def finish_handshake(self) -> None:
        await super().finish_handshake()
        self._background.start(self._listen())

    async def _post(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        if id is None and headers:
            self._negotiated_headers = headers
        sent = {**(headers or {}), **_POST, **self._session_header}
        hold = partial(self._receiver.hold, id)
        events = SseParser()
        async with await self._endpoint.request("POST", sent, data, hold=hold) as response:
            if response.status >= 300:
                raise await self._error_for(response, id)
            # Only the handshake goes out bare. Some servers offer a session to any request.
            if headers is None and _SESSION in response.headers:
                self._session_header = {_SESSION: response.headers[_SESSION]}
            if id is None:
                return
            if response.content_type != EVENT_STREAM:
                await self._read_body(response, id)
                return
            broken = await self._read_stream(response, events, id)
        await self._resume(events, id, headers or {}, broken)

    async def _read_body(self, response: aiohttp.ClientResponse, id: int) -> None:
        too_large = (response.content_length or 0) > MAX_MESSAGE_BYTES
        body = (
            b"" if too_large else await read_bounded(response.content.iter_any(), MAX_MESSAGE_BYTES)
        )
        if too_large or len(body) > MAX_MESSAGE_BYTES:
            raise OutcomeUnknown(f"its answer could not be read: {TOO_LARGE}.")
        if body:
            self._receiver.on_message(body, id)
        answers_on_get_stream = response.status == 202 and self._listening
        if self._receiver.is_pending(id) and not answers_on_get_stream:
            raise OutcomeUnknown(
                f"{redact_url(self._endpoint.url)} answered HTTP {response.status} with "
                f"{response.content_type if body else 'nothing'}, not with a JSON-RPC response."
            )

    async def _read_stream(
        self, response: aiohttp.ClientResponse, events: SseParser, id: int
    ) -> OutcomeUnknown:
        """Read a stream up to the request's response. Return the error to raise if none came."""
        try:
            async with asyncio.timeout(None) as rest:
                async for event in _read_events(response, events):
                    if event.name == "endpoint":
                        raise HttpRefused("it speaks the older HTTP+SSE transport.", 405)
                    if event.name == "message":
                        self._receiver.on_message(event.data, id)
                    # A stream that is read to its end leaves its connection fit for another use.
                    if not self._receiver.is_pending(id) and rest.when() is None:
                        rest.reschedule(asyncio.get_running_loop().time() + CLOSE_SECONDS)
        except REQUEST_ERRORS as error:
            return ConnectionLost(str(translate_error(error, self._endpoint.url)))
        return ConnectionLost("it closed the connection without answering.")

    async def _resume(
        self, events: SseParser, id: int, headers: Headers, broken: OutcomeUnknown
    ) -> None:
        """Fetch the rest of a stream whose events have ids. The request is never sent again."""
        empty_attempts = 0
        while self._receiver.is_pending(id):
            if events.last_id is None or empty_attempts == _MAX_EMPTY_RESUMPTIONS:
                raise broken
            await asyncio.sleep(events.retry_seconds or _FIRST_PAUSE_SECONDS)
            before = events.last_id
            with suppress(VagusError, *REQUEST_ERRORS):
                async with await self._get(events, headers) as response:
                    if _is_stream(response):
                        await self._read_stream(response, events, id)
            empty_attempts = empty_attempts + 1 if events.last_id == before else 0

    async def _listen(self) -> None:
        """Keep the GET stream open, if the server has one."""
        events, pause = SseParser(), _FIRST_PAUSE_SECONDS
        while True:
            began = time.monotonic()
            with suppress(VagusError, *REQUEST_ERRORS):
                async with await self._get(events, self._negotiated_headers) as response:
                    if _is_stream(response):
                        self._listening = True
                        async for event in _read_events(response, events):
                            if event.name == "message":
                                self._receiver.on_message(event.data)
                    elif response.status < 500 or not self._listening:
                        await self._stop_listening(response)
                        return
            if time.monotonic() - began > _LONGEST_PAUSE_SECONDS:
                pause = _FIRST_PAUSE_SECONDS
            await asyncio.sleep(max(pause, events.retry_seconds or 0))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    async def _stop_listening(self, response: aiohttp.ClientResponse) -> None:
        had_stream, self._listening = self._listening, False
        expired = had_stream and isinstance(await self._error_for(response, None), Disconnected)
        if expired and not self._requests:  # those find out by themselves that they went unread
            self._receiver.on_close(_EXPIRED)

    async def _get(self, events: SseParser, headers: Headers) -> aiohttp.ClientResponse:
        resuming = {"Last-Event-ID": events.last_id} if events.last_id else {}
        sent = {**headers, "Accept": EVENT_STREAM, **self._session_header, **resuming}
        return await self._endpoint.request("GET", sent)

    async def _error_for(self, response: aiohttp.ClientResponse, id: int | None) -> VagusError:
        refusal = await self._endpoint.error_for(response, id)
        about_session = "session" in str(refusal).lower().rpartition(" answered ")[2]
        unknown = response.status == 404 and not isinstance(refusal, RpcError)
        # The spec says 404, and many servers say 400.
        if self._session_header and (unknown or (response.status in (400, 404) and about_session)):
            return Disconnected(_EXPIRED)
        return refusal

    async def _end_session(self) -> None:
        if self._session_header:
            with suppress(VagusError, *REQUEST_ERRORS):
                async with asyncio.timeout(CLOSE_SECONDS):
                    response = await self._endpoint.request(
                        "DELETE", {**self._negotiated_headers, **self._session_header}
                    )
                    response.release()


def _is_stream(response: aiohttp.ClientResponse) -> bool:
    return response.status == 200 and response.content_type == EVENT_STREAM


class SseTransport(PostTransport):
    """The HTTP+SSE transport: all responses come on one GET stream, which names the POST URL."""

    async def open(self, receiver: Receiver) -> None:
        await super().open(receiver)
        url = self._endpoint.url
        try:
            response = await self._endpoint.request("GET", {"Accept": EVENT_STREAM})
        except REQUEST_ERRORS as error:
            raise translate_error(error, url) from None
        if response.status >= 300:
            raise await self._endpoint.error_for(response, None)

        self._post_url: asyncio.Future[URL] = asyncio.get_running_loop().create_future()
        if response.content_type == EVENT_STREAM:
            reading = self._background.start(self._read(response))
            await wait_first(self._post_url, reading, seconds=_ENDPOINT_SECONDS)
        if not self._post_url.done():
            raise HttpRefused(
                f'{redact_url(url)} named no address to post to. Check its "url".', 405
            )
        self._post_url.result()

    def abandon(self, id: int) -> bool:
        return False

    async def _read(self, response: aiohttp.ClientResponse) -> None:
        reason = "it closed the connection."
        try:
            async with response:
                async for event in _read_events(response, SseParser()):
                    if event.name == "message":
                        self._receiver.on_message(event.data)
                    elif event.name == "endpoint" and not self._post_url.done():
                        reference = event.data.decode().strip()
                        self._post_url.set_result(self._endpoint.resolve(reference, response.url))
        except VagusError as error:
            self._post_url.set_exception(error)
        except REQUEST_ERRORS as error:
            reason = str(translate_error(error, self._endpoint.url))
        self._receiver.on_close(reason)

    async def _post(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        sent = {**(headers or {}), "Content-Type": "application/json"}
        url, hold = self._post_url.result(), partial(self._receiver.hold, id)
        async with await self._endpoint.request("POST", sent, data, url=url, hold=hold) as response:
            if response.status == 404:
                raise Disconnected(_EXPIRED)
            if response.status >= 300:
                raise await self._endpoint.error_for(response, id)

    async def _end_session(self) -> None:
        """Do nothing, as closing the stream ends the session."""
