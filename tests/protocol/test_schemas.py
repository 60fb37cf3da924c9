"""Any schema and any name can be offered to a model, and calls are checked against the original."""

import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.provider_rules import BREACHES
from vagus.events import ProposedCall, Reply
from vagus.models.model import ToolSpec
from vagus.models.provider_tools import TOOL_NAME, ProviderTools, gemini_schema, tool_aliases
from vagus.protocol.arguments import ArgumentValidator, InvalidArguments
from vagus.protocol.schemas import MAX_SIZE, plain_schema

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "40"))
seeded = settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)

STRING, INTEGER = {"type": "string"}, {"type": "integer"}

names = st.sampled_from(["a", "top", "$top", "a.b", "a-b", "名", "", "required", "type", "x" * 70])
junk = st.sampled_from([None, True, False, -1, 1.5, "", "(", "string", [], ["a"], [1, None], {}])
types = st.sampled_from(["string", "Integer", "array", "object", "null", "list", "what"])
references = st.sampled_from(["#", "#/$defs/a", "#/properties/a", "#/no", "file:///no/such"])


def nodes(inner):
    named = st.dictionaries(names, inner, max_size=3)
    keywords = {
        "type": types | st.lists(types, max_size=3),
        "$ref": references,
        "required": st.lists(names, max_size=2),
        **dict.fromkeys(["properties", "$defs"], named),
        **dict.fromkeys(["items", "additionalProperties", "not"], inner),
        **dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], st.lists(inner, max_size=2)),
        **dict.fromkeys(["enum", "const", "default", "nullable", "pattern", "minimum"], junk),
    }
    pairs = [st.tuples(st.just(key), value | junk) for key, value in keywords.items()]
    return st.lists(st.one_of(pairs), max_size=4).map(dict)


schemas = nodes(nodes(nodes(junk)))


def of(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("schema", "plain"),
    [
        ({}, of()),
        (None, of()),
        (of(ids={"type": "array"}), of(ids={"type": "array", "items": {}})),
        (of(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": STRING}}, of(a=STRING)),
        (
            of(a={"$ref": "#/definitions/A", "default": "all"}) | {"definitions": {"A": STRING}},
            of(a=STRING | {"default": "all"}),
        ),
        (of(a={"$ref": "#/$defs/Missing"}), of(a={})),
        ({"allOf": [of(a=STRING), of(b=INTEGER)]}, of(a=STRING, b=INTEGER)),
        (
            {"type": "object", "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
            of(a={}, b={}) | {"description": "Give a; or b."},
        ),
        ({"a": {"type": "int", "required": True}}, of(a=INTEGER) | {"required": ["a"]}),
    ],
)
def test_a_schema_is_made_plain(schema, plain):
    assert plain_schema(schema) == plain


def test_references_that_multiply_stay_small_and_quick_to_check():
    twice = [{"$ref": f"#/$defs/{level + 1}"} for level in range(60)]
    schema = of(a={"$ref": "#/$defs/0"})
    schema["$defs"] = {str(level): of(x=each, y=each) for level, each in enumerate(twice)}
    assert len(json.dumps(plain_schema(schema))) < MAX_SIZE
    assert ArgumentValidator(schema).check({"a": {"x": {}}}, coerce=True) == {"a": {"x": {}}}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": ["string", "null"]}, STRING | {"nullable": True}),
        (
            {"anyOf": [STRING, {"type": "null"}], "description": "A name."},
            STRING | {"description": "A name.", "nullable": True},
        ),
        ({"enum": [1, 2]}, INTEGER | {"description": "(enum: [1, 2])"}),
        (of() | {"additionalProperties": False}, of()),
        ({"type": "object", "oneOf": [of(a=STRING), of(b=STRING)]}, of(a=STRING, b=STRING)),
    ],
)
def test_gemini_is_told_in_its_own_keywords(schema, expected):
    assert gemini_schema(plain_schema(of(p=schema))) == of(p=expected)


@seeded
@given(schemas)
def test_any_schema_is_legal_for_every_provider_and_can_check_a_call(schema):
    before = json.dumps(schema)
    for provider, breaches in BREACHES.items():
        [tool] = ProviderTools([ToolSpec("t", "", schema)], gemini=provider == "gemini").tools
        assert list(breaches(tool.name, tool.schema)) == []
    try:
        checked = ArgumentValidator(schema).check({"a": "[1]", "top": {"a": None}}, coerce=True)
    except InvalidArguments as error:
        assert "The schema is" in str(error)
    else:
        assert checked.keys() == {"a", "top"}
    assert json.dumps(schema) == before


@seeded
@given(st.sets(st.text(max_size=90) | names, max_size=8))
def test_aliases_are_legal_distinct_and_do_not_depend_on_other_tools(given_names):
    aliases = tool_aliases(given_names)
    seen = {aliases.get(name, name) for name in given_names}
    assert len(seen) == len(given_names) and all(map(TOOL_NAME.fullmatch, seen))
    assert all(tool_aliases([name]) == {name: alias} for name, alias in aliases.items())


@pytest.mark.parametrize("gemini", [False, True])
def test_property_aliases_are_undone_at_every_depth(gemini):
    row = {"anyOf": [of(**{"$top": INTEGER}), of(top=INTEGER, 名=STRING)]}
    schema = of(**{"a[]": {"type": "array", "items": row}, "map": {"additionalProperties": row}})
    real = ProposedCall("1", "t", {"a[]": [{"$top": 1, "top": 2}], "map": {"$k": {"名": "x"}}})
    offering = ProviderTools([ToolSpec("t", "", schema)], gemini=gemini)

    [seen] = offering.to_provider(Reply(calls=(real,))).calls
    assert "$top" not in str(seen) and "名" not in str(seen)
    assert offering.from_provider(seen) == real

    as_text = offering.from_provider(ProposedCall("1", "t", {"a": json.dumps(seen.arguments["a"])}))
    assert json.loads(as_text.arguments["a[]"]) == real.arguments["a[]"]


@pytest.mark.parametrize(
    ("declared", "sent", "expected"),
    [
        ({"type": "array"}, "[1,2]", {"p": [1, 2]}),
        (of(n=INTEGER), '{"n": "3"}', {"p": {"n": 3}}),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "3", {"p": 3}),
        ({"type": "boolean"}, "True", {"p": True}),
        (STRING, "[1,2]", {"p": "[1,2]"}),
        ({"type": ["string", "integer"]}, "3", {"p": "3"}),
        ({}, "3", {"p": "3"}),
        (STRING, None, {}),
    ],
)
def test_a_models_values_are_decoded_to_the_declared_type(declared, sent, expected):
    assert ArgumentValidator(of(p=declared)).check({"p": sent}, coerce=True) == expected


def test_a_call_is_checked_against_the_original_schema_and_told_what_is_wrong():
    schema = of(a=INTEGER, b=INTEGER) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}
    check = ArgumentValidator(schema).check
    assert check({"b": 1}, coerce=False) == {"b": 1}
    with pytest.raises(InvalidArguments, match="oneOf"):
        check({"a": 1, "b": 1}, coerce=False)
    with pytest.raises(InvalidArguments, match=r"a: .*integer"):
        check({"a": "1"}, coerce=False)
    with pytest.raises(InvalidArguments, match="nested"):
        check(json.loads('{"a":' * 70 + "1" + "}" * 70), coerce=False)
