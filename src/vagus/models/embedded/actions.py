"""The format of the embedded model's replies, and the GBNF grammar that enforces it.

Only types, names and choices are enforced. Patterns and bounds are checked when a call is made,
so that a violation gets an error message and not a value forced to fit. A reply is one of:

Thought: one line
Call: TOOL {"argument": "value"}     (or several calls of that tool, one a line)

Thought: one line
Answer: any text, or JSON of a given shape
"""

import json
import re
import secrets
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from vagus.events import ProposedCall, Reply
from vagus.models.loose_json import parse_json
from vagus.models.model import CompletionRequest, ToolReturn, ToolSpec
from vagus.protocol.schemas import Schema, alternatives

# `pad` allows a space inside brackets. Without it, a model tends to close them with nothing inside.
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

_MAX_CALLS = 6
_MAX_THOUGHT_LENGTH = 400  # characters
_ANSWER = re.compile(r"(?:Thought: .*\n)?Answer: ")


def gbnf_literal(text: str) -> str:
    """Quote a text as a GBNF string literal."""
    # JSON's \b and \f are not GBNF's, so everything but plain ASCII is spelled as a code point.
    spelled = (
        each if " " <= each <= "~" and each not in '"\\' else f"\\U{ord(each):08X}" for each in text
    )
    return f'"{"".join(spelled)}"'


def fields_in_order(schema: Schema) -> list[str]:
    """Return an object's property names in the order the model writes them: required first."""
    required = set(schema.get("required", ()))
    return sorted(schema.get("properties", ()), key=lambda name: name not in required)


class Grammar:
    """A builder of GBNF rules. `rule` and `json` return expressions for use in other rules."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # by the rule's body

    def text(self, root: str) -> str:
        """Return the whole grammar, with `root` as the body of its root rule."""
        rules = "".join(f"{name} ::= {body}\n" for body, name in self._names.items())
        return f"root ::= {root}{_JSON_RULES}{rules}"

    def rule(self, *choices: str) -> str:
        """Define a rule that matches any of the choices, and return its name."""
        return self._names.setdefault(" | ".join(choices), f"r{len(self._names)}")

    def json(self, schema: Schema) -> str:
        """Return an expression that matches the JSON values of a plain schema."""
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
    return gbnf_literal(json.dumps(value, ensure_ascii=False))


def available_tools(request: CompletionRequest) -> list[ToolSpec]:
    """Return the tools that the next reply may call.

    A tool whose call was just repeated with the same result is left out for one reply, because
    telling the model to stop does not end such a loop.
    """
    latest = takewhile(lambda message: not isinstance(message, Reply), reversed(request.history))
    repeated_tools = {
        each.tool for each in latest if isinstance(each, ToolReturn) and each.repeated
    }
    return [tool for tool in request.tools if tool.name not in repeated_tools]


def action_grammar(tools: Sequence[ToolSpec], answer_schema: Schema | None) -> str:
    """Return the grammar for a thought followed by calls or an answer.

    All schemas must have been through `plain_schema`.
    """
    grammar = Grammar()
    answer = grammar.json(answer_schema) if answer_schema else r"[^\x00]+"
    actions = [f'"Answer: " {answer}']
    # Having begun a call of another tool, the model may name it and stop, and that line is dropped.
    # With no such way out, it would be forced to give this tool the other one's arguments.
    way_out = grammar.rule('""', *(gbnf_literal(f"\nCall: {tool.name}") for tool in tools))
    for tool in tools:
        # One tool a reply: allowed a second, the model would use results that it has not yet seen.
        # An optional integer ends the reply, or it would count through pages that do not exist.
        required = tool.schema.get("required", ())
        repeatable = {
            name: schema
            for name, schema in tool.schema["properties"].items()
            if name in required or not _takes_integer(schema)
        }
        bare = _call_rule(grammar, tool.name, tool.schema | {"properties": repeatable})
        earlier = rf'({bare} "\n"){{0,{_MAX_CALLS - 1}}} ' if required else ""
        actions.append(f"{earlier}{_call_rule(grammar, tool.name, tool.schema)} {way_out}")
    thought = rf'"Thought: " [^\r\n]{{1,{_MAX_THOUGHT_LENGTH}}} "\n"'
    return grammar.text(f"{thought} {grammar.rule(*actions)}")


def _call_rule(grammar: Grammar, tool: str, schema: Schema) -> str:
    arguments = grammar.json({"additionalProperties": False} | schema)
    return grammar.rule(f"{gbnf_literal(f'Call: {tool} ')} {arguments}")


def _takes_integer(schema: Schema) -> bool:
    return any("integer" in each.get("type", ()) for each in alternatives(schema))


def json_grammar(schema: Schema) -> str:
    """Return the grammar for a reply that is only JSON of a plain schema."""
    grammar = Grammar()
    return grammar.text(grammar.json(schema))


def format_reply(reply: Reply) -> str:
    """Format any model's reply as this model would have written it."""
    thought = reply.opaque.get("thought") if isinstance(reply.opaque, dict) else None
    lines = [
        f"Call: {call.tool} {json.dumps(call.arguments, ensure_ascii=False)}"
        for call in reply.calls
    ]
    opening = f"Thought: {thought or ('I need a tool.' if lines else 'I can answer.')}"
    return "\n".join([opening, *(lines or [f"Answer: {reply.text}"])])


def parse_reply(text: str, tools: Sequence[ToolSpec]) -> Reply:
    """Parse the model's output into an answer or tool calls."""
    first, _, action = text.partition("\n")
    opaque = {"thought": first.removeprefix("Thought: ")}
    if action.startswith("Answer: "):
        return Reply(text=action.removeprefix("Answer: ").strip(), opaque=opaque)
    calls: list[ProposedCall] = []
    for line in dict.fromkeys(action.split("\n")):  # drops a call that is repeated exactly
        calls += [
            _parse_call(tool.name, line.removeprefix(f"Call: {tool.name} "))
            for tool in tools
            if line.startswith(f"Call: {tool.name} {{")
        ]
    return Reply(calls=tuple(calls), opaque=opaque)


def _parse_call(tool: str, text: str) -> ProposedCall:
    call_id = f"call_{secrets.token_hex(8)}"
    try:
        arguments: dict[str, Any] = parse_json(text)
    except ValueError as error:
        problem = f"Its arguments were cut off or unusable: {error}. Keep them shorter."
        return ProposedCall(call_id, tool, {}, problem)
    return ProposedCall(call_id, tool, arguments)


def answer_only(on_text: Callable[[str], None]) -> Callable[[str], None]:
    """Wrap `on_text` so that it receives only the answer, without the thought or calls."""
    received = ""

    def listen(piece: str) -> None:
        nonlocal received
        received += piece
        if opening := _ANSWER.match(received):
            on_text(received[max(opening.end(), len(received) - len(piece)) :])

    return listen
