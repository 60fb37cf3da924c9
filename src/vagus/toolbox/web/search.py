"""Web search through SearXNG or Brave."""

import html
from collections.abc import Awaitable, Callable

import msgspec
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

from vagus.toolbox.fonts import has_chinese
from vagus.toolbox.services import Service


class Hit(BaseModel):
    title: str
    url: str
    snippet: str


# Takes a query and the most results to return.
SearchEngine = Callable[[str, int], Awaitable[list[Hit]]]


class _Result(msgspec.Struct):
    url: str | None = None
    title: str = ""
    content: str | None = None  # SearXNG's name for the snippet
    description: str = ""  # and Brave's


class _Results(msgspec.Struct):
    results: list[_Result] = []

    def hits(self, limit: int) -> list[Hit]:
        return [
            Hit(
                title=each.title,
                url=each.url,
                snippet=each.content or html.unescape(each.description),
            )
            for each in self.results
            if each.url
        ][:limit]


class _Searxng(_Results):
    unresponsive_engines: list[list[str]] = []  # each with its reason


class _Brave(msgspec.Struct):
    web: _Results | None = None


def searxng(url: str) -> SearchEngine:
    """Return a search function for the SearXNG instance at `url`."""
    advice = {403: 'the user must add "json" to search.formats in its settings.yml.'}
    service = Service("SearXNG", url.rstrip("/").removesuffix("/search"), advice=advice)

    async def search(query: str, limit: int) -> list[Hit]:
        found = await service.get("/search", {"q": query, "format": "json"}, _Searxng)
        if not found.results and found.unresponsive_engines:  # which it answers with status 200
            failures = "; ".join(map(": ".join, found.unresponsive_engines))
            raise ToolError(f"SearXNG found nothing, and these engines failed: {failures}.")
        return found.hits(limit)

    return search


def brave(url: str, key: str) -> SearchEngine:
    """Return a search function for the Brave Search API."""
    service = Service("Brave Search", url, headers={"X-Subscription-Token": key})

    async def search(query: str, limit: int) -> list[Hit]:
        params = {"q": query, "count": str(limit), "text_decorations": "false"}
        if has_chinese(query):  # it looks for English pages unless told otherwise
            params["search_lang"] = "zh-hans"
        found = await service.get("/res/v1/web/search", params, _Brave)
        return found.web.hits(limit) if found.web else []

    return search
