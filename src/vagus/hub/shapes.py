"""Writes a tool's output schema as one short line, for a model that calls the tool from code."""

from typing import Any

from vagus.protocol.result import Json
from vagus.protocol.schemas import resolve_reference
from vagus.wording import shortened

MAX_SHAPE_CHARACTERS = 400
_MAX_DEPTH = 4
_MAX_PARTS = 200

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


def result_shape(tool: Json) -> str:
    """Return a shape such as `{rows: [[any]], note: str}`, or "" if the tool declares none."""
    root = tool.get("outputSchema")
    if not isinstance(root, dict):
        return ""
    budget = _MAX_PARTS  # a server's schema may refer to itself many times over

    def shape(schema: Any, depth: int) -> str:
        nonlocal budget
        budget -= 1
        if not isinstance(schema, dict) or depth > _MAX_DEPTH or budget < 0:
            return "any"
        match schema:
            case {"$ref": str(pointer)}:
                return shape(resolve_reference(root, pointer), depth)
            case {"anyOf": list(options)} | {"oneOf": list(options)}:
                return " | ".join(dict.fromkeys(shape(each, depth) for each in options))
            case {"properties": dict(properties)} if properties:
                fields = (f"{key}: {shape(each, depth + 1)}" for key, each in properties.items())
                return f"{{{', '.join(fields)}}}"
            case {"type": "array"}:
                return f"[{shape(schema.get('items'), depth + 1)}]"
            case {"type": "object"}:
                return "dict"
            case {"type": list(kinds)}:
                return " | ".join(shape(schema | {"type": kind}, depth) for kind in kinds)
            case {"type": str(kind)}:
                return _TYPES.get(kind, "any")
        return "any"

    return shortened(" ".join(shape(root, 0).split()), MAX_SHAPE_CHARACTERS)
