"""The chat's line editor: history, completion, and messages of several lines."""

import asyncio
import re
from collections.abc import AsyncGenerator, Iterable

from prompt_toolkit import PromptSession
from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout

from vagus.cli.chat import slash
from vagus.cli.chat.session import ChatSession
from vagus.cli.output import escape_controls, note
from vagus.cli.tools import declared_arguments
from vagus.cli.user_input import Interrupted, quiet_output, restoring_stdin
from vagus.config.secrets import Secrets
from vagus.errors import VagusError
from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at
from vagus.sandbox.folders import home

PATIENCE_SECONDS = 2
MOST = 100

Options = dict[str, str]  # from each word to what it means


class Suggestions(Completer):
    def __init__(self, session: ChatSession) -> None:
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
            meaning = escape_controls(" ".join(options[word].split()))
            yield Completion(escape_controls(word), -len(typed), display_meta=meaning)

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
        values = object_at(result.json(), "completion").get("values")
        return [str(value) for value in values] if isinstance(values, list) else []


def _meaning(definition: Json) -> str:
    return str(definition.get("description") or definition.get("title") or "")


class LineEditor:
    def __init__(self, session: ChatSession) -> None:
        self._session: PromptSession[str] = PromptSession(
            [("bold ansigreen", "> ")],
            prompt_continuation="  ",
            history=_History(session.host.config.secrets),
            auto_suggest=AutoSuggestFromHistory(),
            completer=Suggestions(session),
            complete_while_typing=True,
            reserve_space_for_menu=4,
            key_bindings=_keys(),
            enable_open_in_editor=True,
            interrupt_exception=Interrupted,
            output=quiet_output(),
        )

    async def read(self) -> str | None:
        """The next message. None when the user leaves, by Ctrl-D or by Ctrl-C twice."""
        print()
        warned = False
        while True:
            try:
                # A reload may report while the user types.
                with restoring_stdin(), patch_stdout(raw=True):
                    return await self._session.prompt_async(handle_sigint=False)
            except EOFError:
                return None
            except Interrupted:
                if self._session.default_buffer.text:
                    continue
                if warned:
                    return None
                warned = True
                note("Press Ctrl-C again to leave.")


class _History(FileHistory):
    def __init__(self, secrets: Secrets) -> None:
        path = home() / "history.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        super().__init__(path)
        self._mask = secrets.mask

    def store_string(self, string: str) -> None:
        super().store_string(self._mask(string))


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    @keys.add("enter")
    def send_or_continue(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    return keys
