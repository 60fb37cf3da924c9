"""The provider for OpenAI's and Anthropic's own APIs, which starts without their libraries.

Those take seconds to import. But what a setting means differs from model to model, and
`pydantic_ai` knows that. So it builds one request for a placeholder conversation, which is never
sent. That is kept in the Vagus home as a template, and each real request is the template filled in.
"""

import asyncio
import importlib
import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

from msgspec.structs import replace

from vagus.config.sections import ModelConfig
from vagus.errors import ConfigError
from vagus.models.endpoint import TIMEOUT_SETTINGS, ModelEndpoint, encode
from vagus.models.history_memo import HistoryMemo
from vagus.models.library_cache import cached
from vagus.models.model import CompletionRequest, Message, ToolSpec, UserTurn
from vagus.models.prices import Prices
from vagus.models.provider import Completion, ProviderFailure, ProviderTraits, RequestTemplate
from vagus.models.streamed_reply import StreamedReply
from vagus.protocol.result import Json

_PLACEHOLDER = "vagus_placeholder"
_PLACEHOLDER_TOOL = ToolSpec(_PLACEHOLDER, "", {"type": "object", "properties": {}})
_USUAL = CompletionRequest(
    instructions=_PLACEHOLDER, tools=(_PLACEHOLDER_TOOL,), history=(UserTurn("."),)
)
# Settings that a template cannot serve, each with the values that ask for nothing.
_LIBRARY_SETTINGS: dict[str, tuple[object, ...]] = {
    # They change how a request is sent.
    "max_retries": (0,),
    "openai_transport": ("http",),
    # They act on the history, or depend on it.
    "anthropic_cache_diagnostics": (False,),
    "anthropic_previous_message_id": (),
    "citations": (False,),
    "framing_announcement": ("never", "always"),
    "openai_context_management": (),
    "openai_conversation_id": (),
    "openai_previous_response_id": (),
    "openai_prompt_cache_diagnostics": (False,),
    # It may hold a server's token, which must not be stored.
    "openai_native_tools": (),
}

# Posts a body, with further headers.
Post = Callable[[bytes, dict[str, str]], Awaitable[Completion]]


class TemplatedProvider(ABC):
    """A `Provider` that puts the tools and the history, in its wire format, into a template."""

    kind: str  # the name of both the provider and its SDK
    url: str
    path: str
    schema_field: str  # of a tool
    reply_type: type[StreamedReply]

    traits: ProviderTraits

    def __init__(self, name: str, config: ModelConfig) -> None:
        settings = config.settings or {}
        self._name = name
        self._settings = {key: settings[key] for key in settings if key not in TIMEOUT_SETTINGS}
        self._url = config.base_url or self.url
        self._own_headers = self._environment_headers()
        self._endpoint = ModelEndpoint(
            self._url, self.path, config, self.reply_type, self._own_headers
        )
        self._prices = Prices(name, self._url, self.kind)
        self._templates: dict[tuple[bool, bool], RequestTemplate] = {}
        self._encoded: HistoryMemo[bytes] = HistoryMemo()

    @classmethod
    async def open(cls, name: str, config: ModelConfig) -> Self:
        provider = cls(name, config)
        try:
            usual = await provider._stored_template(_USUAL, ("tool_choice",))
        except ProviderFailure as failure:
            raise ConfigError(str(failure)) from failure
        provider.traits = replace(usual.traits, url=provider._url)
        return provider

    async def complete(
        self, request: CompletionRequest, on_text: Callable[[str], None]
    ) -> Completion:
        template = await self._template(request)
        body = _with_instructions(template.body, request.instructions)
        if "tools" in body:
            body["tools"] = [each for tool in body["tools"] for each in self._tools(tool, request)]
        body |= {key: self._settings["extra_body"][key] for key in template.extra_fields}
        history = self._encoded.convert(
            request.history,
            lambda messages: map(encode, self._items(messages, template.profile)),
        )

        async def post(data: bytes, headers: dict[str, str]) -> Completion:
            done, charges = await self._endpoint.post(data, on_text, template.headers | headers)
            return replace(done, usage=await self._prices.priced(done.usage, charges))

        return await self._send(body, history, template, post)

    async def close(self) -> None:
        await self._endpoint.close()

    def _environment_headers(self) -> dict[str, str]:
        """Return the headers that the provider's SDK takes from the environment."""
        lines = os.environ.get(f"{self.kind.upper()}_CUSTOM_HEADERS", "").splitlines()
        pairs = (line.split(":", 1) for line in lines if ":" in line)
        return {name.strip(): value.strip() for name, value in pairs}

    @abstractmethod
    def _items(self, messages: Sequence[Message], profile: Json) -> Iterator[Json]:
        """Convert messages to the wire format."""

    @abstractmethod
    async def _send(
        self, body: Json, history: tuple[bytes, ...], template: RequestTemplate, post: Post
    ) -> Completion:
        """Put the history in the place of the body's last message, and post that."""

    def _tools(self, offered: Json, request: CompletionRequest) -> list[Json]:
        """Return what stands in the place of one of the template's tools."""
        if offered.get("name") != _PLACEHOLDER:
            return [offered]
        unmarked = {key: each for key, each in offered.items() if key != "cache_control"}
        return [
            (offered if tool is request.tools[-1] else unmarked)
            | {"name": tool.name, "description": tool.description, self.schema_field: tool.schema}
            for tool in request.tools
        ]

    async def _template(self, request: CompletionRequest) -> RequestTemplate:
        names_tools = isinstance(self._settings.get("tool_choice"), list | dict)
        probe = replace(
            request,
            instructions=request.instructions and _PLACEHOLDER,
            tools=request.tools if names_tools else request.tools and _USUAL.tools,
            history=_USUAL.history,
        )
        options = request.answer_schema, request.max_tokens, request.temperature
        if names_tools or options != (None, None, None):  # of these there is no end
            return await self._record(probe, self._settings)
        shape = bool(request.instructions), bool(request.tools)
        if shape not in self._templates:
            self._templates[shape] = await self._stored_template(probe)
        return self._templates[shape]

    async def _stored_template(
        self, probe: CompletionRequest, left_out: Sequence[str] = ()
    ) -> RequestTemplate:
        settings = {key: each for key, each in self._settings.items() if key not in left_out}
        shape = probe.instructions, bool(probe.tools)
        return await cached(
            [self.kind, self._name, self._url, settings, self._own_headers, shape],
            RequestTemplate,
            partial(self._record, probe, settings),
            libraries=["pydantic_ai", "genai_prices", self.kind],
        )

    async def _record(self, probe: CompletionRequest, settings: Json) -> RequestTemplate:
        # Servers can start, and other runs go on, during the slow import.
        await asyncio.to_thread(importlib.import_module, f"pydantic_ai.models.{self.kind}")
        from vagus.models.direct import record_request

        config = ModelConfig(base_url=self._url, api_key=_PLACEHOLDER, settings=settings)
        return await record_request(self.kind, self._name, config, probe)


def needs_library(config: ModelConfig) -> bool:
    """Tell whether a model has a setting that acts only if `pydantic_ai` makes each request."""
    return any(
        key in _LIBRARY_SETTINGS and each is not None and each not in _LIBRARY_SETTINGS[key]
        for key, each in (config.settings or {}).items()
    )


def _with_instructions(body: Json, instructions: str) -> Json:
    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: each if key == "tools" else filled(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(filled, value))
        return value.replace(_PLACEHOLDER, instructions) if isinstance(value, str) else value

    return dict(filled(body))
