"""The stdio transport: a child process that reads and writes one message per line."""

import asyncio
import re
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import cast

from msgspec import Struct

from vagus.processes import ProcessGroup
from vagus.protocol.wire import messages
from vagus.protocol.wire.errors import Disconnected, NotSent
from vagus.protocol.wire.framing import LineSplitter
from vagus.protocol.wire.messages import MAX_MESSAGE_BYTES, MalformedMessage, RpcMessage
from vagus.protocol.wire.peer import Headers, Receiver
from vagus.protocol.wire.process_tree import GRACE_SECONDS, MARK, ProcessTree

_STDIN, _STDOUT, _STDERR = range(3)
_EXIT_LAG_SECONDS = 0.25  # how far apart an exit and the end of its output may be
_BATCH_MESSAGES = 8  # the server works on these while the next are made ready
_FLOOD_BYTES = 16 * 2**10
_MESSAGE_START = re.compile(rb'\{\s*"(?:jsonrpc|id|result|error|method)"')


class Program(Struct, frozen=True):
    """The command line, environment and working directory of a server's process."""

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str


class StdioTransport(asyncio.SubprocessProtocol):
    """The `Transport` to a child process. Output that is no message goes to `stderr`."""

    def __init__(self, program: Program, stderr: Callable[[bytes], None]) -> None:
        self._program = program
        self._stderr = stderr
        self._lines = LineSplitter()
        self._loop = asyncio.get_running_loop()
        self._tree: ProcessTree | None = None
        self._group: ProcessGroup | None = None
        self._process: asyncio.SubprocessTransport | None = None
        self._exited = asyncio.Event()
        self._unsent: list[bytes] = []
        self._lockstep = False  # one message came, and none has been sent since
        self._open_outputs = {_STDOUT, _STDERR}

    async def open(self, receiver: Receiver) -> None:
        self._receiver = receiver
        program = self._program
        try:
            self._tree = ProcessTree()
            self._group = ProcessGroup()
            env = {**program.env, MARK: self._tree.mark}
            self._process = await self._group.start(
                lambda: self, program.argv, cwd=program.cwd, env=env
            )
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise NotSent(f'"{program.argv[0]}" could not be started: {cause}.') from None
        self._tree.adopt(self._process.get_pid())
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(_STDIN))

    def send(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        if self._stdin.is_closing() or self._exited.is_set():
            raise Disconnected(self._exit_reason())
        if self._stdin.get_write_buffer_size() > 2 * MAX_MESSAGE_BYTES:
            raise NotSent("it is not reading its input. Try again later.")
        if self._unsent:
            self._unsent.append(data)
            if len(self._unsent) == _BATCH_MESSAGES:
                self._flush()
        elif self._lockstep:  # no others are likely to come with this one
            self._lockstep = False
            self._stdin.write(data + b"\n")
        else:
            self._unsent.append(data)
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        """Write the queued messages in one system call, which wakes the server only once."""
        lines, self._unsent = self._unsent, []
        if lines and not self._stdin.is_closing():
            self._stdin.write(b"\n".join([*lines, b""]))

    def abandon(self, id: int) -> bool:
        return False

    async def finish_handshake(self) -> None:
        pass

    def kill(self) -> None:
        """End the process without the time to finish that `close` gives it."""
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()

    async def close(self) -> None:
        try:
            if self._process:
                self._flush()
                self._stdin.close()
                await self._exit_within(GRACE_SECONDS)
        finally:  # also when the loop itself is being shut down
            if self._tree:
                await asyncio.to_thread(self._tree.end)
            if self._group:
                self._group.kill()
                self._group.release()
            if self._process:
                await self._exit_within(GRACE_SECONDS)
                if self._stdin.get_write_buffer_size():
                    self._stdin.abort()
                self._process.close()

    async def _exit_within(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._exited.wait(), seconds)

    # What the event loop reports

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if len(data) < _FLOOD_BYTES:
            self._dispatch_output(fd, data)
            return
        began = time.thread_time()
        if self._dispatch_output(fd, data) and self._process:
            # A server that logs without end must leave the loop to the others.
            pipe = cast(asyncio.ReadTransport, self._process.get_pipe_transport(fd))
            pipe.pause_reading()
            self._loop.call_later(4 * (time.thread_time() - began), _resume, pipe)

    def _dispatch_output(self, fd: int, data: bytes) -> bool:
        """Pass on the process's output. Return whether any of it was not a message."""
        if fd == _STDERR:
            self._stderr(data)
            return True
        lines, noise = self._lines.feed(data), []
        self._lockstep = len(lines) == 1
        for line in lines:
            if line.startswith((b"{", b"[{")):
                self._receiver.on_message(line)
            elif message := _message_after_noise(line):
                noise.append(line[: -len(message)])
                self._receiver.on_message(message)
            else:
                noise.append(line)
        if noise:
            self._stderr(b"\n".join(noise) + b"\n")
        return bool(noise)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_outputs.discard(fd)
        if fd != _STDERR or self._exited.is_set():
            self._schedule_close()

    def process_exited(self) -> None:
        self._exited.set()
        self._schedule_close()

    def _schedule_close(self) -> None:
        # A grandchild can hold the pipes open, and a process can close them and live on.
        complete = self._exited.is_set() and not self._open_outputs
        self._loop.call_later(0 if complete else _EXIT_LAG_SECONDS, self._report_close)

    def _report_close(self) -> None:
        self._receiver.on_close(self._exit_reason())

    def _exit_reason(self) -> str:
        status = self._process.get_returncode() if self._process else None
        if status is None:
            return "its process closed the connection."
        if status < 0:
            return f"its process was ended by signal {-status} ({signal.strsignal(-status)})."
        return f"its process exited with status {status}."


def _resume(pipe: asyncio.ReadTransport) -> None:
    if not pipe.is_closing():
        pipe.resume_reading()


def _message_after_noise(line: bytes) -> bytes | None:
    """Return the message in a line that a stray `print` without a newline has prefixed."""
    if not (found := _MESSAGE_START.search(line)):
        return None
    noise, rest = line[: found.start()], line[found.start() :]
    if not noise.strip(b"\xef\xbb\xbf \t\r"):
        return rest
    # After other text it may be a mere log of a message. Only a whole response is safe to take.
    with suppress(MalformedMessage):
        message = messages.decode(rest)
        if isinstance(message, RpcMessage) and message.method is None:
            return rest
    return None
