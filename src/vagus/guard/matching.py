"""Matches callers, names and URIs against the patterns in rules and limits."""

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
    """Return a function that tests whether a name matches any of the glob patterns."""
    return re.compile("|".join(translate(each.strip()) for each in patterns) or "(?!)").match


class CallerMatcher:
    """Matches callers against a `who` list. An empty list matches everyone."""

    def __init__(self, patterns: tuple[str, ...]) -> None:
        parts = [split_who(who) for who in patterns or ("*",)]
        self._user = glob(*(pattern for kind, pattern in parts if kind == "user"))
        self._group = glob(*(pattern for kind, pattern in parts if kind == "group"))

    def includes(self, names: tuple[str, ...], groups: tuple[str, ...]) -> bool:
        return any(map(self._user, names)) or any(map(self._group, groups))


def full_names(primitive: Primitive) -> set[str]:
    """Return the names by which a rule can match a primitive: its id and `SERVER__NAME`.

    They differ for a Python function, whose id has no prefix.
    """
    return {primitive.id, f"{primitive.server}__{primitive.name}"}


def normalize_uri(uri: str) -> str:
    """Normalize a URI as its server probably will: unescaped, with no `..` or `//` in its path."""
    uri = unquote(uri).replace("\\", "/")
    start = _AUTHORITY.match(uri)
    head, path = (start[0], uri[start.end() :]) if start else ("", uri)
    scheme, colon, authority = head.partition(":")
    return (
        scheme.lower() + colon + authority + (path and posixpath.normpath(re.sub("/+", "/", path)))
    )


def has_parent_segment(uri: str) -> bool:
    """Return whether a URI has a `..` segment, even an escaped one."""
    return ".." in re.split(r"[/\\]", unquote(uri))
