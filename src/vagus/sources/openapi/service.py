"""Sends HTTP requests to a service, each at most once, and tells whether a failed one left."""

import asyncio
from string import punctuation
from urllib.parse import quote, urlsplit

import aiohttp
from msgspec.structs import replace
from yarl import URL

from vagus import net
from vagus.config.servers import OpenApi
from vagus.net import read_bounded
from vagus.protocol.wire.errors import NotSent, OutcomeUnknown, TimedOut
from vagus.protocol.wire.http import REQUEST_ERRORS, open_session, redact_url, translate_error
from vagus.sources.openapi.requests import HttpRequest
from vagus.sources.openapi.responses import HttpResponse
from vagus.sources.remote import route_of

MAX_REDIRECTS = 5

_READS = ("GET", "HEAD")


class HttpService:
    """The HTTP client of one OpenAPI service."""

    def __init__(self, endpoint: OpenApi) -> None:
        self._route = route_of(endpoint)
        self._sessions: dict[URL, net.AiohttpSession] = {}

    async def send(self, request: HttpRequest, seconds: float, max_bytes: int) -> HttpResponse:
        """Send a request and read its response, or raise NotSent or OutcomeUnknown.

        Redirects are followed only within one origin, as the headers hold its keys.
        """
        try:
            async with asyncio.timeout(seconds):
                response = await self._send_once(request, max_bytes)
                for _ in range(MAX_REDIRECTS):
                    if not (redirected := _follow_redirect(request, response)):
                        break
                    request = redirected
                    response = await self._send_once(request, max_bytes)
                return response
        except TimeoutError:
            raise TimedOut(f"{redact_url(request.url)} did not answer in {seconds:g} s.") from None
        except ValueError as error:
            raise NotSent(f"its address is not a valid URL: {error}.") from None

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions.values()))

    async def _send_once(self, request: HttpRequest, max_bytes: int) -> HttpResponse:
        url = _encode_url(request.url)
        try:
            async with self._session(url).request(
                request.method,
                url,
                headers=request.headers,
                data=request.content,
                allow_redirects=False,
                middlewares=() if request.method in _READS else (_no_retry_middleware,),
            ) as response:
                content = await read_bounded(response.content.iter_any(), max_bytes)
        except REQUEST_ERRORS as error:
            raise translate_error(error, url) from None
        if len(content) > max_bytes:
            raise OutcomeUnknown(
                f"{redact_url(url)} sent more than the limit of {max_bytes >> 20} MiB."
            )
        return HttpResponse(
            url=redact_url(url),
            status=response.status,
            reason=(response.reason or "").encode(errors="replace").decode(),
            media_type=response.content_type,
            charset=response.charset,
            headers={
                name.lower(): ", ".join(response.headers.getall(name)) for name in response.headers
            },
            content=content,
        )

    def _session(self, url: URL) -> "net.AiohttpSession":
        """Return the session for a URL's origin. It keeps no cookies, which callers would share."""
        origin = url.origin()
        if origin not in self._sessions:
            jar = aiohttp.DummyCookieJar()
            self._sessions[origin] = open_session(str(origin), self._route, cookie_jar=jar)
        return self._sessions[origin]


def _encode_url(url: str) -> URL:
    """Percent-encode a URL as people type it, with spaces or Chinese, keeping existing escapes."""
    parts = urlsplit(url)
    path, query = (quote(part, punctuation, errors="surrogateescape") for part in parts[2:4])
    host = URL(url).raw_authority
    return URL.build(
        scheme=parts.scheme, authority=host, path=path, query_string=query, encoded=True
    )


async def _no_retry_middleware(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Keep aiohttp from sending a PUT or a DELETE again when the connection breaks."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise translate_error(error, request.url) from None


def _follow_redirect(request: HttpRequest, response: HttpResponse) -> HttpRequest | None:
    """Return the request that follows a redirect, or None if it is not to be followed.

    A request that changes something follows only a redirect that adds or drops a final slash.
    """
    if response.status not in (301, 302, 303, 307, 308) or not response.location:
        return None
    try:
        old = _encode_url(request.url)
        new = old.join(URL(response.location, encoded=True))
        if new.origin() != old.origin():
            return None
    except ValueError:
        return None
    is_same_route = response.status >= 307 and new.raw_path.rstrip("/") == old.raw_path.rstrip("/")
    return replace(request, url=str(new)) if is_same_route or request.method in _READS else None
