"""Messages on their way to one client, which may read slowly or not at all."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

REPORT_BYTES = 2**20  # past this backlog, progress and log notifications are dropped
MAX_BYTES = 128 * 2**20  # past this one, the client is given up on
STALL_SECONDS = 60  # for the client to take one message
KEEP_ALIVE_SECONDS = 15

_REPORTS = tuple(
    b'{"jsonrpc":"2.0","method":"notifications/%b"' % name for name in (b"progress", b"message")
)


class Outbox:
    def __init__(self) -> None:
        self.has_room = asyncio.Event()
        self.has_room.set()
        self._queue: deque[bytes] = deque()
        self._bytes = 0
        self._stirred = asyncio.Event()
        self._closed = False

    def put(self, message: bytes) -> None:
        if self._closed:
            return
        if self._bytes > REPORT_BYTES:
            self.has_room.clear()
            if message.startswith(_REPORTS):
                return
            if self._bytes > MAX_BYTES:
                self._queue.clear()
                self.close()
                return
        self._queue.append(message)
        self._bytes += len(message)
        self._stirred.set()

    def close(self) -> None:
        """What it holds is still delivered."""
        self._closed = True
        self._stirred.set()

    async def deliver(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        """Until it is closed, or the client stalls. In a silence, `write` gets no bytes."""
        try:
            while self._queue or not self._closed:
                if not self._queue:
                    self._stirred.clear()
                    timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self.put, b"")
                    await self._stirred.wait()
                    timer.cancel()
                    continue
                message = self._queue.popleft()
                async with asyncio.timeout(STALL_SECONDS):
                    await write(message)
                self._bytes -= len(message)
                if self._bytes <= REPORT_BYTES:
                    self.has_room.set()
        except OSError:  # which includes a timeout
            pass
        finally:
            self._closed = True
            self._queue.clear()
            self.has_room.set()
