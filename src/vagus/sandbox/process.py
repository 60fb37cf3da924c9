"""Running a program under bubblewrap."""

import functools
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from vagus.sandbox.layout import Paths, lay_out, needed_by
from vagus.sandbox.roots import PathRefused, real

_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
_WITHOUT = 'To run it with all of your rights instead, set "sandbox": false.'


class SandboxUnavailable(Exception):
    """The sandbox cannot be had. The message says why, and what the user can choose."""


def sandboxed(
    argv: Sequence[str],
    *,
    cwd: str | Path,
    write: Paths = (),
    read: Paths = (),
    network: bool = False,
    protected: Paths = (),
    program: Iterable[Path] | None = None,
) -> list[str]:
    """The command that runs `argv` in the sandbox. Relative paths start at `cwd`.

    `program` is the files that it needs to start, by default found from `argv`. Give them if a
    model wrote `argv`, or it could name a file to have it shown.
    """
    command = [bubblewrap(), *_ISOLATION, *(["--share-net"] if network else [])]
    cwd = Path(cwd).absolute()
    try:
        program = needed_by(argv, cwd) if program is None else program
        layout = lay_out(cwd, write, read, program, protected, network=network)
        return [*command, *layout.arguments(real(cwd)), "--setenv", "TMPDIR", "/tmp", "--", *argv]
    except (OSError, PathRefused) as error:
        raise SandboxUnavailable(
            f'the sandbox cannot be set up: {str(error).rstrip(".")}. Check its "read" and "write".'
        ) from error


def bubblewrap() -> str:
    """The path of a `bwrap` that works here. Raises `SandboxUnavailable`."""
    if sys.platform != "linux":
        raise SandboxUnavailable(f"the sandbox needs bubblewrap, which is for Linux. {_WITHOUT}")
    if (path := shutil.which("bwrap")) is None:
        raise SandboxUnavailable(
            f'the sandbox needs "bwrap", which was not found. Install bubblewrap. {_WITHOUT}'
        )
    if failure := _trial(path):
        raise SandboxUnavailable(
            f"this system does not let bubblewrap make a sandbox ({failure}). "
            f"Allow it user namespaces. {_WITHOUT}"
        )
    return path


@functools.cache
def _trial(bwrap: str) -> str | None:
    command = [bwrap, *_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return (ended.stderr.strip() or "it failed") if ended.returncode else None
