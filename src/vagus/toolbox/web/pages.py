"""From an address to the text that a reader would want of it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import aiohttp
from mcp.server.mcpserver.exceptions import ToolError

from vagus.toolbox.services import describe_failure, new_session, read_body
from vagus.toolbox.text import decode
from vagus.toolbox.web.addresses import Network, guarded_sockets

_HTML = ("text/html", "application/xhtml+xml")
_AS_BROWSERS_READ = {"gb2312": "gb18030", "gbk": "gb18030", "iso-8859-1": "cp1252"}


class Fetched(NamedTuple):
    url: str  # after redirects
    title: str
    text: str


async def fetch(url: str, allowed: Sequence[Network]) -> Fetched:
    # No proxy is used: it would choose the address itself, out of the guard's sight.
    connector = aiohttp.TCPConnector(socket_factory=guarded_sockets(allowed))
    try:
        async with new_session(connector=connector) as session, session.get(url) as response:
            kind = response.content_type
            if not response.ok:
                raise ToolError(f"{url} answered HTTP {response.status} {response.reason}.")
            if not kind.startswith("text/") and not kind.endswith(("json", "xml")):
                raise ToolError(f"{url} is {kind}, not a page of text. Try another address.")
            body = await read_body(response)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ToolError(f"{url} {describe_failure(error)}.") from None
    return await asyncio.to_thread(_readable, str(response.url), kind, response.charset, body)


def _readable(url: str, kind: str, charset: str | None, body: bytes) -> Fetched:
    import trafilatura

    content: str | bytes = body  # a page may name its own encoding
    if charset:
        with suppress(LookupError):
            content = body.decode(_AS_BROWSERS_READ.get(charset.lower(), charset), "replace")
    if kind not in _HTML:
        return Fetched(url, "", content if isinstance(content, str) else decode(body, url).text)
    tree = trafilatura.load_html(content)
    title = " ".join((tree.findtext(".//title") or "").split()) if tree is not None else ""
    text = trafilatura.extract(
        tree, url=url, output_format="markdown", include_links=True, favor_recall=True
    )
    if not text:
        raise ToolError(f"{url} has no text to read. It may need a browser to run its scripts.")
    return Fetched(url, title, text)
