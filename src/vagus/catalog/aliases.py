"""Legal stand-ins for the names of tools and properties that providers refuse."""

import hashlib
import re
from collections.abc import Iterable

MAX_LENGTH = 64

# What OpenAI, Anthropic and Gemini all accept as a function's name.
TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
PROPERTY_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
GEMINI_PROPERTY_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")

_DIGEST_LENGTH = 8
_HEAD_LENGTH = 16


def tool_aliases(names: Iterable[str]) -> dict[str, str]:
    """An alias for each illegal name. It depends on that name alone, so it outlasts a tool list."""
    return _aliases(names, TOOL_NAME, always_marked=True)


def property_aliases(names: Iterable[str], legal: re.Pattern[str]) -> dict[str, str]:
    """An alias for each illegal name, as near to it as can be: `top` for `$top`."""
    return _aliases(names, legal, always_marked=False)


def _aliases(
    names: Iterable[str], legal: re.Pattern[str], *, always_marked: bool
) -> dict[str, str]:
    taken = set(names)
    aliases = {}
    for name in sorted(name for name in taken if not legal.fullmatch(name)):
        alias = _marked(name) if always_marked or not name.isascii() else _stem(name)
        while alias in taken or not legal.fullmatch(alias):
            alias = _marked(name, salt=alias)
        taken.add(alias)
        aliases[name] = alias
    return aliases


def _stem(name: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_")
    return stem if stem[:1].isalpha() else f"x{stem}"


def _marked(name: str, salt: str = "") -> str:
    """The legal part of a name, then a digest of the whole."""
    stem = _stem(name)
    room = MAX_LENGTH - _DIGEST_LENGTH - 1
    if len(stem) > room:  # the server's name is at the head, and the tool's own at the tail
        stem = stem[:_HEAD_LENGTH] + stem[_HEAD_LENGTH - room :]
    digest = hashlib.sha256((salt + name).encode(errors="replace")).hexdigest()
    return f"{stem}_{digest[:_DIGEST_LENGTH]}"
