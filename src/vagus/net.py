"""The one place that builds HTTP clients, so that all treat proxies and TLS alike.

Three libraries are in use: aiohttp for most requests, httpx2 for SDKs that take no other client,
and urllib for code that runs in a thread. Each reads the proxy variables in its own way, so none
is left to: `Route.proxy_for` decides for every request. Each is imported on first use, to keep
launch quick.
"""

from __future__ import annotations

import os
import sys
from collections.abc import AsyncIterable, Callable, Mapping, Sequence
from functools import cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from msgspec import Struct

from vagus.version import VERSION

if TYPE_CHECKING:
    import ssl
    import urllib.request

    import aiohttp
    import httpx2

    # For quoted annotations elsewhere: the lint rule against building a session bans its name.
    AiohttpSession = aiohttp.ClientSession

USER_AGENT = f"vagus/{VERSION}"
CONNECT_SECONDS = 30

Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_IPV6 = IPv6Network("2000::/3")


class PrivateAddress(OSError):
    """A refused address. As an `OSError`, it lets aiohttp go on to the name's next address."""


class RouteError(ValueError):
    """A proxy or a TLS file cannot be used, so nothing was sent."""


class Route(Struct, frozen=True, kw_only=True):
    """How to reach a host: which proxy to use, and which certificates to trust and present."""

    ca: str | None = None  # trusted beside the system's authorities
    cert: str | None = None
    key: str | None = None
    proxy: str | None = None  # overrides the environment, NO_PROXY included
    direct: bool = False  # use no proxy at all

    def ssl_context(self) -> ssl.SSLContext | None:
        """Load the route's certificates. Return None if it has none, for the default checks."""
        if not (self.ca or self.cert):
            return None
        import ssl

        context = ssl.create_default_context()
        files = self.ca
        try:
            if self.ca:
                context.load_verify_locations(self.ca)
            if self.cert:
                files = f"{self.cert} and its key"
                context.load_cert_chain(self.cert, self.key, password="")
        except OSError as error:
            raise RouteError(f'{files} could not be read as PEM: {error}. Check "tls".') from None
        return context

    def proxy_for(self, url: str) -> str | None:
        """Return the proxy for a URL: the route's own, or else the one the environment names."""
        if self.direct:
            return None
        parts = urlsplit(url)
        scheme = parts.scheme.replace("ws", "http")
        port = parts.port or (443 if scheme == "https" else 80)
        proxy = self.proxy or _proxy_from_environment(scheme, f"{parts.hostname}:{port}")
        if proxy and proxy.startswith("socks"):
            where = 'as "proxy"' if self.proxy else f"in {scheme.upper()}_PROXY"
            raise RouteError(f"SOCKS proxies are not supported. Name an HTTP one {where}.")
        return f"http://{proxy}" if proxy and "://" not in proxy else proxy or None


DEFAULT_ROUTE = Route()
DIRECT_ROUTE = Route(direct=True)


def model_route(url: str) -> Route:
    """Return the route to a model's endpoint. What a local model reads stays on this machine."""
    return DIRECT_ROUTE if is_loopback(url) else DEFAULT_ROUTE


def is_loopback(url: str) -> bool:
    """Return whether the URL's host is `localhost` or a loopback address."""
    return is_loopback_host(urlsplit(url).hostname or "")


def is_loopback_host(host: str) -> bool:
    """Return whether a host name or IP address is `localhost` or a loopback address."""
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def is_allowed(host: str, allowed: Sequence[Network]) -> bool:
    """Return whether an IP address is public, or is in one of the allowed networks."""
    try:
        address = ip_address(host)
    except ValueError:  # such as "127.1", which the system would read as an address
        return False
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    if any(address in network for network in allowed):
        return True
    unicast = address in _GLOBAL_IPV6 if address.version == 6 else not address.is_multicast
    return unicast and address.is_global


def public_socket_factory(allowed: Sequence[Network], advice: str) -> aiohttp.SocketFactoryType:
    """Return a socket factory that refuses private addresses, but for those that are allowed.

    The check is made on the address of each socket as it opens. So it holds after a redirect, for
    any spelling of an address, and for a name that resolves differently the second time.
    """
    import socket

    def open_socket(target: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = target
        if not is_allowed(str(address[0]), allowed):
            raise PrivateAddress(f"{address[0]} is a private address. {advice}")
        return socket.socket(family, kind, protocol)

    return open_socket


def aiohttp_session(
    route: Route = DEFAULT_ROUTE,
    *,
    headers: Mapping[str, str] | None = None,
    total_seconds: float | None = None,
    connect_seconds: float = CONNECT_SECONDS,
    read_seconds: float | None = None,
    keep_alive_seconds: float = 15,
    socket_factory: aiohttp.SocketFactoryType | None = None,
    **options: Any,
) -> aiohttp.ClientSession:
    """Open an aiohttp session. Other `options` go to `ClientSession`.

    `total_seconds` limits a whole request, and `read_seconds` a silence in its response. With a
    `keep_alive_seconds` of 0, no connection is used twice.
    """
    import aiohttp
    from yarl import URL

    proxy_for = cache(route.proxy_for)  # reading the environment would slow every request

    # Not a middleware, as a request that names middlewares of its own drops the session's.
    class RoutedRequest(aiohttp.ClientRequest):
        def __init__(self, method: str, url: URL, **settings: Any) -> None:
            proxy = proxy_for(str(url.origin()))
            settings["proxy"] = proxy and URL(proxy)
            super().__init__(method, url, **settings)

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            ssl=route.ssl_context() or _keychain_context() or True,
            limit=0,
            keepalive_timeout=keep_alive_seconds or None,
            force_close=not keep_alive_seconds,
            socket_factory=socket_factory,
        ),
        request_class=RoutedRequest,
        timeout=aiohttp.ClientTimeout(
            total=total_seconds, connect=connect_seconds, sock_read=read_seconds
        ),
        headers={"User-Agent": USER_AGENT, **(headers or {})},
        **options,
    )


def _keychain_context() -> ssl.SSLContext | None:
    """On a Mac, trust what the keychain does, as httpx2 does: OpenSSL does not look there."""
    if sys.platform != "darwin" or os.environ.keys() & {"SSL_CERT_FILE", "SSL_CERT_DIR"}:
        return None
    import ssl

    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def httpx_client_factory(
    route: Route = DEFAULT_ROUTE, *, read_seconds: float = 30
) -> Callable[[], httpx2.AsyncClient]:
    """Return a function that opens httpx2 clients. Certificates are slow to load, so load once."""
    import httpx2

    context = route.ssl_context() or httpx2.create_ssl_context()

    class RoutedTransport(httpx2.AsyncBaseTransport):
        def __init__(self) -> None:
            self._by_proxy: dict[str | None, httpx2.AsyncHTTPTransport] = {}

        async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
            proxy = route.proxy_for(str(request.url))
            if proxy not in self._by_proxy:
                self._by_proxy[proxy] = httpx2.AsyncHTTPTransport(verify=context, proxy=proxy)
            return await self._by_proxy[proxy].handle_async_request(request)

        async def aclose(self) -> None:
            for transport in self._by_proxy.values():
                await transport.aclose()

    return lambda: httpx2.AsyncClient(
        transport=RoutedTransport(),
        timeout=httpx2.Timeout(read_seconds, connect=CONNECT_SECONDS),
        headers={"User-Agent": USER_AGENT},
    )


def urllib_opener(
    route: Route = DEFAULT_ROUTE, *, read_seconds: float = 30
) -> Callable[[urllib.request.Request], Any]:
    """Return a blocking function that sends a request, in place of `urlopen`.

    Unlike the other two libraries, urllib applies NO_PROXY even to the route's own proxy.
    """
    import urllib.request

    class RoutedHandler(urllib.request.ProxyHandler):
        def http_open(self, request: urllib.request.Request) -> Any:
            # A request comes by a second time if its proxy has another scheme than its URL.
            proxy = None if request.has_proxy() else route.proxy_for(request.full_url)
            return proxy and self.proxy_open(request, proxy, request.type)

        https_open = http_open

    opener = urllib.request.build_opener(
        RoutedHandler({}), urllib.request.HTTPSHandler(context=route.ssl_context())
    )
    opener.addheaders = [("User-Agent", USER_AGENT)]
    return lambda request: opener.open(request, timeout=read_seconds)


async def read_bounded(chunks: AsyncIterable[bytes], limit: int) -> bytes:
    """Read the body of a request or a response, stopping as soon as it is longer than `limit`."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)


def _proxy_from_environment(scheme: str, host_and_port: str) -> str | None:
    import urllib.request

    if urllib.request.proxy_bypass(host_and_port):
        return None
    proxies = urllib.request.getproxies()
    return proxies.get(scheme) or proxies.get("all")
