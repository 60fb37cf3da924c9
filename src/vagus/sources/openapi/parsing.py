"""The text of a document, in JSON or YAML, as JSON values."""

import json
import re
from typing import Any

import yaml

from vagus.errors import VagusError
from vagus.protocol.result import Json

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 5_000_000  # with every YAML alias written out

_KEPT_TAGS = ("null", "int", "float", "merge")


class InvalidDocument(VagusError):
    """A document, or a part of one, cannot be made into tools."""


class _Loader(yaml.CSafeLoader):
    """A loader closer to YAML 1.2, as OpenAPI asks: `on`, `no` and `2024-01-01` are text."""


_Loader.yaml_implicit_resolvers = {
    first: [(tag, form) for tag, form in resolvers if tag.rpartition(":")[2] in _KEPT_TAGS]
    for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("(?i:true|false)$"), "tTfF")
_Loader.add_constructor("tag:yaml.org,2002:int", lambda _, node: _integer(node.value))


def parse(data: bytes, location: str) -> Json:
    """Parse a document in JSON or YAML, or raise InvalidDocument with its location."""
    if len(data) > MAX_BYTES:
        raise InvalidDocument(f"{location} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    try:
        text = data.decode(json.detect_encoding(data)).rstrip()
        if text.lstrip().startswith("{"):
            content = json.loads(text)
        else:
            text = yaml.reader.Reader.NON_PRINTABLE.sub(" ", text)  # pasted into a description
            _check_size(text, location)
            content = yaml.load(text, _Loader)
        if not isinstance(content, dict):
            raise InvalidDocument(f"{location} is not an OpenAPI document in JSON or YAML.")
        plain: Json = _to_json(content, MAX_DEPTH)
    except json.JSONDecodeError as error:
        raise InvalidDocument(f"{location}:{error.lineno}: not valid JSON: {error.msg}.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InvalidDocument(f"{location}:{line}: not valid YAML: {error.problem}.") from error
    except UnicodeError as error:
        raise InvalidDocument(f"{location} is not UTF-8 text. Save it as UTF-8.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InvalidDocument(f"{location} cannot be read: {error}") from error
    except RecursionError as error:
        raise InvalidDocument(
            f"{location}: values are nested more than {MAX_DEPTH} deep."
        ) from error
    return plain


def items(value: Any) -> list[Any]:
    """Return a list, or else `[]`: in a hand-written document, a wrong type counts as missing."""
    return value if isinstance(value, list) else []


def _integer(text: str) -> int | str:
    """Parse an integer, leaving `12:30` and `007` as text: only YAML 1.1 calls them numbers."""
    try:
        return int(text, 0)
    except ValueError:
        return text


def _check_size(text: str, location: str) -> None:
    """Refuse YAML that is too large or deep, before anything is built from it.

    Aliases multiply, and libyaml's builder recurses without limit.
    """
    count = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH:
            raise RecursionError
        if count > MAX_VALUES:
            raise InvalidDocument(f"{location} holds more than the limit of {MAX_VALUES:,} values.")


def _to_json(value: Any, levels_left: int) -> Any:
    """Convert parsed YAML to JSON values, with text for keys such as `200:` and `null:`."""
    if levels_left < 0:
        raise RecursionError
    if isinstance(value, dict):
        return {
            _to_json(key, levels_left) if isinstance(key, str) else json.dumps(key, default=str): (
                _to_json(item, levels_left - 1)
            )
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_to_json(item, levels_left - 1) for item in value]
    if value is None or isinstance(value, int | float):
        return value
    return str(value).encode(errors="replace").decode()  # JSON can spell half a character
