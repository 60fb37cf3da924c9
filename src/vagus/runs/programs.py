"""Runs a program on the user's behalf: a hook, a `!command`, or the reader of a file."""

import asyncio
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

from vagus.background import wait_first
from vagus.processes import ProcessGroup, decode_output

_DRAIN_SECONDS = 0.5  # for its last output. What it left running may hold the pipes for ever.

Sink = Callable[[bytes], None]


class LimitedOutput:
    """A sink that keeps the start and the end of a program's output, `limit` bytes in all."""

    def __init__(self, limit: int) -> None:
        self.left_out = 0
        self._limit = limit
        self._kept = bytearray()

    def __call__(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - self._limit) > 0:
            del self._kept[self._limit // 2 : self._limit // 2 + excess]
            self.left_out += excess

    def text(self) -> str:
        half = self._limit // 2
        gap = f"\n[{self.left_out:,} bytes left out]\n".encode() if self.left_out else b""
        return decode_output(bytes(self._kept[:half] + gap + self._kept[half:])).strip()


async def run_program(
    argv: Sequence[str], folder: Path, *, stdin: bytes = b"", stdout: Sink, stderr: Sink
) -> int:
    """Run a program to its end, and return its exit status. Raises OSError if it cannot start.

    Cancelling this kills the program's whole process group.
    """
    loop = asyncio.get_running_loop()
    exited, drained = loop.create_future(), loop.create_future()

    class Pipes(asyncio.SubprocessProtocol):
        def pipe_data_received(self, fd: int, data: bytes) -> None:
            (stdout if fd == 1 else stderr)(data)

        def process_exited(self) -> None:
            exited.set_result(None)

        def connection_lost(self, error: Exception | None) -> None:
            drained.set_result(None)

    group = ProcessGroup()
    process = await group.start(Pipes, argv, cwd=folder)
    try:
        writer = cast(asyncio.WriteTransport, process.get_pipe_transport(0))
        if not writer.is_closing():
            writer.write(stdin)
            writer.close()
        await wait_first(exited)
        await wait_first(drained, seconds=_DRAIN_SECONDS)
        return process.get_returncode() or 0
    finally:
        if not exited.done():
            group.kill()
            await wait_first(exited, seconds=_DRAIN_SECONDS)
        group.release()
        process.close()


async def run_reader(
    module: str, content: bytes | Path, name: str, *, called: str, seconds: float, stdout: Sink
) -> str | None:
    """Run one of the toolbox's readers on a copy of a file, whose kind is told by `name`.

    Returns None, or why it failed, with the file `called` so. Raises TimeoutError after `seconds`.
    """
    suffix, problem = Path(name).suffix, LimitedOutput(1000)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "vagus-copy" + (suffix[:10] if suffix[1:].isalnum() else ".txt"))
        if isinstance(content, Path):
            await asyncio.to_thread(shutil.copyfile, content, copy)
        else:
            copy.write_bytes(content)
        reader = [sys.executable, "-P", "-m", f"vagus.toolbox.{module}", copy.name]
        async with asyncio.timeout(seconds):
            status = await run_program(reader, Path(folder), stdout=stdout, stderr=problem)
    return problem.text().replace(copy.name, called) if status else None
