"""Plain values into sections, with mistakes that name the key and suggest its spelling."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar, get_args, get_origin

import msgspec

from vagus.config.document import InvalidValue, Keys

_Target = TypeVar("_Target")
_LOCATED = re.compile(r"(.*) - at `\$([^`]*)`", re.DOTALL)


def convert(value: Any, target: type[_Target]) -> _Target:
    """Not strict, because a number or a boolean that came from a variable is text."""
    try:
        return msgspec.convert(value, target, strict=False)
    except msgspec.ValidationError as error:
        located = _LOCATED.fullmatch(str(error))
        cause, location = located.groups() if located else (str(error), "")
        keys, kind = _follow(location, value, target)
        if unknown := re.match(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
            raise InvalidValue(unknown_key(unknown[1], _fields(kind)), *keys, unknown[1]) from error
        if cause.startswith("Invalid enum value"):
            choices = ", ".join(f'"{choice}"' for choice in _choices(kind))
            cause = f"{cause.removeprefix('Invalid enum value ')} is not one of {choices}"
        cause = cause.replace("Object missing required field", "needs the key").replace("`", '"')
        raise InvalidValue(f"{cause[0].lower()}{cause[1:].rstrip('.')}.", *keys) from error


def fold(word: str) -> str:
    """The same for `mcpServers`, `mcp_servers` and `MCP-Servers`."""
    return word.lower().replace("_", "").replace("-", "")


def nearest(word: str, known: Iterable[str], *, cutoff: float = 0.8) -> str | None:
    from difflib import get_close_matches

    spellings = {fold(name): name for name in known}
    matches = get_close_matches(fold(word).strip(), spellings, n=1, cutoff=cutoff)
    return spellings[matches[0]] if matches else None


def unknown_key(key: str, known: Iterable[str]) -> str:
    names = list(known)
    if meant := nearest(key, names, cutoff=0.6):
        return f'unknown key "{key}". Did you mean "{meant}"?'
    return f'unknown key "{key}". The keys here are {", ".join(names)}.'


def dotted(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")


def _follow(location: str, value: Any, kind: Any) -> tuple[Keys, Any]:
    """The keys that msgspec's `.rules[0]` stands for, and the type expected there."""
    keys: list[str | int] = []
    for name, index in re.findall(r"\.(\w+)|\[(\d+|\.\.\.)\]", location):
        kind = _fields(kind).get(name) if name else _item_type(kind)
        if index == "...":  # msgspec does not say which key of a dict
            keys.append(next(key for key, item in value.items() if not _fits(item, kind)))
        else:
            keys.append(name or int(index))
        value = value[keys[-1]]
    return tuple(keys), kind


def _fits(value: Any, kind: Any) -> bool:
    try:
        msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        return False
    return True


def _fields(kind: Any) -> dict[str, Any]:
    for option in (kind, *get_args(kind)):
        if isinstance(option, type) and issubclass(option, msgspec.Struct):
            return {field.encode_name: field.type for field in msgspec.structs.fields(option)}
    return {}


def _item_type(kind: Any) -> Any:
    for option in (kind, *get_args(kind)):
        if get_origin(option) is dict:
            return get_args(option)[1]
        if get_origin(option) in (tuple, list):
            return get_args(option)[0]
    return Any


def _choices(kind: Any) -> list[str]:
    if isinstance(kind, str):
        return [kind]
    return [choice for option in get_args(kind) for choice in _choices(option)]
