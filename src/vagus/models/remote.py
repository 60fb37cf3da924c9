"""A model behind an HTTP API: all that is the same whichever wire format lies below."""

import asyncio
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from vagus.config.model import ModelConfig
from vagus.config.secrets import Secrets
from vagus.events import Attachment, Reply
from vagus.models import prompted
from vagus.models.failures import explained, wait_before_retry
from vagus.models.loose_json import unfenced, well_formed
from vagus.models.model import (
    Abilities,
    ContextOverflow,
    Message,
    ModelError,
    Request,
    ToolSpec,
    UserTurn,
)
from vagus.models.offering import Offering
from vagus.models.proposals import proposals
from vagus.models.provider import IMAGE_TYPES, Cause, Completion, Failure, Provider
from vagus.models.showing import CallScreen
from vagus.models.turns import alternating, attachments_in, with_notes
from vagus.models.written_calls import find_calls

DEFAULT_CONTEXT_TOKENS = 128_000

_OPAQUE_VERSION = 1
_MIN_SECRET_LENGTH = 8  # shorter keys are placeholders, such as "ollama"


class RemoteModel:
    def __init__(self, config: ModelConfig, provider: Provider, key_variable: str | None) -> None:
        traits = provider.traits
        self.name = config.name
        self.abilities = Abilities(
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
        self._offering = Offering((), gemini=self._gemini)

    async def reply(self, request: Request, on_text: Callable[[str], None]) -> Reply:
        if request.tools != self._offered:
            self._offered = request.tools
            self._offering = Offering(request.tools, gemini=self._gemini)
        offering = self._offering
        try:
            completion, screen = await self._complete(request, offering, on_text)
        except Failure as failure:
            line = well_formed(explained(failure, self._provider.traits.url, self._key_variable))
            error = ContextOverflow if failure.cause is Cause.OVERFLOW else ModelError
            raise error(self._secrets.mask(f'model "{self.name}": {line}')) from failure
        reply = self._inward(completion, request, offering)
        screen.finish(reply.text)
        return reply

    async def close(self) -> None:
        await self._provider.close()

    async def _complete(
        self, request: Request, offering: Offering, on_text: Callable[[str], None]
    ) -> tuple[Completion, CallScreen]:
        """If the request is rejected, try it without the parts that a model may not support."""

        def new_screen() -> CallScreen:
            holding = request.answer_schema is not None  # its code fence is taken off
            return CallScreen(on_text, invited=self._prompted, holding=holding)

        sent = self._outward(request, offering, self._takes)
        refused: set[Attachment] = set()
        while True:
            try:
                answered = await self._persist(sent, new_screen)
            except Failure as failure:
                if failure.cause is not Cause.REJECTED:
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
        self, request: Request, new_screen: Callable[[], CallScreen]
    ) -> tuple[Completion, CallScreen]:
        attempt = 0
        while True:
            attempt += 1
            screen = new_screen()
            try:
                return await self._provider.complete(request, screen.add), screen
            except Failure as failure:
                screen.abandon()
                if (seconds := wait_before_retry(failure, attempt)) is None:
                    raise
            await asyncio.sleep(seconds)

    def _takes(self, attachment: Attachment) -> bool:
        return attachment.media_type in self._media_types and hash(attachment) not in self._refused

    def _outward(
        self, request: Request, offering: Offering, takes: Callable[[Attachment], bool]
    ) -> Request:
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

    def _inward(self, completion: Completion, request: Request, offering: Offering) -> Reply:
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
