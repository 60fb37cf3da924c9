"""Brings each request to the sibling that its caller belongs to, by passing on its connection.

A client that keeps its connection is moved once, and from then on costs nothing more.
"""

import asyncio
import hashlib
import hmac
import os
import re
import socket
from contextlib import suppress
from typing import Any

from vagus.background import BackgroundTasks
from vagus.errors import VagusError
from vagus.guard.caller import LOCAL_USER
from vagus.host import Host
from vagus.server.auth import Authenticator, bearer_token
from vagus.server.http import HttpError
from vagus.server.http_connection import HttpConnection
from vagus.server.listening import NewConnection
from vagus.server.multicore.links import Kind, Links, SiblingDown
from vagus.store.journal import RunNotFound

FIRST = 0  # has the user at this machine, the schedules, and requests with no valid token
WAIT_SECONDS = 20  # for a sibling that is starting
MAX_TOKENS = 10_000

_ABOUT_A_RUN = re.compile(rb"/v1/(?:runs/(\w+)|approvals/(\w+)\.)")
_SORRY = b'{"error":"The store, the issuer or a process of the gateway is down. Try again."}'
_UNAVAILABLE = (
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 2\r\nconnection: close\r\n"
    b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(_SORRY), _SORRY)
)


def sibling_of(caller: str, count: int) -> int:
    """Return the index of the process that a caller belongs to."""
    digest = hashlib.sha256(caller.encode(errors="replace")).digest()
    return FIRST if caller == LOCAL_USER else int.from_bytes(digest[-8:]) % count


class Router:
    """Decides where a request belongs, and moves its connection there. It lets nobody in."""

    new_connection: NewConnection  # set once the port is served

    def __init__(
        self, host: Host, authenticator: Authenticator, console_token: str, links: Links
    ) -> None:
        self.moving = BackgroundTasks()
        self._host = host
        self._authenticator = authenticator
        self._console_token = console_token.encode()
        self._links = links
        self._own_tokens: set[str] = set()  # a token never passes to another caller

    def is_surely_here(self, token: str | None, url: bytes) -> bool:
        if token is None or self._host.config.gateway.auth == "none":
            return self._links.index == FIRST
        return token in self._own_tokens and not _ABOUT_A_RUN.match(url)

    async def move(
        self, client: socket.socket, received: bytes, token: str | None, url: bytes
    ) -> None:
        """Give a connection to its sibling, with the request that has been `received` from it."""
        with client, suppress(OSError):  # a request that may have arrived is never sent again
            try:
                index = await self._sibling_for(token, url)
                if index == self._links.index:
                    await self.adopt(received, client.dup())
                else:
                    await self._links.send(
                        index, Kind.CONNECTION, received, client, wait=WAIT_SECONDS
                    )
            except (HttpError, VagusError, SiblingDown):
                client.send(_UNAVAILABLE)

    async def adopt(self, received: bytes, client: socket.socket | None) -> bytes:
        """Serve a connection, beginning with a request that is known to belong here."""
        if client:
            client.set_inheritable(False)
            client.setblocking(False)
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: self.new_connection(adopted=received), client
            )
        return b""

    async def _sibling_for(self, token: str | None, url: bytes) -> int:
        if not token or self._host.config.gateway.auth == "none":
            return FIRST
        name, is_admin = LOCAL_USER, True
        if not hmac.compare_digest(token.encode(), self._console_token):
            if (caller := await self._authenticator.authenticate(token, "")) is None:
                return FIRST
            name, is_admin = caller.name, caller.is_admin
        if sibling_of(name, self._links.count) == self._links.index:
            if len(self._own_tokens) >= MAX_TOKENS:
                self._own_tokens.clear()
            self._own_tokens.add(token)
        if is_admin and (run := _ABOUT_A_RUN.match(url)):  # it goes on where its caller is
            with suppress(RunNotFound):
                name = (await self._host.store.journal.find((run[1] or run[2]).decode())).caller
        return sibling_of(name, self._links.count)


class RoutedConnection(HttpConnection):
    """A connection that leaves this process at the first request that may belong to another."""

    def __init__(self, router: Router, adopted: bytes = b"", **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._router = router
        self._adopted = adopted
        self._is_between_requests = True
        self._received: bytes | None = None  # since the request began, until its head is whole
        self._has_left = False
        self._leaving: tuple[bytearray, str | None, bytes] | None = None  # request, token and URL
        self._takes_body = False  # whether that request lacks what the parser finds of its body

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if self._adopted:
            self.data_received(self._adopted)

    def data_received(self, data: bytes) -> None:
        if self._has_left:
            return
        if self._is_between_requests:
            self._received = data
        elif self._received is not None:
            self._received += data
        super().data_received(data)
        if self._leaving:
            request, token, url = self._leaving
            client = socket.socket(fileno=os.dup(self.transport.get_extra_info("socket").fileno()))
            self._router.moving.start(self._router.move(client, bytes(request), token, url))
            self.transport.close()

    def on_message_begin(self) -> None:
        self._is_between_requests = False
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if self._should_upgrade() and self._get_upgrade() != b"websocket":
            return  # it is about to be parsed again, as plain HTTP
        received, self._received = self._received, None
        is_placed, self._adopted = bool(self._adopted), b""
        if self._has_left:
            return
        token = bearer_token(dict(self.headers))
        if is_placed or self._router.is_surely_here(token, self.url):
            super().on_headers_complete()
            return
        self._has_left = True
        if self.cycle and not self.cycle.response_complete:
            self.cycle.keep_alive = False  # pipelined, and a client sends those again after a close
        elif self.transport.get_write_buffer_size() or (
            received is None and b"transfer-encoding" in dict(self.headers)
        ):  # neither an unsent answer nor the parser's place among chunks can be passed on
            self.transport.write(_UNAVAILABLE)
            self.transport.close()
        elif received is None:  # it arrived with the end of the last one, so its start is unknown
            head = self.head(without=b"connection") + b"connection: close\r\n\r\n"
            self._leaving, self._takes_body = (bytearray(head), token, self.url), True
        else:
            self._leaving = (bytearray(received), token, self.url)

    # The parser goes on to the end of what it was given.

    def on_body(self, body: bytes) -> None:
        if not self._has_left:
            super().on_body(body)
        elif self._leaving and self._takes_body:
            self._leaving[0].extend(body)

    def on_message_complete(self) -> None:
        self._takes_body = False
        if not self._has_left:
            self._is_between_requests = True
            super().on_message_complete()

    def handle_websocket_upgrade(self) -> None:
        if not self._has_left:
            super().handle_websocket_upgrade()

    def send_400_response(self, msg: str) -> None:
        if not self._has_left:
            super().send_400_response(msg)
