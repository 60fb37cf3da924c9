"""The `hooks` section: the user's commands that check calls and answers."""

import os.path
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import astuple, replace

from vagus.config.sections import Section


class Hook(Section, frozen=True, kw_only=True):
    """A command that reads one JSON object on stdin, and objects with exit status 2."""

    command: Annotated[tuple[str, ...], Meta(min_length=1)]  # the program and its arguments
    tool: str = "*"  # a glob over SERVER__NAME; `beforeAnswer` ignores it
    timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] = 30  # after which it is killed


class Hooks(Section, frozen=True, kw_only=True):
    before_call: tuple[Hook, ...] = ()  # each can deny a call
    after_call: tuple[Hook, ...] = ()  # each can add a remark to a call's result
    before_answer: tuple[Hook, ...] = ()  # each can send the agent back to work

    def __add__(self, other: "Hooks") -> "Hooks":
        return Hooks(
            before_call=self.before_call + other.before_call,
            after_call=self.after_call + other.after_call,
            before_answer=self.before_answer + other.before_answer,
        )

    def files(self) -> list[Path]:
        """Return the files that the commands name, such as their scripts."""
        words = (word for hooks in astuple(self) for hook in hooks for word in hook.command)
        return [Path(word) for word in words if os.path.isabs(word) and os.path.isfile(word)]

    def resolved(self, base: Path) -> "Hooks":
        """Make absolute each word that names a file relative to `base`.

        A hook runs in the project's folder, which must not be able to supply its script.
        """

        def resolve(word: str) -> str:
            path = os.path.normpath(base / os.path.expanduser(word))
            return path if ("." in word or "/" in word) and os.path.isfile(path) else word

        def resolve_all(hooks: tuple[Hook, ...]) -> tuple[Hook, ...]:
            return tuple(replace(each, command=tuple(map(resolve, each.command))) for each in hooks)

        return Hooks(
            before_call=resolve_all(self.before_call),
            after_call=resolve_all(self.after_call),
            before_answer=resolve_all(self.before_answer),
        )
