"""A display of the run's own. It and its programs are in the sandbox, with no network.

They see the project's folder, but in it only copies of the files that they were given. What they
save stays there until it is written back, and is then judged like any other write.
"""

import asyncio
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mcp.server.mcpserver.exceptions import ToolError

from vagus.sandbox.layout import build_layout
from vagus.sandbox.process import SandboxUnavailable, command_in
from vagus.sandbox.programs import python_paths, required_paths
from vagus.sandbox.roots import Roots, real
from vagus.toolbox.desktop.display import Display, require_programs

MAX_PROGRAMS = 8
_START_SECONDS = 120
_POLL_SECONDS = 0.25
_WINDOW_MANAGER = "matchbox-window-manager"  # it fills the screen with the newest window
_DISPLAY = ("DISPLAY=:0", "NO_AT_BRIDGE=1", "GSETTINGS_BACKEND=memory")


class PrivateDisplay(Display):
    def __init__(self, roots: Roots, size: str) -> None:
        require_programs("Xvfb", "xdotool", _WINDOW_MANAGER)
        self._roots, self._size = roots, size
        self._temporary = tempfile.TemporaryDirectory(prefix="vagus-desktop-")
        self._folder = real(self._temporary.name)
        self._copies = {root: self._folder / f"root{n}" for n, root in enumerate(roots.folders)}
        self._services: list[asyncio.subprocess.Process] = []
        self._programs: list[asyncio.subprocess.Process] = []
        self._known: dict[Path, tuple[int, int]] = {}  # each copy's time and size, as last handled
        for folder in (
            self._folder / "tmp/.X11-unix",
            self._folder / "home",
            *self._copies.values(),
        ):
            folder.mkdir(parents=True)

    def command(self, argv: Sequence[str]) -> list[str]:
        root = self._roots.folders[0]
        program = [*python_paths(), *required_paths(argv[:1], Path("/"), ())]
        layout = build_layout(Path("/usr"), (), (), program, self._roots.protected, network=False)
        own = {Path("/tmp"): self._folder / "tmp", real(Path.home()): self._folder / "home"}
        for path, kept in (own | self._copies).items():
            layout.substitute(path, kept, "scratch")
        layout.remove_links_in_the_way()
        try:
            started = ["env", "-u", "WAYLAND_DISPLAY", "-u", "VAGUS_OPTIONS", *_DISPLAY, *argv]
            return command_in(layout, started, root, network=False).argv
        except SandboxUnavailable as error:
            raise ToolError(str(error).partition(" To run it")[0]) from None

    async def before_input(self, point: tuple[int, int] | None = None) -> None:
        """Any program here may be reached."""

    def processes(self) -> list[int]:
        return [each.pid for each in self._programs if each.returncode is None]

    async def open(self, program: Sequence[str], file: Path | None) -> None:
        """Start a program on a copy of a file, and wait for its window."""
        if len(self.processes()) >= MAX_PROGRAMS:
            raise ToolError(f"{MAX_PROGRAMS} programs are open. Close one first.")
        if file:
            copy = self.copy_of(file)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
            self.mark_handled(file)
        async with asyncio.timeout(_START_SECONDS):
            if not self._services:
                await self._start_display()
            before = await self._active_window()
            process = await self._start([*program, *([str(file)] if file else [])])
            self._programs.append(process)
            while await self._active_window() in (before, "") or not await self.title():
                if process.returncode == 0 and self.processes():
                    return  # it has handed the file to a copy of itself that was open already
                if process.returncode is not None:
                    said = self._log(program[0]).read_text(errors="replace").strip()[-300:]
                    raise ToolError(f"{program[0]} ended, and showed no window. {said}".strip())
                await asyncio.sleep(_POLL_SECONDS)

    async def _start_display(self) -> None:
        screen = ["-screen", "0", f"{self._size}x24", "-extension", "MIT-SHM", "-extension", "GLX"]
        server = await self._start(
            ["Xvfb", ":0", *screen, "-noreset", "-displayfd", "1"], subprocess.PIPE
        )
        self._services.append(server)
        assert server.stdout
        if not await server.stdout.readline():
            self._services.clear()
            raise ToolError(f"Xvfb did not start: {self._log('Xvfb').read_text()[-300:]}")
        self._services.append(await self._start([_WINDOW_MANAGER, "-use_cursor", "no"]))

    async def _start(
        self, argv: Sequence[str], output: int = subprocess.DEVNULL
    ) -> asyncio.subprocess.Process:
        with self._log(argv[0]).open("wb") as log:
            return await asyncio.create_subprocess_exec(
                *self.command(argv),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                env={"LANG": "C.UTF-8"} | os.environ,
            )

    def _log(self, program: str) -> Path:
        return self._folder / f"{Path(program).name}.log"

    async def _active_window(self) -> str:
        try:
            return await self.xdotool("getactivewindow")
        except ToolError:
            return ""

    def copy_of(self, file: Path) -> Path:
        """Return where the programs' copy of a project's file is kept."""
        root = next((each for each in self._copies if file.is_relative_to(each)), None)
        if root is None:
            raise ToolError("The desktop opens only files of the project.")
        copy = self._copies[root] / file.relative_to(root)
        if real(copy) != copy or (copy.exists() and not copy.is_file()):
            raise ToolError(f"On the desktop, {self._roots.show(file)} is not an ordinary file.")
        return copy

    def saved(self) -> list[Path]:
        """Return the files that programs have saved, except hidden ones such as their locks."""
        return sorted(
            root / copy.relative_to(folder)
            for root, folder in self._copies.items()
            for copy in folder.rglob("*")
            if not any(part.startswith((".", "~$")) for part in copy.relative_to(folder).parts)
            if copy.is_file() and not copy.is_symlink() and not copy.name.endswith(("~", ".tmp"))
            if self._known.get(copy) != _stamp(copy)
        )

    def mark_handled(self, file: Path) -> None:
        copy = self.copy_of(file)
        self._known[copy] = _stamp(copy)

    async def close(self) -> None:
        for process in (*self._programs, *self._services):
            if process.returncode is None:
                process.kill()
            await process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)


def _stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_mtime_ns, status.st_size
