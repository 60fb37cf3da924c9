"""The provider for any OpenAI-compatible URL, which speaks Chat Completions directly.

Importing `pydantic_ai` and `openai` takes longer than all the rest of a short run, and they know
nothing particular about a model at an arbitrary URL.
"""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby
from typing import Self

from msgspec.structs import replace

from vagus import net
from vagus.config.sections import ModelConfig
from vagus.events import Attachment, Reply
from vagus.models.chat_reply import ChatReply
from vagus.models.endpoint import TIMEOUT_SETTINGS, ModelEndpoint, encode, encode_body
from vagus.models.history_memo import HistoryMemo
from vagus.models.model import CompletionRequest, Message, ToolReturn, ToolSpec, UserTurn
from vagus.models.prices import Prices
from vagus.models.provider import Completion, FailureCause, ProviderFailure, ProviderTraits
from vagus.protocol.result import Json

_OPENAI_URL = "https://api.openai.com/v1"
_OPTIONAL_FIELDS = ("stream_options", "max_tokens", "temperature", "reasoning")


def request_body(
    model: str, request: CompletionRequest, settings: Json, refused: Collection[str]
) -> Json:
    """Build the body of a Chat Completions request, without the fields in `refused`."""
    system = [{"role": "system", "content": request.instructions}] if request.instructions else []
    body: Json = {"model": model, "messages": [*system, *_messages(request.history)]}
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
        url = config.base_url or _OPENAI_URL
        self._endpoint = ModelEndpoint(url, "/chat/completions", config, ChatReply)
        self._name = name
        self._strict_history = strict_history
        self._settings = {
            key: each
            for key, each in (config.settings or {}).items()
            if key not in (*TIMEOUT_SETTINGS, "extra_headers")
        }
        self._prices = None if net.is_loopback(url) else Prices(name, f"{url}/chat/completions")
        self._refused: set[str] = set()
        self._encoded: HistoryMemo[bytes] = HistoryMemo()
        self.traits = ProviderTraits(url=url, parses_special_tokens=url != _OPENAI_URL)

    @classmethod
    async def open(cls, name: str, config: ModelConfig, *, strict_history: bool) -> Self:
        provider = cls(name, config, strict_history=strict_history)
        if provider._prices:
            listed = await provider._prices.current({})
            provider.traits = replace(provider.traits, context_tokens=listed.context_tokens)
        return provider

    async def complete(
        self, request: CompletionRequest, on_text: Callable[[str], None]
    ) -> Completion:
        """Request a reply, retrying without any optional field that the server rejects.

        Such a field is left out of later requests only if the retry succeeds.
        """
        refused = set(self._refused)
        body = self._body(request, refused)
        while True:
            try:
                done, charges = await self._endpoint.post(body, on_text)
                break
            except ProviderFailure as failure:
                named = {key for key in _OPTIONAL_FIELDS if key in str(failure)}
                refused |= named - self._settings.keys()
                sent, body = body, self._body(request, refused)
                if failure.cause is not FailureCause.REJECTED or body == sent:
                    raise
        self._refused |= refused
        if not self._prices:
            return done
        return replace(done, usage=await self._prices.priced(done.usage, charges))

    async def close(self) -> None:
        await self._endpoint.close()

    def _body(self, request: CompletionRequest, refused: Collection[str]) -> bytes:
        bare = "reasoning" in refused  # some servers send it, and refuse to take it back

        def encoded(history: Iterable[Message]) -> Iterator[bytes]:
            for message in _messages(for_mistral(history) if self._strict_history else history):
                yield encode(_without_reasoning(message) if bare else message)

        body = request_body(self._name, replace(request, history=()), self._settings, refused)
        return encode_body(body, "messages", self._encoded.convert(request.history, encoded, bare))
