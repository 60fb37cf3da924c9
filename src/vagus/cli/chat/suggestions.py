"""Completion of slash commands, of a prompt's arguments, and of files and resources after @."""

import asyncio
import re
from collections.abc import AsyncGenerator, Iterable
from typing import TYPE_CHECKING

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from vagus.cli.chat import slash
from vagus.cli.output import inert
from vagus.cli.prompts import declared_arguments
from vagus.errors import VagusError
from vagus.protocol.result import Json
from vagus.protocol.revisions import section

if TYPE_CHECKING:
    from vagus.cli.chat.session import Session

PATIENCE_SECONDS = 2
MOST = 100

Options = dict[str, str]  # from each word to what it means


class Suggestions(Completer):
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._hub = session.host.hub

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterable[Completion]:
        return ()  # a prompt session asks only the async way

    async def get_completions_async(
        self, document: Document, event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                typed, options = await self._options(document.text_before_cursor)
        except (TimeoutError, VagusError):
            return
        fitting = [word for word in options if typed.lower() in word.lower()]
        for word in sorted(fitting, key=lambda word: not word.startswith(typed))[:MOST]:
            meaning = inert(" ".join(options[word].split()))
            yield Completion(inert(word), -len(typed), display_meta=meaning)

    async def _options(self, text: str) -> tuple[str, Options]:
        """The end of the text that is to be replaced, and what could replace it."""
        if mention := re.search(r"(?:(?<![A-Za-z0-9])@|^/pin )([^\s@]*)$", text):
            return mention[1], await self._pinnable(mention[1])
        if not text.startswith("/"):
            return "", {}
        prompts = {each["name"]: each for each in await self._hub.prompts(self._session.caller)}
        name, space, rest = text[1:].partition(" ")
        if not space:
            own = {command: slash.summary(command) for command in slash.COMMANDS}
            return name, own | {key: _meaning(each) for key, each in prompts.items()}
        if name in prompts:
            return await self._arguments(prompts[name], rest.split(" "))
        known = {"unpin": self._session.pins, "reload": list(self._session.host.config.servers)}
        return rest, dict.fromkeys(known.get(name, ()), "")

    async def _pinnable(self, typed: str) -> Options:
        caller = self._session.caller
        options = {each["uri"]: _meaning(each) for each in await self._hub.resources(caller)}
        for template in await self._hub.templates(caller):
            start, _, rest = template["uriTemplate"].partition("{")
            if not typed.startswith(start):
                options[start] = template["uriTemplate"]
                continue
            ref = {"type": "ref/resource", "uri": template["uriTemplate"]}
            variable = rest.partition("}")[0].strip("+#./;?&*")
            values = await self._from_server(ref, variable, typed.removeprefix(start), {})
            options |= {start + value: "" for value in values}
        for file in PathCompleter(expanduser=True).get_completions(
            Document(typed), CompleteEvent()
        ):
            path = typed + file.text + ("/" if file.display_text.endswith("/") else "")
            options[f'"{path}"' if " " in path else path] = ""
        return options

    async def _arguments(self, prompt: Json, words: list[str]) -> tuple[str, Options]:
        given = dict(word.split("=", 1) for word in words[:-1] if "=" in word)
        name, equals, typed = words[-1].partition("=")
        if not equals:
            left = [each for each in declared_arguments(prompt) if each.get("name") not in given]
            return name, {f"{each.get('name')}=": _meaning(each) for each in left}
        ref = {"type": "ref/prompt", "name": prompt["name"]}
        values = await self._from_server(ref, name, typed, given)
        return typed, {f'"{value}"' if " " in value else value: "" for value in values}

    async def _from_server(self, ref: Json, name: str, typed: str, given: Options) -> list[str]:
        argument = {"name": name, "value": typed}
        params = {"ref": ref, "argument": argument, "context": {"arguments": given}}
        result = await self._hub.complete(self._session.caller, params)
        values = section(result.json(), "completion").get("values")
        return [str(value) for value in values] if isinstance(values, list) else []


def _meaning(definition: Json) -> str:
    return str(definition.get("description") or definition.get("title") or "")
