"""OpenAPI's schemas as JSON Schema that stands alone."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any

import msgspec

from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at
from vagus.sources.openapi.description import Description
from vagus.sources.openapi.parsing import items

# In some APIs everything refers to everything. Past this, the farthest definitions accept anything.
MAX_DEFINITION_BYTES = 32 * 2**10

_DEFINITIONS = "#/$defs/"
_MAX_MERGED = 64
_ONE_SCHEMA = ("items", "additionalProperties", "not", "propertyNames", "contains")
_SCHEMA_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_KEPT = frozenset(
    (
        *("type", "description", "enum", "const", "default", "format", "pattern", "required"),
        *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
        *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
        *("minProperties", "maxProperties", "contentMediaType"),
    )
)
_FILE_ADVICE = "The file's content: text, or data:TYPE;name=FILENAME;base64,BYTES."


class Schemas:
    """Converts one document's schemas, each definition only once however many tools use it."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self._names: dict[str, str] = {}  # by reference
        self._references: dict[str, str] = {}  # by name
        self._converted: dict[str, tuple[Json, int, list[str]]] = {}

    def standalone(self, schema: Json) -> Json:
        """Add to a converted schema the definitions that it needs, nearest first."""
        definitions: Json = {}
        waiting, bytes_left = deque(_referenced_names(schema)), MAX_DEFINITION_BYTES
        while waiting:
            if (name := waiting.popleft()) in definitions:
                continue
            definition, size, referenced = self._definition(name)
            definitions[name] = definition if size <= bytes_left else {}
            if size <= bytes_left:
                bytes_left -= size
                waiting += referenced
        return schema | {"$defs": definitions} if definitions else schema

    def convert(self, raw: Any) -> Json:
        """Convert an OpenAPI schema to JSON Schema, without its read-only properties."""
        node = object_at(raw)
        schema = {key: value for key, value in node.items() if key in _KEPT}
        if isinstance(reference := node.get("$ref"), str):
            schema["$ref"] = _DEFINITIONS + self._name(reference)
        for key in _ONE_SCHEMA:
            if key in node:
                schema[key] = node[key] if isinstance(node[key], bool) else self.convert(node[key])
        for key in _SCHEMA_LISTS:
            if options := [self.convert(option) for option in items(node.get(key))]:
                # A discriminator, which is not kept, tells apart options that overlap.
                schema["anyOf" if key == "oneOf" and "anyOf" not in node else key] = options
        properties = object_at(node, "properties")
        read_only = {name for name, each in properties.items() if self._is_read_only(each)}
        if properties:
            schema["properties"] = {
                name: self.convert(each)
                for name, each in properties.items()
                if name not in read_only
            }
        required = dict.fromkeys(map(str, items(schema.pop("required", None))))
        if required := {name: None for name in required if name not in read_only}:
            schema["required"] = list(required)
        schema = _with_file_advice(_with_numeric_bounds(schema))
        return (
            _or_null(schema) if True in (node.get("nullable"), node.get("x-nullable")) else schema
        )

    def merged(self, raw: Any) -> Json:
        """Return an unconverted schema with its `$ref` followed and its `allOf` merged."""
        merged: Json = {}
        properties: Json = {}
        required: list[Any] = []
        parts = [raw]
        for part in parts:
            node = self._description.follow(part)
            parts += items(node.get("allOf"))
            if len(parts) > _MAX_MERGED:
                return object_at(raw)
            merged = node | merged
            properties = object_at(node, "properties") | properties
            required += items(node.get("required"))
        merged.pop("allOf", None)
        return merged | {"properties": properties, "required": required}

    def holds_file(self, raw: Any) -> bool:
        """Return whether a form's field is a file, or a list of files."""
        node = self._description.follow(raw)
        options = map(self._description.follow, [node, *items(node.get("anyOf"))])
        return any(
            _is_file(option) or _is_file(self._description.follow(option.get("items")))
            for option in options
        )

    def _is_read_only(self, raw: Any) -> bool:
        return self._description.follow(raw).get("readOnly") is True

    def _name(self, reference: str) -> str:
        if reference not in self._names:
            last = reference.rstrip("#").rpartition("/")[2]
            name = re.sub(r"[^\w.-]", "_", last, flags=re.ASCII)
            while name in self._references:
                name += f"_{len(self._names)}"
            self._names[reference], self._references[name] = name, reference
        return self._names[reference]

    def _definition(self, name: str) -> tuple[Json, int, list[str]]:
        if name not in self._converted:
            target = self._description.target(self._references[name])
            schema = self.convert(self._description.follow(target))
            self._converted[name] = (
                schema,
                len(msgspec.json.encode(schema)),
                list(_referenced_names(schema)),
            )
        return self._converted[name]


def _referenced_names(schema: Any) -> Iterator[str]:
    """Yield the names of the definitions that a converted schema refers to."""
    node = object_at(schema)
    if "$ref" in node:
        yield node["$ref"].removeprefix(_DEFINITIONS)
    children = [node[key] for key in _ONE_SCHEMA if key in node]
    children += [option for key in _SCHEMA_LISTS for option in node.get(key, ())]
    for child in (*children, *node.get("properties", {}).values()):
        yield from _referenced_names(child)


def _is_file(schema: Json) -> bool:
    is_bytes = schema.get("contentMediaType") == "application/octet-stream"
    return is_bytes or schema.get("format") == "binary" or schema.get("type") == "file"


def _with_file_advice(schema: Json) -> Json:
    if not _is_file(schema):
        return schema
    return {
        "type": "string",
        "description": f"{schema.get('description', '')} {_FILE_ADVICE}".strip(),
    }


def _with_numeric_bounds(schema: Json) -> Json:
    """Rewrite exclusive bounds as numbers. Before 3.1 they were flags on `minimum`/`maximum`."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    return schema


def _or_null(schema: Json) -> Json:
    if isinstance(schema.get("type"), str) and schema.keys().isdisjoint(("$ref", *_SCHEMA_LISTS)):
        choices = {"enum": [*items(schema["enum"]), None]} if "enum" in schema else {}
        return schema | choices | {"type": [schema["type"], "null"]}
    return {"anyOf": [schema, {"type": "null"}]}
