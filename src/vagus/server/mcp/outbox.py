"""Messages on their way to one client, which may read slowly or not at all."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

BACKLOG_BYTES = 2**20  # past this backlog, progress and log notifications are dropped
MAX_BYTES = 128 * 2**20  # past this one, the client is given up on
STALL_SECONDS = 60  # for the client to take one message
KEEP_ALIVE_SECONDS = 15

_DROPPABLE = tuple(
    b'{"jsonrpc":"2.0","method":"notifications/%b"' % name for name in (b"progress", b"message")
)


class Outbox:
    """A bounded queue of encoded messages for one client."""

    def __init__(self) -> None:
        self.has_room = asyncio.Event()
        self.has_room.set()
        self._queue: deque[bytes] = deque()
        self._bytes = 0
        self._wakeup = asyncio.Event()
        self._closed = False

    def put(self, message: bytes) -> None:
        """Queue a message without waiting. See the limits above for a client that lags."""
        if self._closed:
            return
        if self._bytes > BACKLOG_BYTES:
            self.has_room.clear()
            if message.startswith(_DROPPABLE):
                return
            if self._bytes > MAX_BYTES:
                self._queue.clear()
                self.close()
                return
        self._queue.append(message)
        self._bytes += len(message)
        self._wakeup.set()

    def close(self) -> None:
        """Accept no more messages. Those already queued are still delivered."""
        self._closed = True
        self._wakeup.set()

    async def deliver(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        """Write messages until the outbox is closed or the client stalls.

        During a silence, `write` is called with empty bytes, as a keep-alive.
        """
        try:
            while self._queue or not self._closed:
                if not self._queue:
                    self._wakeup.clear()
                    timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self.put, b"")
                    await self._wakeup.wait()
                    timer.cancel()
                    continue
                message = self._queue.popleft()
                async with asyncio.timeout(STALL_SECONDS):
                    await write(message)
                self._bytes -= len(message)
                if self._bytes <= BACKLOG_BYTES:
                    self.has_room.set()
        except OSError:  # which includes a timeout
            pass
        finally:
            self._closed = True
            self._queue.clear()
            self.has_room.set()
