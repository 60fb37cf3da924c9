"""The chat's line editor: history, completion, and messages of several lines."""

import asyncio
import re
from collections.abc import AsyncGenerator, Iterable

from prompt_toolkit import PromptSession
from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input.typeahead import store_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout

from vagus.cli import early_prompt
from vagus.cli.chat import slash
from vagus.cli.chat.screen import ChatScreen
from vagus.cli.chat.session import ChatSession
from vagus.cli.output import escape_controls, note
from vagus.cli.tools import declared_arguments
from vagus.cli.user_input import Interrupted, prompt_output, restoring_stdin
from vagus.config.secrets import Secrets
from vagus.errors import VagusError
from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at
from vagus.sandbox.folders import home

COMPLETION_TIMEOUT_SECONDS = 2
MAX_COMPLETIONS = 100

_Candidates = dict[str, str]  # from each completion to its description


class LineEditor:
    """The chat's input prompt."""

    def __init__(self, session: ChatSession) -> None:
        self._session: PromptSession[str] = PromptSession(
            [("bold ansigreen", "> ")],
            prompt_continuation="  ",
            history=_MaskedHistory(session.host.config.secrets),
            auto_suggest=AutoSuggestFromHistory(),
            completer=_ChatCompleter(session),
            complete_while_typing=True,
            reserve_space_for_menu=4,
            key_bindings=_key_bindings(),
            enable_open_in_editor=True,
            interrupt_exception=Interrupted,
            output=prompt_output(),
        )
        self.screen = ChatScreen(self._session)

    async def read(self) -> str | None:
        """Read the next message. Return None if the user exits, by Ctrl-D or Ctrl-C twice."""
        self._take_early_keys()
        print()
        warned = False
        while True:
            draft, self.screen.line.draft = self.screen.line.draft, ""
            try:
                # A reload may report while the user types.
                with restoring_stdin(), patch_stdout(raw=True):
                    return await self._session.prompt_async(
                        default=draft, pre_run=self._complete_draft, handle_sigint=False
                    )
            except EOFError:
                return None
            except Interrupted:
                if self._session.default_buffer.text:
                    continue
                if warned:
                    return None
                warned = True
                note("Press Ctrl-C again to leave.")

    def _take_early_keys(self) -> None:
        """Queue what was typed while Vagus started, as if it were typed now."""
        if keys := early_prompt.take_keys():
            from prompt_toolkit.input.vt100 import Vt100Input  # not for Windows

            if isinstance(keyboard := self._session.input, Vt100Input):
                keyboard.vt100_parser.feed(keys)
                store_typeahead(keyboard, keyboard.read_keys())

    def _complete_draft(self) -> None:
        if (buffer := self._session.default_buffer).text:
            buffer.start_completion()


class _ChatCompleter(Completer):
    """Completes slash commands, prompts and their arguments, files and resources."""

    def __init__(self, session: ChatSession) -> None:
        self._session = session
        self._hub = session.host.hub

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterable[Completion]:
        return ()  # a prompt session calls only `get_completions_async`

    async def get_completions_async(
        self, document: Document, event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        try:
            async with asyncio.timeout(COMPLETION_TIMEOUT_SECONDS):
                typed, candidates = await self._candidates(document.text_before_cursor)
        except (TimeoutError, VagusError):
            return
        matches = [word for word in candidates if typed.lower() in word.lower()]
        for word in sorted(matches, key=lambda word: not word.startswith(typed))[:MAX_COMPLETIONS]:
            description = escape_controls(" ".join(candidates[word].split()))
            yield Completion(escape_controls(word), -len(typed), display_meta=description)

    async def _candidates(self, text: str) -> tuple[str, _Candidates]:
        """Return the end of the text that is to be replaced, and the candidates to replace it."""
        if mention := re.search(r"(?:(?<![A-Za-z0-9])@|^/pin |^/attach )([^\s@]*)$", text):
            return mention[1], await self._pin_candidates(mention[1])
        if not text.startswith("/"):
            return "", {}
        prompts = {each["name"]: each for each in await self._hub.prompts(self._session.caller)}
        name, space, rest = text[1:].partition(" ")
        if not space:
            own = {command: slash.help_text(command) for command in slash.COMMANDS}
            return name, own | {key: _description(each) for key, each in prompts.items()}
        if name in prompts:
            return await self._argument_candidates(prompts[name], rest.split(" "))
        known = {"unpin": self._session.pins, "reload": list(self._session.host.config.servers)}
        return rest, dict.fromkeys(known.get(name, ()), "")

    async def _pin_candidates(self, typed: str) -> _Candidates:
        caller = self._session.caller
        candidates = {each["uri"]: _description(each) for each in await self._hub.resources(caller)}
        for template in await self._hub.templates(caller):
            start, _, rest = template["uriTemplate"].partition("{")
            if not typed.startswith(start):
                candidates[start] = template["uriTemplate"]
                continue
            ref = {"type": "ref/resource", "uri": template["uriTemplate"]}
            variable = rest.partition("}")[0].strip("+#./;?&*")
            values = await self._server_completions(ref, variable, typed.removeprefix(start), {})
            candidates |= {start + value: "" for value in values}
        for file in PathCompleter(expanduser=True).get_completions(
            Document(typed), CompleteEvent()
        ):
            path = typed + file.text + ("/" if file.display_text.endswith("/") else "")
            candidates[f'"{path}"' if " " in path else path] = ""
        return candidates

    async def _argument_candidates(self, prompt: Json, words: list[str]) -> tuple[str, _Candidates]:
        given = dict(word.split("=", 1) for word in words[:-1] if "=" in word)
        name, equals, typed = words[-1].partition("=")
        if not equals:
            remaining = [
                each for each in declared_arguments(prompt) if each.get("name") not in given
            ]
            return name, {f"{each.get('name')}=": _description(each) for each in remaining}
        ref = {"type": "ref/prompt", "name": prompt["name"]}
        values = await self._server_completions(ref, name, typed, given)
        return typed, {f'"{value}"' if " " in value else value: "" for value in values}

    async def _server_completions(
        self, ref: Json, name: str, typed: str, given: dict[str, str]
    ) -> list[str]:
        """Ask the server to complete an argument of a prompt or a resource template."""
        argument = {"name": name, "value": typed}
        params = {"ref": ref, "argument": argument, "context": {"arguments": given}}
        result = await self._hub.complete(self._session.caller, params)
        values = object_at(result.json(), "completion").get("values")
        return [str(value) for value in values] if isinstance(values, list) else []


def _description(definition: Json) -> str:
    return str(definition.get("description") or definition.get("title") or "")


class _MaskedHistory(FileHistory):
    """The input history, saved in the Vagus home with the config's secrets masked."""

    def __init__(self, secrets: Secrets) -> None:
        path = home() / "history.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        super().__init__(path)
        self._mask = secrets.mask

    def store_string(self, string: str) -> None:
        super().store_string(self._mask(string))


def _key_bindings() -> KeyBindings:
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
