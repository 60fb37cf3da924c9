"""Builds the command that runs a program under bubblewrap."""

import functools
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from vagus.sandbox.git import GitError, checkout_at
from vagus.sandbox.layout import Layout, Paths, build_layout
from vagus.sandbox.programs import required_paths
from vagus.sandbox.roots import PathRefused, real
from vagus.sandbox.tracked import reveal_templates, show_as_committed
from vagus.sandbox.watch import ReplacementWatch

_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
_OPT_OUT_ADVICE = 'To run it with all of your rights instead, set "sandbox": false.'


class SandboxUnavailable(Exception):
    """The sandbox cannot be set up. The message says why, and what the user can do."""


@dataclass(frozen=True)
class Sandboxed:
    """A command line that starts a sandbox. Stop the program as soon as `watch` reports a path."""

    argv: list[str]
    watch: ReplacementWatch


def sandboxed(
    argv: Sequence[str],
    *,
    cwd: str | Path,
    write: Paths = (),
    read: Paths = (),
    network: bool = False,
    protected: Paths = (),
    program: Iterable[Path] | None = None,
) -> Sandboxed:
    """Return the command that runs `argv` in the sandbox. Relative paths start at `cwd`.

    `program` lists the files that it needs to start, which by default are found from `argv`. Pass
    them if a model wrote `argv`, or the model could expose a file just by naming it.
    """
    bubblewrap()
    cwd, write = Path(cwd).absolute(), list(write)
    with setting_up():
        if program is None:
            program = required_paths(argv, cwd, [real(path, cwd) for path in write])
        layout = build_layout(cwd, write, read, program, protected, network=network)
        for marker in layout.git_markers:
            if checkout := checkout_at(marker.parent):
                reveal_templates(layout, checkout)
                if checkout.common_folder in layout.listed:
                    show_as_committed(layout, checkout)
        return command_in(layout, argv, cwd, network=network)


def command_in(layout: Layout, argv: Sequence[str], cwd: Path, *, network: bool) -> Sandboxed:
    """Return the command that runs `argv` in a layout. With `network`, it keeps its starter's."""
    command = [bubblewrap(), *_ISOLATION, *(["--share-net"] if network else [])]
    command += [*layout.arguments(real(cwd)), "--setenv", "TMPDIR", "/tmp", "--", *argv]
    return Sandboxed(command, ReplacementWatch(layout.restricted()))


@contextmanager
def setting_up() -> Iterator[None]:
    """Turn a failure to work out a layout into `SandboxUnavailable`."""
    try:
        yield
    except (OSError, PathRefused, GitError) as error:
        raise SandboxUnavailable(
            f'the sandbox cannot be set up: {str(error).rstrip(".")}. Check its "read" and "write".'
        ) from error


def bubblewrap() -> str:
    """Return the path of a `bwrap` that works here. Raises `SandboxUnavailable`."""
    if reason := why_no_sandbox():
        raise SandboxUnavailable(f"{reason} {_OPT_OUT_ADVICE}")
    return str(shutil.which("bwrap"))


def why_no_sandbox() -> str | None:
    """Return why this system cannot make a sandbox, or None if it can."""
    if sys.platform != "linux":
        return "the sandbox needs bubblewrap, which is for Linux."
    if (path := shutil.which("bwrap")) is None:
        return 'the sandbox needs "bwrap", which was not found. Install bubblewrap.'
    if failure := _probe(path):
        return (
            f"this system does not let bubblewrap make a sandbox ({failure}). "
            "Allow it user namespaces."
        )
    return None


@functools.cache
def _probe(bwrap: str) -> str | None:
    """Start an empty sandbox, and return the error message if that fails."""
    command = [bwrap, *_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return (result.stderr.strip() or "it failed") if result.returncode else None
