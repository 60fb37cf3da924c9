"""Keeps the index in step with its sources, and finds an entry while starting as few as it can."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial

from vagus.config.servers import Builtin, Functions
from vagus.errors import VagusError
from vagus.hub.index import CatalogEntry, CatalogIndex, SourceEntries, nearest
from vagus.protocol.result import Json
from vagus.protocol.wire.errors import NotSent
from vagus.sources.listing import changed_lists
from vagus.sources.primitive import Kind, Primitive
from vagus.sources.source import Listener, Listing, Source

# How long servers that are starting may hold up those that are ready, from when the last one came.
PATIENCE_SECONDS = 10
RELIST_SECONDS = 2  # unknown names make a running server list its tools at most this often

# Sees a server's tools before anyone else does, and returns what the user should be told.
Review = Callable[[Sequence[Primitive]], Awaitable[list[str]]]
Visible = Callable[[Primitive], bool]


class NotFound(VagusError):
    """Nothing has that name. The message gives the names that may have been meant."""


class Catalog:
    """It reads its sources. Closing them is left to whoever made them."""

    def __init__(self, sources: Iterable[Source], review: Review) -> None:
        self.sources: dict[str, Source] = {}
        self.failures: dict[str, str] = {}  # by server
        self.broken: dict[str, str] = {}  # servers whose config entries could not be used
        self.notices: list[str] = []  # such as what has changed in a server's tools
        self._index = CatalogIndex([], ())
        self._review = review
        self._groups: dict[str, SourceEntries] = {}
        self._loading: dict[str, asyncio.Task[None]] = {}
        self._relisted: dict[str, float] = {}
        self._listeners: list[Listener] = []
        self._stale = False
        for source in sources:
            self.add(source)

    def add(self, source: Source, *, listen: bool = True) -> None:
        """Add a source, or replace the one of the same name. Unless `listen`, call `heard`."""
        name = source.config.name
        if name in self.sources:
            self.remove(name)
        self.sources[name] = source
        if listen:
            source.listen(partial(self.heard, source))

    def remove(self, name: str) -> None:
        del self.sources[name]
        self.failures.pop(name, None)
        if loading := self._loading.pop(name, None):
            loading.cancel()
        self._set_group(name, None)

    def listen(self, listener: Listener) -> Callable[[], None]:
        """Hear of list changes, resource updates and logs. Returns the way to stop."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def take_notices(self) -> list[str]:
        taken, self.notices = self.notices, []
        return taken

    async def load(
        self, servers: Iterable[str] | None = None, *, fresh: bool = False
    ) -> CatalogIndex:
        """Bring the index up to date, side by side. A server that fails goes to `failures`.

        If `fresh`, each server is started and asked. Otherwise a remembered list will do.
        """
        names = [name for name in self.sources if servers is None or name in servers]
        loads = {name: self._begin(name, fresh=fresh) for name in names}
        # One that has failed or run late before is tried again, but nobody waits for it.
        late = {task for name, task in loads.items() if fresh or name not in self.failures}
        patience = PATIENCE_SECONDS * (2 if fresh else 1)
        while late:
            came, late = await asyncio.wait(
                late, timeout=patience, return_when=asyncio.FIRST_COMPLETED
            )
            if not came and self._can_go_on(loads):
                break
        for name in (name for name, task in loads.items() if task in late):
            self.failures[name] = (
                f'server "{name}" is still starting after {patience} s. Its tools join the list '
                "when it is ready; `vagus doctor` waits for it."
            )
        return self._current()

    async def tool(self, name: str) -> CatalogEntry:
        """The tool that a model means by a name. This starts nothing that has a remembered list."""
        return await self.find("tool", name, lambda _: True, lenient=True)

    async def find(self, kind: Kind, name: str, visible: Visible, *, lenient: bool) -> CatalogEntry:
        """Raise NotFound, or NotSent if the server that the name points to cannot be reached.

        If `lenient`, a name without its prefix will do where only one server has it.
        """
        if kind == "resource":
            return await self._resource(name, visible)
        entry = self._current().callable[kind].get(name)
        if entry and entry.primitive.is_own:  # unless a server without a prefix has that name
            known = self._groups.keys() | self.failures.keys()
            unread = [key for key in self._unprefixed() if key not in known]
            await self._wait_for(unread, fresh=False)
            entry = self._current().callable[kind].get(name)
        if entry:
            return entry

        for server, cause in self.broken.items():
            if name.startswith(f"{server}__"):
                raise NotSent(cause)
        named = [server for server in self.sources if name.startswith(f"{server}__")]
        likely = named or self._unprefixed()
        for fresh in (False, True):  # a remembered list may be out of date
            await self._wait_for(likely, fresh=fresh)
            if entry := self._current().callable[kind].get(name):
                return entry
            if failed := [self.failures[server] for server in named if server in self.failures]:
                raise NotSent(failed[0])

        index = await self.load(named or None)
        listed = index.tools if kind == "tool" else index.prompts
        shown = {key: entry for key, entry in listed.items() if visible(entry.primitive)}
        near = nearest(name, shown)
        if lenient and len(near) == 1 and shown[near[0]].primitive.name == name:
            return shown[near[0]]
        hint = f" Did you mean {' or '.join(near)}?" if near else ""
        raise NotFound(f'There is no {kind} named "{name[:200]}".{hint}')

    async def confirm(self, entry: CatalogEntry) -> CatalogEntry:
        """The entry as its server defines it now, not as it was remembered. This starts it."""
        primitive = entry.primitive
        if primitive.kind == "resource" or entry.source.health().state == "ready":
            return entry
        if primitive.server in self.sources:  # a reload may have taken it away
            await asyncio.wait([self._begin(primitive.server, fresh=True)])
        if primitive.server in self.failures:
            raise NotSent(self.failures[primitive.server])
        if current := self._current().callable[primitive.kind].get(primitive.id):
            return current
        raise NotFound(f'Server "{primitive.server}" no longer offers "{primitive.name}".')

    async def subscribe(self, uri: str) -> bool:
        """Ask for a resource's updates. False if its server sends none."""
        entry = await self._resource(uri, lambda _: True)
        return await entry.source.subscribe(entry.primitive.name)

    async def unsubscribe(self, uri: str) -> None:
        for entry in self._current().holders(uri)[:1]:
            await entry.source.unsubscribe(entry.primitive.name)

    async def close(self) -> None:
        loads = list(self._loading.values())
        for task in loads:
            task.cancel()
        await asyncio.gather(*loads, return_exceptions=True)

    async def _resource(self, uri: str, visible: Visible) -> CatalogEntry:
        if entry := self._current().resources.get(uri):
            return entry
        holders = (await self.load()).holders(uri)
        holders = [entry for entry in holders if visible(entry.primitive)] or holders[:1]
        if len(holders) == 1:
            return holders[0]
        if not holders:
            raise NotFound(f'No server offers the resource "{uri[:200]}".')
        choices = " or ".join(f"{entry.primitive.server}+{uri[:200]}" for entry in holders[:5])
        raise NotFound(f'Several servers could have "{uri[:200]}". Name one: {choices}')

    def _unprefixed(self) -> list[str]:
        return [name for name, source in self.sources.items() if not source.config.prefix]

    async def _wait_for(self, servers: list[str], *, fresh: bool) -> None:
        if fresh:
            due = time.monotonic() - RELIST_SECONDS
            servers = [name for name in servers if self._relisted.get(name, due) <= due]
        if loads := [self._begin(name, fresh=fresh) for name in servers if name in self.sources]:
            await asyncio.wait(loads)

    def _begin(self, name: str, *, fresh: bool = False) -> asyncio.Task[None]:
        """The task that loads a source. Whoever asks while it runs shares it."""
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
            self._relisted[name] = time.monotonic()

    def _set_group(self, name: str, group: SourceEntries | None) -> None:
        old = self._groups.pop(name, None)
        if group:
            self._groups[name] = group
        self._stale = True
        before, after = (each.listing if each else Listing() for each in (old, group))
        for kind in changed_lists(before, after):
            self.tell(f"notifications/{kind}/list_changed", {})

    def _current(self) -> CatalogIndex:
        if self._stale:
            groups = [self._groups[name] for name in self.sources if name in self._groups]
            self._index = CatalogIndex(groups, self.sources)
            self._stale = False
        return self._index

    def _can_go_on(self, loads: dict[str, asyncio.Task[None]]) -> bool:
        """Whether a server that the user chose is ready. A bundled one may be slow, never stuck."""
        chosen = False
        for name in loads.keys() & self.sources:
            config = self.sources[name].config
            ours = isinstance(config.endpoint, Builtin | Functions)
            if ours and not loads[name].done():
                return False
            chosen |= name in self._groups and bool(config.origin or not ours)
        return chosen

    def heard(self, source: Source, method: str, params: Json) -> None:
        name = source.config.name
        if self.sources.get(name) is not source:
            return
        if method.endswith("/list_changed"):
            self._begin(name)
        elif method == "notifications/resources/updated":
            # A subscriber may know the resource by either of its names.
            for uri in (params.get("uri"), f"{name}+{params.get('uri')}"):
                if [entry.source for entry in self._current().holders(str(uri))] == [source]:
                    self.tell(method, params | {"uri": uri})
        else:
            self.tell(method, params)

    def tell(self, method: str, params: Json) -> None:
        for listener in list(self._listeners):
            listener(method, params)
