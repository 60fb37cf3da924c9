"""Ends a process and all that it started.

A tree is its root's session and, on Linux, also every process that has inherited the tree's mark
in its environment, and their descendants. That finds those which moved to a session of their own.
On Windows there is nothing to do here, as nothing can leave a `ProcessGroup`.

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
    """A child process and its descendants, with a watcher that ends them if Vagus is killed.

    Create it before starting the root process, so that there is no moment without a watcher.
    """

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
        """Record the id of the root process, once that has started."""
        self._root = root
        if self._watcher and self._watcher.stdin:
            with suppress(OSError):
                self._watcher.stdin.write(b"%d\n" % root)

    def end(self) -> None:
        """Terminate every process of the tree, blocking for up to twice GRACE_SECONDS."""
        _end(self.mark, self._root)
        if self._watcher:
            self._watcher.communicate(b"\n\n")


def _end(mark: str, root: int) -> None:
    if sys.platform == "win32":
        return
    signalled: set[int] = set()
    began = time.monotonic()
    while members := _members(mark, root, signalled):
        waited = time.monotonic() - began
        if waited > 2 * GRACE_SECONDS:
            return
        overdue = waited > GRACE_SECONDS
        for pid in members if overdue else members - signalled:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL if overdue else signal.SIGTERM)
        signalled = members
        time.sleep(0.02)


def _members(mark: str, root: int, known: set[int]) -> set[int]:
    """Return the ids to signal. Where there is no /proc, that is the root's process group."""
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
