"""The `git` server: the diff and the log as resources, and a prompt that loads them."""

import asyncio
import os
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

from vagus.sandbox.git import Git, GitError
from vagus.sandbox.roots import BULKY_FOLDERS, PathRefused, Roots
from vagus.toolbox.framework import RootedOptions, Server, StartupError

MAX_CHARACTERS = 100_000
MAX_FILES = 200
MAX_COMMITS = 50
_USUAL_BASES = ("main", "master", "origin/HEAD", "origin/main", "origin/master")
_DIFF_COMMAND = (
    "-c",
    "core.quotePath=false",
    "diff",
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
    "--ignore-submodules=dirty",
)

DIFF_URI = "git://diff"
LOG_URI = "git://log"
_POLL_SECONDS = 2
_PULL_REQUEST_PROMPT = """\
Write a pull request for the changes in the diff above.

The first line is its title, in the form of Conventional Commits: `type: summary`, where \
type is feat, fix, docs, refactor, perf, test, build, ci or chore.
Then say in a short list what changed and why. Mention only what the diff and the log show. \
Only if existing users must change their code, end with a line that starts `BREAKING CHANGE:`."""


class Options(RootedOptions, frozen=True, kw_only=True):
    base: str | None = None


def build(options: Options) -> Server:
    try:
        live = _LiveResources(Repository(options.open_roots(), options.base))
    except GitError as error:
        raise StartupError(str(error)) from None
    server = Server("git", subscriptions=live.bus, lifespan=live.watching)
    # The SDK's high-level server has no subscriptions for clients that use `initialize`.
    add_handler = server._lowlevel_server.add_request_handler
    add_handler("resources/subscribe", SubscribeRequestParams, live.subscribe)
    add_handler("resources/unsubscribe", UnsubscribeRequestParams, live.unsubscribe)

    @server.resource(DIFF_URI, mime_type="text/x-diff")
    async def diff() -> str:
        """All that this branch changes, committed or not."""
        return await live.read(DIFF_URI)

    @server.resource(LOG_URI, mime_type="text/plain")
    async def log() -> str:
        """This branch's commits."""
        return await live.read(LOG_URI)

    @server.prompt()
    async def generate_pr() -> list[UserMessage]:
        """Write a pull request for this branch, with a Conventional Commits title."""
        loaded = [
            TextResourceContents(uri=uri, text=await live.read(uri)) for uri in (LOG_URI, DIFF_URI)
        ]
        messages = [
            UserMessage(EmbeddedResource(type="resource", resource=each)) for each in loaded
        ]
        return [*messages, UserMessage(_PULL_REQUEST_PROMPT)]

    return server


@dataclass(frozen=True)
class Repository:
    """Read-only access to the Git repository at the first root."""

    roots: Roots
    base: str | None  # the branch that the work is to be merged into

    def diff(self) -> str:
        """Return the diff from the merge base to the working tree, including untracked files."""
        start = self._fork_point() or self._git("hash-object", "-t", "tree", "--stdin").strip()
        changed = self._visible_paths(
            *_DIFF_COMMAND, "--name-only", "--no-renames", "--relative", "-z", start, "--"
        )
        new = self._visible_paths("ls-files", "--others", "--exclude-standard", "-z")
        text = (
            self._git(*_DIFF_COMMAND, "--relative", start, "--", *changed[:MAX_FILES])
            if changed
            else ""
        )
        for name in new[:MAX_FILES]:
            if len(text) <= MAX_CHARACTERS:
                file = "./-" if name == "-" else name
                text += self._git(
                    *_DIFF_COMMAND, "--no-index", "--", os.devnull, file, ok_codes=(0, 1)
                )
        if len(text) > MAX_CHARACTERS or max(len(changed), len(new)) > MAX_FILES:
            count = len(changed) + len(new)
            return f"{text[:MAX_CHARACTERS]}\n[The diff is cut here. It has {count} files in all.]"
        return text or "There are no changes."

    def log(self) -> str:
        """Return this branch's own commits or, if it has none, the latest ones."""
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
            if found := self._git("merge-base", "--", base, "HEAD", ok_codes=(0, 1, 128)):
                return found.strip()
        if self.base:
            raise GitError(f'This branch shares no commit with "{self.base}". Correct "base".')
        return None

    def _visible_paths(self, *command: str) -> list[str]:
        """Run a command that lists paths, and keep those that the roots allow to be read."""
        return [name for name in self._git(*command).split("\0") if name and self._is_visible(name)]

    def _is_visible(self, name: str) -> bool:
        try:
            self.roots.check(self.roots.folders[0] / name)
        except PathRefused:
            return False
        return True

    def _git(self, *arguments: str, ok_codes: tuple[int, ...] = (0,)) -> str:
        output = Git(self.roots.folders[0]).run(*arguments, ok_codes=ok_codes)
        return output.decode(errors="replace").replace("\r\n", "\n")


class _LiveResources:
    """Serves the resources, and tells subscribers when what was served is out of date."""

    def __init__(self, repository: Repository) -> None:
        self.bus = InMemorySubscriptionBus()
        self._readers: dict[str, Callable[[], str]] = {
            DIFF_URI: repository.diff,
            LOG_URI: repository.log,
        }
        self._folders = (repository.roots.folders[0], repository.git_folder())
        # The hash of each text that was served since the last check.
        self._served_hashes: dict[str, set[int]] = {DIFF_URI: set(), LOG_URI: set()}
        self._session_subscribers: dict[str, ServerSession] = {}

    async def read(self, uri: str) -> str:
        try:
            text = await asyncio.to_thread(self._readers[uri])
        except GitError as error:
            raise MCPError(INTERNAL_ERROR, str(error)) from None
        self._served_hashes[uri].add(hash(text))
        return text

    @asynccontextmanager
    async def watching(self, _: object) -> AsyncIterator[None]:
        """Watch the repository for changes, as the server's lifespan."""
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
            self._session_subscribers[params.uri] = context.session
        return EmptyResult()

    async def unsubscribe(
        self, _: ServerRequestContext[Any], params: UnsubscribeRequestParams
    ) -> EmptyResult:
        self._session_subscribers.pop(params.uri, None)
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
        started = False  # the first check catches what changed before watching began
        with suppress(OSError):  # past the system's limit on watched folders, poll instead
            async for changed in changes:
                if changed or not started:
                    await self._check_for_changes()
                started = True
        while not stop.is_set():
            await self._check_for_changes()
            await asyncio.sleep(_POLL_SECONDS)

    async def _check_for_changes(self) -> None:
        for uri in self._readers:
            with suppress(MCPError):  # Git is in the middle of something
                await self._notify_if_changed(uri)

    async def _notify_if_changed(self, uri: str) -> None:
        unread = not self._served_hashes[uri]
        current = {hash(await self.read(uri))}
        served, self._served_hashes[uri] = self._served_hashes[uri], current
        if unread or served != current:
            await self.bus.publish(ResourceUpdated(uri=uri))
            if session := self._session_subscribers.get(uri):
                await session.send_resource_updated(uri)
