"""Which part of a streaming reply can be shown before its end is known."""

import re
from collections.abc import Callable

from vagus.models.loose_json import well_formed
from vagus.models.written_calls import FENCED_OPENERS, OPENERS

_THINK, _THINK_END = "<think>", "</think>"
_FENCE = r"```(?:json|xml|tool_call)?\s*+"
# How a reply begins that may be one call as a whole, and the beginnings of that.
_WHOLE_CALL = re.compile(rf"(?:{_FENCE})?(?:\[\s*+)?\{{|{_FENCE}[<\[]", re.IGNORECASE)
_UNDECIDED = re.compile(r"(?:`{1,3}\w{0,9})?\s*+\[?\s*+")
_MAX_UNDECIDED = 100


class CallFilter:
    """Passes text on until a written call may be starting, and the rest once that is settled."""

    def __init__(self, show: Callable[[str], None], *, invited: bool, holding: bool) -> None:
        self._show = show
        self._openers = OPENERS + FENCED_OPENERS if invited else OPENERS
        self._opener = re.compile("|".join(map(re.escape, self._openers)))
        self._beginnings = {each[:end] for each in self._openers for end in range(1, len(each))}
        self._longest = max(map(len, self._openers))
        self._spaces: list[str] = []  # held back, as a reply's text ends before them
        self._tail = ""  # held back, as it may grow into an opener
        self._holding = holding
        self._shown = 0

    def add(self, delta: str) -> None:
        if self._holding:
            return
        text = self._tail + delta
        if not self._shown and _WHOLE_CALL.match(text.lstrip()):
            self._holding = True
            return
        if not self._shown and _UNDECIDED.fullmatch(text.lstrip()):
            self._tail = text
            self._holding = len(text) > _MAX_UNDECIDED
            return
        opener = self._opener.search(text)
        self._holding = opener is not None
        safe = opener.start() if opener else self._start_of_beginning(text)
        words = text[:safe].rstrip()
        if words:
            self._emit("".join(self._spaces) + words)
            self._spaces.clear()
        self._spaces.append(text[len(words) : safe])
        self._tail = text[safe:]

    def finish(self, text: str) -> None:
        """Show what is left of the reply's final text."""
        self._emit(text[self._shown :])

    def abandon(self) -> None:
        """End the line of a reply that broke off."""
        if self._shown:
            self._show("\n")

    def _start_of_beginning(self, text: str) -> int:
        if "\ud800" <= text[-1:] <= "\udbff":  # a server in JavaScript can cut an emoji in half
            return len(text) - 1
        starts = range(max(0, len(text) - self._longest), len(text))
        return next((start for start in starts if text[start:] in self._beginnings), len(text))

    def _emit(self, text: str) -> None:
        if text := well_formed(text):
            self._shown += len(text)
            self._show(text)


class ThinkingFilter:
    """Parts a reply from the `<think>` block that it opens with, where a server leaves that in."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._thought: list[str] = []
        self._text: list[str] = []
        self._pending = ""
        self._thinking = False
        self._thought_is_over = False

    def add(self, delta: str) -> None:
        text, self._pending = self._pending + delta, ""
        if self._thinking:
            self._add_thought(text)
        elif self._text:
            self._add_text(text)
        elif self._thought_is_over:
            self._add_text(text.lstrip())
        elif text.lstrip().startswith(_THINK):
            self._thinking = True
            self._add_thought(text.lstrip())
        elif _THINK.startswith(text.lstrip()):
            self._pending = text.lstrip()
        else:
            self._add_text(text)

    def finish(self) -> tuple[str, str]:
        """The thought with its tags, and the text."""
        if self._thinking:
            return "".join(self._thought) + self._pending + _THINK_END, ""
        self._add_text(self._pending)
        return "".join(self._thought), "".join(self._text)

    def _add_thought(self, text: str) -> None:
        thought, closer, rest = text.partition(_THINK_END)
        if closer:
            self._thought.append(thought + closer)
            self._thinking, self._thought_is_over = False, True
            self._add_text(rest.lstrip())
        else:
            self._thought.append(text[: -len(_THINK_END)])
            self._pending = text[-len(_THINK_END) :]

    def _add_text(self, text: str) -> None:
        if text:
            self._text.append(text)
            self._show(text)
