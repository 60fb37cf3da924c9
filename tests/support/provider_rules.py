"""What each provider accepts as a tool, by its API reference. Each function lists the breaches.

These share no code with the conversion that they judge. Gemini's keywords are checked by the
`Schema` type of Google's own SDK.
"""

import re

from jsonschema import Draft202012Validator

_META = Draft202012Validator(
    Draft202012Validator.META_SCHEMA, format_checker=Draft202012Validator.FORMAT_CHECKER
)


def openai_breaches(name, schema):
    yield from _common(name, r"[A-Za-z0-9_-]{1,64}", schema)
    yield from (f"{keyword} at the root" for keyword in ("enum", "not") if keyword in schema)


def anthropic_breaches(name, schema):
    yield from _common(name, r"[A-Za-z0-9_-]{1,64}", schema)
    yield from _property_names(schema, r"[A-Za-z0-9_.-]{1,64}")


def gemini_breaches(name, schema):
    from google.genai import types

    yield from _common(name, r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}", schema)
    yield from _property_names(schema, r"[A-Za-z_][A-Za-z0-9_]{0,63}")
    try:
        types.Schema.model_validate(schema)
    except (ValueError, AttributeError) as error:  # the second: a list of types
        yield str(error)
    for node in _nodes(schema):
        if "anyOf" in node and len(node) > 1:
            yield "anyOf beside other keywords"
        if "anyOf" not in node and "type" not in node:
            yield "no type"
        if "additionalProperties" in node:
            yield "additionalProperties"
        if "enum" in node and (node.get("type") != "string" or "" in node["enum"]):
            yield "an enum that is not of non-empty strings"
        if not set(node.get("required", ())) <= set(node.get("properties", ())):
            yield "a required property is not declared"


BREACHES = {"openai": openai_breaches, "anthropic": anthropic_breaches, "gemini": gemini_breaches}


def _common(name, legal_name, schema):
    if not re.fullmatch(legal_name, name):
        yield f"the name {name!r}"
    if not _META.is_valid(schema):
        yield "not valid JSON Schema"
    if schema.get("type") != "object" or not isinstance(schema.get("properties"), dict):
        yield "the root is not an object with properties"
    yield from (f"{each} at the root" for each in ("anyOf", "oneOf", "allOf") if each in schema)
    for node in _nodes(schema):
        if "array" in (node.get("type") or ()) and not isinstance(node.get("items"), dict):
            yield "an array without items"
        if "$ref" in node:
            yield "a reference"


def _property_names(schema, legal):
    for node in _nodes(schema):
        for name in node.get("properties", ()):
            if not re.fullmatch(legal, name):
                yield f"the property {name!r}"


def _nodes(schema):
    if not isinstance(schema, dict):
        return
    yield schema
    children = [schema.get("items"), schema.get("additionalProperties")]
    for each in (schema.get("properties"), schema.get("anyOf")):
        children += each.values() if isinstance(each, dict) else each or ()
    for child in children:
        yield from _nodes(child)
