"""Requests to one remote server over HTTP: credentials, redirects and error messages."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Protocol

import aiohttp
from msgspec import Struct
from multidict import CIMultiDict
from yarl import URL

from vagus import net
from vagus.errors import VagusError
from vagus.net import Route, read_bounded
from vagus.protocol.wire import messages
from vagus.protocol.wire.errors import (
    ConnectionLost,
    Disconnected,
    HttpRefused,
    NotSent,
    OutcomeUnknown,
)
from vagus.protocol.wire.peer import Headers

# What aiohttp raises when a request fails. ValueError is for a header or URL that it refuses.
REQUEST_ERRORS = (aiohttp.ClientError, OSError, ValueError)

# Under the 5 s of Node and uvicorn: a request that meets their close has an unknown outcome.
_KEEP_ALIVE_SECONDS = 3
_MAX_REDIRECTS = 5
_MAX_RENEWALS = 3
_ERROR_BYTES = 64 * 2**10


class TokenProvider(Protocol):
    """A source of bearer tokens for one server."""

    async def token(self) -> str | None:
        """Return the bearer token to send, if there is one."""

    async def renew(self, rejected: str | None, status: int, challenge: str) -> str:
        """Return a new token after a 401, or a 403 for a missing scope, or raise NotSent."""


def open_session(url: str, route: Route, **options: Any) -> "net.AiohttpSession":
    """Open a session for this URL's server, or raise NotSent if the route there is unusable.

    It sets no time limit on a request that has connected.
    """
    try:
        route.proxy_for(url)
        return net.aiohttp_session(route, keep_alive_seconds=_KEEP_ALIVE_SECONDS, **options)
    except net.RouteError as error:
        raise NotSent(str(error)) from None


def translate_error(error: Exception, url: str | URL) -> NotSent | OutcomeUnknown:
    """Convert one of `REQUEST_ERRORS` to NotSent, or OutcomeUnknown if it may have left."""
    where = redact_url(url)
    match error:
        case aiohttp.ClientConnectorCertificateError():
            cause = getattr(error.certificate_error, "verify_message", error.certificate_error)
            return Disconnected(
                f"the certificate of {where} was refused: {cause}. "
                'If a private authority signed it, name that as "tls": {"ca": "FILE"}.'
            )
        case aiohttp.ClientProxyConnectionError():
            return Disconnected(f"the proxy at {error.host}:{error.port} cannot be reached.")
        case aiohttp.ClientHttpProxyError():
            return Disconnected(f"the proxy refused to connect to {where}: HTTP {error.status}.")
        case aiohttp.ClientConnectorError():
            refused = isinstance(error.os_error, ConnectionRefusedError)
            cause = "nothing listens there" if refused else error.os_error.strerror or "no route"
            return Disconnected(f"{where} cannot be reached: {cause}. Check that it is running.")
        case aiohttp.ConnectionTimeoutError():
            return Disconnected(f"{where} cannot be reached: connecting timed out.")
        case ValueError():
            return NotSent(f"the request to {where} cannot be made: {error}")
    return ConnectionLost(f"the connection to {where} broke ({type(error).__name__}).")


def redact_url(url: str | URL) -> str:
    """Return a URL without its user and query, which may hold a key."""
    return str(URL(url).with_user(None).with_query(None))


class Address(Struct, frozen=True, kw_only=True):
    """A server's URL, with the headers, route and credentials to use for it."""

    url: str
    headers: Mapping[str, str] = {}
    route: Route = Route()
    credentials: TokenProvider | None = None
    keeps_cookies: bool = True  # a load balancer may tie a session to its server with one


class HttpEndpoint:
    """An HTTP session with one server. Its headers and tokens never go to another origin."""

    def __init__(self, address: Address) -> None:
        self.address = address
        try:
            as_typed = address.url.isascii() and " " not in address.url
            self.url = URL(address.url, encoded=as_typed)
            jar = aiohttp.CookieJar(unsafe=True) if address.keeps_cookies else None
            self.session = open_session(
                address.url,
                address.route,
                cookie_jar=aiohttp.DummyCookieJar() if jar is None else jar,
                middlewares=(self._same_origin_middleware,),
            )
        except ValueError as error:
            raise NotSent(f"its URL is not valid: {error}.") from None

    async def request(
        self,
        method: str,
        headers: Headers,
        data: bytes | None = None,
        *,
        url: URL | None = None,
        hold: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> aiohttp.ClientResponse:
        """Send a request, following redirects and renewing a rejected token.

        `hold` is entered while a token is obtained, which may take as long as a login.
        """
        sent, credentials = self.headers(headers), self.address.credentials
        if "Authorization" in sent or credentials is None:
            return await self._send_with_redirects(method, url or self.url, sent, data)
        with hold():
            token = await credentials.token()
        for renewals in range(_MAX_RENEWALS + 1):
            if token:
                sent["Authorization"] = f"Bearer {token}"
            response = await self._send_with_redirects(method, url or self.url, sent, data)
            if response.status not in (401, 403) or renewals == _MAX_RENEWALS:
                break
            if response.status == 403 and "insufficient_scope" not in challenge_in(
                response.headers
            ):
                break
            response.release()
            with hold():
                token = await credentials.renew(
                    token, response.status, challenge_in(response.headers)
                )
        return response

    def headers(self, more: Headers) -> CIMultiDict[str]:
        """Return the address's headers, overridden by these."""
        headers = CIMultiDict(self.address.headers)
        headers.update(more)
        return headers

    def resolve(self, reference: str, base: URL) -> URL:
        """Resolve a URL that the server points to, or raise NotSent if it has another origin."""
        target = base.join(URL(reference, encoded=True))
        if target.host == base.host and target.scheme == "http" and base.scheme == "https":
            # A server behind a TLS proxy knows itself only by its plain address.
            return base.join(target.relative())
        self._check_origin(target)
        return target.with_user(base.user).with_password(base.password) if base.user else target

    async def error_for(self, response: aiohttp.ClientResponse, id: int | None) -> VagusError:
        """Return the exception that an error response means for the request with this id."""
        body = b""
        with suppress(*REQUEST_ERRORS):
            body = await read_bounded(response.content.iter_any(), _ERROR_BYTES)
        error = None
        with suppress(messages.MalformedMessage):
            message = messages.decode(body)
            if isinstance(message, messages.RpcMessage) and message.error is not None:
                error = message.failure()
                if id is not None and message.id == id and response.status not in (401, 403):
                    return error
        plain = "" if "html" in response.content_type else body[:300].decode(errors="replace")
        detail = " ".join((error.message if error else plain).split())[:300].rstrip(".")
        text = f"{redact_url(self.url)} answered HTTP {response.status} {response.reason}"
        text += f": {detail}." if detail and detail != response.reason else "."
        if response.status >= 500:
            return OutcomeUnknown(text)
        return HttpRefused(text + _advice(response), response.status, error)

    async def _send_with_redirects(
        self, method: str, url: URL, headers: CIMultiDict[str], data: bytes | None
    ) -> aiohttp.ClientResponse:
        # After any other redirect of a POST, the server may have acted on it.
        followed = (301, 302, 303, 307, 308) if method == "GET" else (307, 308)
        for _ in range(_MAX_REDIRECTS + 1):
            response = await self.session.request(
                method, url, headers=headers, data=data, allow_redirects=False
            )
            if response.status not in followed or "Location" not in response.headers:
                return response
            response.release()
            url = self.resolve(response.headers["Location"], url)
        raise NotSent(f"{redact_url(self.url)} redirects more than {_MAX_REDIRECTS} times.")

    async def _same_origin_middleware(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Check each request's origin, as aiohttp follows a WebSocket's redirects by itself."""
        self._check_origin(request.url)
        return await send(request)

    def _check_origin(self, target: URL) -> None:
        upgraded = (self.url.port, target.port) == (80, 443)
        if target.host != self.url.host or not (target.port == self.url.port or upgraded):
            raise NotSent(
                f"{redact_url(self.url)} points to {redact_url(target)}, which is another origin. "
                'If you trust it, make it the "url".'
            )


def challenge_in(headers: Any) -> str:
    """Return a response's `WWW-Authenticate` headers as one string."""
    return ", ".join(headers.getall("WWW-Authenticate", ()))


def _advice(response: aiohttp.ClientResponse) -> str:
    if response.status in (401, 403):
        return " Check its credentials."
    if location := response.headers.get("Location"):
        return f' If it has moved to {location[:200]}, make that the "url".'
    if wait := response.headers.get("Retry-After"):
        return f" Retry after: {wait[:40]}."
    return ' Check its "url".' if response.status in (404, 405) else ""
