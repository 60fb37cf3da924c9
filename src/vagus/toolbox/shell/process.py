"""Runs one command, captures its output, and kills whatever it leaves running."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from pydantic import BaseModel

KEPT_BYTES = 10_000  # of the output's start, and again of its end
MAX_BYTES = 256 << 20
_DRAIN_SECONDS = 2


class Ended(BaseModel):
    exit_code: int | None  # None if it was stopped
    output: str
    stopped: str | None  # why it was stopped


class _OutputCollector(asyncio.SubprocessProtocol):
    """Keeps the start and the end of a process's output, and counts the rest."""

    def __init__(self) -> None:
        self.finished = asyncio.Event()  # the process exited, or wrote too much
        self.closed = asyncio.Event()
        self.size = 0
        self._head = b""
        self._tail = b""

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        head_space = KEPT_BYTES - len(self._head)
        self._head += data[:head_space]
        self._tail = (self._tail + data[head_space:])[-KEPT_BYTES:]
        self.size += len(data)
        if self.size > MAX_BYTES:
            self.finished.set()

    def process_exited(self) -> None:
        self.finished.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    def output(self) -> str:
        omitted = self.size - len(self._head) - len(self._tail)
        gap = f"\n[{omitted:,} bytes left out]\n" if omitted else ""
        return (self._head + gap.encode() + self._tail).decode(errors="replace")


async def run(argv: Sequence[str], *, cwd: Path, stdin: bytes, timeout_seconds: float) -> Ended:
    """Run a command until it exits, times out or writes too much, then kill its process tree."""
    loop = asyncio.get_running_loop()
    environment = {name: text for name, text in os.environ.items() if not name.startswith("VAGUS_")}
    transport, collector = await loop.subprocess_exec(
        _OutputCollector,
        *argv,
        cwd=cwd,
        env=environment,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        pipe = transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(stdin)
        pipe.close()
        await _wait(collector.finished, timeout_seconds)
        exit_code = transport.get_returncode()
    finally:
        _kill_tree(transport)
        try:
            await _wait(collector.closed, _DRAIN_SECONDS)
        finally:
            transport.close()
    stopped = None
    if collector.size > MAX_BYTES:
        stopped = f"Stopped after {MAX_BYTES >> 20} MiB of output. Send the output to a file."
    elif exit_code is None:
        stopped = f"Stopped at the limit of {timeout_seconds:g} seconds. Do less in one command."
    return Ended(exit_code=exit_code, output=collector.output(), stopped=stopped)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


def _kill_tree(transport: asyncio.SubprocessTransport) -> None:
    """Kill the process, its descendants and its process group.

    Both are needed: a descendant may have left the group, and the group may outlive its leader.
    """
    tree = []
    if transport.get_returncode() is None:
        with suppress(psutil.Error):
            leader = psutil.Process(transport.get_pid())
            tree = [leader, *leader.children(recursive=True)]
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
    for process in tree:
        with suppress(psutil.Error):
            process.kill()
