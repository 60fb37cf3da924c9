"""Which replies the grammar admits. That llama.cpp keeps to it is checked in test_model.py."""

import ast
import re

import pytest

from vagus.models.embedded.actions import action_grammar
from vagus.models.model import CompletionRequest, ToolSpec, UserTurn
from vagus.protocol.schemas import plain_schema

PART = re.compile(r'"(?:[^"\\]|\\.)*"|\[(?:[^]\\]|\\.)*]|[a-z]\w*| ')
FIELDS = {
    "city": {"type": "string"},
    "unit": {"type": "string"},
    "budget": {"type": "object", "properties": {"min": {"type": "number"}}},
    "rooms": {"type": "array", "items": {"type": "integer"}},
    "page": {"type": ["integer", "null"]},
}
SCHEMA = plain_schema({"type": "object", "properties": FIELDS, "required": ["city"]})
TOOLS = [ToolSpec(name, "", SCHEMA, read_only=name != "save") for name in ("find", "rate", "save")]


def admits_text(reply, task="Go", **options):
    """These tools' grammar has no recursion, so it can be read as a regular expression."""
    grammar = action_grammar(CompletionRequest(tools=TOOLS, history=(UserTurn(task),)), **options)
    rules = dict(line.split(" ::= ") for line in grammar.splitlines())

    def pattern(match):
        part = match[0]
        if part in rules:
            return f"(?:{PART.sub(pattern, rules[part])})"
        return f"(?:{re.escape(ast.literal_eval(part))})" if part[0] == '"' else part.strip()

    return bool(re.fullmatch(PART.sub(pattern, rules["root"]), reply))


def admits(*lines):
    return admits_text("\n".join([" Go.", "Calls:", *lines]))


@pytest.mark.parametrize("pad", ["", " "])
def test_a_bracket_may_have_a_space_inside_it(pad):
    text = 'find {_"city": "Rome", "budget": {_"min": 1_}, "rooms": [_1, 2_]_}'
    assert admits(text.replace("_", pad))


def test_calls_of_one_tool_go_together_unless_they_count_pages():
    assert admits('find {"city": "Rome", "unit": "km"}', 'find {"city": "Oslo", "page": 2}')
    assert not admits('find {"city": "Rome", "page": 1}', 'find {"city": "Rome", "page": 2}')


def test_different_look_ups_go_together():
    assert admits('find {"city": "Rome"}', 'rate {"city": "Oslo"}', 'find {"city": "Bern"}')


def test_after_a_look_up_a_tool_that_acts_can_be_named_but_not_called():
    assert admits('find {"city": "Rome"}', "save")
    assert not admits('find {"city": "Rome"}', 'save {"city": "Rome"}')


def test_a_single_call_ends_the_reply():
    call = 'find {"city": "Rome"}'
    assert admits_text(f" Go.\nCall: {call}")
    assert not admits_text(f" Go.\nCall: {call}\n{call}")


def test_a_thought_stops_at_a_sum_until_it_has_had_enough():
    whole = " So 2 + 2 = 5.\nAnswer: 5"
    assert admits_text(" So 2 + 2 =") and not admits_text(whole)
    assert admits_text(whole, stops_at_sums=False)


def test_a_thought_begins_with_one_of_its_openings():
    assert admits_text(" Goal: save it.\nAnswer: No", openings=[" Goal: save", " Goal: tell"])
    assert not admits_text(" Goal: find it.\nAnswer: No", openings=[" Goal: save", " Goal: tell"])


@pytest.mark.parametrize(
    ("task", "answers"),
    [
        ("把 a.txt 存为 b.txt", ["已保存", "42", "1 个"]),
        ("Save a.txt as b.txt", ["Saved", "42"]),
        ("Who is first in 名单.txt?", ["Saved", "已保存", "42", "1 个"]),
    ],
)
def test_an_answer_is_in_the_language_of_the_request(task, answers):
    tried = ["Saved", "已保存", "42", "1 个"]
    assert [each for each in tried if admits_text(f" Go.\nAnswer: {each}", task)] == answers
