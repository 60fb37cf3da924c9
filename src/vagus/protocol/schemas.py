"""Repairs a server's input schema into the plain JSON Schema that every model accepts.

A plain schema is valid, finite, has no references and uses few keywords. It never refuses what the
original accepts: whatever cannot be said plainly is left out, and the original is what calls are
checked against.
"""

import re
import warnings
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from vagus.protocol.revisions import object_at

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

MAX_SIZE = 200_000  # characters, roughly, once references are written out

# A schema that outgrows MAX_SIZE is cut at each of these depths in turn until it fits.
_DEPTHS = (32, 12, 8, 6, 4, 3, 2)
_NODE_SIZE = 30


def _is_schema_map(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(each, dict | bool) for each in value.values())


def _as_object_schema(schema: Any) -> Schema:
    """Return the schema, or make one from a bare map of parameters such as `{"query": {...}}`."""
    if not isinstance(schema, dict):
        return {}
    is_schema = (
        isinstance(schema.get("type"), str | list)
        or _is_schema_map(schema.get("properties"))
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


def _own_keywords(node: Any) -> Schema:
    """Return the valid keywords of one schema that hold no subschema."""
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
    """Return the JSON types that are named, or none if any of the names is unknown."""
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


class _TooLarge(Exception):
    pass


def plain_schema(schema: Any) -> Schema:
    """Convert a tool's input schema to a plain one.

    The result is an object schema with `properties`, no combinator at its root and `items` in each
    array.
    """
    document = _as_object_schema(schema)
    for depth in _DEPTHS:
        try:
            return _as_root(_Inliner(document, depth).inline(document))
        except _TooLarge:
            continue
    names = document["properties"] if isinstance(document.get("properties"), dict) else ()
    return {"type": "object", "properties": {name: {} for name in names}}


def is_outsized(schema: Any) -> bool:
    """Return whether inlining passes MAX_SIZE, as a few references that multiply can."""
    document = _as_object_schema(schema)
    try:
        _Inliner(document, _DEPTHS[0]).inline(document)
    except _TooLarge:
        return True
    return False


def alternatives(schema: Schema) -> Iterator[Schema]:
    """Yield a plain schema and every branch of its `anyOf`."""
    yield schema
    for branch in schema.get("anyOf", ()):
        yield from alternatives(branch)


def property_names(schema: Schema) -> list[str]:
    """Return every property that a plain schema declares, in any of its alternatives."""
    declared = (name for each in alternatives(schema) for name in each.get("properties", ()))
    return list(dict.fromkeys(declared))


def property_schema(schema: Schema, name: str) -> Schema:
    """Return what a plain schema says of one property of an object."""
    branches = list(alternatives(schema))
    named = [each["properties"][name] for each in branches if name in each.get("properties", ())]
    others = [each.get("additionalProperties") for each in branches]
    return _any_of(named or [each for each in others if isinstance(each, dict)])


def item_schema(schema: Schema) -> Schema:
    """Return what a plain schema says of the items of an array."""
    return _any_of([each["items"] for each in alternatives(schema) if "items" in each])


def allowed_types(schema: Schema) -> set[str] | None:
    """Return the JSON types that a plain schema allows, or None if it allows any."""
    if kind := schema.get("type"):
        return {kind} if isinstance(kind, str) else set(kind)
    types: set[str] = set()
    for branch in schema.get("anyOf", ()):
        if (allowed := allowed_types(branch)) is None:
            return None
        types |= allowed
    return types or None


class _Inliner:
    """Rewrites a schema without references, or raises `_TooLarge` once it passes MAX_SIZE."""

    def __init__(self, document: Schema, max_depth: int) -> None:
        self._document = document
        self._max_depth = max_depth
        self._remaining_size = MAX_SIZE

    def inline(self, node: Any, depth: int = 0, open_references: tuple[str, ...] = ()) -> Schema:
        plain = _own_keywords(node)
        self._remaining_size -= _NODE_SIZE + len(repr(plain))
        if self._remaining_size < 0:
            raise _TooLarge
        if isinstance(node, dict) and depth < self._max_depth:
            plain = self._with_children(plain, node, depth + 1, open_references)
        types = allowed_types({"type": plain.get("type")}) or ()
        if "array" in types:
            plain.setdefault("items", {})
        if "object" in types:
            plain.setdefault("properties", {})
        return plain

    def _with_children(
        self, plain: Schema, node: Schema, depth: int, open_references: tuple[str, ...]
    ) -> Schema:
        def inline_all(nodes: Any) -> list[Schema]:
            nodes = nodes if isinstance(nodes, list) else [nodes]
            return [self.inline(each, depth, open_references) for each in nodes if each is not None]

        plain |= self._object_keywords(node, depth, open_references)
        if items := inline_all(node.get("prefixItems")) + inline_all(node.get("items")):
            plain["items"] = _any_of(items)
        if branches := inline_all(node.get("anyOf") or node.get("oneOf")):
            plain = _all_of(plain, _any_of(branches))
        for part in inline_all(node.get("allOf")):
            plain = _all_of(plain, part)
        if isinstance(reference := node.get("$ref"), str):
            target = resolve_reference(self._document, reference)
            # A recursive type is written out twice, which is enough to show that it nests.
            target_depth = depth if open_references.count(reference) < 2 else self._max_depth
            plain = _all_of(plain, self.inline(target, target_depth, (*open_references, reference)))
        if node.get("nullable") is True and "type" not in node:
            return _any_of([plain, {"type": "null"}])
        return plain

    def _object_keywords(
        self, node: Schema, depth: int, open_references: tuple[str, ...]
    ) -> Schema:
        plain: Schema = {}
        declared = node.get("properties")
        declared = dict(declared) if isinstance(declared, dict) else {}
        required = node.get("required")
        if isinstance(declared.get("required"), list):  # written one level too deep
            required = declared.pop("required")
        names = [*required] if isinstance(required, list) else []
        names += [name for name, each in declared.items() if _says_it_is_required(each)]
        if declared:
            plain["properties"] = {
                name: self.inline(each, depth, open_references)
                for name, each in declared.items()
                if each is not False
            }
        if names := [name for name in names if isinstance(name, str)]:
            plain["required"] = list(dict.fromkeys(names))
        others = node.get("additionalProperties")
        if not _is_schema_map(node.get("patternProperties")):
            if isinstance(others, bool):
                plain["additionalProperties"] = others
            elif isinstance(others, dict):
                plain["additionalProperties"] = self.inline(others, depth, open_references)
        return plain


def resolve_reference(document: Any, reference: str) -> Any:
    """Return a `$ref`'s target in a document, or `{}`. No other document is ever fetched."""
    if not reference.startswith("#"):
        return {}
    for step in filter(None, unquote(reference[1:]).split("/")):
        if isinstance(document, list):
            document = {str(index): each for index, each in enumerate(document)}
        document = object_at(document).get(step.replace("~1", "/").replace("~0", "~"), {})
    return document


def _says_it_is_required(node: Any) -> bool:
    return isinstance(node, dict) and node.get("required") is True


def _any_of(branches: list[Schema]) -> Schema:
    distinct = list({repr(branch): branch for branch in branches}.values())
    if not distinct or {} in distinct:
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _all_of(first: Schema, second: Schema) -> Schema:
    """Merge two schemas into one that demands both. Where they differ, the first is kept."""
    merged = second | first
    if "properties" in first and "properties" in second:
        merged["properties"] = first["properties"] | {
            name: _all_of(first["properties"].get(name, {}), each)
            for name, each in second["properties"].items()
        }
    if "required" in first and "required" in second:
        merged["required"] = list(dict.fromkeys(first["required"] + second["required"]))
    if first.get("items") == {} and "items" in second:
        merged["items"] = second["items"]
    return merged


def _as_root(plain: Schema) -> Schema:
    """Fold a schema's alternatives into one object, as providers take nothing else at the root."""
    demanded = [name for each in alternatives(plain) for name in each.get("required", ())]
    names = dict.fromkeys([*property_names(plain), *demanded])
    own = plain.get("properties", {})
    root: Schema = {
        "type": "object",
        "properties": {name: own.get(name) or property_schema(plain, name) for name in names},
    }
    root |= {key: plain[key] for key in ("description", "additionalProperties") if key in plain}

    choices = [branch.get("required", []) for branch in plain.get("anyOf", ())]
    always = set(plain.get("required", ()))
    if choices:
        always |= set(choices[0]).intersection(*choices)
    if required := [name for name in names if name in always]:
        root["required"] = required
    if choices and all(set(choice) - always for choice in choices):
        options = "; or ".join(" and ".join(choice) for choice in choices)
        root["description"] = f"{root.get('description', '')} Give {options}.".strip()
    return root
