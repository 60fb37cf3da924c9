"""The user's own display, where input goes only to the windows of programs that they have listed.

A terminal never gets any, and neither does Vagus's console, so no click or key can answer one of
Vagus's questions.
"""

import re
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import psutil
from mcp.server.mcpserver.exceptions import ToolError
from Xlib.display import Display as Connection

from vagus.toolbox.desktop.display import Display, require_programs


class SharedDisplay(Display):
    def __init__(self, name: str) -> None:
        require_programs("xdotool")
        self._name = name
        self._window = ""
        self._pid = 0

    def command(self, argv: Sequence[str]) -> list[str]:
        return ["env", f"DISPLAY={self._name}", *argv]

    def processes(self) -> list[int]:
        return [self._pid] if self._window else []

    async def open(self, program: Sequence[str], file: Path | None) -> None:
        """Choose the window of a program that the user has started, and bring it to the front."""
        if file:
            raise ToolError("On the user's display, leave out path. They open files themselves.")
        await self.xdotool("getdisplaygeometry")  # its error says if there is no such display
        pattern = f"^{re.escape(Path(program[0]).name)}$"
        try:
            windows = await self.xdotool(
                "search", "--onlyvisible", "--class", "--classname", pattern
            )
        except ToolError:
            raise ToolError(f"{program[0]} has no window. The user must start it.") from None
        window = windows.split()[-1]
        self._pid = await self._owner(window)
        self._window = window
        await self.focus()

    async def focus(self) -> None:
        """Bring the program back, since the user has just answered in another window."""
        with suppress(ToolError):  # one of its dialogs may have the keyboard
            await self.before_input()
            return
        try:
            await self.xdotool("windowactivate", self._window, "sleep", 0.3)
        except ToolError:
            raise ToolError("The program's window has been closed.") from None

    async def before_input(self, point: tuple[int, int] | None = None) -> None:
        windows = [await self.xdotool("getactivewindow")]
        if point:
            await self.xdotool("mousemove", *point)
            windows.append(self._window_under_mouse())
        for window in windows:
            if await self._owner(window) != self._pid:
                raise ToolError("Another program's window is in the way, so the input was stopped.")

    def _window_under_mouse(self) -> str:
        """Return a program's own window there. xdotool may give the frame around it instead."""
        with closing(Connection(self._name)) as connection:
            window, pid = connection.screen().root, connection.intern_atom("_NET_WM_PID")
            while child := window.query_pointer().child:
                window = child
                if pid in window.list_properties():
                    break
            return str(window.id)

    def _pieces(self, text: str) -> list[str]:
        return list("".join(super()._pieces(text)))  # any key may close it, and uncover a terminal

    async def _owner(self, window: str) -> int:
        """Return the process of a window, or raise if Vagus's questions could be answered in it."""
        try:
            process = psutil.Process(int(await self.xdotool("getwindowpid", window)))
            terminals = {child.terminal() for child in process.children(recursive=True)}
            is_terminal = bool(terminals - {None, process.terminal()})
        except (ToolError, psutil.Error, ValueError):
            raise ToolError("It is not known whose window that is, so it gets no input.") from None
        if is_terminal or "Vagus" in await self.xdotool("getwindowname", window):
            raise ToolError("A terminal gets no input, and neither does Vagus's console.")
        return process.pid

    async def close(self) -> None:
        """The user's programs stay open."""
