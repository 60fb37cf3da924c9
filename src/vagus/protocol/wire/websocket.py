"""A WebSocket that carries one message in each frame."""

import asyncio
from contextlib import suppress
from typing import Literal

import aiohttp

from vagus.background import BackgroundTasks
from vagus.protocol.wire.errors import Disconnected, HttpRefused, NotSent
from vagus.protocol.wire.http import (
    REQUEST_ERRORS,
    Address,
    HttpEndpoint,
    challenge_in,
    redact_url,
    translate_error,
)
from vagus.protocol.wire.http_transports import CLOSE_SECONDS
from vagus.protocol.wire.messages import MAX_MESSAGE_BYTES, TOO_LARGE
from vagus.protocol.wire.peer import Headers, Receiver

_Socket = aiohttp.ClientWebSocketResponse[Literal[False]]  # its text frames stay bytes


class WebSocketTransport:
    """The `Transport` over a WebSocket, with one task that reads and one that writes."""

    def __init__(self, address: Address, subprotocol: str) -> None:
        self._endpoint = HttpEndpoint(address)
        self._subprotocol = subprotocol
        self._socket: _Socket | None = None
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._queued_bytes = 0
        self._background = BackgroundTasks()

    async def open(self, receiver: Receiver) -> None:
        try:
            self._socket = socket = await self._connect()
        except aiohttp.WSServerHandshakeError as error:
            where = redact_url(self._endpoint.url)
            text = (
                f"{where} opened no WebSocket: HTTP {error.status}. Check its URL and credentials."
            )
            raise HttpRefused(text, error.status) from None
        except REQUEST_ERRORS as error:
            raise translate_error(error, self._endpoint.url) from None
        self._background.start(self._read(socket, receiver))
        self._background.start(self._write(socket, receiver))

    def send(self, data: bytes, id: int | None, headers: Headers | None) -> None:
        if self._socket is None or self._socket.closed:
            raise Disconnected("it closed the connection.")
        if self._queued_bytes > 2 * MAX_MESSAGE_BYTES:
            raise NotSent("it is not reading its input. Try again later.")
        self._queued_bytes += len(data)
        self._outbox.put_nowait(data)

    def abandon(self, id: int) -> bool:
        return False

    async def finish_handshake(self) -> None:
        pass

    async def close(self) -> None:
        try:
            if self._socket and not self._socket.closed:
                with suppress(*REQUEST_ERRORS):
                    async with asyncio.timeout(CLOSE_SECONDS):
                        await self._outbox.join()
                        await self._socket.close()
            await self._background.close()
        finally:
            await self._endpoint.session.close()

    async def _connect(self) -> _Socket:
        credentials = self._endpoint.address.credentials
        token = await credentials.token() if credentials else None
        try:
            return await self._handshake(token)
        except aiohttp.WSServerHandshakeError as error:
            if error.status != 401 or credentials is None:
                raise
            return await self._handshake(
                await credentials.renew(token, 401, challenge_in(error.headers))
            )

    async def _handshake(self, token: str | None) -> _Socket:
        return await self._endpoint.session.ws_connect(
            self._endpoint.url,
            headers=self._endpoint.headers({"Authorization": f"Bearer {token}"} if token else {}),
            protocols=[self._subprotocol],
            max_msg_size=MAX_MESSAGE_BYTES + 1,
            decode_text=False,
        )

    async def _read(self, socket: _Socket, receiver: Receiver) -> None:
        reason = "it closed the connection."
        async for frame in socket:
            if isinstance(frame.data, bytes):
                receiver.on_message(frame.data)
            elif getattr(frame.data, "code", None) == aiohttp.WSCloseCode.MESSAGE_TOO_BIG:
                reason = f"a message of it could not be read: {TOO_LARGE}."
        receiver.on_close(reason)

    async def _write(self, socket: _Socket, receiver: Receiver) -> None:
        try:
            while True:
                data = await self._outbox.get()
                await socket.send_frame(data, aiohttp.WSMsgType.TEXT)
                self._queued_bytes -= len(data)
                self._outbox.task_done()
        except REQUEST_ERRORS as error:
            receiver.on_close(str(translate_error(error, self._endpoint.url)))
