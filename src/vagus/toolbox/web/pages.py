"""Fetches a web page as Markdown, and keeps the request off private networks.

The check is made on the address of each socket as it opens. So it holds after a redirect, for any
spelling of an address, and for a name that resolves differently the second time.
"""

import asyncio
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import NamedTuple

import aiohttp
from aiohttp import AddrInfoType
from mcp.server.mcpserver.exceptions import ToolError

from vagus.net import DIRECT_ROUTE, aiohttp_session
from vagus.toolbox.services import MAX_SECONDS, describe_failure, read_body
from vagus.toolbox.text import decode

Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_IPV6 = IPv6Network("2000::/3")

_HTML = ("text/html", "application/xhtml+xml")
_BROWSER_CHARSETS = {"gb2312": "gb18030", "gbk": "gb18030", "iso-8859-1": "cp1252"}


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


def _guarded_socket_factory(allowed: Sequence[Network]) -> Callable[[AddrInfoType], socket.socket]:
    """Return a socket factory for aiohttp that refuses addresses which are not allowed."""

    def open_socket(target: AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = target
        if not is_allowed(str(address[0]), allowed):
            raise PrivateAddress(address[0])
        return socket.socket(family, kind, protocol)

    return open_socket


class PrivateAddress(OSError):
    """A refused address. As an `OSError`, it lets aiohttp go on to the name's next address."""

    def __init__(self, host: object) -> None:
        super().__init__(
            f'{host} is a private address. The user can list it under "allowPrivate" '
            "in this server's options"
        )


class Fetched(NamedTuple):
    """A page's title and main text."""

    url: str  # after redirects
    title: str
    text: str


async def fetch(url: str, allowed: Sequence[Network]) -> Fetched:
    """Fetch a page of text, or raise ToolError. HTML is reduced to its content, in Markdown."""
    # No proxy is used: it would choose the address itself, out of the guard's sight.
    session = aiohttp_session(
        DIRECT_ROUTE, total_seconds=MAX_SECONDS, socket_factory=_guarded_socket_factory(allowed)
    )
    try:
        async with session, session.get(url) as response:
            media_type = response.content_type
            if not response.ok:
                raise ToolError(f"{url} answered HTTP {response.status} {response.reason}.")
            if not media_type.startswith("text/") and not media_type.endswith(("json", "xml")):
                raise ToolError(f"{url} is {media_type}, not a page of text. Try another address.")
            body = await read_body(response)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ToolError(f"{url} {describe_failure(error)}.") from None
    return await asyncio.to_thread(
        _extract_text, str(response.url), media_type, response.charset, body
    )


def _extract_text(url: str, media_type: str, charset: str | None, body: bytes) -> Fetched:
    import trafilatura

    content: str | bytes = body  # a page may name its own encoding
    if charset:
        with suppress(LookupError):
            content = body.decode(_BROWSER_CHARSETS.get(charset.lower(), charset), "replace")
    if media_type not in _HTML:
        return Fetched(url, "", content if isinstance(content, str) else decode(body, url).text)
    tree = trafilatura.load_html(content)
    title = " ".join((tree.findtext(".//title") or "").split()) if tree is not None else ""
    text = trafilatura.extract(
        tree, url=url, output_format="markdown", include_links=True, favor_recall=True
    )
    if not text:
        raise ToolError(f"{url} has no text to read. It may need a browser to run its scripts.")
    return Fetched(url, title, text)
