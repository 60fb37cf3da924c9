"""The `git` server: the diff and the log as resources, and a prompt that loads them."""

import asyncio
import os
import subprocess
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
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

from vagus.sandbox.roots import BULKY_FOLDERS, PathRefused, Roots
from vagus.toolbox.framework import CannotStart, RootedOptions, Server

MAX_CHARACTERS = 100_000
MAX_FILES = 200
MAX_COMMITS = 50
_MAX_SECONDS = 30
_USUAL_BASES = ("main", "master", "origin/HEAD", "origin/main", "origin/master")
# A repository's config could otherwise name programs for these commands to run.
_GIT = ("git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false")
_DIFF = ("-c", "core.quotePath=false", "diff", "--no-ext-diff", "--no-textconv", "--no-color")


DIFF = "git://diff"
LOG = "git://log"
_POLL_SECONDS = 2
_REQUEST = """\
Write a pull request for the changes in the diff above.

The first line is its title, in the form of Conventional Commits: `type: summary`, where \
type is feat, fix, docs, refactor, perf, test, build, ci or chore.
Then say in a short list what changed and why. Mention only what the diff and the log show. \
Only if existing users must change their code, end with a line that starts `BREAKING CHANGE:`."""


class GitFailed(Exception):
    """The message is Git's own, or says what is missing."""


@dataclass(frozen=True)
class Repository:
    roots: Roots
    base: str | None  # the branch that the work is to be merged into

    def diff(self) -> str:
        """From where this branch left its base to the files as they are now, new ones included."""
        start = self._fork_point() or self._git("hash-object", "-t", "tree", "--stdin").strip()
        changed = self._shown(
            *_DIFF, "--name-only", "--no-renames", "--relative", "-z", start, "--"
        )
        new = self._shown("ls-files", "--others", "--exclude-standard", "-z")
        text = self._git(*_DIFF, "--relative", start, "--", *changed[:MAX_FILES]) if changed else ""
        for name in new[:MAX_FILES]:
            if len(text) <= MAX_CHARACTERS:
                file = "./-" if name == "-" else name
                text += self._git(*_DIFF, "--no-index", "--", os.devnull, file, fine=(0, 1))
        if len(text) > MAX_CHARACTERS or max(len(changed), len(new)) > MAX_FILES:
            count = len(changed) + len(new)
            return f"{text[:MAX_CHARACTERS]}\n[The diff is cut here. It has {count} files in all.]"
        return text or "There are no changes."

    def log(self) -> str:
        """This branch's own commits or, if it has none, the latest."""
        if (start := self._fork_point()) is None:
            return "There are no commits yet."
        log = (
            "log",
            f"-{MAX_COMMITS}",
            "--no-show-signature",
            "--format=%h %as %an: %s%n%w(0,2,2)%b",
        )
        if own := self._git(*log, f"{start}..HEAD", "--", "."):
            return own[:MAX_CHARACTERS].strip()
        latest = self._git(*log, "--", ".")[:MAX_CHARACTERS].strip()
        return f"This branch has no commits of its own. Earlier commits:\n{latest}"

    def git_folder(self) -> Path:
        return Path(self._git("rev-parse", "--absolute-git-dir").rstrip("\n"))

    def _fork_point(self) -> str | None:
        for base in [self.base] if self.base else [*_USUAL_BASES, "HEAD"]:
            if found := self._git("merge-base", "--", base, "HEAD", fine=(0, 1, 128)):
                return found.strip()
        if self.base:
            raise GitFailed(f'This branch shares no commit with "{self.base}". Correct "base".')
        return None

    def _shown(self, *command: str) -> list[str]:
        return [name for name in self._git(*command).split("\0") if name and self._may_show(name)]

    def _may_show(self, name: str) -> bool:
        try:
            self.roots.check(self.roots.folders[0] / name)
        except PathRefused:
            return False
        return True

    def _git(self, *arguments: str, fine: tuple[int, ...] = (0,)) -> str:
        try:
            ended = subprocess.run(
                [*_GIT, *arguments],
                cwd=self.roots.folders[0],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_MAX_SECONDS,
            )
        except FileNotFoundError:
            raise GitFailed('The command "git" was not found. Install Git.') from None
        except subprocess.TimeoutExpired:
            raise GitFailed(f"Git did not answer in {_MAX_SECONDS} seconds.") from None
        if ended.returncode not in fine:
            raise GitFailed(f"{self.roots.folders[0]}: {ended.stderr.strip()}")
        return ended.stdout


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
