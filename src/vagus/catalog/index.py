"""The names under which the sources' tools, prompts and resources are listed. No I/O."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from vagus.catalog.arguments import ArgumentCheck
from vagus.catalog.generic import CALL_TOOL, SEARCH_TOOLS
from vagus.protocol.result import Json
from vagus.sources.offer import Kind, Offer, offer_of
from vagus.sources.source import Listing, Source


class Entry(Struct, frozen=True):
    offer: Offer
    source: Source
    check: ArgumentCheck | None = None


class Shelf:
    """One source's listing, as entries."""

    def __init__(self, source: Source, listing: Listing) -> None:
        self.source = source
        self.listing = listing
        on, off = source.config.enabled_tools, source.config.disabled_tools
        self.tools = [
            Entry(
                self._offer("tool", tool["name"], tool),
                source,
                ArgumentCheck(tool.get("inputSchema")),
            )
            for tool in listing.tools
            if (on is None or _matches(tool["name"], on)) and not _matches(tool["name"], off)
        ]
        self.prompts = self._entries("prompt", "name", listing.prompts)
        self.resources = self._entries("resource", "uri", listing.resources)
        self.templates = self._entries("resource", "uriTemplate", listing.templates)

    def unlisted(self, uri: str) -> Entry:
        """A resource that a template or a link names."""
        return Entry(self._offer("resource", uri, {"uri": uri}), self.source)

    def _entries(self, kind: Kind, key: str, definitions: Iterable[Json]) -> list[Entry]:
        return [Entry(self._offer(kind, each[key], each), self.source) for each in definitions]

    def _offer(self, kind: Kind, name: str, definition: Json) -> Offer:
        return offer_of(self.source.config, kind, name, definition)


class Index:
    """Every entry by its listed name. Of two that want one name, the earlier shelf keeps it."""

    def __init__(self, shelves: Sequence[Shelf], servers: Collection[str]) -> None:
        self.shelves = shelves
        self.tools = _by_name((each for shelf in shelves for each in shelf.tools), servers)
        self.prompts = _by_name((each for shelf in shelves for each in shelf.prompts), servers)
        self.resources = _by_uri([each for shelf in shelves for each in shelf.resources])
        self.templates = _by_uri([each for shelf in shelves for each in shelf.templates])
        # SERVER__NAME always works, also where the list shows a shorter name.
        self.callable: dict[Kind, dict[str, Entry]] = {
            "tool": {each.offer.id: each for each in self.tools.values()} | self.tools,
            "prompt": {each.offer.id: each for each in self.prompts.values()} | self.prompts,
        }

    def holders(self, uri: str) -> list[Entry]:
        """Who could serve a URI, on the best evidence that there is."""
        if uri in self.resources:
            return [self.resources[uri]]
        server, _, own_uri = uri.partition("+")
        serving = [shelf for shelf in self.shelves if "resources" in shelf.listing.capabilities]
        if named := [shelf for shelf in serving if shelf.source.config.name == server]:
            return [named[0].unlisted(own_uri)]

        scheme = uri.partition(":")[0] + ":"
        listing = [s for s in serving if any(e.offer.name == uri for e in s.resources)]
        fitting = [s for s in serving if any(_fits(e.offer.name, uri) for e in s.templates)]
        alike = [
            shelf
            for shelf in serving
            if any(each.offer.name.startswith(scheme) for each in shelf.resources + shelf.templates)
        ]
        return [shelf.unlisted(uri) for shelf in listing or fitting or alike or serving]


def nearest(name: str, entries: dict[str, Entry]) -> list[str]:
    """The listed names that someone who wrote `name` may have meant."""
    last = name.rpartition("__")[2]
    same = [listed for listed, entry in entries.items() if entry.offer.name in (name, last)]
    return same or difflib.get_close_matches(name[:200], entries, n=5, cutoff=0.5)


def _matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def _by_name(entries: Iterable[Entry], servers: Collection[str]) -> dict[str, Entry]:
    prefixes = tuple(f"{server}__" for server in servers)
    named: dict[str, Entry] = {}
    for entry in entries:
        own = entry.offer.name
        # A server without a prefix cannot pose as another server, or as Vagus.
        taken = own in named or own in (SEARCH_TOOLS, CALL_TOOL) or own.startswith(prefixes)
        prefixed = entry.source.config.prefix or taken
        named.setdefault(f"{entry.offer.server}__{own}" if prefixed else own, entry)
    return dict(sorted(named.items()))


def _by_uri(entries: Sequence[Entry]) -> dict[str, Entry]:
    offered = Counter(entry.offer.name for entry in entries)

    def listed(offer: Offer) -> str:
        return offer.name if offered[offer.name] == 1 else f"{offer.server}+{offer.name}"

    return dict(sorted({listed(entry.offer): entry for entry in entries}.items()))


def _fits(template: str, uri: str) -> bool:
    """Whether the literal parts of an RFC 6570 template occur in the URI, in order."""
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
