"""What the page of an MCP App can reach: the tools and resources of the server that it came from.

If that server is another Vagus's gateway, the page reaches only its own server behind it.
"""

from vagus.hub.catalog import NotFound
from vagus.hub.index import CatalogEntry, CatalogIndex, qualified_uri
from vagus.hub.pool import RELAY_CAPABILITY
from vagus.hub.search import CALL_TOOL, SEARCH_TOOLS
from vagus.protocol.revisions import object_at


class AppScope:
    """Turns the names that one tool's page uses into the catalog's."""

    def __init__(self, index: CatalogIndex, entry: CatalogEntry) -> None:
        """Raises NotFound if the tool has no page."""
        self.tool = entry.primitive
        self.server = self.tool.server
        if (page := self.tool.page) is None:
            raise NotFound(f"{self.tool.id} has no page to show.")
        self.page = page
        self._tools = index.callable["tool"]
        listing = next(group.listing for group in index.groups if group.source is entry.source)
        self._is_gateway = RELAY_CAPABILITY in object_at(listing.capabilities, "experimental")
        # A gateway lists a tool under the name of the server that it has it from.
        self.behind = self.tool.name.split("__")[:-1]

    def tool_name(self, name: str) -> str:
        """Return the full name of the tool that the page means."""
        direct = f"{self.server}__{name}"
        if not self._is_gateway and (direct in self._tools or not self.behind):
            return direct
        name = name.removeprefix("".join(f"{each}__" for each in self.behind))
        if "__" in name or name in (CALL_TOOL, SEARCH_TOOLS):
            raise NotFound(f'There is no tool named "{name[:200]}".')
        return "__".join([self.server, *self.behind, name])

    def resource_uri(self, uri: str) -> str:
        """Return the URI that names the resource which the page means, and no other server's."""
        if self._is_gateway and uri != self.page:
            if not self.behind:
                raise NotFound(f'There is no resource named "{uri[:200]}".')
            for server in reversed(self.behind):
                uri = qualified_uri(server, uri)
        return qualified_uri(self.server, uri)
