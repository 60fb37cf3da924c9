"""Converts a growing history at the cost of its new messages alone."""

from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from vagus.events import Reply
from vagus.models.model import Message

MAX_CONVERSATIONS = 8  # which share a model at one time. Any more are converted anew.

Converted = TypeVar("Converted")
History = tuple[Message, ...]


class HistoryMemo(Generic[Converted]):
    """Remembers what the latest histories were converted to, up to their last reply."""

    def __init__(self) -> None:
        self._latest: list[tuple[object, History, tuple[Converted, ...]]] = []

    def convert(
        self,
        history: History,
        convert: Callable[[Sequence[Message]], Iterable[Converted]],
        variant: object = None,
    ) -> tuple[Converted, ...]:
        """Return `convert(history)`, which must be the same if the history is cut before a reply.

        `variant` is whatever else the result depends on.
        """
        start, done = self._take(history, variant)
        cut = next((i for i in range(len(history) - 1, start, -1) if _is_reply(history[i])), start)
        done += tuple(convert(history[start:cut]))
        if cut:
            self._latest = [(variant, history[: cut + 1], done), *self._latest][:MAX_CONVERSATIONS]
        return done + tuple(convert(history[cut:]))

    def _take(self, history: History, variant: object) -> tuple[int, tuple[Converted, ...]]:
        """Return how many of a history's messages have been converted before, and to what."""
        for index, (known_variant, known, done) in enumerate(self._latest):
            if known_variant == variant and history[: len(known)] == known:
                del self._latest[index]
                return len(known) - 1, done
        return 0, ()


def _is_reply(message: Message) -> bool:
    return isinstance(message, Reply) and bool(message.text or message.calls)
