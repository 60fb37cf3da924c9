"""Filters that decide which part of a streaming reply can be shown before it ends."""

import re
from collections.abc import Callable

from vagus.models.loose_json import fix_surrogates
from vagus.models.written_calls import FENCED_OPENERS, OPENERS

_THINK, _THINK_END = "<think>", "</think>"
_FENCE = r"```(?:json|xml|tool_call)?\s*+"
# The start of a reply that may be nothing but a call, and text that may still grow into one.
_WHOLE_CALL = re.compile(rf"(?:{_FENCE})?(?:\[\s*+)?\{{|{_FENCE}[<\[]", re.IGNORECASE)
_UNDECIDED = re.compile(r"(?:`{1,3}\w{0,9})?\s*+\[?\s*+")
_MAX_UNDECIDED = 100


class CallFilter:
    """Passes streamed text on, but holds it back from where a tool call may be starting.

    `finish` shows the rest once the calls have been taken out. With `holding`, nothing is shown
    until then.
    """

    def __init__(self, on_text: Callable[[str], None], *, prompted: bool, holding: bool) -> None:
        self._on_text = on_text
        self._openers = OPENERS + FENCED_OPENERS if prompted else OPENERS
        self._opener = re.compile("|".join(map(re.escape, self._openers)))
        self._opener_prefixes = {
            each[:end] for each in self._openers for end in range(1, len(each))
        }
        self._longest = max(map(len, self._openers))
        self._spaces: list[str] = []  # held back, as a reply's text ends before them
        self._tail = ""  # held back, as it may grow into an opener
        self._holding = holding
        self._shown_length = 0

    def add(self, delta: str) -> None:
        if self._holding:
            return
        text = self._tail + delta
        if not self._shown_length and _WHOLE_CALL.match(text.lstrip()):
            self._holding = True
            return
        if not self._shown_length and _UNDECIDED.fullmatch(text.lstrip()):
            self._tail = text
            self._holding = len(text) > _MAX_UNDECIDED
            return
        opener = self._opener.search(text)
        self._holding = opener is not None
        safe = opener.start() if opener else self._incomplete_suffix_start(text)
        words = text[:safe].rstrip()
        if words:
            self._emit("".join(self._spaces) + words)
            self._spaces.clear()
        self._spaces.append(text[len(words) : safe])
        self._tail = text[safe:]

    def finish(self, text: str) -> None:
        """Show what is left of the reply's final text."""
        self._emit(text[self._shown_length :])

    def abandon(self) -> None:
        """End the output line of a reply that broke off."""
        if self._shown_length:
            self._on_text("\n")

    def _incomplete_suffix_start(self, text: str) -> int:
        """Return the offset of a suffix that may grow into an opener or a surrogate pair."""
        if "\ud800" <= text[-1:] <= "\udbff":  # a server in JavaScript can cut an emoji in half
            return len(text) - 1
        starts = range(max(0, len(text) - self._longest), len(text))
        return next((start for start in starts if text[start:] in self._opener_prefixes), len(text))

    def _emit(self, text: str) -> None:
        if text := fix_surrogates(text):
            self._shown_length += len(text)
            self._on_text(text)


class ThinkingFilter:
    """Separates a reply from its leading `<think>` block, where a server leaves that in."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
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
        """Return the `<think>` block with its tags, and the text after it."""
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
            self._on_text(text)
