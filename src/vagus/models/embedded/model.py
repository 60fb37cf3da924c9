"""The embedded model as a `Model`, with its prompt prefix cached on disk.

On a CPU, reading the rules, the examples and the tools takes longer than the task itself. A cache
file holds its tokens, and llama.cpp uses only the part that matches, so a stale one is harmless.
"""

import asyncio
import hashlib
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from vagus.config.sections import ModelConfig
from vagus.errors import ConfigError
from vagus.events import Reply
from vagus.models.embedded import actions
from vagus.models.embedded.arithmetic import result_of
from vagus.models.embedded.catalog import source_of
from vagus.models.embedded.engine import Engine, EngineCompletion, EngineRefused
from vagus.models.embedded.examples import goals_for
from vagus.models.embedded.ipc import EngineSettings, Launch
from vagus.models.embedded.progress import print_status
from vagus.models.embedded.prompt import (
    EmbeddedPrompt,
    Template,
    build_prefix,
    build_prompt,
    encode,
    find_template,
)
from vagus.models.embedded.template_format import TemplateProvider
from vagus.models.model import (
    CompletionRequest,
    ContextOverflow,
    Model,
    ModelCapabilities,
    ModelError,
    ignore_notice,
)
from vagus.models.remote import RemoteModel
from vagus.protocol.schemas import plain_schema
from vagus.sandbox.folders import cache, home

_CONTEXT_TOKENS = 8192
_MIN_REPLY_TOKENS = 128
_MAX_SUMS = 8  # in one thought
_MAX_CACHED_PREFIXES = 6  # each is about 100 MB for the default model
_SMOLLM_PERSONA = "named SmolLM"  # in the chat template of every build of SmolLM3


async def open_embedded(config: ModelConfig) -> Model:
    """Start `local` or `local:REPO_OR_PATH`, fetching it first if need be."""
    model = EmbeddedModel(config)
    await model.start()
    return model


class EmbeddedModel:
    """A `Model` served by a local llama.cpp worker, which is restarted if it has died."""

    engine: Engine
    _format: Template | RemoteModel  # the built-in format's delimiters, or the template's own

    def __init__(self, config: ModelConfig) -> None:
        try:
            self._settings = msgspec.convert(config.settings or {}, EngineSettings)
        except msgspec.ValidationError as error:
            known = ", ".join(EngineSettings.__struct_fields__)
            raise ConfigError(f"model.settings: {error}. {config.name} takes {known}.") from error
        self.name = config.name
        self._launch = Launch(
            source=source_of(config.name),
            key=secrets.token_urlsafe(),
            context_tokens=config.context_tokens or _CONTEXT_TOKENS,
            settings=self._settings,
            log=str(home() / "logs" / "embedded-model.log"),
            prefixes=str(cache() / "prefixes"),
        )
        self.capabilities = ModelCapabilities(
            context_tokens=self._launch.context_tokens, small=True
        )
        self._lock = asyncio.Lock()
        self._has_prefix = False

    async def start(self) -> None:
        """Start the worker, and choose the format by the model's chat template."""
        self.engine = await Engine.start(self._launch)
        self._has_prefix = False
        try:
            properties = await self.engine.properties()
            if _uses_own_template(self._settings.tool_format, properties):
                self._format = self._in_own_format(properties)
                self.engine.shows_reading = True
            else:
                self._format = await find_template(self.engine)
        except BaseException:
            await self.engine.close()
            raise

    async def close(self) -> None:
        await self.engine.close()

    async def reply(
        self,
        request: CompletionRequest,
        on_text: Callable[[str], None],
        on_notice: Callable[[str], None] = ignore_notice,
    ) -> Reply:
        def show(piece: str) -> None:
            if piece:
                on_text(piece)

        async with self._lock:
            if not self.engine.alive:
                await self.close()
                await self.start()
            if isinstance(self._format, RemoteModel):
                return await self._format.reply(request, show, on_notice)
            return await self._reply(self._format, _with_plain_schemas(request), show)

    def _in_own_format(self, properties: dict[str, Any]) -> RemoteModel:
        return RemoteModel(
            ModelConfig(name=self.name, context_tokens=self.capabilities.context_tokens),
            TemplateProvider(self.engine, properties, self._settings),
            key_advice="",
            describe=None,
            quota_lifts=False,
            patient=False,
        )

    async def _reply(
        self, template: Template, request: CompletionRequest, on_text: Callable[[str], None]
    ) -> Reply:
        tokens = await self._encode(template, build_prompt(request))
        remaining = self.capabilities.context_tokens - len(tokens)
        if remaining < _MIN_REPLY_TOKENS:
            raise ContextOverflow(
                f"The request takes {len(tokens)} of the model's "
                f"{self.capabilities.context_tokens} "
                "tokens. Shorten it, or raise model.contextTokens."
            )
        temperature = request.temperature
        sampling = {
            "n_predict": min(remaining, request.max_tokens or self._settings.max_tokens),
            "temperature": self._settings.temperature if temperature is None else temperature,
        }
        if request.tools:
            await self._load_prefix(template, request, tokens)
            done = await self._act(request, tokens, actions.answer_only(on_text), sampling)
            reply = actions.without_variants(actions.parse_reply(done.text, request.tools), request)
        else:
            grammar = actions.json_grammar(request.answer_schema) if request.answer_schema else ""
            done = await self.engine.complete(tokens, on_text, grammar=grammar, **sampling)
            reply = Reply(text=done.text.strip())
        return replace(reply, usage=done.usage, cut=done.cut)

    async def _act(
        self,
        request: CompletionRequest,
        prompt: list[int],
        on_text: Callable[[str], None],
        sampling: dict[str, Any],
    ) -> EngineCompletion:
        """Generate a thought and what follows it, and fill in the result of each sum."""
        text, parts = actions.THOUGHT, list[EngineCompletion]()
        while True:
            grammar = actions.action_grammar(
                request,
                openings=() if parts else goals_for(request),
                stops_at_sums=len(parts) < _MAX_SUMS,
            )
            tokens = prompt + await self.engine.tokenize(text)
            parts.append(await self.engine.complete(tokens, on_text, grammar=grammar, **sampling))
            text += parts[-1].text
            if "\n" in text or parts[-1].cut:
                written = sum(part.usage.output_tokens for part in parts)
                usage = replace(parts[0].usage, output_tokens=written)
                return EngineCompletion(text, usage, parts[-1].cut)
            if result := result_of(text):
                text += f" {result}"

    async def _load_prefix(
        self, template: Template, request: CompletionRequest, tokens: list[int]
    ) -> None:
        if not self._has_prefix:  # from then on, llama.cpp keeps it in memory
            pairs = zip(tokens, await self._encode(template, build_prefix(request)), strict=False)
            shared = [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
            await load_prefix(self.engine, Path(self._launch.prefixes), shared)
            self._has_prefix = True

    async def _encode(self, template: Template, prompt: EmbeddedPrompt) -> list[int]:
        return await encode(self.engine, template, prompt.system, prompt.turns)


def _uses_own_template(tool_format: str, properties: dict[str, Any]) -> bool:
    """Decide whether the model is given its tools by its own chat template."""
    abilities = properties["chat_template_caps"]
    if tool_format == "auto":
        # The built-in format was tuned and measured on SmolLM3.
        is_smollm = _SMOLLM_PERSONA in properties["chat_template"]
        return abilities["supports_tools"] and abilities["supports_tool_calls"] and not is_smollm
    if tool_format == "template" and not abilities["supports_tools"]:
        raise ConfigError(
            'model.settings: "tool_format" is "template", but this model\'s chat template has no '
            'place for tools. Set it to "auto", or name another model.'
        )
    return tool_format == "template"


def _with_plain_schemas(request: CompletionRequest) -> CompletionRequest:
    tools = tuple(replace(tool, schema=plain_schema(tool.schema)) for tool in request.tools)
    answer = request.answer_schema
    if answer is not None:
        # A plain schema is an object's, and an answer may be a list: so it is made a property.
        definitions = {key: answer[key] for key in ("$defs", "definitions") if key in answer}
        wrapped = {"type": "object", "properties": {"answer": answer}} | definitions
        answer = plain_schema(wrapped)["properties"]["answer"] or {"type": "object"}
    return replace(request, tools=tools, answer_schema=answer)


async def load_prefix(engine: Engine, folder: Path, tokens: list[int]) -> None:
    """Have llama.cpp process `tokens`, restoring as much as possible from the disk cache."""
    model = engine.serving.fingerprint
    file = folder / f"{model}-{hashlib.sha256(str(tokens).encode()).hexdigest()[:16]}.prefix"
    # Failing to restore or to save costs only time: the disk is full, or another process prunes.
    with suppress(EngineRefused, OSError):
        if file.exists():
            await _restore(engine, file)
            file.touch()
            return
        if others := _newest_first(folder, f"{model}-*.prefix"):
            await _restore(engine, others[0])  # it has other tools, but the same examples
    print_status("The model is reading its instructions and these tools. Later runs skip this.")
    engine.shows_reading = True
    await engine.complete(tokens, lambda _: None, n_predict=1)
    with suppress(EngineRefused, OSError):
        await _save(engine, file)
    with suppress(OSError):
        for old in _newest_first(folder, "*")[_MAX_CACHED_PREFIXES:]:
            old.unlink()


async def _restore(engine: Engine, file: Path) -> None:
    try:
        await engine.ask("/slots/0?action=restore", filename=file.name)
    except ModelError:
        file.unlink()  # a damaged one can crash llama.cpp, and must not do so twice
        raise


async def _save(engine: Engine, file: Path) -> None:
    unfinished = file.with_name(f"{secrets.token_hex(8)}.incomplete")
    await engine.ask("/slots/0?action=save", filename=unfinished.name)
    with unfinished.open("rb+") as written:
        os.fsync(written.fileno())
    unfinished.replace(file)


def _newest_first(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern), key=lambda file: -file.stat().st_mtime)
