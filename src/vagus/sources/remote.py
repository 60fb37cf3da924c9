"""Reaches a server by its URL. Only a config that has one pays for importing aiohttp."""

from collections.abc import Callable
from functools import partial

from vagus.config.servers import OpenApi, Remote
from vagus.protocol.client import Client
from vagus.protocol.connection import Connection
from vagus.protocol.opening import open_connection
from vagus.wire.failures import Broken, Refused
from vagus.wire.http import Address, Route
from vagus.wire.sse import Sse
from vagus.wire.streamable import Streamable
from vagus.wire.transport import Transport
from vagus.wire.websocket import WebSocket

_WRONG_TRANSPORT = (400, 404, 405)


def route_of(endpoint: Remote | OpenApi) -> Route:
    if tls := endpoint.tls:
        return Route(ca=tls.ca, cert=tls.cert, key=tls.key, proxy=endpoint.proxy)
    return Route(proxy=endpoint.proxy)


async def reach(
    address: Address, transport: str, client: Client, *, handshake_first: bool
) -> tuple[Connection, str]:
    """A connection, and the transport that it took."""

    transports: dict[str, Callable[[], Transport]] = {
        "http": partial(Streamable, address),
        "sse": partial(Sse, address),
        "websocket": partial(WebSocket, address, "mcp"),
    }

    async def over(kind: str) -> tuple[Connection, str]:
        make = transports[kind]
        shake = handshake_first or kind == "sse"
        opening = open_connection(make, client, handshake_first=shake, over_http=kind == "http")
        try:
            return await opening, kind
        except Broken as error:
            if address.route.cert or not address.url.startswith(("https", "wss")):
                raise
            hint = 'If it wants a client certificate, name one as "tls": {"cert": "FILE"}.'
            raise Broken(f"{error} {hint}") from None

    if transport == "websocket" or address.url.lower().startswith("ws"):
        return await over("websocket")
    # Entries often name the wrong one of these two, or neither.
    first, second = ("sse", "http") if transport == "sse" else ("http", "sse")
    try:
        return await over(first)
    except Refused as refusal:
        if refusal.status not in _WRONG_TRANSPORT:
            raise
        try:
            return await over(second)
        except Refused as other:
            raise (refusal if other.status in _WRONG_TRANSPORT else other) from None
