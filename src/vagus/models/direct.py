"""Every provider that `pydantic_ai` has a name for, through its `direct` API."""

import binascii
import inspect
import warnings
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack
from typing import Any, cast

from pydantic_ai import exceptions, messages, models, providers
from pydantic_ai.direct import model_request_stream
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from vagus.config.model import ModelConfig
from vagus.errors import ConfigError
from vagus.models.chat_reply import CallPlaces
from vagus.models.direct_messages import to_completion, to_messages
from vagus.models.failures import refusal
from vagus.models.model import Request
from vagus.models.provider import (
    IMAGE_TYPES,
    MAX_REPLY_BYTES,
    SILENCE_SECONDS,
    Cause,
    Completion,
    Failure,
    Traits,
    broken_off,
    filtered,
    too_large,
)

# Retries are `RemoteModel`'s.
_SETTINGS = {"max_retries": 0, "cache": True, "timeout": SILENCE_SECONDS}
_AUDIO_TYPES = frozenset({"audio/wav", "audio/mpeg"})
_REJECTIONS = (exceptions.UserError, exceptions.ModelRequestRejectedError, binascii.Error)
_CAUSES = {
    exceptions.ModelContextWindowExceededError: Cause.OVERFLOW,
    exceptions.ModelAuthenticationError: Cause.KEY,
    exceptions.ModelQuotaExceededError: Cause.FINAL,
}


class DirectProvider:
    def __init__(
        self, kind: str, name: str, config: ModelConfig, *, known_kinds: Sequence[str]
    ) -> None:
        # It would come with a file and a line number. A retired model is reported when it fails.
        warnings.simplefilter("ignore", exceptions.DeprecatedModelWarning)
        try:
            provider = _provider(kind, config, known_kinds)
            model = models.infer_model(f"{kind}:{name}", lambda _: provider)
        except (ImportError, exceptions.UserError) as error:
            raise ConfigError(f'model "{config.name}": {" ".join(str(error).split())}') from error
        if hasattr(model, "streamed_response_cls"):
            model = _with_chat_stream_mended(type(model))(name, provider=provider)
        self._model = model
        self._settings = _SETTINGS | (config.settings or {})
        self._is_entered = False
        self._resources = AsyncExitStack()
        self.traits = Traits(
            url=provider.base_url,
            context_tokens=model.profile.get("context_window"),
            media_types=_media_types(model),
        )

    async def complete(self, request: Request, on_text: Callable[[str], None]) -> Completion:
        if not self._is_entered:
            self._is_entered = True
            await self._resources.enter_async_context(self._model)
        try:
            response = await self._stream(request, on_text)
        except Failure:
            raise
        except Exception as error:  # each provider's SDK has exceptions of its own
            raise _failure(error) from error
        if response.finish_reason == "content_filter":
            raise filtered()
        stated_end = response.finish_reason or (response.provider_details or {}).get(
            "finish_reason"
        )
        if stated_end in (None, "error"):
            raise broken_off()
        return to_completion(response)

    async def close(self) -> None:
        await self._resources.aclose()

    async def _stream(
        self, request: Request, on_text: Callable[[str], None]
    ) -> messages.ModelResponse:
        own = {"max_tokens": request.max_tokens, "temperature": request.temperature}
        settings = self._settings | {key: each for key, each in own.items() if each is not None}
        size = 0
        async with model_request_stream(
            self._model,
            to_messages(request),
            model_settings=cast(ModelSettings, settings),
            model_request_parameters=self._parameters(request),
        ) as stream:
            async for event in stream:
                match event:
                    case messages.PartStartEvent(part=messages.TextPart(content=text)):
                        on_text(text)
                    case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
                        on_text(text)
                if (size := size + len(repr(event))) > MAX_REPLY_BYTES:
                    raise too_large()
            return stream.get()

    def _parameters(self, request: Request) -> models.ModelRequestParameters:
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
        shape = OutputObjectDefinition(request.answer_schema, name="answer", strict=False)
        return models.ModelRequestParameters(output_mode="native", output_object=shape)


def _provider(
    kind: str, config: ModelConfig, known_kinds: Sequence[str]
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
    return provider_class(**given)


def _with_chat_stream_mended(model_class: Any) -> Any:
    """A Chat Completions model that parts calls which share an index, and notices a cut stream."""

    async def mended(chunks: AsyncIterator[Any]) -> AsyncIterator[Any]:
        places = CallPlaces()
        is_finished = False
        async for chunk in chunks:
            for choice in (chunk.choices or [])[:1]:
                is_finished = is_finished or bool(choice.finish_reason)
                for piece in getattr(choice.delta, "tool_calls", None) or ():
                    name = piece.function and piece.function.name
                    piece.index = places.place(piece.index, piece.id, name)
            yield chunk
        if not is_finished:
            raise broken_off()

    class Mended(model_class):  # type: ignore[misc]
        @property
        def streamed_response_cls(self) -> Any:
            class Stream(super().streamed_response_cls):  # type: ignore[misc]
                def validate_chunks(self) -> AsyncIterator[Any]:
                    return mended(super().validate_chunks())

            return Stream

    return Mended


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


def _failure(error: Exception) -> Failure:
    if isinstance(error, exceptions.ModelHTTPError):
        failure = refusal(error.status_code, error.body, error.headers or {})
    elif isinstance(error, exceptions.ModelConnectionError) and error.phase == "connect":
        failure = Failure(Cause.UNREACHABLE, str(error))
    elif isinstance(error, exceptions.ModelTimeoutError):
        failure = Failure(Cause.SILENT, str(error))
    elif isinstance(error, exceptions.ContentFilterError):
        failure = filtered()
    elif isinstance(error, _REJECTIONS):
        failure = Failure(Cause.REJECTED, str(error))
    elif isinstance(error, exceptions.AgentRunError):
        failure = Failure(Cause.PASSING, str(error))
    else:
        failure = Failure(Cause.FINAL, f"{type(error).__name__}: {error}")
    causes = (cause for kind, cause in _CAUSES.items() if isinstance(error, kind))
    failure.cause = next(causes, failure.cause)
    return failure
