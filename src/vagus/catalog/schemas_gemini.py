"""A plain schema within Gemini's `Schema` type, a subset of OpenAPI 3.0.

That is the strictest form in which Gemini takes parameters, and the one that OpenAI-compatible
proxies convert to. What it cannot say is said in the description.
"""

import json

from vagus.catalog.schemas import alternatives
from vagus.catalog.schemas_repair import Schema

_KEYWORDS = {
    "string": ("minLength", "maxLength", "pattern"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "array": ("minItems", "maxItems"),
}
_TOLD = ("enum", "format", "exclusiveMinimum", "exclusiveMaximum")
_ANY_TYPE = ("string", "number", "boolean", "object")


def gemini_schema(plain: Schema) -> Schema:
    """One `type` in each schema, or else an `anyOf` that stands alone."""
    shapes = _shapes(plain)
    return shapes[0] if len(shapes) == 1 else {"anyOf": shapes}


def _shapes(plain: Schema) -> list[Schema]:
    if "anyOf" in plain and "type" not in plain:
        shared = {key: plain[key] for key in ("description", "default") if key in plain}
        branches = [each for each in alternatives(plain) if "type" in each or "anyOf" not in each]
        branches = [each for each in branches if each.get("type") != "null"] or branches
        return [shape for each in branches for shape in _shapes(shared | each)]
    declared = plain.get("type", _ANY_TYPE)
    kinds = [declared] if isinstance(declared, str) else declared
    # Null is left out, as a model says the same by leaving the property out.
    return [_shape(plain, kind) for kind in [each for each in kinds if each != "null"] or ["null"]]


def _shape(plain: Schema, kind: str) -> Schema:
    shape: Schema = {"type": kind}
    shape |= {key: plain[key] for key in ("default", *_KEYWORDS.get(kind, ())) if key in plain}
    values = [value for value in plain.get("enum", ()) if value is not None]
    if kind == "string" and values and all(isinstance(each, str) and each for each in values):
        shape["enum"] = values
    if kind == "array":
        shape["items"] = gemini_schema(plain.get("items", {}))
    if kind == "object":
        properties = plain.get("properties", {})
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
