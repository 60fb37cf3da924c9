"""The tools of `web`. `search` is offered only when an engine is configured."""

from ipaddress import ip_network
from typing import Annotated

from mcp_types import CallToolResult
from pydantic import BaseModel, Field

from vagus.net import Network
from vagus.toolbox.framework import Server, ServerOptions, StartupError, reply
from vagus.toolbox.text import paginate
from vagus.toolbox.web import pages
from vagus.toolbox.web.search import Hit, SearchEngine, brave, searxng


class Options(ServerOptions, frozen=True, kw_only=True):
    allow_private: bool | tuple[str, ...] = False  # all, or these addresses and networks
    searxng_url: str = ""
    brave_key: str = ""
    brave_url: str = "https://api.search.brave.com"


class Page(BaseModel):
    url: str
    title: str
    text: str
    page: int
    pages: int


class Hits(BaseModel):
    results: list[Hit]


def build(options: Options) -> Server:
    server = Server("web")
    allowed = _parse_networks(options.allow_private)

    @server.reads(outside=True)
    async def fetch(
        url: Annotated[str, Field(min_length=1, max_length=8000)],
        page: Annotated[int, Field(ge=1)] = 1,
    ) -> Annotated[CallToolResult, Page]:
        """Read a web page as Markdown."""
        url = url.strip()
        found = await pages.fetch(url if "://" in url else f"https://{url}", allowed)
        text, count, footer = paginate(found.text, page, url)
        data = Page(url=found.url, title=found.title, text=text, page=page, pages=count)
        return reply(f"{found.title}\n\n{text}{footer}".lstrip(), data)

    if options.searxng_url:
        _add_search(server, searxng(options.searxng_url))
    elif options.brave_key:
        _add_search(server, brave(options.brave_url, options.brave_key))
    return server


def _add_search(server: Server, engine: SearchEngine) -> None:
    @server.reads(outside=True)
    async def search(
        query: Annotated[str, Field(min_length=1, max_length=400)],
        limit: Annotated[int, Field(ge=1, le=20)] = 5,
    ) -> Annotated[CallToolResult, Hits]:
        """Search the web. Gives each result's title, address and a few lines."""
        hits = await engine(query, limit)
        text = "\n\n".join(f"{hit.title}\n{hit.url}\n{hit.snippet}" for hit in hits)
        return reply(text or "Nothing was found. Try fewer or other words.", Hits(results=hits))


def _parse_networks(allowed: bool | tuple[str, ...]) -> list[Network]:
    if isinstance(allowed, bool):
        allowed = ("0.0.0.0/0", "::/0") if allowed else ()
    try:
        return [ip_network(text, strict=False) for text in allowed]
    except ValueError as error:
        raise StartupError(f'"allowPrivate": {error}. Write it like 10.1.0.0/16.') from None
