"""What a caller sees: the catalog, less what the guard would always deny them."""

from collections.abc import Iterable

from vagus.guard.caller import Caller
from vagus.guard.guard import Guard
from vagus.hub.catalog import Catalog
from vagus.hub.index import CatalogEntry, CatalogIndex
from vagus.hub.search import ToolSearch
from vagus.protocol.apps import is_for
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import object_at
from vagus.protocol.wire.errors import INVALID_PARAMS, METHOD_NOT_FOUND, RpcError
from vagus.sources.functions import OwnTools
from vagus.sources.primitive import OWN


class FilteredCatalog:
    """Lists and searches the catalog for one caller at a time."""

    def __init__(self, catalog: Catalog, guard: Guard, search: ToolSearch) -> None:
        self.catalog = catalog
        self.guard = guard
        self.tool_search = search
        self._checked_index: CatalogIndex | None = None
        self._rule_warnings: list[str] = []  # the warnings that the checked index gave

    async def tools(self, caller: Caller) -> list[Json]:
        """List the caller's tools. A model is not shown those that are only for an MCP App."""
        index = await self.index(caller)
        return [
            index.with_listed_page(index.tools[tool["name"]].primitive.server, tool)
            for tool in self._visible_definitions(caller, index.tools, "name")
            if caller.route != "agent" or is_for(tool, "model")
        ]

    async def prompts(self, caller: Caller) -> list[Json]:
        return self._visible_definitions(caller, (await self.index(caller)).prompts, "name")

    async def resources(self, caller: Caller) -> list[Json]:
        return self._visible_definitions(caller, (await self.index(caller)).resources, "uri")

    async def templates(self, caller: Caller) -> list[Json]:
        return self._visible_definitions(
            caller, (await self.index(caller)).templates, "uriTemplate"
        )

    async def search(self, caller: Caller, query: str, limit: int) -> list[Json]:
        """Return the definitions of the caller's tools that best match a query."""
        tools = {
            tool["name"]: tool
            for tool in await self.tools(caller)
            if is_for(tool, "model") and not is_hidden(tool)
        }
        ranked = await self.tool_search.rank(query, list(tools.values()))
        return [tools[name] for name in ranked[:limit]]

    async def complete(self, caller: Caller, params: Json) -> Result:
        """Relay `completion/complete` for a prompt or template that the caller may see."""
        index, ref = await self.index(caller), object_at(params, "ref")
        key = "name" if ref.get("type") == "ref/prompt" else "uri"
        entries = index.callable["prompt"] if key == "name" else index.resources | index.templates
        entry = entries.get(str(ref.get(key)))
        if entry is None or not self.guard.is_visible(caller, entry.primitive):
            raise RpcError(INVALID_PARAMS, f'Nothing named "{str(ref.get(key))[:200]}" is offered.')
        upstream_params = params | {"ref": ref | {key: entry.primitive.name}}
        try:
            return await entry.source.request(
                "completion/complete",
                upstream_params,
                RequestContext(owner=caller.name),
                repeatable=True,
            )
        except RpcError as error:
            if error.code != METHOD_NOT_FOUND:
                raise
            return Result.of({"completion": {"values": []}})

    async def index(self, caller: Caller, *, fresh: bool = False) -> CatalogIndex:
        """Load the servers in the caller's profiles, and return the index, which is unfiltered."""
        await self.guard.refresh()
        sources = self.catalog.sources
        own = {name for name, source in sources.items() if isinstance(source, OwnTools)}
        index = await self.catalog.load(servers_in_profiles(caller, sources) | own, fresh=fresh)
        if index is not self._checked_index:
            self._checked_index = index
            warnings = self.guard.unmatched_rule_warnings(
                [entry.primitive for entry in index.tools.values()]
            )
            self.catalog.notices += [line for line in warnings if line not in self._rule_warnings]
            self._rule_warnings = warnings
        return index

    def unavailable(self, caller: Caller) -> list[str]:
        """Return the names of the caller's servers that failed or are still starting."""
        return sorted(servers_in_profiles(caller, self.catalog.failures | self.catalog.broken))

    def problems(self) -> dict[str, str]:
        """Return the failures and warnings of the last listing or search.

        A server's failure is keyed by the server's name, and any other message by its own text.
        """
        others = [*self.catalog.take_notices(), self.tool_search.notice]
        return self.catalog.failures | {message: message for message in others if message}

    def _visible_definitions(
        self, caller: Caller, entries: dict[str, CatalogEntry], key: str
    ) -> list[Json]:
        return [
            self.guard.escaped_definition(entry.primitive) | {key: name}
            for name, entry in entries.items()
            if self.guard.is_visible(caller, entry.primitive)
        ]


def servers_in_profiles(caller: Caller, servers: Iterable[str]) -> set[str]:
    """Return those of the servers that all of the caller's profiles allow."""
    bounds = (profile.servers for profile in caller.profiles if profile.servers is not None)
    return set(servers).intersection(*bounds)


def is_hidden(tool: Json) -> bool:
    """Return whether a tool is for the host to call, and is left out of tool lists."""
    meta = tool.get("_meta")
    return isinstance(meta, dict) and meta.get("vagus/hidden") is True


def own_tool_names(tools: Iterable[Json]) -> set[str]:
    """Return the names of Vagus's own tools among those that a caller sees."""
    return {tool["name"] for tool in tools if is_hidden(tool) and OWN in tool["_meta"]}
