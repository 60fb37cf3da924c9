"""The tools of `desktop`. Each action returns the screen as it is afterwards."""

import asyncio
import shlex
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import anyio
import msgspec
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult
from pydantic import BaseModel, Field

from vagus.sandbox.roots import Roots
from vagus.toolbox.changes import MAX_UNDO_BYTES, UNDOABLE, Written, add_undo_tool, write_with_undo
from vagus.toolbox.desktop.display import key_chord
from vagus.toolbox.desktop.private import PrivateDisplay
from vagus.toolbox.desktop.shared import SharedDisplay
from vagus.toolbox.effects import current_effects
from vagus.toolbox.framework import HIDDEN, RootedOptions, Server, StartupError, picture, reply
from vagus.toolbox.inputs import existing_file
from vagus.toolbox.versions import mark_seen, version_of

MAX_DISPLAYS = 4
_BUTTONS = {"left": 1, "middle": 2, "right": 3, "up": 4, "down": 5}

_Pixel = Annotated[int, Field(ge=0)]


class Options(RootedOptions, frozen=True, kw_only=True):
    programs: tuple[str, ...] = ()  # command lines. None listed: any that is installed.
    size: Annotated[str, msgspec.Meta(pattern=r"^[1-3]?\d{3}x[1-3]?\d{3}$")] = "1280x800"
    display: str = ""  # the user's own, such as ":0"


class Screen(BaseModel):
    title: str
    job: str = "desktop"  # so that the host says when the run has ended
    change: None = None  # only `write_back` changes the user's files


def build(options: Options) -> Server:
    if options.display and not options.programs:
        raise StartupError('with a "display", list the "programs" that may be operated on it.')
    desktops = _Desktops(options.open_roots(), options)
    server = Server("desktop", lifespan=desktops.lifespan)
    kind = "shared" if options.display else "private"  # the host asks about all on a shared one
    meta: dict[str, Any] = {"vagus/desktop": kind, "vagus/endOfRun": "close"}
    undo = {} if options.display else UNDOABLE
    action = server.acts(
        outside=True, destructive=bool(options.display), slow=True, meta=meta | undo
    )

    async def open(program: str, path: str = "") -> Annotated[CallToolResult, Screen]:
        return await desktops.open(program, path)

    listed = f"Programs: {', '.join(desktops.programs)}." if desktops.programs else ""
    open.__doc__ = (
        f"Bring a program on the user's own screen to the front. {listed}"
        if options.display
        else f"Start a graphical program, perhaps on a file, and show the screen. {listed} It has "
        "no network, and sees no other files. A result says when it has saved one."
    )
    action(open)

    @server.reads(outside=True, slow=True, meta=meta)
    async def screenshot() -> Annotated[CallToolResult, Screen]:
        """Show the screen again. The other tools show it after they have acted."""
        async with desktops.using() as display:
            return await desktops.show(display)

    @action
    async def click(
        x: _Pixel,
        y: _Pixel,
        button: Literal["left", "middle", "right"] = "left",
        double: bool = False,
    ) -> Annotated[CallToolResult, Screen]:
        """Click at a point of the screenshot."""
        async with desktops.using() as display:
            await display.click(x, y, _BUTTONS[button], 2 if double else 1)
            return await desktops.show(display)

    @action
    async def scroll(
        x: _Pixel,
        y: _Pixel,
        direction: Literal["up", "down"],
        steps: Annotated[int, Field(ge=1, le=50)] = 5,
    ) -> Annotated[CallToolResult, Screen]:
        """Turn the mouse wheel at a point of the screenshot."""
        async with desktops.using() as display:
            await display.click(x, y, _BUTTONS[direction], steps)
            return await desktops.show(display)

    @action
    async def type(
        text: Annotated[str, Field(min_length=1, max_length=2000)],
    ) -> Annotated[CallToolResult, Screen]:
        """Type text. A line break is the Enter key, and a tab is the Tab key."""
        async with desktops.using() as display:
            await display.type(text)
            return await desktops.show(display)

    @action
    async def press(
        keys: Annotated[list[str], Field(min_length=1, max_length=50)],
    ) -> Annotated[CallToolResult, Screen]:
        """Press keys one after another, such as ["ctrl+Home", "Down", "ctrl+s"]."""
        chords = [key_chord(key) for key in keys]
        async with desktops.using() as display:
            for chord in chords:
                await display.press(chord)
            return await desktops.show(display)

    if not options.display:
        _add_file_tools(server, desktops)

    @server.acts(outside=False, destructive=False, idempotent=True, meta=HIDDEN)
    async def close() -> str:
        """End the display of the calling run."""
        await desktops.close(current_effects().session)
        return "Closed."

    return server


def _add_file_tools(server: Server, desktops: "_Desktops") -> None:
    roots = desktops.roots

    @server.acts(outside=False, destructive=True, preview=True, meta=UNDOABLE)
    def write_back(path: str) -> Annotated[CallToolResult, Written]:
        """Copy a file that a program has saved into the project, if a result has not said so."""
        target = roots.check(path, "write")
        copy = desktops.saved_copy(target)
        if copy.stat().st_size > MAX_UNDO_BYTES:
            raise ToolError(f"{path} is over the limit of {MAX_UNDO_BYTES >> 20} MiB.")
        written = write_with_undo(roots, target, copy.read_bytes())
        return reply(f"Wrote {written.path}.", written)

    add_undo_tool(server, roots)


class _Desktops:
    """The display of each run. Their actions take turns."""

    def __init__(self, roots: Roots, options: Options) -> None:
        self.roots, self._options = roots, options
        commands = filter(None, map(shlex.split, options.programs))
        self.programs = {Path(words[0]).name: words for words in commands}
        self._displays: dict[str, PrivateDisplay | SharedDisplay] = {}
        self._turn = asyncio.Lock()

    async def open(self, name: str, path: str) -> CallToolResult:
        session, program = current_effects().session, self._command(name)
        file = existing_file(self.roots, path) if path else None
        async with self._turn:
            if session not in self._displays:
                if len(self._displays) >= MAX_DISPLAYS:
                    raise ToolError(f"{MAX_DISPLAYS} runs have a display already. Try later.")
                own = self._options.display
                self._displays[session] = (
                    SharedDisplay(own) if own else PrivateDisplay(self.roots, self._options.size)
                )
            display = self._displays[session]
            try:
                await display.open(program, file)
            except (ToolError, TimeoutError) as error:
                if not display.processes():
                    await self.close(session)
                raise ToolError(str(error) or f"{name} has shown no window yet.") from None
            if file:
                mark_seen(session, file, version_of(file))
            return await self.show(display)

    def _command(self, name: str) -> list[str]:
        if self.programs and name not in self.programs:
            raise ToolError(f"{name} is not among the programs: {', '.join(self.programs)}.")
        words = self.programs.get(name, [Path(name).name])
        if not (self._options.display or shutil.which(words[0])):
            raise ToolError(
                f'"{name}" was not found. The user can install it, as with: apt install {name}'
            )
        return words

    @asynccontextmanager
    async def using(self) -> AsyncIterator[PrivateDisplay | SharedDisplay]:
        async with self._turn:
            display = self._display()
            if isinstance(display, SharedDisplay):
                await display.focus()
            yield display

    def _display(self) -> PrivateDisplay | SharedDisplay:
        if (display := self._displays.get(current_effects().session)) is None:
            raise ToolError(
                "No program is open. If one was, the desktop has been restarted since, as after a "
                "pause, and what was not saved is gone. Open it again."
            )
        return display

    def saved_copy(self, file: Path) -> Path:
        display = self._display()
        assert isinstance(display, PrivateDisplay)
        if not (copy := display.copy_of(file)).exists():
            raise ToolError(f"No program has saved {self.roots.show(file)}.")
        return copy

    async def show(self, display: PrivateDisplay | SharedDisplay) -> CallToolResult:
        """Return the screen. A file that has been saved is handed to the host to write back."""
        image = await display.screenshot()
        title = await display.title()
        result = reply(f"The window in front: {title or 'none'}", Screen(title=title))
        result.content.append(picture(image))
        if isinstance(display, PrivateDisplay) and (saved := display.saved()):
            display.mark_handled(saved[0])
            first, *others = map(self.roots.show, saved)
            notes = current_effects().notes
            notes.append(f"The program saved {first}, and that change is held back for review.")
            notes += [
                f"It also saved {name}. To keep that, call write_back." for name in others[:10]
            ]
            result.meta = {"vagus/held": {"tool": "write_back", "arguments": {"path": first}}}
        return result

    async def close(self, session: str) -> None:
        if display := self._displays.pop(session, None):
            await display.close()

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                for session in list(self._displays):
                    await self.close(session)
