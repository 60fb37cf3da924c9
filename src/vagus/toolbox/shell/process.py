"""One command, from its start until nothing of it is left running."""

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
_LAST_OUTPUT_SECONDS = 2


class Ended(BaseModel):
    exit_code: int | None  # None if it was stopped
    output: str
    stopped: str | None  # why


class _Watch(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.over = asyncio.Event()
        self.closed = asyncio.Event()
        self.size = 0
        self._start = b""
        self._end = b""

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        room = KEPT_BYTES - len(self._start)
        self._start += data[:room]
        self._end = (self._end + data[room:])[-KEPT_BYTES:]
        self.size += len(data)
        if self.size > MAX_BYTES:
            self.over.set()

    def process_exited(self) -> None:
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    def output(self) -> str:
        left_out = self.size - len(self._start) - len(self._end)
        gap = f"\n[{left_out:,} bytes left out]\n" if left_out else ""
        return (self._start + gap.encode() + self._end).decode(errors="replace")


async def run(argv: Sequence[str], *, cwd: Path, stdin: bytes, seconds: float) -> Ended:
    loop = asyncio.get_running_loop()
    environment = {name: text for name, text in os.environ.items() if not name.startswith("VAGUS_")}
    transport, watch = await loop.subprocess_exec(
        _Watch, *argv, cwd=cwd, env=environment, stderr=subprocess.STDOUT, start_new_session=True
    )
    try:
        pipe = transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(stdin)
        pipe.close()
        await _wait(watch.over, seconds)
        exit_code = transport.get_returncode()
    finally:
        _end_tree(transport)
        try:
            await _wait(watch.closed, _LAST_OUTPUT_SECONDS)
        finally:
            transport.close()
    stopped = None
    if watch.size > MAX_BYTES:
        stopped = f"Stopped after {MAX_BYTES >> 20} MiB of output. Send the output to a file."
    elif exit_code is None:
        stopped = f"Stopped at the limit of {seconds:g} seconds. Do less in one command."
    return Ended(exit_code=exit_code, output=watch.output(), stopped=stopped)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


def _end_tree(transport: asyncio.SubprocessTransport) -> None:
    """Its descendants may have left its group, and its group may have outlived it."""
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
