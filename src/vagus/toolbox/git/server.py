"""The diff and the log as resources that announce their changes, and a prompt that loads them."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from mcp.server.context import ServerRequestContext
from mcp.server.mcpserver.prompts.base import UserMessage
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ResourceUpdated
from mcp.shared.exceptions import MCPError
from mcp_types import (
    INTERNAL_ERROR,
    EmbeddedResource,
    EmptyResult,
    SubscribeRequestParams,
    TextResourceContents,
    UnsubscribeRequestParams,
)
from watchfiles import DefaultFilter, awatch

from vagus.confine.roots import BULKY_FOLDERS
from vagus.toolbox.frame import CannotStart, RootedOptions, Server
from vagus.toolbox.git.repository import GitFailed, Repository

DIFF = "git://diff"
LOG = "git://log"
_POLL_SECONDS = 2
_REQUEST = """\
Write a pull request for the changes in the diff above.

The first line is its title, in the form of Conventional Commits: `type: summary`, where \
type is feat, fix, docs, refactor, perf, test, build, ci or chore.
Then say in a short list what changed and why. Mention only what the diff and the log show. \
Only if existing users must change their code, end with a line that starts `BREAKING CHANGE:`."""


class Options(RootedOptions, frozen=True, kw_only=True):
    base: str | None = None


class _Live:
    """Serves the resources, and tells subscribers when what was served is out of date."""

    def __init__(self, repository: Repository) -> None:
        self.bus = InMemorySubscriptionBus()
        self._readers: dict[str, Callable[[], str]] = {DIFF: repository.diff, LOG: repository.log}
        self._folders = (repository.roots.folders[0], repository.git_folder())
        self._served: dict[str, set[int]] = {DIFF: set(), LOG: set()}  # since the last look
        self._older_clients: dict[str, ServerSession] = {}

    async def read(self, uri: str) -> str:
        try:
            text = await asyncio.to_thread(self._readers[uri])
        except GitFailed as error:
            raise MCPError(INTERNAL_ERROR, str(error)) from None
        self._served[uri].add(hash(text))
        return text

    @asynccontextmanager
    async def watching(self, _: object) -> AsyncIterator[None]:
        stop = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch(stop))
            try:
                yield
            finally:
                stop.set()

    async def subscribe(
        self, context: ServerRequestContext[Any], params: SubscribeRequestParams
    ) -> EmptyResult:
        if params.uri in self._readers:
            self._older_clients[params.uri] = context.session
        return EmptyResult()

    async def unsubscribe(
        self, _: ServerRequestContext[Any], params: UnsubscribeRequestParams
    ) -> EmptyResult:
        self._older_clients.pop(params.uri, None)
        return EmptyResult()

    async def _watch(self, stop: asyncio.Event) -> None:
        changes = awatch(
            *self._folders,
            watch_filter=DefaultFilter(ignore_dirs=sorted(BULKY_FOLDERS - {".git"})),
            stop_event=stop,
            rust_timeout=500,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        begun = False  # the first look catches what changed before watching began
        with suppress(OSError):  # the system's limit on watched folders
            async for changed in changes:
                if changed or not begun:
                    await self._look()
                begun = True
        while not stop.is_set():
            await self._look()
            await asyncio.sleep(_POLL_SECONDS)

    async def _look(self) -> None:
        for uri in self._readers:
            with suppress(MCPError):  # Git is in the middle of something
                await self._announce_if_changed(uri)

    async def _announce_if_changed(self, uri: str) -> None:
        unread = not self._served[uri]
        now = {hash(await self.read(uri))}
        served, self._served[uri] = self._served[uri], now
        if unread or served != now:
            await self.bus.publish(ResourceUpdated(uri=uri))
            if session := self._older_clients.get(uri):
                await session.send_resource_updated(uri)


def build(options: Options) -> Server:
    try:
        live = _Live(Repository(options.open_roots(), options.base))
    except GitFailed as error:
        raise CannotStart(str(error)) from None
    server = Server("git", subscriptions=live.bus, lifespan=live.watching)
    # The SDK's high-level server has no subscriptions for clients of the handshake era.
    add_handler = server._lowlevel_server.add_request_handler
    add_handler("resources/subscribe", SubscribeRequestParams, live.subscribe)
    add_handler("resources/unsubscribe", UnsubscribeRequestParams, live.unsubscribe)

    @server.resource(DIFF, mime_type="text/x-diff")
    async def diff() -> str:
        """All that this branch changes, committed or not."""
        return await live.read(DIFF)

    @server.resource(LOG, mime_type="text/plain")
    async def log() -> str:
        """This branch's commits."""
        return await live.read(LOG)

    @server.prompt()
    async def generate_pr() -> list[UserMessage]:
        """Write a pull request for this branch, with a Conventional Commits title."""
        loaded = [TextResourceContents(uri=uri, text=await live.read(uri)) for uri in (LOG, DIFF)]
        messages = [
            UserMessage(EmbeddedResource(type="resource", resource=each)) for each in loaded
        ]
        return [*messages, UserMessage(_REQUEST)]

    return server
