"""Pinned resources and files. Each stands once in the context, and is replaced when it changes."""

import asyncio
import os.path
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from vagus.agent.context import tokens
from vagus.agent.context.rendering import contents_text, excerpt
from vagus.agent.run_context import RunContext
from vagus.errors import ConfigError, VagusError
from vagus.events import Answer, Pinned, Unpinned
from vagus.guard.caller import Caller
from vagus.hub.hub import ApprovalRequest, CallOptions
from vagus.protocol.content import error_text
from vagus.protocol.result import Json
from vagus.sandbox.folders import home
from vagus.sources.primitive import Primitive, origin_of

MAX_PINS = 100
MAX_FILE_BYTES = 16 << 20
SUBSCRIBE_SECONDS = 5

is_uri = re.compile(r"[\w+.-]{2,}:").match  # one letter is a Windows drive


class PinnedResources:
    def __init__(self, run: RunContext, caller: Caller) -> None:
        self._run = run
        self._caller = caller
        self._fresh: set[str] = set()  # resources that are not known to have changed
        self._watched: dict[str, bool] = {}  # whether the server agreed to send updates
        self._stop_listening: Callable[[], None] | None = None

    async def _locate(self, target: str) -> str:
        """A URI as it is, and a file as its absolute path. So too `file:`, if no server has it."""
        config = self._run.config
        if is_uri(target) and not os.path.isfile(config.folder / target):  # noqa: PTH113
            local = target.startswith("file:///") and self._caller.is_local
            if not local or (await self._run.hub.index(self._caller)).holders(target):
                return target
        path = self._path(target)
        if not self._caller.is_local:
            raise ConfigError("Only the local user can pin a file. Pin a resource's URI.")
        if path.is_relative_to(home().resolve()) or path in map(Path.resolve, config.files):
            raise ConfigError(f"{target} is one of Vagus's own files, and cannot be pinned.")
        return str(path)

    def _path(self, target: str) -> Path:
        if target.startswith("file:///"):
            from urllib.request import url2pathname

            target = url2pathname(target.removeprefix("file://"))
        return (self._run.config.folder / os.path.expanduser(target)).resolve()  # noqa: PTH111

    async def add(self, target: str, caller: Caller, options: CallOptions | None = None) -> None:
        """`options` are those of the model's call. Without them, it is the user who pins it."""
        uri = target if options else await self._locate(target)
        self._update(await self._read(uri, caller, options or self._options(None)))

    def hold(self, pin: Pinned) -> None:
        """Pin what a prompt brought."""
        self._fresh.discard(pin.uri)
        self._update(pin)

    async def remove(self, target: str) -> None:
        pins = self._run.state.pins
        uri = target if target in pins else str(self._path(target))
        if uri not in pins:
            raise VagusError(f"{target} is not pinned. Pinned: {', '.join(pins) or 'nothing'}.")
        self._run.recorder.post(Unpinned(uri))
        self._fresh.discard(uri)
        if self._watched.pop(uri, False):
            await self._run.hub.catalog.unsubscribe(uri)

    def called(self, primitive: Primitive | None) -> None:
        """A call may have changed any resource that sends no updates.

        Its own server's are read again anyway, as an update may come after the call's result.
        """
        if primitive and not (primitive.read_only or primitive.is_own):
            for uri, pin in self._run.state.pins.items():
                if (
                    not self._watched.get(uri)
                    or (pin.origin or {}).get("server") == primitive.server
                ):
                    self._fresh.discard(uri)

    def begin_turn(self) -> None:
        self._fresh = {uri for uri in self._fresh if self._watched.get(uri)}

    async def refresh(self) -> None:
        stale = [pin for uri, pin in self._run.state.pins.items() if uri not in self._fresh]
        await asyncio.gather(*map(self._refresh, stale))

    def text(self, room: int) -> str:
        """All of them in so many tokens. What the small ones leave is shared among the large."""
        pins = self._run.state.pins
        shown = {}
        for done, pin in enumerate(sorted(pins.values(), key=lambda pin: len(pin.text))):
            shown[pin.uri] = excerpt(pin.text, room // (len(pins) - done), self._run.scratchpad)
            room -= tokens.count(shown[pin.uri])
        return "\n\n".join(
            f'<pinned uri="{self._label(uri)}">\n{shown[uri]}\n</pinned>' for uri in pins
        )

    async def close(self) -> None:
        if self._stop_listening:
            self._stop_listening()
            self._stop_listening = None
        for uri in [uri for uri, watched in self._watched.items() if watched]:
            with suppress(VagusError):
                await self._run.hub.catalog.unsubscribe(uri)
        self._watched.clear()

    async def _refresh(self, pin: Pinned) -> None:
        origin = pin.origin or {}
        try:
            current = await self._read(pin.uri, self._caller, self._options(origin.get("server")))
        except VagusError as error:
            if origin.get("kind") == "prompt":
                return  # a prompt brought the text, and no server serves it by itself
            self._fresh.discard(pin.uri)
            current = replace(pin, text=f"[It cannot be read now: {error}]")
        if pin.uri in self._run.state.pins:
            self._update(current)

    def _update(self, pin: Pinned) -> None:
        known = self._run.state.pins.get(pin.uri)
        if known is None and len(self._run.state.pins) >= MAX_PINS:
            raise VagusError(f"At most {MAX_PINS} resources can be pinned. Unpin one first.")
        if known is None or known.text != self._run.config.secrets.mask(pin.text):
            self._run.recorder.post(pin)

    def _options(self, server: str | None) -> CallOptions:
        """To pin is to agree to each reading. But one server's prompt cannot agree for another."""

        async def approve(question: ApprovalRequest) -> Answer | None:
            agreed = question.decision.approver == "caller" and server in (
                None,
                question.primitive.server,
            )
            return Answer(True, by="pin") if agreed else None

        return CallOptions(run=self._run.run_id, taint=self._run.taint, approve=approve)

    async def _read(self, uri: str, caller: Caller, options: CallOptions) -> Pinned:
        if not is_uri(uri):
            return Pinned(uri, _read_file(Path(uri)))
        run = self._run
        self._fresh.add(uri)  # before the read, so that an update during it is not lost
        outcome = await run.hub.read(caller, uri, options)
        if outcome.status != "ok" or outcome.primitive is None:
            raise VagusError(f"Could not read {uri}: {error_text(outcome.result)}")
        if uri not in self._watched:
            await self._watch(uri)
        text = contents_text(outcome.result.json(), run.scratchpad)
        return Pinned(uri, text, origin_of(outcome.primitive))

    async def _watch(self, uri: str) -> None:
        catalog = self._run.hub.catalog
        self._stop_listening = self._stop_listening or catalog.listen(self._heard)
        self._watched[uri] = False
        with suppress(VagusError, TimeoutError):
            async with asyncio.timeout(SUBSCRIBE_SECONDS):
                self._watched[uri] = await catalog.subscribe(uri)

    def _heard(self, method: str, params: Json) -> None:
        if method == "notifications/resources/updated":
            self._fresh.discard(params["uri"])

    def _label(self, uri: str) -> str:
        """A file under the folder goes by the path that tools take."""
        path, folder = Path(uri), self._run.config.folder.resolve()
        return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else uri


def _read_file(path: Path) -> str:
    if not path.is_file():
        raise ConfigError(f"Cannot pin {path}: there is no such file.")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"Cannot pin {path}: it is over {MAX_FILE_BYTES >> 20} MiB.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"Cannot pin {path}: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise ConfigError(f"Cannot pin {path}: it is not UTF-8 text.") from None
