"""The form of a reply: the grammar that holds the model to it, and its writing and reading.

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

from vagus.catalog.schemas import alternatives
from vagus.catalog.schemas_repair import Schema
from vagus.events import ProposedCall, Reply
from vagus.models.embedded.grammar import Grammar, literal
from vagus.models.loose_json import read_whole
from vagus.models.model import Request, ToolReturn, ToolSpec

_MOST_CALLS = 6
_LONGEST_THOUGHT = 400  # characters
_ANSWER = re.compile(r"(?:Thought: .*\n)?Answer: ")


def open_to(request: Request) -> list[ToolSpec]:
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
