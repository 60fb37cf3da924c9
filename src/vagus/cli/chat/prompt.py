"""Where the user types: history, completion, and messages of several lines."""

from typing import TYPE_CHECKING

from prompt_toolkit import PromptSession
from prompt_toolkit.auto_suggest import AutoSuggestFromHistory
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout

from vagus.cli.asking import Interrupted, quiet_output
from vagus.cli.chat.suggestions import Suggestions
from vagus.cli.output import note
from vagus.config.secrets import Secrets
from vagus.confine.places import home

if TYPE_CHECKING:
    from vagus.cli.chat.session import Session


class Prompt:
    def __init__(self, session: "Session") -> None:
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
                with patch_stdout(raw=True):  # a reload may report while the user types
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
