"""The input line that stays open while the agent works, below the turn's live status."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prompt_toolkit import PromptSession
from prompt_toolkit.filters import has_completions
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, to_formatted_text
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout

from vagus.cli.user_input import prompt_output, restoring_stdin

REFRESH_SECONDS = 0.125
TYPING_PAUSE_SECONDS = 1.5  # a question waits for this, or the rest of a sentence would answer it
_ESCAPE_SECONDS = 0.05  # in which a key that follows Esc makes it Alt


class SteeringLine:
    """Takes lines during a turn. Esc and Ctrl-C interrupt the turn, as SIGINT does."""

    def __init__(self, editor: PromptSession[str], status: Callable[[], str]) -> None:
        """Share the history, completion and keys of `editor`. `status` gives text with colours."""
        self.draft = ""  # what was typed and not yet sent. It passes from one prompt to the next.
        self.on_line: Callable[[str], None] = lambda _: None
        self._status = status
        self._last_edit = 0.0
        self._task: asyncio.Task[None] | None = None
        self._session: PromptSession[str] = PromptSession(
            self._message,
            prompt_continuation="  ",
            placeholder=[("ansibrightblack", "Type to steer. Esc stops.")],
            history=editor.history,
            completer=editor.completer,
            complete_while_typing=False,
            key_bindings=self._key_bindings(editor),
            erase_when_done=True,
            refresh_interval=REFRESH_SECONDS,
            output=prompt_output(),
        )
        app, buffer = self._session.app, self._session.default_buffer
        app.ttimeoutlen = app.timeoutlen = _ESCAPE_SECONDS
        app.min_redraw_interval = REFRESH_SECONDS / 4
        buffer.accept_handler = lambda buffer: self._accept(buffer.text)
        buffer.on_text_changed += lambda _: self._note_edit()

    def open(self) -> None:
        if self._task is None and os.environ.get("TERM") != "dumb":
            self._task = asyncio.create_task(self._prompt())

    async def close(self) -> None:
        task, self._task = self._task, None
        if task:
            task.cancel()
            await asyncio.wait([task])

    async def wait_for_pause(self) -> None:
        """Return when the user is not in the middle of typing a line."""
        while self.draft and time.monotonic() - self._last_edit < TYPING_PAUSE_SECONDS:
            await asyncio.sleep(REFRESH_SECONDS)

    @contextmanager
    def printing_above(self) -> Iterator[None]:
        """Take the line off the screen while the block prints."""
        app = self._session.app
        if app.is_running:
            app.renderer.erase()
            if sys.platform != "win32":
                os.set_blocking(0, True)  # or a long print fails: see `restoring_stdin`
        yield
        app.invalidate()

    async def _prompt(self) -> None:
        with restoring_stdin(), patch_stdout(raw=True):
            await self._session.prompt_async(
                default=self.draft, handle_sigint=False, set_exception_handler=False
            )

    def _message(self) -> StyleAndTextTuples:
        return [*to_formatted_text(ANSI(self._status())), ("bold ansigreen", "> ")]

    def _note_edit(self) -> None:
        self.draft, self._last_edit = self._session.default_buffer.text, time.monotonic()

    def _accept(self, text: str) -> bool:
        """Pass a line on. The result tells the buffer to empty itself."""
        self.draft = ""
        if text.strip():
            self.on_line(text)
        return False

    def _key_bindings(self, editor: PromptSession[str]) -> KeyBindings:
        keys = KeyBindings()
        for each in editor.key_bindings.bindings if editor.key_bindings else ():
            keys.add(*each.keys)(each)

        @keys.add("escape", filter=~has_completions)
        @keys.add("c-c")
        def stop(event: KeyPressEvent) -> None:
            signal.raise_signal(signal.SIGINT)

        @keys.add("c-d")
        def delete_or_leave(event: KeyPressEvent) -> None:
            if event.current_buffer.text:
                event.current_buffer.delete()
            else:
                self.on_line("/exit")

        return keys
