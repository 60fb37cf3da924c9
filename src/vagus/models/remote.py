"""A model behind an HTTP API: the part that is the same for every provider."""

import asyncio
import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from vagus.config.secrets import Secrets
from vagus.config.sections import ModelConfig
from vagus.events import Attachment, ProposedCall, Reply
from vagus.models import prompted
from vagus.models.loose_json import MalformedJson, read_whole, unfenced, well_formed
from vagus.models.model import (
    CompletionRequest,
    ContextOverflow,
    Message,
    ModelCapabilities,
    ModelError,
    ToolSpec,
    UserTurn,
)
from vagus.models.prompted import paragraphs
from vagus.models.provider import (
    IMAGE_TYPES,
    Completion,
    FailureCause,
    Provider,
    ProviderFailure,
    RawCall,
    explained,
    wait_before_retry,
)
from vagus.models.provider_tools import ProviderTools
from vagus.models.stream_filters import CallFilter
from vagus.models.written_calls import find_calls

MAX_ATTACHMENT_BYTES = 20 * 2**20

_CUT = (
    "The call was cut off by the output limit, so it was not run. "
    "Send it again, in smaller parts if it is long."
)
_UNFINISHED = "The call was not run, as it is unfinished or is not valid JSON. Send it again."
_NAMELESS = 'The call was not run, as it is not {"name": ..., "arguments": {...}}. Send it again.'

DEFAULT_CONTEXT_TOKENS = 128_000

_OPAQUE_VERSION = 1
_MIN_SECRET_LENGTH = 8  # shorter keys are placeholders, such as "ollama"


def attachments_in(history: Iterable[Message]) -> set[Attachment]:
    return {each for turn in history if not isinstance(turn, Reply) for each in turn.attachments}


def with_notes(message: Message, takes: Callable[[Attachment], bool]) -> Message:
    """With a note in place of each attachment that the model cannot take."""
    if isinstance(message, Reply) or not message.attachments:
        return message
    kept, notes = [], []
    for each in message.attachments:
        size = len(each.data.rstrip("=")) * 3 // 4
        if 0 < size <= MAX_ATTACHMENT_BYTES and takes(each):
            kept.append(each)
        else:
            notes.append(f"[{each.media_type}, {size:,} bytes: this model cannot be shown it]")
    return replace(message, text=paragraphs(message.text, *notes), attachments=tuple(kept))


def alternating(history: Iterable[Message]) -> Iterator[Message]:
    """Without empty replies or two user turns in a row, which many chat templates refuse."""
    said = (each for each in history if not isinstance(each, Reply) or each.text or each.calls)
    for _, run in groupby(said, key=type):
        messages = list(run)
        if turns := [each for each in messages if isinstance(each, UserTurn)]:
            attachments = tuple(each for turn in turns for each in turn.attachments)
            yield UserTurn(paragraphs(*(turn.text for turn in turns)), attachments)
        else:
            yield from messages


def proposals(
    calls: Sequence[RawCall], history: Iterable[Message], *, at_limit: bool
) -> list[ProposedCall]:
    """Some servers give no ids, or count from zero in each reply."""
    taken = {call.id for each in history if isinstance(each, Reply) for call in each.calls} | {""}
    proposed = []
    for call in calls:
        call_id = f"call_{uuid.uuid4().hex[:24]}" if call.id in taken else well_formed(call.id)
        taken.add(call_id)
        arguments, flaw = _judged(call, at_limit)
        name = well_formed(call.name).strip() or "unnamed"
        proposed.append(ProposedCall(call_id, name, arguments, flaw))
    return proposed


def _judged(call: RawCall, at_limit: bool) -> tuple[dict[str, Any], str | None]:
    if call.cut:
        return {}, _CUT if at_limit else _UNFINISHED
    if not call.name:
        return {}, _NAMELESS
    try:
        return _object(call.arguments), None
    except MalformedJson as error:
        problem = f"its arguments are not valid JSON: {error}"
        return {}, f"The call was not run, as {problem}. Send it again."


def _object(arguments: Any) -> dict[str, Any]:
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments)
    while isinstance(arguments, str):  # some servers encode them twice
        arguments = read_whole(arguments) if arguments.strip() else None
    if arguments is None or arguments == []:
        return {}
    if not isinstance(arguments, dict):
        raise MalformedJson("they must be one object", 0)
    return arguments


class RemoteModel:
    def __init__(self, config: ModelConfig, provider: Provider, key_variable: str | None) -> None:
        traits = provider.traits
        self.name = config.name
        self.capabilities = ModelCapabilities(
            context_tokens=config.context_tokens or traits.context_tokens or DEFAULT_CONTEXT_TOKENS
        )
        self._provider = provider
        self._key_variable = key_variable
        key = config.api_key or ""
        self._secrets = Secrets([key] if len(key) >= _MIN_SECRET_LENGTH else [])
        self._prompted = config.tool_calling == "prompted"
        self._media_types = {
            None: traits.media_types,
            True: traits.media_types | IMAGE_TYPES,
            False: frozenset[str](),
        }[config.vision]
        self._refused: set[int] = set()  # the hashes of attachments that the provider refused
        self._gemini = "gemini" in config.name.lower() or config.name.startswith("google")
        self._offered: tuple[ToolSpec, ...] = ()
        self._offering = ProviderTools((), gemini=self._gemini)

    async def reply(self, request: CompletionRequest, on_text: Callable[[str], None]) -> Reply:
        if request.tools != self._offered:
            self._offered = request.tools
            self._offering = ProviderTools(request.tools, gemini=self._gemini)
        offering = self._offering
        try:
            completion, screen = await self._complete(request, offering, on_text)
        except ProviderFailure as failure:
            line = well_formed(explained(failure, self._provider.traits.url, self._key_variable))
            error = ContextOverflow if failure.cause is FailureCause.OVERFLOW else ModelError
            raise error(self._secrets.mask(f'model "{self.name}": {line}')) from failure
        reply = self._inward(completion, request, offering)
        screen.finish(reply.text)
        return reply

    async def close(self) -> None:
        await self._provider.close()

    async def _complete(
        self, request: CompletionRequest, offering: ProviderTools, on_text: Callable[[str], None]
    ) -> tuple[Completion, CallFilter]:
        """If the request is rejected, try it without the parts that a model may not support."""

        def new_screen() -> CallFilter:
            holding = request.answer_schema is not None  # its code fence is taken off
            return CallFilter(on_text, invited=self._prompted, holding=holding)

        sent = self._outward(request, offering, self._takes)
        refused: set[Attachment] = set()
        while True:
            try:
                answered = await self._persist(sent, new_screen)
            except ProviderFailure as failure:
                if failure.cause is not FailureCause.REJECTED:
                    raise
                if sent.answer_schema is not None:  # the prompt asks for it too
                    sent = replace(sent, answer_schema=None)
                elif refused := attachments_in(sent.history):
                    bare = self._outward(request, offering, lambda _: False)
                    sent = replace(bare, answer_schema=None)
                else:
                    raise
            else:
                self._refused.update(map(hash, refused))
                return answered

    async def _persist(
        self, request: CompletionRequest, new_screen: Callable[[], CallFilter]
    ) -> tuple[Completion, CallFilter]:
        attempt = 0
        while True:
            attempt += 1
            screen = new_screen()
            try:
                return await self._provider.complete(request, screen.add), screen
            except ProviderFailure as failure:
                screen.abandon()
                if (seconds := wait_before_retry(failure, attempt)) is None:
                    raise
            await asyncio.sleep(seconds)

    def _takes(self, attachment: Attachment) -> bool:
        return attachment.media_type in self._media_types and hash(attachment) not in self._refused

    def _outward(
        self,
        request: CompletionRequest,
        offering: ProviderTools,
        takes: Callable[[Attachment], bool],
    ) -> CompletionRequest:
        history = tuple(
            with_notes(offering.outward(self._unsealed(each)), takes) for each in request.history
        )
        sent = replace(request, tools=offering.tools, history=history)
        sent = prompted.with_answer_in_prompt(sent)
        if self._prompted:
            sent = prompted.with_tools_in_prompt(sent)
        # Pinned resources are outside content, so they do not get the system's voice.
        pinned = [UserTurn(request.pinned)] if request.pinned else []
        return replace(sent, pinned="", history=tuple(alternating([*pinned, *sent.history])))

    def _inward(
        self, completion: Completion, request: CompletionRequest, offering: ProviderTools
    ) -> Reply:
        text, calls = well_formed(completion.text), list(completion.calls)
        if calls and completion.cut:  # its JSON may look whole: some servers close it themselves
            calls[-1] = replace(calls[-1], cut=True)
        if request.tools and not calls:
            meant = prompted.before_made_up_results(text) if self._prompted else text
            rest, calls = find_calls(meant, offering.names, invited=self._prompted)
            text = rest if calls else text
        if request.answer_schema is not None and not calls:
            text = unfenced(text)
        proposed = proposals(calls, request.history, at_limit=completion.cut)
        return Reply(
            text=text,
            calls=tuple(map(offering.inward, proposed)),
            usage=completion.usage,
            cut=completion.cut,
            opaque=self._sealed(completion.opaque),
        )

    def _sealed(self, opaque: Any) -> Any:
        return {"version": _OPAQUE_VERSION, "model": self.name, "data": opaque} if opaque else None

    def _unsealed(self, message: Message) -> Message:
        """Reasoning goes back only to the model that it came from."""
        if not isinstance(message, Reply):
            return message
        is_own = isinstance(message.opaque, dict) and message.opaque.get("model") == self.name
        return replace(message, opaque=message.opaque["data"] if is_own else None)
