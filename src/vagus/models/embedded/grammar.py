"""GBNF, the language in which llama.cpp is told what a model may write, for plain JSON Schemas.

Only types, names and choices are enforced. Patterns and bounds are checked when a call is made,
where a miss gets a message and not a value bent to fit.
"""

import json
from typing import Any

from vagus.catalog.schemas_repair import Schema

# Denied the space that it likes inside a bracket, a model closes the bracket and leaves it empty.
_JSON_RULES = r"""
value ::= string | number | boolean | null | array | object
string ::= "\"" ([^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
integer ::= "-"? ("0" | [1-9] [0-9]{0,19})
number ::= integer ("." [0-9]{1,20})? ([eE] [-+]? [0-9]{1,2})?
boolean ::= "true" | "false"
null ::= "null"
array ::= "[" pad (value (", " value)* pad)? "]"
object ::= "{" pad (string ": " value (", " string ": " value)* pad)? "}"
pad ::= " "?
"""


def literal(text: str) -> str:
    # JSON's \b and \f are not GBNF's, so everything but plain ASCII is spelled as a code point.
    spelled = (
        each if " " <= each <= "~" and each not in '"\\' else f"\\U{ord(each):08X}" for each in text
    )
    return f'"{"".join(spelled)}"'


def fields_in_order(schema: Schema) -> list[str]:
    """An object's properties as the model must write them: the required ones first."""
    required = set(schema.get("required", ()))
    return sorted(schema.get("properties", ()), key=lambda name: name not in required)


class Grammar:
    """Collects rules. Each method returns an expression that other rules can use."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # by the rule's body

    def text(self, root: str) -> str:
        rules = "".join(f"{name} ::= {body}\n" for body, name in self._names.items())
        return f"root ::= {root}{_JSON_RULES}{rules}"

    def rule(self, *choices: str) -> str:
        return self._names.setdefault(" | ".join(choices), f"r{len(self._names)}")

    def json(self, schema: Schema) -> str:
        if "enum" in schema:
            return self.rule(*map(_json_literal, schema["enum"]))
        kind = schema.get("type")
        if kind is None:
            return self.rule(*map(self.json, schema["anyOf"])) if "anyOf" in schema else "value"
        if isinstance(kind, list):
            return self.rule(*(self.json(schema | {"type": each}) for each in kind))
        if kind == "array":
            return self._sequence("[", self.json(schema["items"]), "]")
        if kind == "object":
            return self._object(schema)
        return str(kind)

    def _sequence(self, opening: str, item: str, closing: str) -> str:
        return self.rule(f'"{opening}" pad ({item} (", " {item})* pad)? "{closing}"')

    def _object(self, schema: Schema) -> str:
        others = schema.get("additionalProperties", True)
        if not schema["properties"] and others is not False:
            value = self.json(others) if isinstance(others, dict) else "value"
            return self._sequence("{", f'string ": " {value}', "}")
        # Built from the last field back: what may come first, and what may follow some field.
        first = following = '""'
        for name in reversed(fields_in_order(schema)):
            field = f'{_json_literal(name)} ": " {self.json(schema["properties"][name])}'
            if name in schema.get("required", ()):
                first = self.rule(f"{field} {following}")
                following = self.rule(f'", " {field} {following}')
            else:
                first = self.rule(f"{field} {following}", first)
                following = self.rule(f'(", " {field})? {following}')
        return self.rule(f'"{{" pad {first} pad "}}"')


def _json_literal(value: Any) -> str:
    return literal(json.dumps(value, ensure_ascii=False))
