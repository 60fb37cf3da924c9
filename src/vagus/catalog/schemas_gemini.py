"""A plain schema within Gemini's `Schema` type, a subset of OpenAPI 3.0.

That is the strictest form in which Gemini takes parameters, and the one that OpenAI-compatible
proxies convert to. What it cannot say is said in the description.
"""

import json
from collections.abc import Iterator

from vagus.catalog.schemas import property_names, property_schema
from vagus.catalog.schemas_repair import Schema

_KEYWORDS = {
    "string": ("minLength", "maxLength", "pattern"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "array": ("minItems", "maxItems"),
}
_TOLD = ("enum", "format", "exclusiveMinimum", "exclusiveMaximum")
_LEAVES = [{"type": kind} for kind in ("string", "number", "boolean", "object")]
_ANYTHING = [*_LEAVES, {"type": "array", "items": {"anyOf": _LEAVES}}]


def gemini_schema(plain: Schema) -> Schema:
    """One `type` in each schema, or else an `anyOf` that stands alone."""
    typed = list(_typed(plain))
    first, *others = [each for each in typed if each["type"] != "null"] or typed
    first = first | {key: plain[key] for key in ("description", "default") if key in plain}
    shapes = [_shape(each) for each in (first, *others)]
    if len(shapes) < len(typed):
        shapes[0]["nullable"] = True
    return {"anyOf": shapes} if others else shapes[0]


def _typed(plain: Schema) -> Iterator[Schema]:
    """The alternatives that a schema allows, each of one type."""
    if declared := plain.get("type"):
        # The properties of an object's alternatives are all offered, as they are at the root.
        folded = {name: property_schema(plain, name) for name in property_names(plain)}
        for kind in [declared] if isinstance(declared, str) else declared:
            yield plain | {"type": kind, "properties": folded}
    else:
        for branch in plain.get("anyOf", _ANYTHING):
            yield from _typed(branch)


def _shape(plain: Schema) -> Schema:
    kind = plain["type"]
    shape: Schema = {"type": kind}
    shape |= {key: plain[key] for key in ("default", *_KEYWORDS.get(kind, ())) if key in plain}
    values = [value for value in plain.get("enum", ()) if value is not None]
    if kind == "string" and values and all(isinstance(each, str) and each for each in values):
        shape["enum"] = values
    if kind == "array":
        shape["items"] = gemini_schema(plain.get("items", {}))
    if kind == "object":
        properties = plain["properties"]
        shape["properties"] = {name: gemini_schema(each) for name, each in properties.items()}
        if required := [name for name in plain.get("required", ()) if name in properties]:
            shape["required"] = required
    told = [
        f"({key}: {json.dumps(plain[key], ensure_ascii=False)})"
        for key in _TOLD
        if key in plain and key not in shape
    ]
    if description := " ".join([plain.get("description", ""), *told]).strip():
        shape["description"] = description
    return shape
