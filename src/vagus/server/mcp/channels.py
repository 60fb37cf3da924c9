"""The transports that carry a whole session over one connection: SSE, WebSocket and stdio."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.parse import quote

from vagus.background import BackgroundTasks, wait_first
from vagus.guard.caller import Caller
from vagus.protocol.wire import messages
from vagus.protocol.wire.framing import LineSplitter, Oversized
from vagus.protocol.wire.messages import MalformedMessage, RpcMessage
from vagus.server.auth import AuthContext
from vagus.server.http import Headers, HttpError, Receive, Transmit, respond
from vagus.server.mcp.handler import INSTRUCTIONS_SECONDS, McpHandler
from vagus.server.mcp.http import malformed_error, read_message, stream, wait_for_disconnect
from vagus.server.mcp.outbox import Outbox
from vagus.server.mcp.session import McpSession
from vagus.server.mcp.sessions import McpSessions
from vagus.windows import move_stdin_aside


class Channel:
    """One connection's session, with its outbox and the requests that are running."""

    def __init__(self, session: McpSession, limit: int) -> None:
        self.session = session
        self.outbox = Outbox()
        self.requests: set[asyncio.Task[None]] = set()
        self._limit = limit
        session.attach(self.outbox.put)

    async def feed(self, data: bytes, headers: Headers | None = None) -> None:
        """Decode and handle one message. A malformed one gets an error response."""
        try:
            if isinstance(data, Oversized) or len(data) > self._limit:
                raise MalformedMessage(f"it is over the limit of {self._limit} bytes")
            await self.handle(messages.decode(data), headers)
        except MalformedMessage as why:
            self.outbox.put(messages.error_response(None, malformed_error(why)))
            await self.outbox.has_room.wait()

    async def handle(
        self, incoming: RpcMessage | list[RpcMessage], headers: Headers | None
    ) -> None:
        """Start answering a message. This waits while the client is not reading its responses."""
        await self.outbox.has_room.wait()
        task = asyncio.create_task(self._answer(incoming, headers))
        self.requests.add(task)
        task.add_done_callback(self.requests.discard)
        await asyncio.sleep(0)  # it begins before the next message, which may cancel it

    async def settle(self) -> None:
        """Give the last requests a moment to end, as cancelled ones do at once."""
        if self.requests:
            await asyncio.wait(self.requests, timeout=INSTRUCTIONS_SECONDS + 1)

    async def _answer(
        self, incoming: RpcMessage | list[RpcMessage], headers: Headers | None
    ) -> None:
        if response := await self.session.handle(incoming, self.outbox.put, headers):
            self.outbox.put(response)


class Channels:
    """Serves the SSE and WebSocket transports."""

    def __init__(self, handler: McpHandler, sessions: McpSessions) -> None:
        self._handler = handler
        self._sessions = sessions
        self._streams: dict[str, Channel] = {}

    async def open_events(self, auth: AuthContext, receive: Receive, transmit: Transmit) -> None:
        """Open an HTTP+SSE stream (revision 2024-11-05). Messages are posted to the same path."""
        channel = self._begin(auth)
        id = channel.session.id
        endpoint = b"event: endpoint\ndata: %b?session=%b\n\n" % (
            quote(auth.scope["path"]).encode(),
            id.encode(),
        )
        self._streams[id] = channel
        try:
            writing = stream(transmit, channel.outbox, endpoint)
            await self._sessions.hold(
                auth, channel.session, channel.outbox, writing, wait_for_disconnect(receive)
            )
        finally:
            del self._streams[id]
            await self._end(channel)

    async def post_event(self, auth: AuthContext, receive: Receive, transmit: Transmit) -> None:
        """Accept a message for an open SSE stream, on which the response will be sent."""
        key, _, id = auth.scope["query_string"].decode("latin-1").partition("=")
        if key != "session":
            raise HttpError(405, "Open this stream with GET, or use /mcp.", {"Allow": "GET"})
        self._sessions.find(id, auth)
        if (channel := self._streams.get(id)) is None:
            raise HttpError(404, "That session has no stream here.")
        limit = self._handler.host.config.gateway.max_body_bytes
        await channel.handle(await read_message(receive, auth.headers, limit), auth.headers)
        await respond(transmit, 202, b"", ())

    async def open_socket(self, auth: AuthContext, receive: Receive, transmit: Transmit) -> None:
        """Serve a WebSocket. Its credentials are checked again at each message."""

        async def write(message: bytes) -> None:
            if message:
                await transmit({"type": "websocket.send", "text": message.decode()})

        async def read() -> None:
            while (frame := await receive())["type"] == "websocket.receive":
                if not await auth.renew():
                    return
                channel.session.caller = auth.caller
                await channel.feed(
                    frame.get("bytes") or (frame.get("text") or "").encode(), auth.headers
                )

        await receive()  # the request to connect
        channel = self._begin(auth)
        try:
            subprotocol = "mcp" if "mcp" in auth.scope.get("subprotocols", ()) else None
            await transmit({"type": "websocket.accept", "subprotocol": subprotocol})
            writing = channel.outbox.deliver(write)
            await self._sessions.hold(auth, channel.session, channel.outbox, writing, read())
            with suppress(OSError, RuntimeError):  # it may be closed already
                await transmit({"type": "websocket.close"})
        finally:
            await self._end(channel)

    def _begin(self, auth: AuthContext) -> Channel:
        return Channel(self._sessions.begin(auth), self._handler.host.config.gateway.max_body_bytes)

    async def _end(self, channel: Channel) -> None:
        self._sessions.end(channel.session)
        await channel.settle()


async def serve_stdio(handler: McpHandler, caller: Caller, stop: asyncio.Future[None]) -> None:
    """Serve one client on stdin and stdout, until the input ends or `stop` is done.

    Requests that were already read are still answered, unless `stop` comes while they are.
    """
    limit = handler.host.config.gateway.max_body_bytes
    channel, background = Channel(McpSession(handler, caller), limit), BackgroundTasks()

    async def read() -> None:
        lines = LineSplitter(limit)
        async for chunk in _stdin():
            for line in lines.feed(chunk):
                if line.strip():
                    await channel.feed(line)

    async def write(message: bytes) -> None:
        if message:
            await asyncio.to_thread(_write_line, message)

    try:
        written = background.start(channel.outbox.deliver(write))
        await wait_first(background.start(read()), written, stop)
        drained = background.start(handler.drain())
        await wait_first(drained, *([] if stop.done() else [stop]))
        if not drained.done():
            return
        await channel.settle()
        channel.outbox.close()
        await wait_first(written)
    finally:
        channel.session.close()
        await channel.settle()
        await background.close()


async def _stdin() -> AsyncIterator[bytes]:
    """Yield stdin's chunks, read in a thread: only that works for pipes, files and consoles."""
    loop, chunks = asyncio.get_running_loop(), asyncio.Queue[bytes]()
    wanted = threading.Semaphore()
    move_stdin_aside()

    def pump() -> None:
        with suppress(OSError, RuntimeError):
            while wanted.acquire() and (chunk := os.read(sys.stdin.fileno(), 2**16)):
                loop.call_soon_threadsafe(chunks.put_nowait, chunk)
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(chunks.put_nowait, b"")

    threading.Thread(target=pump, daemon=True).start()
    while chunk := await chunks.get():
        wanted.release()
        yield chunk
    yield b"\n"  # the last line may lack one


def _write_line(message: bytes) -> None:
    sys.stdout.buffer.write(message + b"\n")
    sys.stdout.buffer.flush()
