"""Adapts tools' names and schemas to what a provider accepts, and maps calls back.

Gemini gets the strictest form in which it takes parameters, which is also the one that
OpenAI-compatible proxies convert to. Constraints that this form cannot express go in the
description.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from vagus.events import ProposedCall, Reply
from vagus.models.loose_json import MalformedJson, parse_json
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
_DESCRIBED_KEYWORDS = ("enum", "format", "exclusiveMinimum", "exclusiveMaximum")
_LEAVES = [{"type": kind} for kind in ("string", "number", "boolean", "object")]
_ANYTHING = [*_LEAVES, {"type": "array", "items": {"anyOf": _LEAVES}}]


class ProviderTools:
    """A tool list as one provider accepts it, with the mapping between aliases and real names."""

    def __init__(self, tools: Iterable[ToolSpec], *, gemini: bool) -> None:
        by_name = {tool.name: tool for tool in sorted(tools, key=lambda tool: tool.name)}
        self._aliases = tool_aliases(by_name)
        self._real_names = {alias: name for name, alias in self._aliases.items()}
        self._properties: dict[str, _PropertyAliases] = {}
        offered = []
        for name, tool in by_name.items():
            plain = plain_schema(tool.schema)
            aliases = self._properties[name] = _PropertyAliases([plain], gemini)
            schema = aliases.rename_schema(plain)
            schema = gemini_schema(schema) if gemini else schema
            offered.append(ToolSpec(self._alias(name), self._description(tool), schema))
        self.tools = tuple(offered)
        self.names = frozenset(by_name) | frozenset(self._real_names)

    def to_provider(self, message: Message) -> Message:
        """Rewrite a history message to use the aliases that the model knows."""
        match message:
            case Reply():
                return replace(message, calls=tuple(map(self._outward_call, message.calls)))
            case ToolReturn():
                return replace(message, tool=self._alias(message.tool))
            case _:
                return message

    def from_provider(self, call: ProposedCall) -> ProposedCall:
        """Rewrite a model's call to use the real tool and property names."""
        name = self._real_names.get(call.tool, call.tool)
        aliases = self._properties.get(name)
        arguments = (
            aliases.rename_value(call.arguments, restore=True) if aliases else call.arguments
        )
        return replace(call, tool=name, arguments=arguments)

    def _outward_call(self, call: ProposedCall) -> ProposedCall:
        aliases = self._properties.get(call.tool)
        arguments = (
            aliases.rename_value(call.arguments, restore=False) if aliases else call.arguments
        )
        return replace(call, tool=self._alias(call.tool), arguments=arguments)

    def _description(self, tool: ToolSpec) -> str:
        if tool.name not in self._aliases:
            return tool.description
        return f"({tool.name}) {tool.description}".strip()

    def _alias(self, name: str) -> str:
        """Return the alias for any name: the history may hold tools that are not offered."""
        return self._aliases.get(name) or tool_aliases([name]).get(name, name)


class _PropertyAliases:
    """The property aliases at one level of a tool's arguments, over all its alternatives."""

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
        self._named = {name: _PropertyAliases(each, gemini) for name, each in declared.items()}
        self._inner = {
            keyword: _PropertyAliases(inner, gemini)
            for keyword in ("items", "additionalProperties")
            if (inner := [each[keyword] for each in branches if type(each.get(keyword)) is dict])
        }
        below = (*self._named.values(), *self._inner.values())
        self._is_needed: bool = bool(self._aliases) or any(each._is_needed for each in below)

    def rename_schema(self, plain: Schema) -> Schema:
        if not self._is_needed:
            return plain
        schema = dict(plain)
        if "properties" in plain:
            schema["properties"] = {
                self._aliases.get(name, name): self._property_schema(name, each)
                for name, each in plain["properties"].items()
            }
        if "required" in plain:
            schema["required"] = [self._aliases.get(name, name) for name in plain["required"]]
        if "anyOf" in plain:
            schema["anyOf"] = [self.rename_schema(branch) for branch in plain["anyOf"]]
        for keyword, aliases in self._inner.items():
            if isinstance(plain.get(keyword), dict):
                schema[keyword] = aliases.rename_schema(plain[keyword])
        return schema

    def rename_value(self, value: Any, *, restore: bool) -> Any:
        if not self._is_needed:
            return value
        if isinstance(value, str) and restore:
            return self._restore_in_string(value)
        if isinstance(value, list) and (items := self._inner.get("items")):
            return [items.rename_value(each, restore=restore) for each in value]
        if not isinstance(value, dict):
            return value
        renamed = {}
        for key, item in value.items():
            name: str = self._real_names[key] if restore and key in self._real_names else key
            below = self._named.get(name) or self._inner.get("additionalProperties")
            new_key = name if restore else self._aliases.get(name, name)
            renamed[new_key] = below.rename_value(item, restore=restore) if below else item
        return renamed

    def _restore_in_string(self, text: str) -> str:
        """Restore the real names in an object that was sent as a string, and keep it a string.

        It is decoded later, according to its schema.
        """
        try:
            value = parse_json(text)
        except MalformedJson:
            return text
        renamed = value if isinstance(value, str) else self.rename_value(value, restore=True)
        return text if renamed == value else json.dumps(renamed, ensure_ascii=False)

    def _property_schema(self, name: str, plain: Schema) -> Schema:
        """Return a property's schema, with its real name in the description if it has an alias.

        An alias may be meaningless, as one for a Chinese name is.
        """
        schema = self._named[name].rename_schema(plain)
        if name not in self._aliases:
            return schema
        return schema | {"description": f"({name}) {schema.get('description', '')}".strip()}


def tool_aliases(names: Iterable[str]) -> dict[str, str]:
    """Return an alias for each illegal tool name.

    An alias is derived from its name, so it stays the same when the tool list changes.
    """
    return _aliases(names, TOOL_NAME, always_digest=True)


def property_aliases(names: Iterable[str], legal: re.Pattern[str]) -> dict[str, str]:
    """Return the closest legal alias for each illegal property name: `top` for `$top`."""
    return _aliases(names, legal, always_digest=False)


def _aliases(
    names: Iterable[str], legal: re.Pattern[str], *, always_digest: bool
) -> dict[str, str]:
    taken = set(names)
    aliases = {}
    for name in sorted(name for name in taken if not legal.fullmatch(name)):
        alias = _with_digest(name) if always_digest or not name.isascii() else _stem(name)
        while alias in taken or not legal.fullmatch(alias):
            alias = _with_digest(name, salt=alias)
        taken.add(alias)
        aliases[name] = alias
    return aliases


def _stem(name: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_")
    return stem if stem[:1].isalpha() else f"x{stem}"


def _with_digest(name: str, salt: str = "") -> str:
    """Return the legal part of a name, followed by a digest of the whole name."""
    stem = _stem(name)
    max_stem = MAX_LENGTH - _DIGEST_LENGTH - 1
    if len(stem) > max_stem:  # the server's name is at the head, and the tool's own at the tail
        stem = stem[:_HEAD_LENGTH] + stem[_HEAD_LENGTH - max_stem :]
    digest = hashlib.sha256((salt + name).encode(errors="replace")).hexdigest()
    return f"{stem}_{digest[:_DIGEST_LENGTH]}"


def gemini_schema(plain: Schema) -> Schema:
    """Convert a plain schema for Gemini: each subschema has one `type`, or only an `anyOf`."""
    typed = list(_single_typed(plain))
    first, *others = [each for each in typed if each["type"] != "null"] or typed
    first = first | {key: plain[key] for key in ("description", "default") if key in plain}
    branches = [_convert_typed(each) for each in (first, *others)]
    if len(branches) < len(typed):
        branches[0]["nullable"] = True
    return {"anyOf": branches} if others else branches[0]


def _single_typed(plain: Schema) -> Iterator[Schema]:
    """Yield the alternatives that a schema allows, each with a single type."""
    if declared := plain.get("type"):
        # The properties of an object's alternatives are all offered, as they are at the root.
        folded = {name: property_schema(plain, name) for name in property_names(plain)}
        for kind in [declared] if isinstance(declared, str) else declared:
            yield plain | {"type": kind, "properties": folded}
    else:
        for branch in plain.get("anyOf", _ANYTHING):
            yield from _single_typed(branch)


def _convert_typed(plain: Schema) -> Schema:
    kind = plain["type"]
    converted: Schema = {"type": kind}
    converted |= {key: plain[key] for key in ("default", *_KEYWORDS.get(kind, ())) if key in plain}
    values = [value for value in plain.get("enum", ()) if value is not None]
    if kind == "string" and values and all(isinstance(each, str) and each for each in values):
        converted["enum"] = values
    if kind == "array":
        converted["items"] = gemini_schema(plain.get("items", {}))
    if kind == "object":
        properties = plain["properties"]
        converted["properties"] = {name: gemini_schema(each) for name, each in properties.items()}
        if required := [name for name in plain.get("required", ()) if name in properties]:
            converted["required"] = required
    notes = [
        f"({key}: {json.dumps(plain[key], ensure_ascii=False)})"
        for key in _DESCRIBED_KEYWORDS
        if key in plain and key not in converted
    ]
    if description := " ".join([plain.get("description", ""), *notes]).strip():
        converted["description"] = description
    return converted
