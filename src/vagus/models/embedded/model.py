"""The embedded model, as the agent sees it."""

import asyncio
import secrets
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

import msgspec
from msgspec.structs import replace

from vagus.catalog.schemas import plain_schema
from vagus.config.model import ModelConfig
from vagus.confine.places import cache, home
from vagus.errors import ConfigError
from vagus.events import Reply
from vagus.models.embedded import actions
from vagus.models.embedded.engine import Engine
from vagus.models.embedded.launch import Launch, Settings
from vagus.models.embedded.prefixes import load_prefix
from vagus.models.embedded.prompt import Prompt, write_prefix, write_prompt
from vagus.models.embedded.template import Template, encode, find_template
from vagus.models.model import Abilities, ContextOverflow, Model, Request

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
_CONTEXT_TOKENS = 8192
_LEAST_ROOM_FOR_A_REPLY = 128


async def open_embedded(config: ModelConfig) -> Model:
    """Start `local` or `local:REPO_OR_PATH`, fetching it first if need be."""
    model = EmbeddedModel(config)
    await model.start()
    return model


class EmbeddedModel:
    engine: Engine
    _template: Template

    def __init__(self, config: ModelConfig) -> None:
        try:
            self._settings = msgspec.convert(config.settings or {}, Settings)
        except msgspec.ValidationError as error:
            known = ", ".join(Settings.__struct_fields__)
            raise ConfigError(f"model.settings: {error}. {config.name} takes {known}.") from error
        self.name = config.name
        self._launch = Launch(
            source=config.name.partition(":")[2] or DEFAULT_MODEL,
            key=secrets.token_urlsafe(),
            context_tokens=config.context_tokens or _CONTEXT_TOKENS,
            settings=self._settings,
            log=str(home() / "logs" / "embedded-model.log"),
            prefixes=str(cache() / "prefixes"),
        )
        self.abilities = Abilities(context_tokens=self._launch.context_tokens, small=True)
        self._one_at_a_time = asyncio.Lock()
        self._has_prefix = False

    async def start(self) -> None:
        self.engine = await Engine.start(self._launch)
        self._has_prefix = False
        try:
            self._template = await find_template(self.engine)
        except BaseException:
            await self.engine.close()
            raise

    async def close(self) -> None:
        await self.engine.close()

    async def reply(self, request: Request, on_text: Callable[[str], None]) -> Reply:
        def show(piece: str) -> None:
            if piece:
                on_text(piece)

        async with self._one_at_a_time:
            if not self.engine.alive:
                await self.close()
                await self.start()
            return await self._reply(_with_plain_schemas(request), show)

    async def _reply(self, request: Request, on_text: Callable[[str], None]) -> Reply:
        tokens = await self._encode(write_prompt(request))
        room = self.abilities.context_tokens - len(tokens)
        if room < _LEAST_ROOM_FOR_A_REPLY:
            raise ContextOverflow(
                f"The request takes {len(tokens)} of the model's {self.abilities.context_tokens} "
                "tokens. Shorten it, or raise model.contextTokens."
            )
        temperature = request.temperature
        sampling = {
            "n_predict": min(room, request.max_tokens or self._settings.max_tokens),
            "temperature": self._settings.temperature if temperature is None else temperature,
        }
        if request.tools:
            await self._load_prefix(request, tokens)
            grammar = actions.action_grammar(actions.open_to(request), request.answer_schema)
            listener = actions.answer_only(on_text)
            done = await self.engine.complete(tokens, listener, grammar=grammar, **sampling)
            reply = actions.read_reply(done.text, request.tools)
        else:
            grammar = actions.json_grammar(request.answer_schema) if request.answer_schema else ""
            done = await self.engine.complete(tokens, on_text, grammar=grammar, **sampling)
            reply = Reply(text=done.text.strip())
        return replace(reply, usage=done.usage, cut=done.cut)

    async def _load_prefix(self, request: Request, tokens: list[int]) -> None:
        if not self._has_prefix:  # from then on, llama.cpp keeps it in memory
            pairs = zip(tokens, await self._encode(write_prefix(request)), strict=False)
            shared = [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
            await load_prefix(self.engine, Path(self._launch.prefixes), shared)
            self._has_prefix = True

    async def _encode(self, prompt: Prompt) -> list[int]:
        return await encode(self.engine, self._template, prompt.system, prompt.turns)


def _with_plain_schemas(request: Request) -> Request:
    tools = tuple(replace(tool, schema=plain_schema(tool.schema)) for tool in request.tools)
    answer = request.answer_schema
    if answer is not None:
        # A plain schema is an object's, and an answer may be a list: so it is made a property.
        definitions = {key: answer[key] for key in ("$defs", "definitions") if key in answer}
        wrapped = {"type": "object", "properties": {"answer": answer}} | definitions
        answer = plain_schema(wrapped)["properties"]["answer"] or {"type": "object"}
    return replace(request, tools=tools, answer_schema=answer)
