"""Which replies the grammar admits. That llama.cpp keeps to it is checked in test_model.py."""

import ast
import re

import pytest

from vagus.models.embedded.actions import action_grammar
from vagus.models.model import ToolSpec
from vagus.protocol.schemas import plain_schema

PART = re.compile(r'"(?:[^"\\]|\\.)*"|\[(?:[^]\\]|\\.)*]|[a-z]\w*| ')
FIELDS = {
    "city": {"type": "string"},
    "unit": {"type": "string"},
    "budget": {"type": "object", "properties": {"min": {"type": "number"}}},
    "rooms": {"type": "array", "items": {"type": "integer"}},
    "page": {"type": ["integer", "null"]},
}
TOOLS = [
    ToolSpec(name, "", plain_schema({"type": "object", "properties": FIELDS, "required": ["city"]}))
    for name in ("find", "save")
]


def admits(*lines):
    """These tools' grammar has no recursion, so it can be read as a regular expression."""
    rules = dict(line.split(" ::= ") for line in action_grammar(TOOLS, None).splitlines())

    def pattern(match):
        part = match[0]
        if part in rules:
            return f"(?:{PART.sub(pattern, rules[part])})"
        return f"(?:{re.escape(ast.literal_eval(part))})" if part[0] == '"' else part.strip()

    reply = "\n".join(["Thought: Go.", *(f"Call: {line}" for line in lines)])
    return bool(re.fullmatch(PART.sub(pattern, rules["root"]), reply))


@pytest.mark.parametrize("pad", ["", " "])
def test_a_bracket_may_have_a_space_inside_it(pad):
    text = 'find {_"city": "Rome", "budget": {_"min": 1_}, "rooms": [_1, 2_]_}'
    assert admits(text.replace("_", pad))


def test_calls_of_one_tool_go_together_unless_they_count_pages():
    assert admits('find {"city": "Rome", "unit": "km"}', 'find {"city": "Oslo", "page": 2}')
    assert not admits('find {"city": "Rome", "page": 1}', 'find {"city": "Rome", "page": 2}')


def test_a_second_tool_can_be_named_but_not_called():
    assert admits('find {"city": "Rome"}', "save")
    assert not admits('find {"city": "Rome"}', 'save {"city": "Rome"}')
