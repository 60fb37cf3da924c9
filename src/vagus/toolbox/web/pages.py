"""Fetches a web page as Markdown, and keeps the request off private networks."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import aiohttp
from mcp.server.mcpserver.exceptions import ToolError

from vagus.net import DIRECT_ROUTE, Network, aiohttp_session, public_socket_factory
from vagus.toolbox.services import MAX_SECONDS, describe_failure, read_body
from vagus.toolbox.text import decode

_PRIVATE_ADVICE = 'The user can list it under "allowPrivate" in this server\'s options'
_HTML = ("text/html", "application/xhtml+xml")
_BROWSER_CHARSETS = {"gb2312": "gb18030", "gbk": "gb18030", "iso-8859-1": "cp1252"}


class Fetched(NamedTuple):
    """A page's title and main text."""

    url: str  # after redirects
    title: str
    text: str


async def fetch(url: str, allowed: Sequence[Network]) -> Fetched:
    """Fetch a page of text, or raise ToolError. HTML is reduced to its content, in Markdown."""
    # No proxy is used: it would choose the address itself, out of the guard's sight.
    sockets = public_socket_factory(allowed, _PRIVATE_ADVICE)
    session = aiohttp_session(DIRECT_ROUTE, total_seconds=MAX_SECONDS, socket_factory=sockets)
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
