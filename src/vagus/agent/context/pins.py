"""Pinned resources and files. Each is in the context once, and is replaced when it changes."""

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
    """A run's pins: adds and removes them, and keeps their text up to date."""

    def __init__(self, run: RunContext, caller: Caller) -> None:
        self._run = run
        self._caller = caller
        self._fresh: set[str] = set()  # resources that are not known to have changed
        self._subscribed: dict[str, bool] = {}  # whether the server agreed to send updates
        self._stop_listening: Callable[[], None] | None = None

    async def _resolve(self, target: str) -> str:
        """Resolve what the user wants to pin to a resource's URI or a file's absolute path.

        A `file:` URI that no server offers is taken as a local file.
        """
        config = self._run.config
        if is_uri(target) and not os.path.isfile(config.folder / target):
            local = target.startswith("file:///") and self._caller.is_local
            if not local or (await self._run.hub.index(self._caller)).offers(target):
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
        return (self._run.config.folder / os.path.expanduser(target)).resolve()

    async def add(self, target: str, caller: Caller, options: CallOptions | None = None) -> None:
        """Read a resource or file, and pin it.

        `options` are those of the model's call. Without them, the user is the one who pins it.
        """
        uri = target if options else await self._resolve(target)
        self._update(await self._read(uri, caller, options or self._read_options(None)))

    def add_from_prompt(self, pin: Pinned) -> None:
        """Pin a resource that an MCP prompt embeds or links."""
        self._fresh.discard(pin.uri)
        self._update(pin)

    async def remove(self, target: str) -> None:
        pins = self._run.state.pins
        uri = target if target in pins else str(self._path(target))
        if uri not in pins:
            raise VagusError(f"{target} is not pinned. Pinned: {', '.join(pins) or 'nothing'}.")
        self._run.recorder.post(Unpinned(uri))
        self._fresh.discard(uri)
        if self._subscribed.pop(uri, False):
            await self._run.hub.catalog.unsubscribe(uri)

    def invalidate_after_call(self, primitive: Primitive | None) -> None:
        """Mark as stale the pins that a call to `primitive` may have changed.

        These are all that send no updates, and all of the same server, whose update may arrive only
        after the call's result.
        """
        if primitive and not (primitive.read_only or primitive.is_own):
            for uri, pin in self._run.state.pins.items():
                if (
                    not self._subscribed.get(uri)
                    or (pin.origin or {}).get("server") == primitive.server
                ):
                    self._fresh.discard(uri)

    def begin_turn(self) -> None:
        """Mark as stale the resources that send no updates."""
        self._fresh = {uri for uri in self._fresh if self._subscribed.get(uri)}

    async def refresh(self) -> None:
        """Read all pinned files and stale resources again, and record those that have changed."""
        stale = [pin for uri, pin in self._run.state.pins.items() if uri not in self._fresh]
        await asyncio.gather(*map(self._refresh, stale))

    def render(self, max_tokens: int) -> str:
        """Render all pins within `max_tokens`. The large ones share what the small ones leave."""
        pins = self._run.state.pins
        shown = {}
        for done, pin in enumerate(sorted(pins.values(), key=lambda pin: len(pin.text))):
            shown[pin.uri] = excerpt(
                pin.text, max_tokens // (len(pins) - done), self._run.scratchpad
            )
            max_tokens -= tokens.count(shown[pin.uri])
        return "\n\n".join(
            f'<pinned uri="{self._label(uri)}">\n{shown[uri]}\n</pinned>' for uri in pins
        )

    async def close(self) -> None:
        if self._stop_listening:
            self._stop_listening()
            self._stop_listening = None
        for uri in [uri for uri, subscribed in self._subscribed.items() if subscribed]:
            with suppress(VagusError):
                await self._run.hub.catalog.unsubscribe(uri)
        self._subscribed.clear()

    async def _refresh(self, pin: Pinned) -> None:
        origin = pin.origin or {}
        try:
            current = await self._read(
                pin.uri, self._caller, self._read_options(origin.get("server"))
            )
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

    def _read_options(self, server: str | None) -> CallOptions:
        """Return options that approve reading a pin, since pinning it was the user's consent.

        With `server`, only that server's resources are approved, so that one server's prompt cannot
        consent for another.
        """

        async def approve(request: ApprovalRequest) -> Answer | None:
            is_covered = server in (None, request.primitive.server)
            agreed = is_covered and request.decision.approver == "caller"
            return Answer(True, by="pin") if agreed else None

        return CallOptions(run=self._run.run_id, taint=self._run.taint, approve=approve)

    async def _read(self, uri: str, caller: Caller, options: CallOptions) -> Pinned:
        run = self._run
        files = run.hub.guard.outside_files
        if not is_uri(uri):
            return Pinned(
                uri, _read_file(Path(uri)), outside=bool(await files.among([uri], run.taint))
            )
        self._fresh.add(uri)  # before the read, so that an update during it is not lost
        outcome = await run.hub.read(caller, uri, options)
        if outcome.status != "ok" or outcome.primitive is None:
            raise VagusError(f"Could not read {uri}: {error_text(outcome.result)}")
        if uri not in self._subscribed:
            await self._subscribe(uri)
        text = contents_text(outcome.result.json(), run.scratchpad)
        outside = await files.read_by(outcome.primitive, {}, {}, (), run.taint)
        return Pinned(uri, text, origin_of(outcome.primitive), outside=bool(outside))

    async def _subscribe(self, uri: str) -> None:
        catalog = self._run.hub.catalog
        self._stop_listening = self._stop_listening or catalog.listen(self._on_notification)
        self._subscribed[uri] = False
        with suppress(VagusError, TimeoutError):
            async with asyncio.timeout(SUBSCRIBE_SECONDS):
                self._subscribed[uri] = await catalog.subscribe(uri)

    def _on_notification(self, method: str, params: Json) -> None:
        if method == "notifications/resources/updated":
            self._fresh.discard(params["uri"])

    def _label(self, uri: str) -> str:
        """Return a pin's name for the model: a file in the folder gets its relative path."""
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
