"""A model behind an HTTP API: the retries, aliases and call parsing that all providers share."""

import asyncio
import json
import math
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from vagus.config.secrets import Secrets
from vagus.config.sections import ModelConfig
from vagus.events import Attachment, ProposedCall, Reply
from vagus.models import prompted
from vagus.models.history_memo import HistoryMemo
from vagus.models.loose_json import MalformedJson, fix_surrogates, parse_json, strip_code_fence
from vagus.models.model import (
    CompletionRequest,
    ContextOverflow,
    Message,
    ModelCapabilities,
    ModelError,
    ProviderUnavailable,
    ToolSpec,
    UserTurn,
    ignore_notice,
)
from vagus.models.prompted import paragraphs
from vagus.models.provider import (
    IMAGE_TYPES,
    MAX_ATTEMPTS,
    Completion,
    FailureCause,
    ModelFacts,
    Provider,
    ProviderFailure,
    RawCall,
    format_failure,
    retry_delay,
)
from vagus.models.provider_tools import ProviderTools
from vagus.models.special_tokens import break_tokens, restore_tokens, restoring
from vagus.models.stream_filters import CallFilter
from vagus.models.written_calls import find_calls

MAX_ATTACHMENT_BYTES = 20 * 2**20

_CUT_OFF = (
    "The call was cut off by the output limit, so it was not run. "
    "Send it again, in smaller parts if it is long."
)
_UNFINISHED = "The call was not run, as it is unfinished or is not valid JSON. Send it again."
_NAMELESS = 'The call was not run, as it is not {"name": ..., "arguments": {...}}. Send it again.'

DEFAULT_CONTEXT_TOKENS = 128_000
SMALL_CONTEXT_TOKENS = 16_000  # below this, the user is told how to get more
FACTS_SECONDS = 60  # a server of one's own may be restarted with another window

Describe = Callable[[], Awaitable[ModelFacts | None]]

_ERRORS = {
    FailureCause.OVERFLOW: ContextOverflow,
    FailureCause.REJECTED: ModelError,
    FailureCause.FINAL: ModelError,
}

_CONTINUING_SETTINGS = (
    "anthropic_previous_message_id",
    "openai_conversation_id",
    "openai_previous_response_id",
)

_SHORT_WAIT_SECONDS = 5
_OPAQUE_VERSION = 1
_MIN_SECRET_LENGTH = 8  # shorter keys are placeholders, such as "ollama"


class RemoteModel:
    """A `Model` that adapts each request for its `Provider`, and retries those that fail."""

    def __init__(
        self,
        config: ModelConfig,
        provider: Provider,
        *,
        key_advice: str,
        describe: Describe | None,
        quota_lifts: bool,
        patient: bool,
    ) -> None:
        """Wrap a provider. `describe` asks its server about the model.

        With `quota_lifts`, a spent quota with status 429 counts as a rate limit. A model that is
        not `patient` does not wait out a rate limit.
        """
        self.name = config.name
        self._config = config
        self._provider = provider
        self._key_advice = key_advice
        self._describe = describe
        self._quota_lifts = quota_lifts
        self._patient = patient
        self._learning = asyncio.Lock()
        self._learn_after = 0.0
        key = config.api_key or ""
        self._secrets = Secrets([key] if len(key) >= _MIN_SECRET_LENGTH else [])
        self._apply(ModelFacts())
        self._prompted = config.tool_calling == "prompted"
        self._refused: set[int] = set()  # the hashes of attachments that the provider refused
        self._gemini = "gemini" in config.name.lower() or config.name.startswith("google")
        self._breaks_tokens = provider.traits.parses_special_tokens
        self._prepared: HistoryMemo[Message] = HistoryMemo()
        self._tool_specs: tuple[ToolSpec, ...] = ()
        self._provider_tools = ProviderTools((), gemini=self._gemini)

    async def learn(self) -> None:
        """Ask the server for the model's window and vision, unless it has told them lately."""
        async with self._learning:
            if not self._describe or time.monotonic() < self._learn_after:
                return
            started = time.monotonic()
            facts = await self._describe()
            now = time.monotonic()
            if facts is None:  # soon if it was down, and seldom if it was slow
                self._learn_after = now + 10 * (now - started)
            else:
                self._apply(facts)
                self._learn_after = now + FACTS_SECONDS if facts.is_self_hosted else math.inf

    async def reply(
        self,
        request: CompletionRequest,
        on_text: Callable[[str], None],
        on_notice: Callable[[str], None] = ignore_notice,
    ) -> Reply:
        if request.tools != self._tool_specs:
            self._tool_specs = request.tools
            self._provider_tools = ProviderTools(request.tools, gemini=self._gemini)
        provider_tools = self._provider_tools
        try:
            completion, call_filter = await self._complete(
                request, provider_tools, on_text, on_notice
            )
        except ProviderFailure as failure:
            line = format_failure(failure, self._provider.traits.url, self._key_advice)
            error = _ERRORS.get(failure.cause, ProviderUnavailable)
            raise error(self._about(line)) from failure
        used = completion.usage.input_tokens + completion.usage.output_tokens
        if self._facts.truncates and used >= (self._facts.context_tokens or math.inf):
            on_notice(self._about("its context window was full, so it may not have read it all."))
        reply = self._to_reply(completion, request, provider_tools)
        call_filter.finish(reply.text)
        return reply

    async def close(self) -> None:
        await self._provider.close()

    def _about(self, line: str) -> str:
        return self._secrets.mask(f'model "{self.name}": {fix_surrogates(line)}')

    def _apply(self, facts: ModelFacts) -> None:
        """Set the limits from the config, the server's facts and what is published."""
        config, traits = self._config, self._provider.traits
        self._facts = facts
        limits = _capabilities(config, facts, traits.context_tokens)
        warnings = *limits.warnings, *map(self._about, _idle_settings(config))
        self.capabilities = replace(limits, accepts=self._accepts, warnings=warnings)
        sees = facts.vision if config.vision is None else config.vision
        if config.vision is False:
            self._media_types = frozenset[str]()
        elif sees is None:
            self._media_types = traits.media_types
        else:
            others = traits.media_types - IMAGE_TYPES
            self._media_types = others | IMAGE_TYPES if sees else others

    async def _complete(
        self,
        request: CompletionRequest,
        provider_tools: ProviderTools,
        on_text: Callable[[str], None],
        on_notice: Callable[[str], None],
    ) -> tuple[Completion, CallFilter]:
        """Send the request. If it is rejected, retry without the answer schema or attachments."""

        def new_filter() -> CallFilter:
            holding = request.answer_schema is not None  # its code fence is taken off
            return CallFilter(on_text, prompted=self._prompted, holding=holding)

        sent = self._prepare_request(request, provider_tools, attachments=True)
        refused: set[Attachment] = set()
        while True:
            try:
                result = await self._complete_with_retries(sent, new_filter, on_notice)
            except ProviderFailure as failure:
                if failure.cause is not FailureCause.REJECTED:
                    raise
                if sent.answer_schema is not None:  # the prompt asks for it too
                    sent = replace(sent, answer_schema=None)
                elif refused := _attachments_in(sent.history):
                    bare = self._prepare_request(request, provider_tools, attachments=False)
                    sent = replace(bare, answer_schema=None)
                else:
                    raise
            else:
                self._refused.update(map(hash, refused))
                return result

    async def _complete_with_retries(
        self,
        request: CompletionRequest,
        new_filter: Callable[[], CallFilter],
        on_notice: Callable[[str], None],
    ) -> tuple[Completion, CallFilter]:
        attempt = 0
        while True:
            attempt += 1
            call_filter = new_filter()
            on_text = restoring(call_filter.add) if self._breaks_tokens else call_filter.add
            try:
                return await self._provider.complete(request, on_text), call_filter
            except ProviderFailure as failure:
                call_filter.abandon()
                is_quota = (failure.cause, failure.status) == (FailureCause.NO_CREDIT, 429)
                if is_quota and self._quota_lifts:
                    failure.cause = FailureCause.RATE_LIMITED
                seconds = retry_delay(failure, attempt)
                is_long = attempt >= MAX_ATTEMPTS or (seconds or 0) > _SHORT_WAIT_SECONDS
                if seconds is None or (is_long and not self._patient):
                    raise
                if failure.cause is FailureCause.RATE_LIMITED and (attempt == 1 or is_long):
                    on_notice(self._about(f"rate limit. Waiting {math.ceil(seconds)} s to retry."))
                elif is_long:
                    on_notice(self._about(f"{failure}. Waiting {math.ceil(seconds)} s to retry."))
            await asyncio.sleep(seconds)

    def _accepts(self, attachment: Attachment) -> bool:
        return (
            attachment.media_type in self._media_types
            and 0 < _size(attachment) <= MAX_ATTACHMENT_BYTES
            and hash(attachment) not in self._refused
        )

    def _prepare_request(
        self, request: CompletionRequest, provider_tools: ProviderTools, *, attachments: bool
    ) -> CompletionRequest:
        def prepare(message: Message) -> Message:
            message = provider_tools.to_provider(self._unwrap_opaque(message))
            message = _replace_unsupported_attachments(
                message, lambda each: attachments and self._accepts(each)
            )
            message = break_tokens(message) if self._breaks_tokens else message
            return prompted.as_text(message) if self._prompted else message

        # Pinned resources are outside content, so they must not go in the system prompt.
        pinned = (UserTurn(request.pinned),) if request.pinned else ()
        history = self._prepared.convert(
            pinned + request.history,
            lambda messages: _alternate_roles(map(prepare, messages)),
            (provider_tools, attachments, self._media_types, len(self._refused)),
        )
        sent = replace(request, tools=provider_tools.tools, pinned="", history=history)
        sent = prompted.with_answer_in_prompt(replace(sent, variant=self._facts.variant))
        return prompted.with_tools_in_prompt(sent) if self._prompted else sent

    def _to_reply(
        self, completion: Completion, request: CompletionRequest, provider_tools: ProviderTools
    ) -> Reply:
        text, calls = fix_surrogates(completion.text), list(completion.calls)
        text = restore_tokens(text) if self._breaks_tokens else text
        if calls and completion.cut:  # its JSON may look whole: some servers close it themselves
            calls[-1] = replace(calls[-1], cut=True)
        if request.tools and not calls:
            searched = prompted.drop_invented_results(text) if self._prompted else text
            rest, calls = find_calls(searched, provider_tools.names, prompted=self._prompted)
            text = rest if calls else text
        if request.answer_schema is not None and not calls:
            text = strip_code_fence(text)
        proposed = parse_calls(calls, request.history, at_limit=completion.cut)
        if self._breaks_tokens:
            proposed = [
                replace(each, arguments=restore_tokens(each.arguments)) for each in proposed
            ]
        return Reply(
            text=text,
            calls=tuple(map(provider_tools.from_provider, proposed)),
            usage=completion.usage,
            cut=completion.cut,
            opaque=self._wrap_opaque(completion.opaque),
        )

    def _wrap_opaque(self, opaque: Any) -> Any:
        """Tag a provider's opaque data with the model that it came from."""
        return {"version": _OPAQUE_VERSION, "model": self.name, "data": opaque} if opaque else None

    def _unwrap_opaque(self, message: Message) -> Message:
        """Unwrap a reply's opaque data, such as reasoning, or drop it if it is another model's."""
        if not isinstance(message, Reply):
            return message
        is_own = isinstance(message.opaque, dict) and message.opaque.get("model") == self.name
        return replace(message, opaque=message.opaque["data"] if is_own else None)


def _size(attachment: Attachment) -> int:
    return len(attachment.data.rstrip("=")) * 3 // 4


def _capabilities(
    config: ModelConfig, facts: ModelFacts, published: int | None
) -> ModelCapabilities:
    """Choose the context window, and warn if the server's own is smaller than the user expects."""
    told, wanted = facts.context_tokens, config.context_tokens
    if not (told and facts.is_self_hosted):
        window = wanted or told or published or DEFAULT_CONTEXT_TOKENS
        return ModelCapabilities(context_tokens=window)
    if told >= (wanted or SMALL_CONTEXT_TOKENS):
        return ModelCapabilities(context_tokens=wanted or told)
    warning = (
        f'model "{config.name}": its server gives it a context window of only {told:,} tokens, '
        "so Vagus shortens what it sends."
    )
    advice = f" For more, {facts.enlarge}" if facts.enlarge else ""
    return ModelCapabilities(context_tokens=told, warnings=(warning + advice,))


def _idle_settings(config: ModelConfig) -> list[str]:
    """Warn of settings that continue a stored reply, which the library does only for its agents."""
    return [
        f'"{key}": "auto" saves nothing, as Vagus sends the whole history each time. Remove it.'
        for key in _CONTINUING_SETTINGS
        if (config.settings or {}).get(key) == "auto"
    ]


def _attachments_in(history: Iterable[Message]) -> set[Attachment]:
    return {each for turn in history if not isinstance(turn, Reply) for each in turn.attachments}


def _replace_unsupported_attachments(
    message: Message, accepts: Callable[[Attachment], bool]
) -> Message:
    """Replace each attachment that the model cannot take with a note in the text."""
    if isinstance(message, Reply) or not message.attachments:
        return message
    kept, notes = [], []
    for each in message.attachments:
        if accepts(each):
            kept.append(each)
        else:
            notes.append(
                f"[{each.media_type}, {_size(each):,} bytes: this model cannot be shown it]"
            )
    return replace(message, text=paragraphs(message.text, *notes), attachments=tuple(kept))


def _alternate_roles(history: Iterable[Message]) -> Iterator[Message]:
    """Drop empty replies and merge consecutive user turns, which many chat templates reject."""
    non_empty = (each for each in history if not isinstance(each, Reply) or each.text or each.calls)
    for _, run in groupby(non_empty, key=type):
        messages = list(run)
        if turns := [each for each in messages if isinstance(each, UserTurn)]:
            attachments = tuple(each for turn in turns for each in turn.attachments)
            yield UserTurn(paragraphs(*(turn.text for turn in turns)), attachments)
        else:
            yield from messages


def parse_calls(
    calls: Sequence[RawCall], history: Iterable[Message], *, at_limit: bool
) -> list[ProposedCall]:
    """Parse raw calls, and give each an id that is unique in the history.

    Some servers give no ids, or count from zero in each reply. `at_limit` says that the reply
    stopped at the output token limit.
    """
    taken = {call.id for each in history if isinstance(each, Reply) for call in each.calls} | {""}
    proposed = []
    for call in calls:
        call_id = f"call_{uuid.uuid4().hex[:24]}" if call.id in taken else fix_surrogates(call.id)
        taken.add(call_id)
        arguments, error = _parse_call(call, at_limit)
        name = fix_surrogates(call.name).strip() or "unnamed"
        proposed.append(ProposedCall(call_id, name, arguments, error))
    return proposed


def _parse_call(call: RawCall, at_limit: bool) -> tuple[dict[str, Any], str | None]:
    """Return a call's arguments, and the error to tell the model if the call is unusable."""
    if call.cut:
        return {}, _CUT_OFF if at_limit else _UNFINISHED
    if not call.name:
        return {}, _NAMELESS
    try:
        return _parse_arguments(call.arguments), None
    except MalformedJson as error:
        problem = f"its arguments are not valid JSON: {error}"
        return {}, f"The call was not run, as {problem}. Send it again."


def _parse_arguments(arguments: Any) -> dict[str, Any]:
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments)
    while isinstance(arguments, str):  # some servers encode them twice
        arguments = parse_json(arguments) if arguments.strip() else None
    if arguments is None or arguments == []:
        return {}
    if not isinstance(arguments, dict):
        raise MalformedJson("they must be one object", 0)
    return arguments
