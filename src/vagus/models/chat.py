"""The provider for any OpenAI-compatible URL, which speaks Chat Completions directly.

Importing `pydantic_ai` and `openai` takes longer than all the rest of a short run, and they know
nothing particular about a model at an arbitrary URL.
"""

import asyncio
import hashlib
import json
import re
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, Self
from urllib.parse import urlsplit

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError
from msgspec.structs import replace

from vagus import net
from vagus.config.sections import ModelConfig
from vagus.errors import ConfigError
from vagus.events import Attachment, Reply
from vagus.models.chat_reply import ChatReply
from vagus.models.model import CompletionRequest, Message, ToolReturn, ToolSpec, UserTurn
from vagus.models.provider import (
    CONNECT_SECONDS,
    MAX_REPLY_BYTES,
    SILENCE_SECONDS,
    Completion,
    FailureCause,
    ProviderFailure,
    ProviderTraits,
    failure_from_response,
    progress_timeout,
    too_large,
)
from vagus.net import read_bounded
from vagus.protocol.result import Json
from vagus.protocol.wire.framing import SseParser

_OPENAI_URL = "https://api.openai.com/v1"
_LAST_BYTES_SECONDS = 0.05
_MAX_ERROR_BYTES = 64 * 1024
_OPTIONAL_FIELDS = ("stream_options", "max_tokens", "temperature", "reasoning")


class Prices:
    """A model's published prices and context window, from `genai_prices`."""

    def __init__(self, name: str, url: str) -> None:
        import genai_prices

        self._name = name
        self._url = url
        listed = genai_prices.calc_price(genai_prices.Usage(), name, provider_api_url=url)
        self.context_tokens = listed.model.context_window

    @classmethod
    def find(cls, name: str, url: str) -> Self | None:
        """Return the prices of a model at this URL, or None if none are known."""
        with suppress(LookupError):
            return cls(name, url)
        return None

    def priced(self, completion: Completion) -> Completion:
        """Return the completion with its cost, unless the provider stated that itself."""
        import genai_prices

        usage = completion.usage
        if usage.cost is not None or not usage.input_tokens:
            return completion
        tokens = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=min(usage.cached_tokens, usage.input_tokens),
        )
        price = genai_prices.calc_price(tokens, self._name, provider_api_url=self._url)
        return replace(completion, usage=replace(usage, cost=float(price.total_price)))


def request_body(
    model: str, request: CompletionRequest, settings: Json, refused: Collection[str]
) -> Json:
    """Build the body of a Chat Completions request, without the fields in `refused`."""
    messages = _messages(request.history)
    if "reasoning" in refused:  # some servers send it, and refuse to take it back
        messages = map(_without_reasoning, messages)
    system = [{"role": "system", "content": request.instructions}] if request.instructions else []
    body: Json = {"model": model, "messages": [*system, *messages]}
    if request.tools:
        body["tools"] = list(map(_tool, request.tools))
    if request.answer_schema is not None:
        shape = {"name": "answer", "schema": request.answer_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": shape}
    body |= {"stream": True, **settings}
    body |= body.pop("extra_body", {})
    if body["stream"] and "stream_options" not in refused:
        body.setdefault("stream_options", {"include_usage": True})
    if request.max_tokens is not None:
        is_newer = "max_tokens" in refused or "max_completion_tokens" in body
        body["max_completion_tokens" if is_newer else "max_tokens"] = request.max_tokens
    if request.temperature is not None and "temperature" not in refused:
        body["temperature"] = request.temperature
    return body


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}


def _messages(history: Iterable[Message]) -> Iterator[Json]:
    for _, run in groupby(history, key=type):
        # A tool message takes only text, and no other message may come between two of them.
        images: list[Json] = []
        for message in run:
            match message:
                case UserTurn(text, attachments):
                    content = _parts(text, attachments) if attachments else text
                    yield {"role": "user", "content": content}
                case Reply():
                    yield _assistant(message)
                case ToolReturn(call_id, tool, text, is_error, attachments):
                    text = f"Error: {text}" if is_error else text
                    yield {"role": "tool", "tool_call_id": call_id, "content": text}
                    if attachments:
                        images += _parts(f"From the result of {tool} ({call_id}):", attachments)
        if images:
            yield {"role": "user", "content": images}


def for_mistral(history: Iterable[Message]) -> Iterator[Message]:
    """Fit a history to Mistral, which wants call ids of nine letters or digits.

    It also refuses a user's message straight after a tool's, and pictures travel in such a one.
    """

    def fitted(call_id: str) -> str:
        is_valid = re.fullmatch(r"[A-Za-z0-9]{9}", call_id)
        return call_id if is_valid else hashlib.sha256(call_id.encode()).hexdigest()[:9]

    after_result = False
    for kind, run in groupby(history, key=type):
        pictures: list[Attachment] = []
        if kind is UserTurn and after_result:
            yield Reply(text="OK.")
        for message in run:
            if isinstance(message, Reply):
                calls = tuple(replace(call, id=fitted(call.id)) for call in message.calls)
                yield replace(message, calls=calls)
            elif isinstance(message, ToolReturn):
                pictures += message.attachments
                yield replace(message, call_id=fitted(message.call_id), attachments=())
            else:
                yield message
        if pictures:
            yield Reply(text="OK.")
            yield UserTurn("The pictures from those results:", tuple(pictures))
        after_result = kind is ToolReturn and not pictures


def _without_reasoning(message: Json) -> Json:
    return {key: each for key, each in message.items() if not key.startswith("reasoning")}


def _parts(text: str, images: Iterable[Attachment]) -> list[Json]:
    urls = [f"data:{image.media_type};base64,{image.data}" for image in images]
    parts: list[Json] = [{"type": "text", "text": text}] if text else []
    return parts + [{"type": "image_url", "image_url": {"url": url}} for url in urls]


def _assistant(reply: Reply) -> Json:
    opaque = reply.opaque or {}
    content = opaque.get("thought", "") + reply.text
    message = {**opaque.get("message", {}), "role": "assistant", "content": content or None}
    extras = iter(opaque.get("calls", ()))
    if reply.calls:
        message["tool_calls"] = [
            {
                **next(extras, {}),
                "id": call.id,
                "type": "function",
                "function": {
                    "name": call.tool,
                    "arguments": json.dumps(call.arguments, ensure_ascii=False),
                },
            }
            for call in reply.calls
        ]
    return message


class ChatProvider:
    """The `Provider` that streams replies from a Chat Completions endpoint."""

    def __init__(self, name: str, config: ModelConfig, *, strict_history: bool = False) -> None:
        self._strict_history = strict_history
        base = urlsplit(config.base_url or _OPENAI_URL)
        self._url = base._replace(path=f"{base.path}/chat/completions").geturl()
        self._route = net.model_route(self._url)
        try:
            self._route.proxy_for(self._url)  # to report an unusable proxy before any request
        except net.RouteError as error:
            raise ConfigError(str(error)) from None
        self._name = name
        self._settings = dict(config.settings or {})
        self._timeout = self._settings.pop("timeout", SILENCE_SECONDS)
        self._headers = {"Content-Type": "application/json"}
        if config.api_key:
            self._headers["Authorization"] = f"Bearer {config.api_key}"
        self._headers |= self._settings.pop("extra_headers", {})
        self._prices = None if net.is_loopback(self._url) else Prices.find(name, self._url)
        self._refused: set[str] = set()
        self._session: net.AiohttpSession | None = None
        self.traits = ProviderTraits(
            url=base.geturl(), context_tokens=self._prices.context_tokens if self._prices else None
        )

    async def complete(
        self, request: CompletionRequest, on_text: Callable[[str], None]
    ) -> Completion:
        """Request a reply, retrying without any optional field that the server rejects.

        Such a field is left out of later requests only if the retry succeeds.
        """
        if self._strict_history:
            request = replace(request, history=tuple(for_mistral(request.history)))
        refused = set(self._refused)
        body = request_body(self._name, request, self._settings, refused)
        while True:
            try:
                async with progress_timeout(self._timeout) as on_progress:
                    completion = await self._post(body, ChatReply(on_text, on_progress))
            except ProviderFailure as failure:
                named = {key for key in _OPTIONAL_FIELDS if key in str(failure)}
                refused |= named - self._settings.keys()
                sent, body = body, request_body(self._name, request, self._settings, refused)
                if failure.cause is not FailureCause.REJECTED or body == sent:
                    raise
            else:
                self._refused |= refused
                return self._prices.priced(completion) if self._prices else completion

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _post(self, body: dict[str, Any], reply: ChatReply) -> Completion:
        self._session = self._session or net.aiohttp_session(
            self._route,
            headers=self._headers,
            connect_seconds=CONNECT_SECONDS,
            read_seconds=self._timeout,
        )
        data = aiohttp.BytesPayload(json.dumps(body, ensure_ascii=False).encode(errors="replace"))
        try:
            async with self._session.post(self._url, data=data) as response:
                return await _read_completion(response, reply)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise ProviderFailure(FailureCause.UNREACHABLE, str(error)) from error
        except TimeoutError:
            raise  # `progress_timeout` reports it. Some are a `ClientError` too.
        except (aiohttp.ClientError, HttpProcessingError) as error:
            raise ProviderFailure(
                FailureCause.TRANSIENT, "the connection broke during the reply"
            ) from error
        except ValueError as error:  # a header or a URL that cannot be sent
            raise ProviderFailure(FailureCause.FINAL, str(error)) from error


async def _read_completion(response: aiohttp.ClientResponse, reply: ChatReply) -> Completion:
    if not response.ok:
        raise failure_from_response(response.status, await _error_body(response), response.headers)
    events = SseParser(MAX_REPLY_BYTES)
    body = bytearray()  # some servers do not stream, whatever they are asked
    async for piece in _bounded_chunks(response.content):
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


async def _bounded_chunks(content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    size = 0
    async for piece in content.iter_any():
        if (size := size + len(piece)) > MAX_REPLY_BYTES:
            raise too_large()
        yield piece
    yield b"\n\n"  # not every server ends its last event


async def _error_body(response: aiohttp.ClientResponse) -> Any:
    text = (await read_bounded(response.content.iter_any(), _MAX_ERROR_BYTES)).decode(
        errors="replace"
    )
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return response.reason if response.content_type == "text/html" else text
