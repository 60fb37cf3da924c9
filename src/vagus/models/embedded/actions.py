"""The format of the embedded model's replies, and the GBNF grammar that holds it to that.

Only types, names and choices are enforced. Patterns and bounds are checked when a call is made,
where a miss gets a message and not a value bent to fit.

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
from vagus.models.loose_json import read_whole
from vagus.models.model import CompletionRequest, ToolReturn, ToolSpec
from vagus.protocol.schemas import Schema, alternatives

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

_MOST_CALLS = 6
_LONGEST_THOUGHT = 400  # characters
_ANSWER = re.compile(r"(?:Thought: .*\n)?Answer: ")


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


def open_to(request: CompletionRequest) -> list[ToolSpec]:
    """A tool whose call was just repeated in vain rests for a reply: words do not end a loop."""
    latest = takewhile(lambda message: not isinstance(message, Reply), reversed(request.history))
    resting = {each.tool for each in latest if isinstance(each, ToolReturn) and each.repeated}
    return [tool for tool in request.tools if tool.name not in resting]


def action_grammar(tools: Sequence[ToolSpec], answer_schema: Schema | None) -> str:
    """Like the answer's, the tools' schemas must be plain."""
    grammar = Grammar()
    answer = grammar.json(answer_schema) if answer_schema else r"[^\x00]+"
    actions = [f'"Answer: " {answer}']
    # Having begun a call of another tool, the model may name it and stop, and that line is dropped.
    # With no such way out, it would be forced to give this tool the other one's arguments.
    way_out = grammar.rule('""', *(literal(f"\nCall: {tool.name}") for tool in tools))
    for tool in tools:
        # One tool a reply: allowed a second, the model would use results that it has not yet seen.
        # An optional integer ends the reply, or it would count through pages that do not exist.
        required = tool.schema.get("required", ())
        uncounted = {
            name: schema
            for name, schema in tool.schema["properties"].items()
            if name in required or not _takes_integer(schema)
        }
        bare = _call(grammar, tool.name, tool.schema | {"properties": uncounted})
        earlier = rf'({bare} "\n"){{0,{_MOST_CALLS - 1}}} ' if required else ""
        actions.append(f"{earlier}{_call(grammar, tool.name, tool.schema)} {way_out}")
    thought = rf'"Thought: " [^\r\n]{{1,{_LONGEST_THOUGHT}}} "\n"'
    return grammar.text(f"{thought} {grammar.rule(*actions)}")


def _call(grammar: Grammar, tool: str, schema: Schema) -> str:
    arguments = grammar.json({"additionalProperties": False} | schema)
    return grammar.rule(f"{literal(f'Call: {tool} ')} {arguments}")


def _takes_integer(schema: Schema) -> bool:
    return any("integer" in each.get("type", ()) for each in alternatives(schema))


def json_grammar(schema: Schema) -> str:
    grammar = Grammar()
    return grammar.text(grammar.json(schema))


def write_reply(reply: Reply) -> str:
    """A reply as this model would have written it, whichever model did."""
    thought = reply.opaque.get("thought") if isinstance(reply.opaque, dict) else None
    lines = [
        f"Call: {call.tool} {json.dumps(call.arguments, ensure_ascii=False)}"
        for call in reply.calls
    ]
    opening = f"Thought: {thought or ('I need a tool.' if lines else 'I can answer.')}"
    return "\n".join([opening, *(lines or [f"Answer: {reply.text}"])])


def read_reply(text: str, tools: Sequence[ToolSpec]) -> Reply:
    first, _, action = text.partition("\n")
    opaque = {"thought": first.removeprefix("Thought: ")}
    if action.startswith("Answer: "):
        return Reply(text=action.removeprefix("Answer: ").strip(), opaque=opaque)
    calls: list[ProposedCall] = []
    for line in dict.fromkeys(action.split("\n")):  # the same call twice is a stutter
        calls += [
            _read_call(tool.name, line.removeprefix(f"Call: {tool.name} "))
            for tool in tools
            if line.startswith(f"Call: {tool.name} {{")
        ]
    return Reply(calls=tuple(calls), opaque=opaque)


def _read_call(tool: str, text: str) -> ProposedCall:
    call_id = f"call_{secrets.token_hex(8)}"
    try:
        arguments: dict[str, Any] = read_whole(text)
    except ValueError as error:
        flaw = f"Its arguments were cut off or unusable: {error}. Keep them shorter."
        return ProposedCall(call_id, tool, {}, flaw)
    return ProposedCall(call_id, tool, arguments)


def answer_only(on_text: Callable[[str], None]) -> Callable[[str], None]:
    """A listener to a reply's pieces that passes on those of the answer, and no others."""
    written = ""

    def listen(piece: str) -> None:
        nonlocal written
        written += piece
        if opening := _ANSWER.match(written):
            on_text(written[max(opening.end(), len(written) - len(piece)) :])

    return listen
