"""An X display, driven by `xdotool`: what the private display and the user's own have in common."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

import psutil
from mcp.server.mcpserver.exceptions import ToolError

_COMMAND_SECONDS = 600
_KEY_MILLISECONDS = "25"
_POLL_SECONDS = 0.1
_STILL_POLLS = 3
_MAX_POLLS = 100
_KEY_NAMES = {
    **{name.lower(): name for name in ("Return", "Tab", "Escape", "BackSpace", "Delete", "Insert")},
    **{name.lower(): name for name in ("Home", "End", "Left", "Right", "Up", "Down", "Menu")},
    **{f"arrow{name.lower()}": name for name in ("Left", "Right", "Up", "Down")},
    **{f"f{number}": f"F{number}" for number in range(1, 13)},
    **{name: name for name in ("ctrl", "alt", "shift", "super", "space")},
    "enter": "Return",
    "esc": "Escape",
    "control": "ctrl",
    "pageup": "Prior",
    "pagedown": "Next",
}
_PACKAGES = {"Xvfb": "xvfb"}


def require_programs(*names: str) -> None:
    """Raise with one line that says how to get whichever of these programs are missing."""
    if sys.platform != "linux":
        raise ToolError("The desktop needs Linux. Elsewhere, run Vagus in a container or in WSL.")
    if missing := [name for name in names if not shutil.which(name)]:
        packages = " ".join(_PACKAGES.get(name, name) for name in missing)
        raise ToolError(
            f"The desktop needs {', '.join(missing)}. On Debian: apt install {packages}"
        )


def key_chord(text: str) -> str:
    """Turn a spelling such as "Ctrl+Page Down" into xdotool's."""
    names: list[str] = []
    for part in re.split(r"(?<=[^+])\+", text):
        name = _KEY_NAMES.get(re.sub(r"[ _]", "", part.lower()))
        if not name and len(part) != 1:
            raise ToolError(
                f"There is no key {part[:40]!r}. Use a character or: {' '.join(_KEY_NAMES)}"
            )
        names.append(name or f"U{ord(part.lower() if names else part):04X}")
    return "+".join(names)


class Display(ABC):
    """The screen, mouse and keyboard of one display."""

    @abstractmethod
    def command(self, argv: Sequence[str]) -> list[str]:
        """Return the command that runs a program on this display."""

    @abstractmethod
    async def before_input(self, point: tuple[int, int] | None = None) -> None:
        """Raise unless keys, or the mouse at a point, would reach a program that they may."""

    @abstractmethod
    def processes(self) -> list[int]:
        """Return the ids of the programs that are operated."""

    async def run(self, *argv: str) -> bytes:
        process = await asyncio.create_subprocess_exec(
            *self.command(argv),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"LC_ALL": "C.UTF-8"},
        )
        try:
            output, errors = await asyncio.wait_for(process.communicate(), _COMMAND_SECONDS)
        finally:
            if process.returncode is None:
                process.kill()
        if process.returncode:
            said = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise ToolError(f"The display did not respond as expected: {said[:300]}")
        return output

    async def xdotool(self, *arguments: object) -> str:
        output = await self.run("xdotool", *map(str, arguments))
        return output.decode(errors="replace").strip()

    async def screenshot(self) -> bytes:
        await self.until_idle()
        return await self._script("screenshot")

    async def title(self) -> str:
        """Return the title of the window that has the keyboard, or "" if none has."""
        try:
            return await self.xdotool("getactivewindow", "getwindowname")
        except ToolError:
            return ""

    async def click(self, x: int, y: int, button: int, times: int) -> None:
        width, height = map(int, (await self.xdotool("getdisplaygeometry")).split())
        if x >= width or y >= height:
            raise ToolError(f"({x}, {y}) is off the screen, which is {width} by {height}.")
        await self.before_input((x, y))
        await self.xdotool("mousemove", x, y, "click", "--repeat", times, "--delay", 60, button)

    async def press(self, chord: str) -> None:
        await self.before_input()
        await self.xdotool("key", chord)
        await self.until_idle()  # a dialog may have to open for the next key

    async def type(self, text: str) -> None:
        for piece in self._pieces(text.replace("\r\n", "\n")):
            if piece == "\n":
                await self.press("Return")
            elif piece.isascii():
                await self.before_input()
                await self.xdotool("type", "--delay", _KEY_MILLISECONDS, "--", piece)
            else:
                await self._type_on_spare_keys(piece)

    def _pieces(self, text: str) -> list[str]:
        """Split a text into the parts that are typed with one check of where they go."""
        return re.findall(r"\n|[\t -~]+|[^\x00-\x7f]+", text)

    async def _type_on_spare_keys(self, text: str) -> None:
        while text:
            await self.until_idle()  # it must have read the keys as they were
            letters = "".join(dict.fromkeys(text))
            codes = dict(
                zip(letters, (await self._script("keymap", letters)).split(), strict=False)
            )
            if not (keys := [codes[each].decode() for each in takewhile(codes.get, text)]):
                raise ToolError(f"The keyboard has no spare key for {text[0]!r}.")
            await self.before_input()
            await self.xdotool("key", "--delay", _KEY_MILLISECONDS, *keys)
            text = text[len(keys) :]

    async def until_idle(self) -> None:
        """Wait a while for the programs to finish what they are doing, such as saving."""
        still = 0
        for _ in range(_MAX_POLLS):
            await asyncio.sleep(_POLL_SECONDS)
            still = 0 if any(map(_is_busy, self.processes())) else still + 1
            if still == _STILL_POLLS:
                return

    async def _script(self, name: str, *arguments: str) -> bytes:
        return await self.run(sys.executable, "-P", "-m", f"{__package__}.{name}", *arguments)


def _is_busy(pid: int) -> bool:
    with suppress(psutil.Error):
        tree = [process := psutil.Process(pid), *process.children(recursive=True)]
        return any(
            each.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP) for each in tree
        )
    return False
