"""Chat Completions, spoken directly: the provider for any OpenAI-compatible URL.

Importing `pydantic_ai` and `openai` takes longer than all the rest of a short run, and they know
nothing particular about a model at an arbitrary URL.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError

from vagus.config.model import ModelConfig
from vagus.errors import ConfigError
from vagus.models.chat_reply import ChatReply
from vagus.models.chat_request import chat_request
from vagus.models.failures import refusal
from vagus.models.model import Request
from vagus.models.prices import Prices
from vagus.models.provider import (
    CONNECT_SECONDS,
    MAX_REPLY_BYTES,
    SILENCE_SECONDS,
    Cause,
    Completion,
    Failure,
    Traits,
    too_large,
)
from vagus.version import VERSION
from vagus.wire.failures import NotSent
from vagus.wire.framing import Events
from vagus.wire.http import Route, read_bounded

_OPENAI_URL = "https://api.openai.com/v1"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_LAST_BYTES_SECONDS = 0.05
_MAX_ERROR_BYTES = 64 * 1024
_FIELDS_SOME_REFUSE = ("stream_options", "max_tokens", "temperature", "reasoning")


class ChatProvider:
    def __init__(self, name: str, config: ModelConfig) -> None:
        base = urlsplit(config.base_url or _OPENAI_URL)
        is_local = base.hostname in _LOOPBACK
        self._url = base._replace(path=f"{base.path}/chat/completions").geturl()
        try:
            self._proxy = None if is_local else Route().proxy_for(self._url)
        except NotSent:
            raise ConfigError(
                f'model "{config.name}": SOCKS proxies are not supported. '
                "Set HTTPS_PROXY to an HTTP one."
            ) from None
        self._name = name
        self._settings = dict(config.settings or {})
        self._timeout = self._settings.pop("timeout", SILENCE_SECONDS)
        self._headers = {"User-Agent": f"vagus/{VERSION}", "Content-Type": "application/json"}
        if config.api_key:
            self._headers["Authorization"] = f"Bearer {config.api_key}"
        self._headers |= self._settings.pop("extra_headers", {})
        self._prices = None if is_local else Prices.find(name, self._url)
        self._refused: set[str] = set()
        self._session: aiohttp.ClientSession | None = None
        self.traits = Traits(
            url=base.geturl(), context_tokens=self._prices.context_tokens if self._prices else None
        )

    async def complete(self, request: Request, on_text: Callable[[str], None]) -> Completion:
        """What a refusal names is left out, and for good only if that turns out to help."""
        refused = set(self._refused)
        body = chat_request(self._name, request, self._settings, refused)
        while True:
            try:
                completion = await self._post(body, on_text)
            except Failure as failure:
                named = {key for key in _FIELDS_SOME_REFUSE if key in str(failure)}
                refused |= named - self._settings.keys()
                sent, body = body, chat_request(self._name, request, self._settings, refused)
                if failure.cause is not Cause.REJECTED or body == sent:
                    raise
            else:
                self._refused |= refused
                return self._prices.priced(completion) if self._prices else completion

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _post(self, body: dict[str, Any], on_text: Callable[[str], None]) -> Completion:
        self._session = self._session or aiohttp.ClientSession(
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=self._timeout),
            connector=aiohttp.TCPConnector(limit=0),
        )
        data = aiohttp.BytesPayload(json.dumps(body, ensure_ascii=False).encode(errors="replace"))
        try:
            async with self._session.post(self._url, data=data, proxy=self._proxy) as response:
                return await _read(response, ChatReply(on_text))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Failure(Cause.UNREACHABLE, str(error)) from error
        except TimeoutError as error:
            raise Failure(Cause.SILENT, f"it sent nothing for {self._timeout} s") from error
        except (aiohttp.ClientError, HttpProcessingError) as error:
            raise Failure(Cause.PASSING, "the connection broke during the reply") from error
        except ValueError as error:  # a header or a URL that cannot be sent
            raise Failure(Cause.FINAL, str(error)) from error


async def _read(response: aiohttp.ClientResponse, reply: ChatReply) -> Completion:
    if not response.ok:
        raise refusal(response.status, await _error_body(response), response.headers)
    events = Events(MAX_REPLY_BYTES)
    body = bytearray()  # some servers do not stream, whatever they are asked
    async for piece in _pieces(response.content):
        if reply.is_empty:
            body += piece
        for event in events.feed(piece):
            if event.data.strip() == b"[DONE]":
                with suppress(TimeoutError, aiohttp.ClientError):  # lets the connection be reused
                    await asyncio.wait_for(response.content.readany(), _LAST_BYTES_SECONDS)
                reply.end()
                return reply.completion()
            reply.add(event.data)
    if reply.is_empty and response.content_type != "text/event-stream":
        reply.add_whole(bytes(body))
    return reply.completion()


async def _pieces(content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    size = 0
    async for piece in content.iter_any():
        if (size := size + len(piece)) > MAX_REPLY_BYTES:
            raise too_large()
        yield piece
    yield b"\n\n"  # not every server ends its last event


async def _error_body(response: aiohttp.ClientResponse) -> Any:
    text = (await read_bounded(response, _MAX_ERROR_BYTES)).decode(errors="replace")
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return response.reason if response.content_type == "text/html" else text
