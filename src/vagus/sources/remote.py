"""Connects to a server by its URL. Imported on demand, as it loads aiohttp."""

from collections.abc import Callable
from functools import partial

from vagus.config.servers import OpenApi, Remote
from vagus.net import Route
from vagus.protocol.connection import Connection
from vagus.protocol.context import ClientSettings
from vagus.protocol.negotiation import open_connection
from vagus.protocol.wire.errors import ConnectionLost, HttpRefused
from vagus.protocol.wire.http import Address
from vagus.protocol.wire.http_transports import SseTransport, StreamableHttpTransport
from vagus.protocol.wire.peer import Transport
from vagus.protocol.wire.websocket import WebSocketTransport

_WRONG_TRANSPORT = (400, 404, 405)


def route_of(endpoint: Remote | OpenApi) -> Route:
    """Return the proxy and TLS settings of a server's config entry."""
    if tls := endpoint.tls:
        return Route(ca=tls.ca, cert=tls.cert, key=tls.key, proxy=endpoint.proxy)
    return Route(proxy=endpoint.proxy)


async def connect_remote(
    address: Address, transport: str, client: ClientSettings, *, handshake_first: bool
) -> tuple[Connection, str]:
    """Connect, falling back between the HTTP transports. Return also the one that worked."""
    transports: dict[str, Callable[[], Transport]] = {
        "http": partial(StreamableHttpTransport, address),
        "sse": partial(SseTransport, address),
        "websocket": partial(WebSocketTransport, address, "mcp"),
    }

    async def connect_over(kind: str) -> tuple[Connection, str]:
        make = transports[kind]
        handshake = handshake_first or kind == "sse"
        opening = open_connection(make, client, handshake_first=handshake, over_http=kind == "http")
        try:
            return await opening, kind
        except ConnectionLost as error:
            if address.route.cert or not address.url.startswith(("https", "wss")):
                raise
            hint = 'If it wants a client certificate, name one as "tls": {"cert": "FILE"}.'
            raise ConnectionLost(f"{error} {hint}") from None

    if transport == "websocket" or address.url.lower().startswith("ws"):
        return await connect_over("websocket")
    # Entries often name the wrong one of these two, or neither.
    first, second = ("sse", "http") if transport == "sse" else ("http", "sse")
    try:
        return await connect_over(first)
    except HttpRefused as refusal:
        if refusal.status not in _WRONG_TRANSPORT:
            raise
        try:
            return await connect_over(second)
        except HttpRefused as other:
            raise (refusal if other.status in _WRONG_TRANSPORT else other) from None
