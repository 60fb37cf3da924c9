"""Ends a process and all that it started.

A tree is its root's session and, on Linux, also every process that has inherited the tree's mark
in its environment, and their descendants. That finds those which moved to a session of their own.

This file is also run as a script, by the watcher of a Vagus that was killed. So it imports nothing
but the standard library.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

MARK = "VAGUS_TREE"
GRACE_SECONDS = 1.0

# The second `read` meets the end of the pipe only if Vagus died without dismissing the watcher.
_WATCH = 'read root; read dismissed || exec "$@" "${root:-0}"'


class ProcessTree:
    """Made before its root is started, so that there is no moment without a watcher."""

    def __init__(self) -> None:
        self.mark = os.urandom(12).hex()
        self._root = 0
        self._watcher = None
        if sys.platform != "win32":
            self._watcher = subprocess.Popen(
                ["/bin/sh", "-c", _WATCH, "watcher", sys.executable, "-IS", __file__, self.mark],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
                start_new_session=True,
            )

    def adopt(self, root: int) -> None:
        self._root = root
        if self._watcher and self._watcher.stdin:
            with suppress(OSError):
                self._watcher.stdin.write(b"%d\n" % root)

    def end(self) -> None:
        """This blocks for up to twice the grace time."""
        _end(self.mark, self._root)
        if self._watcher:
            self._watcher.communicate(b"\n\n")


def _end(mark: str, root: int) -> None:
    if sys.platform == "win32":
        if root:
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(root)], capture_output=True)
        return
    asked: set[int] = set()
    began = time.monotonic()
    while members := _members(mark, root, asked):
        waited = time.monotonic() - began
        if waited > 2 * GRACE_SECONDS:
            return
        overdue = waited > GRACE_SECONDS
        for pid in members if overdue else members - asked:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL if overdue else signal.SIGTERM)
        asked = members
        time.sleep(0.02)


def _members(mark: str, root: int, known: set[int]) -> set[int]:
    """What to signal. Where there is no /proc, that is the root's process group."""
    if sys.platform != "linux":
        with suppress(OSError):
            if root:
                os.killpg(root, 0)
                return {-root}
        return set()

    marked = f"{MARK}={mark}".encode()
    members: set[int] = set()
    parents: dict[int, int] = {}
    for folder in Path("/proc").iterdir():
        if not folder.name.isdecimal():
            continue
        pid = int(folder.name)
        with suppress(OSError, ValueError):  # it has gone, or is another user's
            state, parent, _, session = (folder / "stat").read_bytes().rsplit(b")")[-1].split()[:4]
            if state == b"Z":
                continue
            parents[pid] = int(parent)
            in_session = root and int(session) == root
            if in_session or pid in known or marked in (folder / "environ").read_bytes():
                members.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in members} - members:
        members |= children
    return members


if __name__ == "__main__":
    _end(sys.argv[1], int(sys.argv[2]))
