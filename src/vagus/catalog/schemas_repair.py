"""What servers mean by the things that they write in place of JSON Schema."""

import re
import warnings
from typing import Any

Schema = dict[str, Any]

_TYPE_SPELLINGS = {
    "string": ("str", "text", "date", "datetime"),
    "integer": ("int", "long", "int32", "int64"),
    "number": ("float", "double", "decimal"),
    "boolean": ("bool",),
    "array": ("list", "tuple", "set"),
    "object": ("dict", "map"),
    "null": ("none",),
}
_TYPES = {word: kind for kind, words in _TYPE_SPELLINGS.items() for word in (kind, *words)}
_TYPE_OF_VALUE: dict[type, str] = {str: "string", bool: "boolean", int: "integer", float: "number"}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_NOT_PARAMETERS = {"$defs", "definitions", "$schema", "additionalProperties", "patternProperties"}


def is_schema_map(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(each, dict | bool) for each in value.values())


def as_object_schema(schema: Any) -> Schema:
    """The schema itself, or one made from a bare map of parameters such as `{"query": {...}}`."""
    if not isinstance(schema, dict):
        return {}
    is_schema = (
        isinstance(schema.get("type"), str | list)
        or is_schema_map(schema.get("properties"))
        or any(keyword in schema for keyword in ("$ref", "anyOf", "oneOf", "allOf"))
    )
    if is_schema:
        return schema
    parameters = {
        name: each
        for name, each in schema.items()
        if name not in _NOT_PARAMETERS and (isinstance(each, dict | None) or _types(each))
    }
    rest = {name: each for name, each in schema.items() if name not in parameters}
    return rest | {"type": "object", "properties": parameters}


def own_keywords(node: Any) -> Schema:
    """The valid keywords of one schema that hold no other schema."""
    if isinstance(node, str):
        node = {"type": node} if _types(node) else {"description": node}
    if not isinstance(node, dict):
        return {}

    plain: Schema = {}
    values = [node["const"]] if "const" in node else node.get("enum")
    values = values if isinstance(values, list) else []
    types = _types(node.get("type")) if "type" in node else _implied_types(node, values)
    if node.get("nullable") is True and types and "null" not in types:
        types.append("null")
        values = values and [*values, None]
    if types:
        plain["type"] = types[0] if len(types) == 1 else types
    if isinstance(node.get("description"), str) and node["description"]:
        plain["description"] = node["description"]
    if values:
        plain["enum"] = list({repr(value): value for value in values}.values())
    if node.get("default") is not None:
        plain["default"] = node["default"]
    if isinstance(node.get("format"), str):
        plain["format"] = node["format"]
    if _is_pattern(node.get("pattern")):
        plain["pattern"] = node["pattern"]
    plain |= {key: node[key] for key in _BOUNDS if type(node.get(key)) in (int, float)}
    plain |= {key: node[key] for key in _COUNTS if type(node.get(key)) is int and node[key] >= 0}
    return plain


def _types(declared: Any) -> list[str]:
    """The JSON types named, or none if any of the names is unknown."""
    words = declared if isinstance(declared, list) else [declared]
    kinds = [_TYPES.get(word.lower(), "") if isinstance(word, str) else "" for word in words]
    return list(dict.fromkeys(kinds)) if all(kinds) else []


def _implied_types(node: Schema, values: list[Any]) -> list[str]:
    if values:
        return _types([_TYPE_OF_VALUE.get(type(value)) for value in values])
    if "properties" in node:
        return ["object"]
    return ["array"] if "items" in node else []


def _is_pattern(pattern: Any) -> bool:
    if not isinstance(pattern, str):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, RecursionError, OverflowError):
        return False
    return True
