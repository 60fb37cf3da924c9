"""Routes what an MCP App asks for to its own server.

A page knows its server's tools and resources by their own names, and its host passes those on
without saying which page asked.
"""

from vagus.hub.hooks import Outcome
from vagus.hub.hub import Hub
from vagus.hub.index import CatalogEntry, qualified_uri
from vagus.protocol.apps import PAGE_SCHEME, UI_EXTENSION, belongs_to_app, is_for
from vagus.protocol.result import Result
from vagus.protocol.revisions import object_at
from vagus.server.mcp.request import McpRequest

MAX_CLIENTS = 10_000  # of which the opened apps are remembered


def shows_apps(request: McpRequest) -> bool:
    """Return whether a client has declared that it shows MCP Apps."""
    return UI_EXTENSION in object_at(request.capabilities, "extensions")


class AppRouter:
    """Remembers whose apps each client has opened, and resolves the names that pages use."""

    def __init__(self) -> None:
        self._opened: dict[tuple[str, str | None], set[str]] = {}

    async def resolve(self, hub: Hub, request: McpRequest) -> None:
        """Give a request its subject's full name, if exactly one app can have meant it."""
        if request.method == "tools/call":
            name = request.text("name")
            if name in (await hub.catalog.load(())).callable["tool"]:
                return
            index = await hub.index(request.caller)
            fitting = [
                entry
                for group in index.groups
                if any(belongs_to_app(each.primitive.definition) for each in group.tools)
                for entry in group.tools
                if entry.primitive.name == name and is_for(entry.primitive.definition, "app")
            ]
            if name not in index.callable["tool"] and (meant := self._meant(hub, request, fitting)):
                request.params["name"] = meant.primitive.id
        elif request.method == "resources/read":
            uri = request.text("uri")
            fitting = (await hub.catalog.load(())).resource_candidates(uri)
            if len(fitting) > 1 and (meant := self._meant(hub, request, fitting)):
                request.params["uri"] = qualified_uri(meant.primitive.server, uri)

    def observe(self, request: McpRequest, session: str | None, outcome: Outcome) -> None:
        """Note a call that has made its client open a page."""
        if outcome.primitive and outcome.primitive.page:
            client = (request.caller.name, session)
            self._opened[client] = self._opened.pop(client, set()) | {outcome.primitive.server}
            if len(self._opened) > MAX_CLIENTS:
                del self._opened[next(iter(self._opened))]

    def _meant(
        self, hub: Hub, request: McpRequest, fitting: list[CatalogEntry]
    ) -> CatalogEntry | None:
        """Choose by the apps that the client has opened. Never guess between two of them."""
        opened = self._opened.get((request.caller.name, request.owner), ())
        fitting = [each for each in fitting if each.primitive.server in opened] or [
            each for each in fitting if hub.guard.is_visible(request.caller, each.primitive)
        ]
        return fitting[0] if len(fitting) == 1 else None


def under_asked_uri(uri: str, outcome: Outcome, result: Result) -> Result:
    """Name a page in its contents as the client did, as a host looks for it by that URI."""
    own = outcome.primitive.name if outcome.primitive else uri
    if own == uri or not uri.startswith(PAGE_SCHEME):
        return result
    read = result.json()
    for each in read["contents"] if isinstance(read.get("contents"), list) else ():
        if object_at(each).get("uri") == own:
            each["uri"] = uri
    return Result.of(read)
