"""Converts JSON values to config structs, with errors that name the key and suggest a spelling."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar, get_args, get_origin

import msgspec

from vagus.config.document import InvalidValue, Keys

_Target = TypeVar("_Target")
_ERROR_WITH_LOCATION = re.compile(r"(.*) - at `\$([^`]*)`", re.DOTALL)


def convert(value: Any, target: type[_Target]) -> _Target:
    """Convert a JSON value to `target`, or raise `InvalidValue` at the offending key.

    Conversion is not strict, because a number or boolean that came from a variable is a string.
    """
    try:
        return msgspec.convert(value, target, strict=False)
    except msgspec.ValidationError as error:
        located = _ERROR_WITH_LOCATION.fullmatch(str(error))
        cause, location = located.groups() if located else (str(error), "")
        keys, kind = _resolve_location(location, value, target)
        if unknown := re.match(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
            raise InvalidValue(
                unknown_key_message(unknown[1], _fields(kind)), *keys, unknown[1]
            ) from error
        if cause.startswith("Invalid enum value"):
            choices = ", ".join(f'"{choice}"' for choice in _choices(kind))
            cause = f"{cause.removeprefix('Invalid enum value ')} is not one of {choices}"
        cause = cause.replace("Object missing required field", "needs the key").replace("`", '"')
        raise InvalidValue(f"{cause[0].lower()}{cause[1:].rstrip('.')}.", *keys) from error


def normalize_key(word: str) -> str:
    """Normalize a key, so that `mcpServers`, `mcp_servers` and `MCP-Servers` compare equal."""
    return word.lower().replace("_", "").replace("-", "")


def closest_match(word: str, known: Iterable[str], *, cutoff: float = 0.8) -> str | None:
    """Return the known name most similar to `word`, or None if none is close enough."""
    from difflib import get_close_matches

    spellings = {normalize_key(name): name for name in known}
    matches = get_close_matches(normalize_key(word).strip(), spellings, n=1, cutoff=cutoff)
    return spellings[matches[0]] if matches else None


def unknown_key_message(key: str, known: Iterable[str]) -> str:
    """Return the error message for an unknown key, with a suggestion or the valid keys."""
    names = list(known)
    if suggestion := closest_match(key, names, cutoff=0.6):
        return f'unknown key "{key}". Did you mean "{suggestion}"?'
    return f'unknown key "{key}". The keys here are {", ".join(names)}.'


def format_keys(keys: Keys) -> str:
    """Format a key path, as in `policy.rules[0].tool`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")


def _resolve_location(location: str, value: Any, kind: Any) -> tuple[Keys, Any]:
    """Return the key path for a msgspec location such as `.rules[0]`, and the type there."""
    keys: list[str | int] = []
    for name, index in re.findall(r"\.(\w+)|\[(\d+|\.\.\.)\]", location):
        kind = _fields(kind).get(name) if name else _item_type(kind)
        if index == "...":  # msgspec does not say which key of a dict
            keys.append(next(key for key, item in value.items() if not _is_convertible(item, kind)))
        else:
            keys.append(name or int(index))
        value = value[keys[-1]]
    return tuple(keys), kind


def _is_convertible(value: Any, kind: Any) -> bool:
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
