"""Loads the sources' lists and resolves names, while starting as few servers as it can."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial

from vagus.config.servers import Builtin, Functions
from vagus.errors import VagusError
from vagus.hub.index import CatalogEntry, CatalogIndex, SourceEntries, qualified_uri, similar_names
from vagus.protocol.result import Json
from vagus.protocol.wire.errors import NotSent
from vagus.sources.listing import changed_lists
from vagus.sources.primitive import Kind, Primitive
from vagus.sources.source import Listener, Listing, Source

# How long `load` waits for servers that are still starting, counted from the latest to finish.
STARTUP_WAIT_SECONDS = 10
RELIST_SECONDS = 2  # unknown names make a running server list its tools at most this often

# Checks a server's tools before they are listed, and returns warnings for the user.
Review = Callable[[Sequence[Primitive]], Awaitable[list[str]]]
Visible = Callable[[Primitive], bool]


class NotFound(VagusError):
    """No tool, prompt or resource has that name. The message suggests similar names."""


class Catalog:
    """The tools, prompts and resources of a set of sources, kept up to date.

    It only reads its sources. Whoever made them closes them.
    """

    def __init__(self, sources: Iterable[Source], review: Review) -> None:
        self.sources: dict[str, Source] = {}
        self.failures: dict[str, str] = {}  # by server
        self.broken: dict[str, str] = {}  # servers whose config entries could not be used
        self.notices: list[str] = []  # such as what has changed in a server's tools
        self._index = CatalogIndex([], ())
        self._review = review
        self._groups: dict[str, SourceEntries] = {}
        self._loading: dict[str, asyncio.Task[None]] = {}
        self._relisted_at: dict[str, float] = {}
        self._listeners: list[Listener] = []
        self._stale = False
        for source in sources:
            self.add(source)

    def add(self, source: Source, *, listen: bool = True) -> None:
        """Add a source, or replace the one of the same name.

        With `listen=False`, the source's notifications must be passed to `on_notification`.
        """
        name = source.config.name
        if name in self.sources:
            self.remove(name)
        self.sources[name] = source
        if listen:
            source.listen(partial(self.on_notification, source))

    def remove(self, name: str) -> None:
        del self.sources[name]
        self.failures.pop(name, None)
        if loading := self._loading.pop(name, None):
            loading.cancel()
        self._set_group(name, None)

    def listen(self, listener: Listener) -> Callable[[], None]:
        """Register a listener for the sources' notifications, and return its remover."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def take_notices(self) -> list[str]:
        """Return the warnings for the user that have gathered, and clear them."""
        taken, self.notices = self.notices, []
        return taken

    async def load(
        self, servers: Iterable[str] | None = None, *, fresh: bool = False
    ) -> CatalogIndex:
        """Load the servers' lists concurrently, and return the index.

        If `fresh`, each server is started and asked. Otherwise a cached list will do. A server that
        fails is recorded in `failures`.
        """
        names = [name for name in self.sources if servers is None or name in servers]
        loads = {name: self._start_loading(name, fresh=fresh) for name in names}
        # One that has failed or run late before is tried again, but nobody waits for it.
        late = {task for name, task in loads.items() if fresh or name not in self.failures}
        timeout = STARTUP_WAIT_SECONDS * (2 if fresh else 1)
        while late:
            finished, late = await asyncio.wait(
                late, timeout=timeout, return_when=asyncio.FIRST_COMPLETED
            )
            if not finished and self._may_stop_waiting(loads):
                break
        for name in (name for name, task in loads.items() if task in late):
            self.failures[name] = (
                f'server "{name}" is still starting after {timeout} s. Its tools join the list '
                "when it is ready; `vagus doctor` waits for it."
            )
        return self._current_index()

    async def tool(self, name: str) -> CatalogEntry:
        """Return the tool that a model means by a name. No server with a cached list is started."""
        return await self.find("tool", name, lambda _: True, lenient=True)

    def running(self, kind: Kind, name: str) -> CatalogEntry | None:
        """Return a tool or prompt of a running server, which needs neither `find` nor `confirm`."""
        entry = None if kind == "resource" else self._current_index().callable[kind].get(name)
        if entry and not entry.primitive.is_own and entry.source.health().state == "ready":
            return entry
        return None

    async def find(self, kind: Kind, name: str, visible: Visible, *, lenient: bool) -> CatalogEntry:
        """Return the entry that has a name or URI.

        Raises NotFound, or NotSent if the server that the name points to cannot be reached. Only
        `visible` entries are suggested. If `lenient`, a name without its prefix will do where only
        one server has it.
        """
        if kind == "resource":
            return await self._find_resource(name, visible)
        entry = self._current_index().callable[kind].get(name)
        if entry and entry.primitive.is_own:  # unless a server without a prefix has that name
            known = self._groups.keys() | self.failures.keys()
            unread = [key for key in self._unprefixed() if key not in known]
            await self._wait_for(unread, fresh=False)
            entry = self._current_index().callable[kind].get(name)
        if entry:
            return entry

        for server, cause in self.broken.items():
            if name.startswith(f"{server}__"):
                raise NotSent(cause)
        named = [server for server in self.sources if name.startswith(f"{server}__")]
        likely = named or self._unprefixed()
        for fresh in (False, True):  # a cached list may be out of date
            await self._wait_for(likely, fresh=fresh)
            if entry := self._current_index().callable[kind].get(name):
                return entry
            if failed := [self.failures[server] for server in named if server in self.failures]:
                raise NotSent(failed[0])
            self._require_accounts(named)

        index = await self.load(named or None)
        listed = index.tools if kind == "tool" else index.prompts
        shown = {key: entry for key, entry in listed.items() if visible(entry.primitive)}
        similar = similar_names(name, shown)
        if lenient and len(similar) == 1 and shown[similar[0]].primitive.name == name:
            return shown[similar[0]]
        hint = f" Did you mean {' or '.join(similar)}?" if similar else ""
        raise NotFound(f'There is no {kind} named "{name[:200]}".{hint}')

    async def confirm(self, entry: CatalogEntry) -> CatalogEntry:
        """Start the entry's server, and return the entry as it is defined now, not as cached."""
        primitive = entry.primitive
        if primitive.kind == "resource" or entry.source.health().state == "ready":
            return entry
        if primitive.server in self.sources:  # a reload may have taken it away
            await asyncio.wait([self._start_loading(primitive.server, fresh=True)])
        if primitive.server in self.failures:
            raise NotSent(self.failures[primitive.server])
        if current := self._current_index().callable[primitive.kind].get(primitive.id):
            return current
        self._require_accounts([primitive.server])
        raise NotFound(f'Server "{primitive.server}" no longer offers "{primitive.name}".')

    async def subscribe(self, uri: str) -> bool:
        """Subscribe to a resource's updates. Return False if its server sends none."""
        entry = await self._find_resource(uri, lambda _: True)
        return await entry.source.subscribe(entry.primitive.name)

    async def unsubscribe(self, uri: str) -> None:
        for entry in self._current_index().resource_candidates(uri)[:1]:
            await entry.source.unsubscribe(entry.primitive.name)

    async def close(self) -> None:
        loads = list(self._loading.values())
        for task in loads:
            task.cancel()
        await asyncio.gather(*loads, return_exceptions=True)

    async def _find_resource(self, uri: str, visible: Visible) -> CatalogEntry:
        if entry := self._current_index().resources.get(uri):
            return entry
        candidates = (await self.load()).resource_candidates(uri)
        candidates = [entry for entry in candidates if visible(entry.primitive)] or candidates[:1]
        if len(candidates) == 1:
            return candidates[0]
        if not candidates:
            raise NotFound(f'No server offers the resource "{uri[:200]}".')
        choices = " or ".join(
            qualified_uri(each.primitive.server, uri[:200]) for each in candidates[:5]
        )
        raise NotFound(f'Several servers could have "{uri[:200]}". Name one: {choices}')

    def _require_accounts(self, servers: Iterable[str]) -> None:
        """Raise NotSent, with the link, if one of these servers waits for the caller's account."""
        for name in servers:
            if name in self.sources and (link := self.sources[name].health().link):
                raise NotSent(link)

    def _unprefixed(self) -> list[str]:
        return [name for name, source in self.sources.items() if not source.config.prefix]

    async def _wait_for(self, servers: list[str], *, fresh: bool) -> None:
        if fresh:
            due = time.monotonic() - RELIST_SECONDS
            servers = [name for name in servers if self._relisted_at.get(name, due) <= due]
        if loads := [
            self._start_loading(name, fresh=fresh) for name in servers if name in self.sources
        ]:
            await asyncio.wait(loads)

    def _start_loading(self, name: str, *, fresh: bool = False) -> asyncio.Task[None]:
        """Return the task that loads a source, sharing one that is already running."""
        earlier = self._loading.get(name)
        if earlier and not earlier.done() and (not fresh or earlier.get_name() == "fresh"):
            return earlier
        loading = self._load(self.sources[name], earlier, fresh=fresh)
        self._loading[name] = asyncio.create_task(loading, name="fresh" if fresh else "listing")
        return self._loading[name]

    async def _load(
        self, source: Source, earlier: asyncio.Task[None] | None, *, fresh: bool
    ) -> None:
        name = source.config.name
        if earlier and not earlier.done():
            await earlier
        try:
            listing = await source.listing(fresh=fresh)
            while name not in self._groups or self._groups[name].listing is not listing:
                group = SourceEntries(source, listing)
                self.notices += await self._review([entry.primitive for entry in group.tools])
                self._set_group(name, group)
                listing = await source.listing()  # it may have changed during the review
        except VagusError as error:
            self.failures[name] = str(error)
        else:
            self.failures.pop(name, None)
        if fresh:
            self._relisted_at[name] = time.monotonic()

    def _set_group(self, name: str, group: SourceEntries | None) -> None:
        old = self._groups.pop(name, None)
        if group:
            self._groups[name] = group
        self._stale = True
        before, after = (each.listing if each else Listing() for each in (old, group))
        for kind in changed_lists(before, after):
            self.notify(f"notifications/{kind}/list_changed", {})

    def _current_index(self) -> CatalogIndex:
        if self._stale:
            groups = [self._groups[name] for name in self.sources if name in self._groups]
            self._index = CatalogIndex(groups, self.sources)
            self._stale = False
        return self._index

    def _may_stop_waiting(self, loads: dict[str, asyncio.Task[None]]) -> bool:
        """Return whether `load` may stop waiting for the servers that are still starting.

        It may once a server that the user chose is ready. Bundled servers are always waited for, as
        they may be slow but are never stuck.
        """
        chosen = False
        for name in loads.keys() & self.sources:
            config = self.sources[name].config
            built_in = isinstance(config.endpoint, Builtin | Functions)
            if built_in and not loads[name].done():
                return False
            chosen |= name in self._groups and bool(config.origin or not built_in)
        return chosen

    def on_notification(self, source: Source, method: str, params: Json) -> None:
        """Handle a source's notification: reload a changed list, or pass it to the listeners."""
        name = source.config.name
        if self.sources.get(name) is not source:
            return
        if method.endswith("/list_changed"):
            self._start_loading(name)
        elif method == "notifications/resources/updated":
            # A subscriber may know the resource by any of its names.
            own = str(params.get("uri"))
            for uri in dict.fromkeys([own, f"{name}+{own}", qualified_uri(name, own)]):
                candidates = self._current_index().resource_candidates(uri)
                if [entry.source for entry in candidates] == [source]:
                    self.notify(method, params | {"uri": uri})
        else:
            self.notify(method, params)

    def notify(self, method: str, params: Json) -> None:
        """Send a notification to every listener."""
        for listener in list(self._listeners):
            listener(method, params)
