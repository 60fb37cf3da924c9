"""Validates a call's arguments against its tool's schema, and corrects models' type mistakes."""

from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import jsonschema_rs
import msgspec

from vagus.errors import VagusError
from vagus.protocol.schemas import (
    Schema,
    allowed_types,
    alternatives,
    is_outsized,
    item_schema,
    plain_schema,
    property_schema,
)

MAX_NESTING = 64

_MAX_PROBLEMS = 5
_MAX_PROBLEM_LENGTH = 300
_MAX_SCHEMA_LENGTH = 2000
_TYPES_OF_VALUE: dict[type, set[str]] = {
    dict: {"object"},
    list: {"array"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    type(None): {"null"},
}


class InvalidArguments(VagusError):
    """The arguments do not fit the tool's schema. The message says how to correct them."""


class ArgumentValidator:
    """The validator for one tool's arguments. It compiles the schema on first use."""

    def __init__(self, schema: Any) -> None:
        self._schema = schema

    def check(self, arguments: dict[str, Any], *, coerce: bool) -> dict[str, Any]:
        """Return the arguments to send, or raise InvalidArguments.

        With `coerce`, a string in place of another type is decoded first, and a null in place of an
        optional value is dropped.
        """
        if not isinstance(arguments, dict):
            raise InvalidArguments("The arguments must be a JSON object.")
        _check_nesting(arguments)
        if coerce:
            arguments = _coerce(arguments, self._plain, MAX_NESTING)
            _check_nesting(arguments)
        try:
            if self._validator.is_valid(arguments):
                return arguments
            errors = list(islice(self._validator.iter_errors(arguments), _MAX_PROBLEMS))
        except ValueError as error:
            raise InvalidArguments(f"The arguments are not JSON: {error}") from None
        problems = "; ".join(map(_format_problem, errors))
        schema = _shorten(msgspec.json.encode(self._plain).decode(), _MAX_SCHEMA_LENGTH)
        raise InvalidArguments(f"Invalid arguments: {problems}. The schema is {schema}")

    @cached_property
    def _plain(self) -> Schema:
        return plain_schema(self._schema)

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator:
        with suppress(ValueError, RecursionError, jsonschema_rs.ReferencingError):
            if _is_usable(self._schema):
                return _compile(self._schema)
        with suppress(ValueError):
            return _compile(self._plain)
        return _compile({})


def _check_nesting(value: dict[str, Any] | list[Any], levels_left: int = MAX_NESTING) -> None:
    """Raise InvalidArguments if the value is nested too deeply."""
    if levels_left == 0:
        raise InvalidArguments(f"The arguments are nested more than {MAX_NESTING} levels deep.")
    for each in value.values() if isinstance(value, dict) else value:
        if isinstance(each, (dict, list)):
            _check_nesting(each, levels_left - 1)


def _is_usable(schema: Any) -> bool:
    """Return whether a validator would read the schema as it was meant, and in bounded time."""
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        return False
    text = msgspec.json.encode(schema)
    return b'"nullable":true' not in text and not (b'"$ref"' in text and is_outsized(schema))


def _compile(schema: Schema) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(schema, offline=True, validate_formats=False)


def _coerce(value: Any, schema: Schema, levels_left: int) -> Any:
    if not schema or levels_left == 0:
        return value
    if isinstance(value, str):
        value = _parse_as(value, allowed_types(schema))
    if isinstance(value, list):
        items = item_schema(schema)
        return [_coerce(item, items, levels_left - 1) for item in value]
    if not isinstance(value, dict):
        return value
    coerced = {}
    for name, item in value.items():
        declared = property_schema(schema, name)
        if item is None and _refuses_null(declared) and not _is_required(name, schema):
            continue
        coerced[name] = _coerce(item, declared, levels_left - 1)
    return coerced


def _parse_as(text: str, types: set[str] | None) -> Any:
    if types is None or "string" in types:
        return text
    spelling = text.lower() if text in ("True", "False", "TRUE", "FALSE") else text
    try:
        value = msgspec.json.decode(spelling)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return text
    if isinstance(value, float) and value.is_integer() and "number" not in types:
        value = int(value)
    return value if types & _TYPES_OF_VALUE.get(type(value), set()) else text


def _refuses_null(schema: Schema) -> bool:
    types = allowed_types(schema)
    return types is not None and "null" not in types


def _is_required(name: str, schema: Schema) -> bool:
    return any(name in each.get("required", ()) for each in alternatives(schema))


def _format_problem(error: jsonschema_rs.ValidationError) -> str:
    message = _shorten(error.message, _MAX_PROBLEM_LENGTH)
    path = ".".join(map(str, error.instance_path))
    return f"{_shorten(path, _MAX_PROBLEM_LENGTH)}: {message}" if path else message


def _shorten(text: str, length: int) -> str:
    """Cut text in the middle, as a validator's message ends with what was expected."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[-length // 2 :]}"
