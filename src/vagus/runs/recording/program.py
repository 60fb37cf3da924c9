"""Collects a macro's statements, and orders them so that it stops before it acts."""

import builtins
import keyword
import re
from collections.abc import Iterable

from msgspec import Struct

from vagus.errors import ConfigError
from vagus.macros import library

LIBRARY_NAMES = [
    name
    for name, value in vars(library).items()
    if getattr(value, "__module__", "") == library.__name__ and not name.startswith("_")
]
RESERVED = {*keyword.kwlist, "ask_model", "call", "json", "main", "re"}
_TAKEN = {*RESERVED, *dir(builtins), *vars(library), "row", "each", "row_number"}
_PLAIN_STRING = re.compile(r'(?<!f)"(?:[^"\\]|\\.)*"|f"((?:[^"\\]|\\.)*)"')


class _Statement(Struct):
    name: str
    code: str
    after: int  # how many calls must come before it
    needed: bool  # even if nothing uses its name
    rank: int  # among those that follow the same call


class MacroBody:
    """The body of `main`.

    Each value and check is placed right after the last call that it depends on. So whatever can
    stop a replay does so before any action that it does not have to wait for.
    """

    def __init__(self, taken: Iterable[str]) -> None:
        self._names = {*_TAKEN, *taken}
        self._statements: list[_Statement] = []
        self._after: dict[str, int] = {}
        self._variables: dict[str, str] = {}  # by their code
        self._calls = 0

    def new_name(self, hint: str) -> str:
        stem = re.sub(r"[^0-9a-z\u4e00-\u9fff]+", "_", hint.lower()).strip("_")[:30]
        stem = stem if stem.isidentifier() else "value"
        name, number = stem, 1
        while name in self._names:
            number += 1
            name = f"{stem}_{number}"
        self._names.add(name)
        return name

    def variable(self, hint: str, code: str) -> str:
        """Return a variable that holds `code`. It is left out if nothing uses it."""
        if code.isidentifier():
            return code
        if code not in self._variables:
            name = self._variables[code] = self.new_name(hint)
            self.define(name, f"{name} = {code}")
        return self._variables[code]

    def define(self, name: str, code: str, *, needed: bool = False) -> None:
        """Add statements that give `name` its value."""
        self._after[name] = max((self._after.get(each, 0) for each in names_in(code)), default=0)
        # A check that needs only results comes first, as its message says best what is wrong.
        is_plain_check = not name and not names_in(code) & set(self._variables.values())
        rank = 1 if is_plain_check else 2
        self._statements.append(_Statement(name, code, self._after[name], needed, rank))

    def check(self, code: str) -> None:
        if all(each.code != code for each in self._statements):
            self.define("", code, needed=True)

    def call(self, name: str, code: str) -> None:
        self._calls += 1
        self._after[name] = self._calls
        self._statements.append(_Statement(name, code, self._calls, True, 0))

    def lines(self) -> list[str]:
        used: set[str] = set()
        kept = []
        for statement in reversed(self._statements):
            if statement.needed or statement.name in used:
                used |= names_in(statement.code)
                kept.append(statement)
        kept.reverse()
        ordered = sorted(kept, key=lambda statement: (statement.after, statement.rank))
        return [line for statement in ordered for line in statement.code.split("\n")]


def names_in(code: str) -> set[str]:
    """Return the names that generated code uses. Its f-strings hold nothing but plain names."""
    bare = _PLAIN_STRING.sub(
        lambda s: " ".join(["", *re.findall(r"\{(\w+)\}", s[1] or ""), ""]), code
    )
    return set(re.findall(r"(?<![.\w])\w+\b(?!=)", bare))


def without_shadowing(code: str, parameters: Iterable[str]) -> tuple[str, list[str]]:
    """Rename each function that a parameter hides to NAME_. Return the code and those names."""
    hidden = []
    for name in parameters:
        if name in ("row", "each") and re.search(rf"(for|lambda|row_number,) {name}( in |:)", code):
            raise ConfigError(f'"{name}" cannot be a parameter of this macro. Choose another name.')
        pattern = rf"({_PLAIN_STRING.pattern})|(?<![.\w]){name}(?=\()"
        if (renamed := re.sub(pattern, lambda found: found[1] or f"{found[0]}_", code)) != code:
            code = renamed
            hidden.append(name)
    return code, hidden
