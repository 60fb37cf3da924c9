"""Finds, starts and kills other programs, in the same way on every system."""

import asyncio
import errno
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from vagus import windows


def find_program(command: str, cwd: str | Path = ".", path: str | None = None) -> str | None:
    """Return a program's absolute path. `path` is searched in place of the variable `PATH`.

    A bare name is never looked for in the current folder, where Windows and `shutil.which` would
    look first: anyone may have put a program there. On Windows, `npx` finds `npx.cmd`.
    """
    folder, name = os.path.split(command)
    if sys.platform == "win32":
        listed = (os.environ.get("PATH", "") if path is None else path).split(os.pathsep)
        folders = [str(Path(cwd, folder).absolute())] if folder else listed
        suffixes = f"{os.environ.get('PATHEXT', '')};.com;.exe;.bat;.cmd".split(";")
        return windows.find_on_path(name, folders, suffixes)
    found = shutil.which(name, path=str(Path(cwd, folder)) if folder else path)
    return str(Path(found).absolute()) if found else None


def shell_command(shell: str, line: str) -> list[str]:
    """Return the `argv` for `ProcessGroup.start` that has a shell run a command line."""
    if sys.platform != "win32":
        return [shell, "-c", line]
    # In its usual code page, `cmd` prints "?" for the letters of other languages.
    return [shell, "/c", f"{windows.CHCP} 65001 >nul & {line}"]


def decode_output(raw: bytes) -> str:
    """Return a program's output as text.

    On Windows, one command's output can mix UTF-8 with lines in the system's code page.
    """
    if sys.platform != "win32":
        return raw.decode(errors="replace")
    lines = []
    for line in raw.splitlines(keepends=True):
        try:
            lines.append(line.decode())
        except UnicodeDecodeError:
            lines.append(line.decode("mbcs", "replace"))
    return "".join(lines)


class ProcessGroup:
    """A child process and those that it starts: a session or, on Windows, a job object."""

    def __init__(self) -> None:
        self._leader = 0

    async def start(
        self,
        protocol: Callable[[], asyncio.SubprocessProtocol],
        argv: Sequence[str],
        *,
        cwd: str | Path,
        env: Mapping[str, str] | None = None,
        stderr: int = subprocess.PIPE,
    ) -> asyncio.SubprocessTransport:
        """Start the group's first process on pipes, out of the reach of the terminal's Ctrl-C.

        Raises OSError or ValueError if it cannot start.
        """
        loop = asyncio.get_running_loop()
        options: dict[str, Any] = {"cwd": cwd, "stderr": stderr}
        if sys.platform == "win32":
            env = {name.upper(): text for name, text in (env or os.environ).items()}
            if not (program := find_program(argv[0], cwd, env.get("PATH"))):
                raise FileNotFoundError(errno.ENOENT, "There is no such program", argv[0])
            options["env"] = env | windows.NO_CURRENT_FOLDER | windows.PERCENT
            # It gets its own hidden console, and cannot start anything before it is in the job.
            options["creationflags"] = subprocess.CREATE_NO_WINDOW | windows.CREATE_SUSPENDED
            if (line := windows.line_for_cmd([program, *argv[1:]])) is not None:
                process, _ = await loop.subprocess_shell(protocol, line, **options)
            else:
                process, _ = await loop.subprocess_exec(protocol, program, *argv[1:], **options)
            try:
                self._job = windows.JobObject(process.get_pid())
            except OSError:
                process.close()
                raise
        else:
            process, _ = await loop.subprocess_exec(
                protocol, *argv, env=env, start_new_session=True, **options
            )
        self._leader = process.get_pid()
        return process

    def has_others(self) -> bool:
        """Return whether anything is still running, once the first process has exited."""
        if sys.platform == "win32":
            others = set(self._job.members()) - {self._leader}
            names = {windows.program_name(pid) for pid in others}
            return bool(names - {"", "conhost.exe"})  # the hidden console is one of them
        return self._signal(0)

    def kill(self) -> None:
        if sys.platform != "win32":
            self._signal(signal.SIGKILL)
        elif self._leader:
            self._job.kill()

    def release(self) -> None:
        """Let go of the group. Whatever has not been killed goes on running."""
        if sys.platform == "win32" and self._leader:
            self._job.release()
        self._leader = 0

    def _signal(self, number: int) -> bool:
        if sys.platform != "win32" and self._leader:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._leader, number)
                return True
        return False
