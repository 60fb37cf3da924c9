"""Tools under names and schemas that a provider accepts, and the way back to the real ones.

That is the strictest form in which Gemini takes parameters, and the one that OpenAI-compatible
proxies convert to. What it cannot say is said in the description.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from vagus.events import ProposedCall, Reply
from vagus.models.loose_json import MalformedJson, read_whole
from vagus.models.model import Message, ToolReturn, ToolSpec
from vagus.protocol.schemas import (
    Schema,
    alternatives,
    plain_schema,
    property_names,
    property_schema,
)

MAX_LENGTH = 64

# What OpenAI, Anthropic and Gemini all accept as a function's name.
TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
PROPERTY_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
GEMINI_PROPERTY_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")

_DIGEST_LENGTH = 8
_HEAD_LENGTH = 16

_KEYWORDS = {
    "string": ("minLength", "maxLength", "pattern"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "array": ("minItems", "maxItems"),
}
_TOLD = ("enum", "format", "exclusiveMinimum", "exclusiveMaximum")
_LEAVES = [{"type": kind} for kind in ("string", "number", "boolean", "object")]
_ANYTHING = [*_LEAVES, {"type": "array", "items": {"anyOf": _LEAVES}}]


def tool_aliases(names: Iterable[str]) -> dict[str, str]:
    """An alias for each illegal name. It depends on that name alone, so it outlasts a tool list."""
    return _aliases(names, TOOL_NAME, always_marked=True)


def property_aliases(names: Iterable[str], legal: re.Pattern[str]) -> dict[str, str]:
    """An alias for each illegal name, as near to it as can be: `top` for `$top`."""
    return _aliases(names, legal, always_marked=False)


def _aliases(
    names: Iterable[str], legal: re.Pattern[str], *, always_marked: bool
) -> dict[str, str]:
    taken = set(names)
    aliases = {}
    for name in sorted(name for name in taken if not legal.fullmatch(name)):
        alias = _marked(name) if always_marked or not name.isascii() else _stem(name)
        while alias in taken or not legal.fullmatch(alias):
            alias = _marked(name, salt=alias)
        taken.add(alias)
        aliases[name] = alias
    return aliases


def _stem(name: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_")
    return stem if stem[:1].isalpha() else f"x{stem}"


def _marked(name: str, salt: str = "") -> str:
    """The legal part of a name, then a digest of the whole."""
    stem = _stem(name)
    room = MAX_LENGTH - _DIGEST_LENGTH - 1
    if len(stem) > room:  # the server's name is at the head, and the tool's own at the tail
        stem = stem[:_HEAD_LENGTH] + stem[_HEAD_LENGTH - room :]
    digest = hashlib.sha256((salt + name).encode(errors="replace")).hexdigest()
    return f"{stem}_{digest[:_DIGEST_LENGTH]}"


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


class ProviderTools:
    def __init__(self, tools: Iterable[ToolSpec], *, gemini: bool) -> None:
        by_name = {tool.name: tool for tool in sorted(tools, key=lambda tool: tool.name)}
        self._aliases = tool_aliases(by_name)
        self._real_names = {alias: name for name, alias in self._aliases.items()}
        self._properties: dict[str, _Renaming] = {}
        offered = []
        for name, tool in by_name.items():
            plain = plain_schema(tool.schema)
            renaming = self._properties[name] = _Renaming([plain], gemini)
            schema = renaming.schema(plain)
            schema = gemini_schema(schema) if gemini else schema
            offered.append(ToolSpec(self._alias(name), self._description(tool), schema))
        self.tools = tuple(offered)
        self.names = frozenset(by_name) | frozenset(self._real_names)

    def outward(self, message: Message) -> Message:
        """A message of the history as the model knows it."""
        match message:
            case Reply():
                return replace(message, calls=tuple(map(self._outward_call, message.calls)))
            case ToolReturn():
                return replace(message, tool=self._alias(message.tool))
            case _:
                return message

    def inward(self, call: ProposedCall) -> ProposedCall:
        """A call of the model's as its server knows it."""
        name = self._real_names.get(call.tool, call.tool)
        renaming = self._properties.get(name)
        arguments = renaming.value(call.arguments, inward=True) if renaming else call.arguments
        return replace(call, tool=name, arguments=arguments)

    def _outward_call(self, call: ProposedCall) -> ProposedCall:
        renaming = self._properties.get(call.tool)
        arguments = renaming.value(call.arguments, inward=False) if renaming else call.arguments
        return replace(call, tool=self._alias(call.tool), arguments=arguments)

    def _description(self, tool: ToolSpec) -> str:
        if tool.name not in self._aliases:
            return tool.description
        return f"({tool.name}) {tool.description}".strip()

    def _alias(self, name: str) -> str:
        """The history may hold tools that are no longer offered, and names that never were."""
        return self._aliases.get(name) or tool_aliases([name]).get(name, name)


class _Renaming:
    """The aliases at one place in a tool's arguments, over all the schemas that may apply there."""

    def __init__(self, schemas: list[Schema], gemini: bool) -> None:
        branches = [branch for schema in schemas for branch in alternatives(schema)]
        declared: dict[str, list[Schema]] = {}
        for branch in branches:
            for name in branch.get("required", ()):
                declared.setdefault(name, [])
            for name, schema in branch.get("properties", {}).items():
                declared.setdefault(name, []).append(schema)
        legal = GEMINI_PROPERTY_NAME if gemini else PROPERTY_NAME
        self._aliases = property_aliases(declared, legal)
        self._real_names = {alias: name for name, alias in self._aliases.items()}
        self._named = {name: _Renaming(each, gemini) for name, each in declared.items()}
        self._inner = {
            keyword: _Renaming(inner, gemini)
            for keyword in ("items", "additionalProperties")
            if (inner := [each[keyword] for each in branches if type(each.get(keyword)) is dict])
        }
        below = (*self._named.values(), *self._inner.values())
        self._is_needed: bool = bool(self._aliases) or any(each._is_needed for each in below)

    def schema(self, plain: Schema) -> Schema:
        if not self._is_needed:
            return plain
        schema = dict(plain)
        if "properties" in plain:
            schema["properties"] = {
                self._aliases.get(name, name): self._described(name, each)
                for name, each in plain["properties"].items()
            }
        if "required" in plain:
            schema["required"] = [self._aliases.get(name, name) for name in plain["required"]]
        if "anyOf" in plain:
            schema["anyOf"] = [self.schema(branch) for branch in plain["anyOf"]]
        for keyword, renaming in self._inner.items():
            if isinstance(plain.get(keyword), dict):
                schema[keyword] = renaming.schema(plain[keyword])
        return schema

    def value(self, value: Any, *, inward: bool) -> Any:
        if not self._is_needed:
            return value
        if isinstance(value, str) and inward:
            return self._encoded(value)
        if isinstance(value, list) and (items := self._inner.get("items")):
            return [items.value(each, inward=inward) for each in value]
        if not isinstance(value, dict):
            return value
        renamed = {}
        for key, item in value.items():
            name: str = self._real_names[key] if inward and key in self._real_names else key
            below = self._named.get(name) or self._inner.get("additionalProperties")
            new_key = name if inward else self._aliases.get(name, name)
            renamed[new_key] = below.value(item, inward=inward) if below else item
        return renamed

    def _encoded(self, text: str) -> str:
        """An object sent as a string has aliases in it too. It is decoded later, by its type."""
        try:
            value = read_whole(text)
        except MalformedJson:
            return text
        renamed = value if isinstance(value, str) else self.value(value, inward=True)
        return text if renamed == value else json.dumps(renamed, ensure_ascii=False)

    def _described(self, name: str, plain: Schema) -> Schema:
        """An alias may say nothing, as one for a Chinese name does, so the name is told too."""
        schema = self._named[name].schema(plain)
        if name not in self._aliases:
            return schema
        return schema | {"description": f"({name}) {schema.get('description', '')}".strip()}
