"""The names under which the sources' tools, prompts and resources are listed. No I/O."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from vagus.hub.search import CALL_TOOL, SEARCH_TOOLS
from vagus.protocol.apps import PAGE_SCHEME, page_of, with_page
from vagus.protocol.arguments import ArgumentValidator
from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at
from vagus.sources.primitive import LINK_TOOL, OWN, Kind, Primitive, primitive_of
from vagus.sources.source import Listing, Source

MAX_INSTRUCTION_CHARACTERS = 8000  # of one server


class CatalogEntry(Struct, frozen=True):
    """A tool, prompt or resource with its source. A tool has a validator for its arguments."""

    primitive: Primitive
    source: Source
    validator: ArgumentValidator | None = None


class SourceEntries:
    """One source's listing, as entries."""

    def __init__(self, source: Source, listing: Listing) -> None:
        self.source = source
        self.listing = listing
        enabled, disabled = source.config.enabled_tools, source.config.disabled_tools
        self.tools = [
            CatalogEntry(
                self._primitive("tool", tool["name"], tool),
                source,
                ArgumentValidator(tool.get("inputSchema")),
            )
            for tool in listing.tools
            if (enabled is None or tool is LINK_TOOL or _matches(tool["name"], enabled))
            and not _matches(tool["name"], disabled)
        ]
        self.prompts = self._entries("prompt", "name", listing.prompts)
        self.resources = self._entries("resource", "uri", listing.resources)
        self.templates = self._entries("resource", "uriTemplate", listing.templates)
        # A server need not list the pages that its tools name.
        named = filter(None, (each.primitive.page for each in self.tools))
        listed = {each.primitive.name: each for each in self.resources}
        self.pages = {uri: self.unlisted(uri) for uri in named} | {
            uri: each for uri, each in listed.items() if uri.startswith(PAGE_SCHEME)
        }

    def unlisted(self, uri: str) -> CatalogEntry:
        """Return an entry for a resource that is not listed, but named by a template or a link."""
        return CatalogEntry(self._primitive("resource", uri, {"uri": uri}), self.source)

    def _entries(self, kind: Kind, key: str, definitions: Iterable[Json]) -> list[CatalogEntry]:
        return [
            CatalogEntry(self._primitive(kind, each[key], each), self.source)
            for each in definitions
        ]

    def _primitive(self, kind: Kind, name: str, definition: Json) -> Primitive:
        return primitive_of(self.source.config, kind, name, definition)


def instructions_for(
    groups: Iterable[SourceEntries], visible: Callable[[Primitive], bool]
) -> dict[str, str]:
    """Return the instructions of each server that offers something `visible`, by its name."""
    return {
        group.source.config.name: text[:MAX_INSTRUCTION_CHARACTERS]
        for group in groups
        if (text := group.listing.instructions)
        and any(
            visible(each.primitive)
            for each in (*group.tools, *group.prompts, *group.resources, *group.templates)
        )
    }


class CatalogIndex:
    """Every entry by its listed name. Of two that want one name, the earlier source keeps it."""

    def __init__(self, groups: Sequence[SourceEntries], servers: Collection[str]) -> None:
        self.groups = groups
        self.tools = _by_name((each for group in groups for each in group.tools), servers)
        self.prompts = _by_name((each for group in groups for each in group.prompts), servers)
        resources = [each for group in groups for each in group.resources]
        templates = [each for group in groups for each in group.templates]
        pages = [each for group in groups for each in group.pages.values()]
        self._shared_uris = _shared_uris(resources + pages)
        self.resources = _by_uri(resources, self._shared_uris)
        self.templates = _by_uri(templates, _shared_uris(templates))
        self._pages = _by_uri(pages, self._shared_uris)
        # SERVER__NAME always works, also where the list shows a shorter name.
        self.callable: dict[Kind, dict[str, CatalogEntry]] = {
            "tool": {each.primitive.id: each for each in self.tools.values()} | self.tools,
            "prompt": {each.primitive.id: each for each in self.prompts.values()} | self.prompts,
        }

    def with_listed_page(self, server: str, tool: Json) -> Json:
        """Return a server's tool, naming its page by the URI under which that is read here."""
        if self._shared_uris and (uri := page_of(tool)) and uri in self._shared_uris:
            return with_page(tool, qualified_uri(server, uri))
        return tool

    def offers(self, uri: str) -> bool:
        """Return whether any server lists a resource, or has a template that fits its URI."""
        return any(
            any(each.primitive.name == uri for each in group.resources)
            or any(_matches_template(each.primitive.name, uri) for each in group.templates)
            for group in self.groups
        )

    def resource_candidates(self, uri: str) -> list[CatalogEntry]:
        """Return an entry for each server that could serve a URI.

        The best evidence decides: a `SERVER+` prefix, then a listed resource or a tool's page, a
        matching template, the same scheme, and at last any server that has resources.
        """
        if entry := self.resources.get(uri) or self._pages.get(uri):
            return [entry]
        server, plus, own_uri = uri.partition("+")
        if plus and server.startswith(PAGE_SCHEME):
            server, own_uri = server.removeprefix(PAGE_SCHEME), PAGE_SCHEME + own_uri
        serving = [s for s in self.groups if s.pages or "resources" in s.listing.capabilities]
        if named := [group for group in serving if group.source.config.name == server]:
            return [named[0].pages.get(own_uri) or named[0].unlisted(own_uri)]

        scheme = uri.partition(":")[0] + ":"
        listing = [
            s
            for s in serving
            if uri in s.pages or any(e.primitive.name == uri for e in s.resources)
        ]
        fitting = [
            s for s in serving if any(_matches_template(e.primitive.name, uri) for e in s.templates)
        ]
        same_scheme = [
            group
            for group in serving
            if any(
                each.primitive.name.startswith(scheme) for each in group.resources + group.templates
            )
        ]
        return [group.unlisted(uri) for group in listing or fitting or same_scheme or serving]


def qualified_uri(server: str, uri: str) -> str:
    """Return the URI that names one server's resource. A page keeps its scheme, as hosts ask."""
    scheme = PAGE_SCHEME if uri.startswith(PAGE_SCHEME) else ""
    return f"{scheme}{server}+{uri.removeprefix(scheme)}"


def similar_names(name: str, entries: dict[str, CatalogEntry]) -> list[str]:
    """Return the listed names that someone who wrote `name` may have meant."""
    last = name.rpartition("__")[2]
    same = [listed for listed, entry in entries.items() if entry.primitive.name in (name, last)]
    return same or difflib.get_close_matches(name[:200], entries, n=5, cutoff=0.5)


def _matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def _by_name(entries: Iterable[CatalogEntry], servers: Collection[str]) -> dict[str, CatalogEntry]:
    """Key tools or prompts by their listed names."""
    prefixes = tuple(f"{server}__" for server in servers)
    named: dict[str, CatalogEntry] = {}
    vagus_tools = {}
    for entry in entries:
        name = entry.primitive.name
        if entry.primitive.is_own:
            vagus_tools[name] = entry
            continue
        # A server without a prefix cannot pose as another server, or as Vagus.
        taken = name in named or name in (SEARCH_TOOLS, CALL_TOOL) or name.startswith(prefixes)
        taken = taken or OWN in object_at(entry.primitive.definition, "_meta")
        prefixed = entry.source.config.prefix or taken
        named.setdefault(f"{entry.primitive.server}__{name}" if prefixed else name, entry)
    return dict(sorted((vagus_tools | named).items()))  # another tool of the same name comes first


def _shared_uris(entries: Iterable[CatalogEntry]) -> set[str]:
    """Return the URIs that several servers offer."""
    offers = {(entry.primitive.name, entry.primitive.server) for entry in entries}
    return {uri for uri, count in Counter(uri for uri, _ in offers).items() if count > 1}


def _by_uri(entries: Iterable[CatalogEntry], shared: set[str]) -> dict[str, CatalogEntry]:
    """Key resources by URI, with the server's name in those that are `shared`."""

    def listed(primitive: Primitive) -> str:
        uri = primitive.name
        return qualified_uri(primitive.server, uri) if uri in shared else uri

    return dict(sorted({listed(entry.primitive): entry for entry in entries}.items()))


def _matches_template(template: str, uri: str) -> bool:
    """Return whether the literal parts of an RFC 6570 template occur in the URI, in order."""
    first, *rest = re.split(r"\{[^{}]*\}", template)
    if not uri.startswith(first):
        return False
    position = len(first)
    for part in rest:
        found = uri.find(part, position)
        if found < 0:
            return False
        position = found + len(part)
    return True
