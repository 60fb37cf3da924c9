"""Whom and what a rule or a limit is about."""

import posixpath
import re
from collections.abc import Callable
from fnmatch import translate
from functools import lru_cache
from urllib.parse import unquote

from vagus.config.policy import split_who
from vagus.sources.primitive import Primitive

Glob = Callable[[str], object]

_AUTHORITY = re.compile(r"[^:/]*:(//[^/]*)?")


@lru_cache(1024)
def glob(*patterns: str) -> Glob:
    """True of a name that any of the patterns matches."""
    return re.compile("|".join(translate(each.strip()) for each in patterns) or "(?!)").match


class CallerMatcher:
    def __init__(self, whos: tuple[str, ...]) -> None:
        parts = [split_who(who) for who in whos or ("*",)]
        self._user = glob(*(pattern for kind, pattern in parts if kind == "user"))
        self._group = glob(*(pattern for kind, pattern in parts if kind == "group"))

    def includes(self, name: str, groups: tuple[str, ...]) -> bool:
        return bool(self._user(name)) or any(map(self._group, groups))


def full_names(primitive: Primitive) -> set[str]:
    """A Python function has no prefix in its id, yet is its source's too."""
    return {primitive.id, f"{primitive.server}__{primitive.name}"}


def plain_uri(uri: str) -> str:
    """As its server will probably read it: unescaped, and with no `..` or `//` in its path."""
    uri = unquote(uri).replace("\\", "/")
    start = _AUTHORITY.match(uri)
    head, path = (start[0], uri[start.end() :]) if start else ("", uri)
    scheme, colon, authority = head.partition(":")
    return (
        scheme.lower() + colon + authority + (path and posixpath.normpath(re.sub("/+", "/", path)))
    )


def climbs(uri: str) -> bool:
    return ".." in re.split(r"[/\\]", unquote(uri))
