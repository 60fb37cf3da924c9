"""The provider for every service that `pydantic_ai` has a name for, through its `direct` API."""

import base64
import binascii
import dataclasses
import inspect
import json
import warnings
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from itertools import groupby
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import exceptions, messages, models, providers
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from vagus.config.sections import ModelConfig
from vagus.errors import ConfigError
from vagus.events import Attachment, Reply, Usage
from vagus.models.chat_reply import CallIndexer
from vagus.models.loose_json import fix_surrogates
from vagus.models.model import CompletionRequest, ToolReturn, UserTurn
from vagus.models.provider import (
    IMAGE_TYPES,
    MAX_REPLY_BYTES,
    SILENCE_SECONDS,
    Completion,
    FailureCause,
    ProviderFailure,
    ProviderTraits,
    RawCall,
    failure_from_response,
    filtered,
    incomplete_reply,
    progress_timeout,
    too_large,
)
from vagus.net import DIRECT_ROUTE, httpx_client_factory, is_loopback

_RESPONSE = TypeAdapter(ModelResponse)
_OUTLINE_FIELDS = {
    "parts",
    "model_name",
    "provider_name",
    "canonical_system",
    "provider_response_id",
}

# No retries here: `RemoteModel` makes them.
_SETTINGS = {"max_retries": 0, "cache": True, "timeout": SILENCE_SECONDS}
_DELTA_FIELDS = (
    "content_delta",
    "args_delta",
    "tool_name_delta",
    "signature_delta",
    "provider_details",
)
_AUDIO_TYPES = frozenset({"audio/wav", "audio/mpeg"})
_REJECTIONS = (exceptions.UserError, exceptions.ModelRequestRejectedError, binascii.Error)
_CAUSES = {
    exceptions.ModelContextWindowExceededError: FailureCause.OVERFLOW,
    exceptions.ModelAuthenticationError: FailureCause.KEY,
    exceptions.ModelQuotaExceededError: FailureCause.FINAL,
}


class DirectProvider:
    """A `Provider` that sends requests through a `pydantic_ai` model."""

    def __init__(
        self, kind: str, name: str, config: ModelConfig, *, known_kinds: Sequence[str]
    ) -> None:
        # It would come with a file and a line number. A retired model is reported when it fails.
        warnings.simplefilter("ignore", exceptions.DeprecatedModelWarning)
        self._resources = AsyncExitStack()
        try:
            provider = _create_provider(kind, config, known_kinds, self._resources)
            model = models.infer_model(f"{kind}:{name}", lambda _: provider)
        except (ImportError, exceptions.UserError) as error:
            raise ConfigError(f'model "{config.name}": {" ".join(str(error).split())}') from error
        if hasattr(model, "streamed_response_cls"):
            model = _with_chat_stream_fixes(type(model))(name, provider=provider)
        self._model = model
        self._settings = _SETTINGS | (config.settings or {})
        self._is_entered = False
        self.traits = ProviderTraits(
            url=provider.base_url,
            context_tokens=model.profile.get("context_window"),
            media_types=_media_types(model),
        )

    async def complete(
        self, request: CompletionRequest, on_text: Callable[[str], None]
    ) -> Completion:
        if not self._is_entered:
            self._is_entered = True
            await self._resources.enter_async_context(self._model)
        try:
            async with progress_timeout(cast(float, self._settings["timeout"])) as on_progress:
                response = await self._stream(request, on_text, on_progress)
        except ProviderFailure:
            raise
        except Exception as error:  # each provider's SDK has exceptions of its own
            raise _to_failure(error) from error
        if response.finish_reason == "content_filter":
            raise filtered()
        finish_reason = response.finish_reason or (response.provider_details or {}).get(
            "finish_reason"
        )
        if finish_reason in (None, "error"):
            raise incomplete_reply()
        return _to_completion(response)

    async def close(self) -> None:
        await self._resources.aclose()

    async def _stream(
        self,
        request: CompletionRequest,
        on_text: Callable[[str], None],
        on_progress: Callable[[], None],
    ) -> messages.ModelResponse:
        overrides = {"max_tokens": request.max_tokens, "temperature": request.temperature}
        settings = self._settings | {
            key: each for key, each in overrides.items() if each is not None
        }
        size = 0
        async with model_request_stream(
            self._model,
            _to_messages(request),
            model_settings=cast(ModelSettings, settings),
            model_request_parameters=self._parameters(request),
        ) as stream:
            async for event in stream:
                if _is_progress(event):
                    on_progress()
                match event:
                    case messages.PartStartEvent(part=messages.TextPart(content=text)):
                        on_text(text)
                    case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
                        on_text(text)
                if (size := size + len(repr(event))) > MAX_REPLY_BYTES:
                    raise too_large()
            return stream.get()

    def _parameters(self, request: CompletionRequest) -> models.ModelRequestParameters:
        # Strict mode would rewrite a schema to refuse some of what its server accepts.
        tools = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.schema,
                strict=False,
            )
            for tool in request.tools
        ]
        can_enforce = self._model.profile.get("supports_json_schema_output")
        if request.answer_schema is None or not can_enforce or self._model.system == "anthropic":
            return models.ModelRequestParameters(function_tools=tools)
        output_object = OutputObjectDefinition(request.answer_schema, name="answer", strict=False)
        return models.ModelRequestParameters(output_mode="native", output_object=output_object)


def _is_progress(event: messages.ModelResponseStreamEvent) -> bool:
    """Tell whether an event begins a part of the reply, or adds something to one."""
    if isinstance(event, messages.PartDeltaEvent):
        return any(getattr(event.delta, name, None) for name in _DELTA_FIELDS)
    return isinstance(event, messages.PartStartEvent)


def _create_provider(
    kind: str, config: ModelConfig, known_kinds: Sequence[str], resources: AsyncExitStack
) -> providers.Provider[Any]:
    try:
        provider_class = providers.infer_provider_class(kind)
    except ValueError:
        raise ConfigError(
            f'model "{config.name}": there is no provider "{kind}". '
            f"Write PROVIDER:NAME with one of {', '.join(known_kinds)}."
        ) from None
    # A server of the user's own may need no key, but the SDKs insist on one.
    key = config.api_key or (config.base_url and kind in known_kinds and "none")
    given = {name: each for name, each in (("api_key", key), ("base_url", config.base_url)) if each}
    if given.keys() - inspect.signature(provider_class).parameters.keys():
        raise ConfigError(
            f'model "{config.name}": this provider is set up by its environment variables. '
            'Remove "apiKey" and "baseUrl", or use openai-chat:NAME.'
        )
    options: dict[str, Any] = dict(given)
    takes_client = "http_client" in inspect.signature(provider_class).parameters
    if config.base_url and is_loopback(config.base_url) and takes_client:
        # The SDK's own client would send a local model's requests to the environment's proxy.
        options["http_client"] = httpx_client_factory(DIRECT_ROUTE, read_seconds=SILENCE_SECONDS)()
        resources.push_async_callback(options["http_client"].aclose)
    return provider_class(**options)


def _with_chat_stream_fixes(model_class: Any) -> Any:
    """Subclass a Chat Completions model to separate calls and detect a truncated stream.

    Some servers give several calls the same index.
    """

    async def fix_chunks(chunks: AsyncIterator[Any]) -> AsyncIterator[Any]:
        indexer = CallIndexer()
        is_finished = False
        async for chunk in chunks:
            for choice in (chunk.choices or [])[:1]:
                is_finished = is_finished or bool(choice.finish_reason)
                for piece in getattr(choice.delta, "tool_calls", None) or ():
                    name = piece.function and piece.function.name
                    piece.index = indexer.position_of(piece.index, piece.id, name)
            yield chunk
        if not is_finished:
            raise incomplete_reply()

    class FixedModel(model_class):  # type: ignore[misc]
        @property
        def streamed_response_cls(self) -> Any:
            class Stream(super().streamed_response_cls):  # type: ignore[misc]
                def validate_chunks(self) -> AsyncIterator[Any]:
                    return fix_chunks(super().validate_chunks())

            return Stream

    return FixedModel


def _media_types(model: models.Model) -> frozenset[str]:
    profile = model.profile
    types: frozenset[str] = frozenset()
    if profile.get("supports_image_input", True):
        types |= IMAGE_TYPES & profile.get("supported_image_media_types", IMAGE_TYPES)
    if model.system in ("openai", "anthropic", "google") and profile.get(
        "supports_document_input", True
    ):
        types |= {"application/pdf"}
    return types | _AUDIO_TYPES if model.system == "google" else types


def _to_failure(error: Exception) -> ProviderFailure:
    """Classify an exception from `pydantic_ai` or a provider's SDK."""
    if isinstance(error, exceptions.ModelHTTPError):
        failure = failure_from_response(error.status_code, error.body, error.headers or {})
    elif isinstance(error, exceptions.ModelConnectionError) and error.phase == "connect":
        failure = ProviderFailure(FailureCause.UNREACHABLE, str(error))
    elif isinstance(error, exceptions.ModelTimeoutError):
        failure = ProviderFailure(FailureCause.SILENT, str(error))
    elif isinstance(error, exceptions.ContentFilterError):
        failure = filtered()
    elif isinstance(error, _REJECTIONS):
        failure = ProviderFailure(FailureCause.REJECTED, str(error))
    elif isinstance(error, exceptions.AgentRunError):
        failure = ProviderFailure(FailureCause.TRANSIENT, str(error))
    else:
        failure = ProviderFailure(FailureCause.FINAL, f"{type(error).__name__}: {error}")
    causes = (cause for kind, cause in _CAUSES.items() if isinstance(error, kind))
    failure.cause = next(causes, failure.cause)
    return failure


def _to_messages(request: CompletionRequest) -> list[ModelMessage]:
    """Convert a request's history to `pydantic_ai` messages."""
    messages: list[ModelMessage] = []
    for is_reply, run in groupby(request.history, key=lambda each: isinstance(each, Reply)):
        if is_reply:
            messages += [_to_response(each) for each in run if isinstance(each, Reply)]
        else:
            parts = [_to_request_part(each) for each in run if not isinstance(each, Reply)]
            messages.append(ModelRequest(parts, instructions=request.instructions or None))
    return messages


def _to_completion(response: ModelResponse) -> Completion:
    """Convert a `pydantic_ai` response to a `Completion`."""
    calls = [
        RawCall(each.tool_name, each.args or "", each.tool_call_id) for each in response.tool_calls
    ]
    usage = response.usage
    return Completion(
        text=_text(response.parts),
        calls=tuple(calls),
        usage=Usage(
            usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, 1, _cost(response)
        ),
        cut=response.finish_reason == "length",
        opaque=_outline(response),
    )


def _outline(response: ModelResponse) -> Any:
    """Return the response's parts as JSON, with reasoning and signatures but no arguments."""
    parts = [
        dataclasses.replace(part, args=None) if isinstance(part, ToolCallPart) else part
        for part in response.parts
    ]
    outline = _RESPONSE.dump_python(
        dataclasses.replace(response, parts=parts), include=_OUTLINE_FIELDS, exclude_none=True
    )
    return json.loads(fix_surrogates(json.dumps(outline, ensure_ascii=False, default=str)))


def _to_response(reply: Reply) -> ModelResponse:
    """Rebuild a response from a reply's stored outline. The reply's text and calls prevail."""
    response = ModelResponse([])
    if reply.opaque:
        with suppress(ValidationError):  # written by another version: only reasoning is lost
            response = _RESPONSE.validate_python(reply.opaque)
    parts = list(response.parts)
    placeholders = response.tool_calls
    if _text(parts) != reply.text:
        parts = [part for part in parts if not isinstance(part, TextPart)]
        if reply.text:
            parts.insert(
                parts.index(placeholders[0]) if placeholders else len(parts), TextPart(reply.text)
            )
    parts += [ToolCallPart("") for _ in reply.calls[len(placeholders) :]]
    calls = iter(reply.calls)
    filled: list[ModelResponsePart] = []
    for part in parts:
        if not isinstance(part, ToolCallPart):
            filled.append(part)
        elif call := next(calls, None):
            part.tool_name, part.args, part.tool_call_id = call.tool, call.arguments, call.id
            filled.append(part)
    return dataclasses.replace(response, parts=filled)


def _to_request_part(message: UserTurn | ToolReturn) -> ModelRequestPart:
    files = list(map(_binary, message.attachments))
    content: Any = [*filter(None, [message.text]), *files] if files else message.text
    if isinstance(message, UserTurn):
        return UserPromptPart(content)
    if message.is_error:
        return ToolReturnPart(message.tool, content, message.call_id, outcome="failed")
    return ToolReturnPart(message.tool, content, message.call_id)


def _binary(attachment: Attachment) -> BinaryContent:
    return BinaryContent(base64.b64decode(attachment.data), media_type=attachment.media_type)


def _cost(response: ModelResponse) -> float | None:
    if (reported := (response.provider_details or {}).get("cost")) is not None:
        return float(reported)
    with suppress(LookupError, ValueError):
        return float(response.cost().total_price)
    return None


def _text(parts: Iterable[ModelResponsePart]) -> str:
    return "".join(part.content for part in parts if isinstance(part, TextPart))
