"""A parameter's value as text, in each of OpenAPI's styles."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

import msgspec

_SEPARATORS = {"spaceDelimited": "%20", "pipeDelimited": "%7C", "tabDelimited": "%09"}

Escape = Callable[[str], str]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def escaped(text: str) -> str:
    return quote(text, safe="")


def pairs(name: str, value: Any, style: str, explode: bool) -> list[str]:
    """The `NAME=VALUE` items of a query, a form or a cookie."""
    if style == "deepObject":
        return [f"{escaped(key)}={escaped(as_text(item))}" for key, item in _leaves(name, value)]
    if style == "json":
        value = msgspec.json.encode(value).decode()
    if explode and isinstance(value, dict):
        return _words(value, escaped, explode=True)
    words = _words(value, escaped, explode=False)
    if words and not explode:
        words = [_SEPARATORS.get(style, ",").join(words)]
    return [f"{escaped(name)}={word}" for word in words]


def segment(name: str, value: Any, style: str, explode: bool, escape: Escape = escaped) -> str:
    """What stands in a path or a header."""
    if style == "matrix":
        return "".join(f";{pair}" for pair in pairs(name, value, "form", explode))
    if style == "json":
        value = msgspec.json.encode(value).decode()
    words = _words(value, escape, explode=explode)
    if style == "label":
        return "." + ("." if explode else ",").join(words)
    return _SEPARATORS.get(style, ",").join(words)


def _words(value: Any, escape: Escape, *, explode: bool) -> list[str]:
    if not isinstance(value, dict):
        return [escape(as_text(item)) for item in (value if isinstance(value, list) else [value])]
    joint = "=" if explode else ","
    stated = ((key, item) for key, item in value.items() if item is not None)
    return [f"{escape(key)}{joint}{escape(as_text(item))}" for key, item in stated]


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{name}[{key}]", item)
    elif value is not None:
        yield name, value
