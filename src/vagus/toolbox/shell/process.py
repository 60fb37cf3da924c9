"""Runs one process until it exits or has to be stopped, and kills whatever it leaves running."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from vagus.processes import ProcessGroup
from vagus.sandbox.watch import POLL_SECONDS, ReplacementWatch
from vagus.toolbox.shell.output import MAX_BYTES, Output

_DRAIN_SECONDS = 2
_MAX_REPORT_BYTES = 4000
# Runs first in a sandbox, where it is process 2. Its own stderr names what the command left.
_SUPERVISOR = """
others() {
  for p in /proc/[0-9]*; do
    case $p in /proc/1 | /proc/$$) continue ;; esac
    read -r line 2>/dev/null <"$p/stat" || continue
    case $line in *") Z "*) continue ;; esac
    line=${line#*(}; echo "left ${line%)*}" >&2; found=1
  done
}
lingers=$1; shift
("$@") 2>&1; status=$?
if [ "$lingers" = wait ]; then
  while found=; others 2>/dev/null; [ "$found" ]; do sleep 0.5; done
else others; fi
exit $status
"""


@dataclass
class Launch:
    """How to start a command."""

    argv: Sequence[str]
    cwd: Path
    environment: Mapping[str, str]
    stdin: bytes = b""
    watch: ReplacementWatch | None = None  # None: it has no sandbox


@dataclass
class Exit:
    """How a command ended."""

    code: int | None = None  # None if it was stopped
    stopped: str | None = None  # why
    left_running: list[str] = field(default_factory=list)


def supervised(argv: Sequence[str], *, waits_for_all: bool) -> list[str]:
    """Wrap a command for a sandbox, so that the processes which it leaves are named or awaited."""
    return ["/bin/sh", "-c", _SUPERVISOR, "sandbox", "wait" if waits_for_all else "name", *argv]


class _Collector(asyncio.SubprocessProtocol):
    def __init__(self, output: Output) -> None:
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()
        self.report = b""  # from the sandbox itself
        self._output = output

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self._output.write(data)
        else:
            self.report = (self.report + data)[:_MAX_REPORT_BYTES]

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def run(
    launch: Launch, output: Output, stop: asyncio.Future[str], seconds: float | None
) -> Exit:
    """Run a command until it ends, or until `stop` gives a reason. Then kill its process tree."""
    group, collector = ProcessGroup(), _Collector(output)
    transport = await group.start(
        lambda: collector,
        launch.argv,
        cwd=launch.cwd,
        env=launch.environment,
        stderr=subprocess.PIPE if launch.watch else subprocess.STDOUT,
    )
    ended, began, safe_size, exposed = Exit(), time.monotonic(), 0, None
    try:
        pipe = transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(launch.stdin)
        pipe.close()
        while not (ended.stopped or collector.exited.is_set()):
            await wait_for_event(collector.exited, POLL_SECONDS)
            if exposed := launch.watch and launch.watch.replaced():
                ended.stopped = (
                    f"Stopped, as {exposed} was replaced from outside, which would uncover it. "
                    "Run the command again."
                )
                break
            safe_size = output.size
            if output.size > MAX_BYTES:
                ended.stopped = f"Stopped after {MAX_BYTES >> 20} MiB of output. Send it to a file."
            elif collector.exited.is_set():
                ended.code = transport.get_returncode()
            elif stop.done():
                ended.stopped = stop.result()
            elif seconds and time.monotonic() - began > seconds:
                ended.stopped = (
                    f"Stopped at the limit of {seconds:g} seconds. Give a larger timeout_seconds, "
                    'or use background. The server\'s "timeoutSeconds" option sets the default.'
                )
    finally:
        if ended.code is not None and not launch.watch and group.has_others():
            ended.left_running.append("its process group")
        _kill_tree(transport, group)
        await wait_for_event(collector.closed, _DRAIN_SECONDS)
        transport.close()
        for line in collector.report.decode(errors="replace").splitlines():
            if line.startswith("left "):
                ended.left_running.append(line.removeprefix("left "))
            else:
                output.write(f"{line}\n".encode())
        output.close(safe_size if exposed else None)
    return ended


async def wait_for_event(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


def _kill_tree(transport: asyncio.SubprocessTransport, group: ProcessGroup) -> None:
    """Kill the process, its descendants and its process group.

    Both are needed: a descendant may have left the group, and the group may outlive its leader.
    """
    tree = []
    if transport.get_returncode() is None and sys.platform != "win32":  # none can leave a job
        with suppress(psutil.Error):
            leader = psutil.Process(transport.get_pid())
            tree = [leader, *leader.children(recursive=True)]
    group.kill()
    group.release()
    for process in tree:
        with suppress(psutil.Error):
            process.kill()
