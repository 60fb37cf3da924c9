"""The readers of a model's text. FUZZ_EXAMPLES=100000 makes the property tests a long search."""

import json
import os

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vagus.models.chat_reply import ChatReply
from vagus.models.loose_json import MalformedJson, fix_surrogates, parse_json
from vagus.models.provider import ProviderFailure, RawCall
from vagus.models.remote import parse_calls
from vagus.models.stream_filters import CallFilter, ThinkingFilter
from vagus.models.written_calls import OPENERS, find_calls

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "60"))
seeded = settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)

OFFERED = {"add", "files__write"}
CALL = '{"name": "add", "arguments": {"a": "1"}}'

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
fragments = st.sampled_from(
    [
        *OPENERS,
        *("</tool_call>", "</function>", "</parameter>", "<parameter=a>", "add>", '"add">'),
        *("<arg_key>a</arg_key><arg_value>", "</arg_value>", "[ARGS]", "<think>", "</think>"),
        *("```", "```json", "```xml", "`", "\n", " ", "add", "1e999", "\\ud83d", "\ud83d", "你好"),
        *(CALL, '{"name": "add"', '"arguments":', *"{}[]:,'\"\\"),
    ]
)
outputs = st.lists(fragments | st.text(max_size=3), max_size=14).map("".join)
arguments = st.dictionaries(st.text(max_size=5), values | outputs.map(fix_surrogates), max_size=3)


def read(text, prompted=False):
    rest, calls = find_calls(text, OFFERED, prompted=prompted)
    return rest, [(c.tool, c.flaw or c.arguments) for c in parse_calls(calls, (), at_limit=False)]


def in_pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"[{CALL}]",
        f"```json\n{CALL}\n```",
        f"<tool_call>{CALL}</tool_call>",
        f"<tool_call>\n{CALL}",
        f"<tool_call>\n```json\n{CALL}\n```\n</tool_call>",
        f"```xml\n<tool_call>\n{CALL}\n</tool_call>\n```",
        f"[TOOL_CALLS] [{CALL}]",
        "<tool_call>{'name': 'add', arguments: {'a': '1',},}</tool_call>",
        '<tool_call>{"name": "add", "arguments": "{\\"a\\": \\"1\\"}"}</tool_call>',
        '{"type": "function", "function": {"name": "add", "arguments": {"a": "1"}}}',
        '<|python_tag|>{"name": "add", "parameters": {"a": "1"}}<|eom_id|>',
        '[TOOL_CALLS]add[ARGS]{"a": "1"}',
        '<function=add>{"a": "1"}</function>',
        "<function=add><parameter=a>1</parameter></function>",
        "<tool_call>\n<function=add>\n<parameter=a>\n1\n</parameter>\n</function>\n</tool_call>",
        "<tool_call>add\n<arg_key>a</arg_key>\n<arg_value>1</arg_value>\n</tool_call>",
        '<function_calls><invoke name="add"><parameter name="a">1</parameter></invoke>'
        "</function_calls>",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.add:0"
        '<|tool_call_argument_begin|>{"a": "1"}<|tool_call_end|><|tool_calls_section_end|>',
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>add\n"
        '```json\n{"a": "1"}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>',
    ],
)
def test_each_notation_is_a_call(text):
    assert read(text) == ("", [("add", {"a": "1"})])


@pytest.mark.parametrize("prompted", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ada", "arguments": {}}',
        '{"name": "add", "description": "Adds."}',
        f"You could send {CALL} to it.",
        f"It looks like `<tool_call>{CALL}</tool_call>`.",
        f"The file holds:\n```\n<tool_call>{CALL}</tool_call>\n```\nThat is all.",
        "Use the <tool_call> tag for that.",
        "[]",
    ],
)
def test_what_only_resembles_a_call_stays_text(text, prompted):
    assert read(text, prompted) == (text, [])


def test_several_calls_keep_their_order_and_the_words_around_them():
    text = f"First. <tool_call>{CALL}{CALL}</tool_call>Then.<function=write></function>\n"
    assert read(text) == ("First. Then.", [("add", {"a": "1"})] * 2 + [("write", {})])


def test_only_a_prompted_model_calls_by_an_unknown_name_or_a_closing_fence():
    unknown = '<tool_call>{"name": "sub", "arguments": {}}</tool_call>'
    fenced = f"I will add.\n```json\n{CALL}\n```"
    assert [read(unknown), read(fenced)] == [(unknown, []), (fenced, [])]
    assert read(unknown, prompted=True) == ("", [("sub", {})])
    assert read(fenced, prompted=True) == ("I will add.", [("add", {"a": "1"})])


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "add", "arguments": {"a": "ha',
        '<tool_call>{"name": "add", "arguments": {"a": "say "hi""}}</tool_call>',
        '<tool_call>{"name": "add", "arguments": {"a": "\\d+"}}</tool_call>',
        '<tool_call>{"name": "add", "arguments": {"a": "<function=add></function>',
        "<function=add><parameter=a>ha",
    ],
)
def test_a_broken_call_is_sent_back_and_never_guessed_at(text):
    [(tool, flaw)] = read(text)[1]
    assert tool == "add" and "not run" in flaw


@pytest.mark.parametrize(
    ("given_arguments", "expected"),
    [
        ("", {}),
        (" null ", {}),
        ('"{\\"a\\": 1}"', {"a": 1}),
        ("{'a': True, 'b': None, 'c': 'it\\'s \"x\"'}", {"a": True, "b": None, "c": 'it\'s "x"'}),
        ('{"a": "two\nlines"}', {"a": "two\nlines"}),
        ('{"a": "\\ud83d"}', {"a": "\ufffd"}),
        ('{"cmd":"ls', None),
        ('{"a": 1}{"a": 2}', None),
        ('{"a": 1 2}', None),
        ('{"a": NaN}', None),
        ('{"a": 1e999}', None),
        ("[1]", None),
        pytest.param('{"a":' * 5000 + "1" + "}" * 5000, None, id="deep"),
    ],
)
def test_arguments_are_an_object_or_a_flaw(given_arguments, expected):
    [call] = parse_calls([RawCall("add", given_arguments)], (), at_limit=False)
    assert (call.arguments, call.flaw is None) == (expected or {}, expected is not None)


@seeded
@given(st.dictionaries(st.text(), values, max_size=3))
def test_json_and_python_spellings_are_read_exactly(value):
    assert parse_json(json.dumps(value)) == parse_json(json.dumps(value, indent=1)) == value
    if "\\x" not in repr(value) and "\\U" not in repr(value):
        assert parse_json(repr(value)) == value


@seeded
@given(arguments, st.data())
def test_a_call_survives_whatever_is_in_its_strings_and_no_part_of_it_runs(value, data):
    body = json.dumps({"name": "add", "arguments": value}, ensure_ascii=False)
    assert read(f"So. <tool_call>{body}</tool_call>") == ("So.", [("add", value)])

    part = body[: data.draw(st.integers(0, len(body) - 1))]
    assert all(isinstance(flaw, str) for _, flaw in read(f"<tool_call>{part}", prompted=True)[1])
    with pytest.raises(MalformedJson):
        parse_json(part)


@seeded
@given(outputs, st.booleans(), st.integers(1, 9))
def test_any_output_can_be_stored_and_what_is_shown_is_its_text(output, prompted, size):
    text = fix_surrogates(output)
    shown = []
    screen = CallFilter(shown.append, prompted=prompted, holding=False)
    for piece in in_pieces(text, size):
        screen.add(piece)
    rest, calls = find_calls(text, OFFERED, prompted=prompted)
    screen.finish(rest)

    assert "".join(shown) == rest
    assert msgspec.json.encode(parse_calls(calls, (), at_limit=False))


@seeded
@given(outputs, st.integers(1, 9))
def test_a_thought_is_never_shown_however_it_arrives(output, size):
    thought = f"<think>{output.replace('</', '')}</think>"
    shown = []
    screen = ThinkingFilter(shown.append)
    for piece in in_pieces(f"\n{thought}\n\nSo {output}", size):
        screen.add(piece)
    assert screen.finish() == (thought, f"So {output}") == (thought, "".join(shown))


def objects(**fields):
    odd = st.sampled_from([None, 0, 1, 1e999, True, "", "x", "\ud83d", "{", [], [1], {}, {"a": 1}])
    return st.fixed_dictionaries({}, optional={key: each | odd for key, each in fields.items()})


_word = st.just("add")
_piece = objects(index=st.just(0), id=_word, function=objects(name=_word, arguments=fragments))
_delta = objects(content=fragments, reasoning=fragments, tool_calls=st.lists(_piece, max_size=2))
_choices = st.lists(objects(delta=_delta, finish_reason=st.just("length")), min_size=1, max_size=1)


@seeded
@given(st.lists(objects(choices=_choices, usage=objects(prompt_tokens=st.just(1))), max_size=3))
def test_any_stream_is_a_reply_that_can_be_stored_or_a_failure(chunks):
    shown = []
    reply = ChatReply(shown.append, lambda: None)
    try:
        for chunk in chunks:
            reply.add(json.dumps(chunk).encode())
        reply.end()
        completion = reply.completion()
    except ProviderFailure:
        return
    assert "".join(shown) == completion.text
    assert msgspec.json.encode(
        [completion.opaque, parse_calls(completion.calls, (), at_limit=False)]
    )


@pytest.mark.parametrize("start", ["[A link](x) and", "```python\nx = 1", "`x` is", "a < b"])
def test_ordinary_text_is_shown_as_it_comes(start):
    shown = []
    screen = CallFilter(shown.append, prompted=False, holding=False)
    for character in start:
        screen.add(character)
    assert "".join(shown) == start
