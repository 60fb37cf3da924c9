"""Checks a call's arguments against its tool's schema, and mends the slips that models make."""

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
    """The arguments do not fit the tool. The message says how to mend them."""


class ArgumentCheck:
    def __init__(self, schema: Any) -> None:
        self._schema = schema

    def check(self, arguments: dict[str, Any], *, coerce: bool) -> dict[str, Any]:
        """The arguments to send. With `coerce`, values of the wrong type are decoded first."""
        if not isinstance(arguments, dict):
            raise InvalidArguments("The arguments must be a JSON object.")
        check_nesting(arguments)
        if coerce:
            arguments = _coerced(arguments, self._plain, MAX_NESTING)
            check_nesting(arguments)
        try:
            if self._validator.is_valid(arguments):
                return arguments
            errors = list(islice(self._validator.iter_errors(arguments), _MAX_PROBLEMS))
        except ValueError as error:
            raise InvalidArguments(f"The arguments are not JSON: {error}") from None
        problems = "; ".join(map(_problem, errors))
        schema = _shortened(msgspec.json.encode(self._plain).decode(), _MAX_SCHEMA_LENGTH)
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


def check_nesting(value: dict[str, Any] | list[Any], room: int = MAX_NESTING) -> None:
    if room == 0:
        raise InvalidArguments(f"The arguments are nested more than {MAX_NESTING} levels deep.")
    for each in value.values() if isinstance(value, dict) else value:
        if isinstance(each, (dict, list)):
            check_nesting(each, room - 1)


def _is_usable(schema: Any) -> bool:
    """Whether a validator would read it as its author meant, and in bounded time."""
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        return False
    text = msgspec.json.encode(schema)
    return b'"nullable":true' not in text and not (b'"$ref"' in text and is_outsized(schema))


def _compile(schema: Schema) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(schema, offline=True, validate_formats=False)


def _coerced(value: Any, schema: Schema, room: int) -> Any:
    if not schema or room == 0:
        return value
    if isinstance(value, str):
        value = _decoded(value, allowed_types(schema))
    if isinstance(value, list):
        items = item_schema(schema)
        return [_coerced(item, items, room - 1) for item in value]
    if not isinstance(value, dict):
        return value
    coerced = {}
    for name, item in value.items():
        declared = property_schema(schema, name)
        if item is None and _refuses_null(declared) and not _is_required(name, schema):
            continue
        coerced[name] = _coerced(item, declared, room - 1)
    return coerced


def _decoded(text: str, types: set[str] | None) -> Any:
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


def _problem(error: jsonschema_rs.ValidationError) -> str:
    message = _shortened(error.message, _MAX_PROBLEM_LENGTH)
    path = ".".join(map(str, error.instance_path))
    return f"{_shortened(path, _MAX_PROBLEM_LENGTH)}: {message}" if path else message


def _shortened(text: str, length: int) -> str:
    """Cut in the middle, as a validator's message ends with what was expected."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[-length // 2 :]}"
