"""The format of the embedded model's replies, and the GBNF grammar that enforces it.

Only types, names and choices are enforced. Patterns and bounds are checked when a call is made,
so that a violation gets an error message and not a value forced to fit. A reply is one of:

Thought: one line
Call: TOOL {"argument": "value"}

Thought: one line
Calls:
TOOL {"argument": "value"}
TOOL {"argument": "value"}

Thought: one line
Answer: any text, or JSON of a given shape

The model stops at each "=" in its thought, so that Vagus can fill in the result of a sum.
"""

import json
import re
import secrets
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from vagus.events import ProposedCall, Reply
from vagus.models.loose_json import parse_json
from vagus.models.model import CompletionRequest, ToolReturn, ToolSpec, UserTurn
from vagus.protocol.schemas import Schema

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

THOUGHT = "Thought:"  # how every reply begins

_MAX_CALLS = 8
_MAX_THOUGHT_LENGTH = 400  # characters
_HAN = r"\u4E00-\u9FFF"
_PAGING = re.compile("page|offset|cursor", re.IGNORECASE)
_ANSWER = re.compile(r".*\nAnswer: ")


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


def action_grammar(
    request: CompletionRequest, *, openings: Sequence[str] = (), stops_at_sums: bool = True
) -> str:
    """Return the grammar for the rest of a thought, followed by calls or an answer.

    The thought goes on with one of the `openings`, if there are any. All schemas must have been
    through `plain_schema`.
    """
    grammar, tools, schema = Grammar(), available_tools(request), request.answer_schema
    answer = grammar.json(schema) if schema else _answer_rule(request)
    actions = [f'"Answer: " {answer}', *(f'"Call: " {_call_rule(grammar, each)}' for each in tools)]
    # The model may stop after the name of a tool that may not follow, and that line is dropped.
    # With no such way out, it would be forced to give one tool another's arguments.
    way_out = grammar.rule('""', r'"\n"', *(gbnf_literal(f"\n{tool.name}") for tool in tools))
    # A tool that acts goes alone, or the model would give it results that it has not yet seen.
    readers = [tool for tool in tools if tool.read_only]
    for group in filter(None, [readers, *([tool] for tool in tools if not tool.read_only)]):
        last = grammar.rule(*(_call_rule(grammar, tool) for tool in group))
        earlier = grammar.rule(*(_call_rule(grammar, _without_paging(tool)) for tool in group))
        actions.append(rf'"Calls:\n" ({earlier} "\n"){{0,{_MAX_CALLS - 1}}} {last} {way_out}')
    opening = grammar.rule(*map(gbnf_literal, openings or [""]))
    action = rf'"\n" {grammar.rule(*actions)}'
    if stops_at_sums:
        return grammar.text(rf'{opening} [^\r\n=]{{1,{_MAX_THOUGHT_LENGTH}}} ("=" | {action})')
    return grammar.text(rf"{opening} [^\r\n]{{1,{_MAX_THOUGHT_LENGTH}}} {action}")


def _answer_rule(request: CompletionRequest) -> str:
    """Return the rule for an answer's text, which keeps it from an example's language."""
    said = [each.text for each in request.history if isinstance(each, UserTurn)]
    task = "".join(said[-1:])
    if len(re.findall(f"[{_HAN}]", task)) > len(re.findall("[A-Za-z][!-~]*", task)):
        return r"[^\x00 A-Za-z] [^\x00]*"
    if re.search(f"[{_HAN}]|(?i:chinese|japanese)", "".join(each.text for each in request.history)):
        return r"[^\x00]+"
    return rf"[^\x00{_HAN}]+"


def _call_rule(grammar: Grammar, tool: ToolSpec) -> str:
    arguments = grammar.json({"additionalProperties": False} | tool.schema)
    return grammar.rule(f"{gbnf_literal(f'{tool.name} ')} {arguments}")


def _without_paging(tool: ToolSpec) -> ToolSpec:
    """Asking for a page ends a reply, or the model would count through pages that do not exist."""
    kept = {
        name: schema
        for name, schema in tool.schema["properties"].items()
        if name in tool.schema.get("required", ()) or not _PAGING.search(name)
    }
    return replace(tool, schema=tool.schema | {"properties": kept})


def json_grammar(schema: Schema) -> str:
    """Return the grammar for a reply that is only JSON of a plain schema."""
    grammar = Grammar()
    return grammar.text(grammar.json(schema))


def format_reply(reply: Reply) -> str:
    """Format any model's reply as this model would have written it."""
    thought = reply.opaque.get("thought") if isinstance(reply.opaque, dict) else None
    lines = [
        f"{each.tool} {json.dumps(each.arguments, ensure_ascii=False)}" for each in reply.calls
    ]
    opening = f"{THOUGHT} {thought or ('I need a tool.' if lines else 'I can answer.')}"
    if len(lines) > 1:
        return "\n".join([opening, "Calls:", *lines])
    return f"{opening}\nCall: {lines[0]}" if lines else f"{opening}\nAnswer: {reply.text}"


def parse_reply(text: str, tools: Sequence[ToolSpec]) -> Reply:
    """Parse the model's output into an answer or tool calls."""
    first, _, action = text.partition("\n")
    opaque = {"thought": first.removeprefix(THOUGHT).strip()}
    if action.startswith("Answer: "):
        return Reply(text=action.removeprefix("Answer: ").strip(), opaque=opaque)
    calls: list[ProposedCall] = []
    for line in action.removeprefix("Call: ").split("\n"):
        calls += [
            _parse_call(tool.name, line.removeprefix(f"{tool.name} "))
            for tool in tools
            if line.startswith(f"{tool.name} {{")
        ]
    return Reply(calls=tuple(calls), opaque=opaque)


def without_variants(reply: Reply, request: CompletionRequest) -> Reply:
    """Drop each call that is an earlier one with options that nobody mentioned.

    Allowed several calls, the model likes to go on through the values of an optional argument.
    """
    said = " ".join(each.text for each in request.history).casefold()
    required = {tool.name: tool.schema.get("required", ()) for tool in request.tools}

    def varies(call: ProposedCall, earlier: ProposedCall) -> bool:
        new = {key: it for key, it in call.arguments.items() if it != earlier.arguments.get(key)}
        return call.tool == earlier.tool and not any(
            key in required[call.tool] or not isinstance(value, str) or value.casefold() in said
            for key, value in new.items()
        )

    kept: list[ProposedCall] = []
    for call in reply.calls:
        if call.flaw or not any(varies(call, earlier) for earlier in kept):
            kept.append(call)
    return replace(reply, calls=tuple(kept))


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
