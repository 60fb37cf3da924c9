"""This checkout on Windows CPython, under Wine. `scripts/wine.py` installs both."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import PROGRAMS

FOLDER = PROGRAMS / "windows"


def on_windows(path):
    """A path as a Windows program names it."""
    return "Z:" + str(path).replace("/", "\\")


PYTHON = on_windows(FOLDER / "python" / "python.exe")


def _environment(path=()):
    folders = [*path, FOLDER / "python", FOLDER / "python" / "Library" / "bin"]
    return {
        "PATH": os.defpath,
        "HOME": str(FOLDER),
        "LC_ALL": "C.UTF-8",
        "WINEPREFIX": str(FOLDER / "prefix"),
        "WINEDEBUG": "-all",
        # Python comes with Microsoft's C runtime, and Wine's own lacks functions that numpy calls.
        "WINEDLLOVERRIDES": "ucrtbase=n,b",
        "WINEPATH": ";".join(map(on_windows, folders)),
        "PYTHONPATH": on_windows(Path(__file__).parents[2] / "src"),
        "VAGUS_HOME": on_windows(Path(os.environ.get("VAGUS_HOME", FOLDER), "my 家")),
        "VAGUS_SKILLS": on_windows(FOLDER / "no skills"),
        "VAGUS_TOKEN": "token-for-the-windows-tests",
    }


@contextmanager
def wine_running():
    """Keep Wine's own services up. They start slowly, and would hold on to a test's pipes."""
    quiet = {"stderr": subprocess.DEVNULL, "env": _environment(), "cwd": FOLDER}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["wine", "cmd"], **pipes, **quiet) as holder:
        holder.stdout.readline()
        yield
        holder.stdin.write(b"exit\r\n")


@contextmanager
def started(*arguments, cwd, path=()):
    """Start `python.exe` on pipes. `path` has folders to put first on its PATH."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = ["wine", PYTHON, *arguments]
    with subprocess.Popen(
        command, cwd=cwd, env=_environment(path), encoding="utf-8", errors="replace", **pipes
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def python(*arguments, cwd, path=()):
    with started(*arguments, cwd=cwd, path=path) as process:
        stdout, stderr = process.communicate("")
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def vagus(*words, cwd, path=()):
    return python("-m", "vagus", *words, cwd=cwd, path=path)
