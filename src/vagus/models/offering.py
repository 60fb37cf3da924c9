"""Tools under names and schemas that a provider accepts, and the way back to the real ones."""

import json
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from vagus.catalog.aliases import (
    GEMINI_PROPERTY_NAME,
    PROPERTY_NAME,
    property_aliases,
    tool_aliases,
)
from vagus.catalog.schemas import alternatives, plain_schema
from vagus.catalog.schemas_gemini import gemini_schema
from vagus.catalog.schemas_repair import Schema
from vagus.events import ProposedCall, Reply
from vagus.models.loose_json import Malformed, read_whole
from vagus.models.model import Message, ToolReturn, ToolSpec


class Offering:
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
        except Malformed:
            return text
        renamed = value if isinstance(value, str) else self.value(value, inward=True)
        return text if renamed == value else json.dumps(renamed, ensure_ascii=False)

    def _described(self, name: str, plain: Schema) -> Schema:
        """An alias may say nothing, as one for a Chinese name does, so the name is told too."""
        schema = self._named[name].schema(plain)
        if name not in self._aliases:
            return schema
        return schema | {"description": f"({name}) {schema.get('description', '')}".strip()}
