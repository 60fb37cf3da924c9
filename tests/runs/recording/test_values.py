"""A recording is checked by running it, with tools that now give other results."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.recording import Stopped, recorded, replayed
from vagus.errors import ConfigError
from vagus.macros.files import parse_macro

ORDERS = [{"id": "O-501", "total": 250}, {"id": "O-502", "total": 125}]
LATER = [{"id": f"O-{n}", "total": n} for n in (701, 702, 703)]


@pytest.mark.parametrize(
    ("result", "argument", "new_result", "expected"),
    [
        ({"id": "C-1042"}, "C-1042", {"id": "C-9"}, "C-9"),
        ({"id": 7}, 7, {"id": 8}, 8),
        ({"id": 7}, "7", {"id": 8}, "8"),
        ({"id": "1042"}, 1042, {"id": "8"}, 8),
        ({"id": "C-1042"}, "out/Alice_C-1042.txt", {"id": "C-9"}, "out/Bob_C-9.txt"),
        ({"id": 7}, "alice has id 7, not 77", {"id": 8}, "bob has id 8, not 77"),
        ({"城市": "北京"}, "Alice住在北京。", {"城市": "上海"}, "Bob住在上海。"),
        ({"id": "C-1042"}, {"filter": ["C-1042", 5]}, {"id": "C-9"}, {"filter": ["C-9", 5]}),
        ("Alice has id: C-1042.", "C-1042", "Bob has id: C-9.", "C-9"),
        ("客户编号：1042，北京", 1042, "客户编号：77，上海", 77),
        ("Found customer C-1042", "of_C-1042.txt", "Found customer C-9", "of_C-9.txt"),
        ("C-1042\n", "C-1042", "C-9\n", "C-9"),
        (ORDERS, ORDERS, LATER, LATER),
        (ORDERS, ["O-501", "O-502"], LATER, ["O-701", "O-702", "O-703"]),
        (ORDERS, json.dumps(ORDERS), LATER, json.dumps(LATER)),
        (ORDERS, f"All: {json.dumps(ORDERS)}", LATER, f"All: {json.dumps(LATER)}"),
        (ORDERS, "- O-501: 250\n- O-502: 125\n", LATER[:1], "- O-701: 701\n"),
        ({"id": 1042}, "v1/1042-2026-12-25.txt", {"id": 8}, "v1/8-2026-12-25.txt"),
        ({"id": "C-10"}, "C-10-2026.txt", {"id": "C-9"}, "C-9-2026.txt"),
        ({"id": 12}, "12 on 2026-12-25 at 12:30", {"id": 8}, "8 on 2026-12-25 at 12:30"),
        ({"day": "2026-12-25"}, "2026-12-25T08:00", {"day": "2027-01-01"}, "2027-01-01T08:00"),
        ("Alice: C-1042", "C-1042", "Bob: C-9", "C-9"),
        ("1042,Alice,Oslo", 1042, "77,Bob,Rome", 77),
        ({"page": 1}, 1, {"page": 2}, 1),
        (["a.txt", "notes.txt"], "notes.txt", ["notes.txt", "z.txt"], "notes.txt"),
    ],
)
async def test_values_are_found_again(result, argument, new_result, expected):
    task = "Look up Alice, not 77, for notes.txt at 08:00 or 12:30 in 2026 (filter 5, page 1)"
    task += " on 2026-12-25" * ("2026-12-25" in str(expected))
    calls = [("find", {"name": "Alice"}, result), ("use", {"customer_id": argument}, "ok")]
    recording = await recorded(task, calls, name="Alice")
    assert await replayed(recording, {"find": new_result}, name="Bob") == {"customer_id": expected}


@pytest.mark.parametrize(
    "date", ["2019-12-25", "25/12/2019", "12月25日", "Dec 25, 2019", "20191225"]
)
async def test_a_date_stays_only_if_the_user_gave_it(date):
    calls = [("find", {}, {"total": 120}), ("save", {"title": f"Report {date}"}, "ok")]
    later = {"find": {"total": 7}}
    recording = await recorded(f"Report on {date}", calls)
    assert await replayed(recording, later) == calls[1][1]
    assert f"the date {date}" in recording.notes[0]
    with pytest.raises(Stopped, match=date):
        await replayed(await recorded("Report", calls), later)


async def test_composed_text_stops_a_replay_and_can_become_a_model_step():
    calls = [("weather", {"city": "Oslo"}, "rain"), ("save", {"text": "Take a coat."}, "ok")]
    recording = await recorded("Advise me on Oslo", calls, city="Oslo")
    assert ["`text`" in note and "Take a coat." in note for note in recording.notes] == [True]
    with pytest.raises(Stopped, match=r"Take a coat.*--model-step"):
        await replayed(recording, {"weather": "sun"}, city="Rome")
    recording = await recorded("Advise me on Oslo", calls, ["text"], city="Oslo")
    prompt = (await replayed(recording, {"weather": "sun"}, city="Rome"))["text"]
    assert "Advise me on Rome" in prompt and "sun" in prompt


async def test_an_id_is_followed_though_the_same_number_was_said():
    calls = [("find", {"limit": 1}, {"id": 1}), ("use", {"customer_id": 1, "limit": 1}, "ok")]
    assert await replayed(await recorded("Top 1", calls), {"find": {"id": 2}}) == {
        "customer_id": 2,
        "limit": 1,
    }


async def test_a_parameter_is_followed_into_a_file_name_or_a_url():
    calls = [("save", {"path": "new_york.md", "url": "/w?q=New%20York"}, "ok")]
    made = await replayed(await recorded("New York", calls, city="New York"), {}, city="Hong Kong")
    assert made == {"path": "hong_kong.md", "url": "/w?q=Hong%20Kong"}


@pytest.mark.parametrize(("path", "replaces"), [("report.md", True), ("Oslo.md", False)])
async def test_a_replay_replaces_only_the_very_file_that_the_run_made(path, replaces):
    recording = await recorded(
        "Oslo", [("write_file", {"path": path, "content": "Oslo"}, "ok")], city="Oslo"
    )
    assert ("overwrite" in await replayed(recording, {}, city="Rome")) is replaces
    assert ("overwrite" in "".join(recording.notes)) is replaces


async def test_a_number_parameter_keeps_its_type():
    recording = await recorded("Top 5", [("top", {"limit": 5}, "ok")], n="5")
    assert parse_macro("m", recording.code).parameters["properties"]["n"]["type"] == "integer"
    assert await replayed(recording, {}, n=9) == {"limit": 9}


async def test_a_parameter_that_would_change_nothing_is_refused():
    with pytest.raises(ConfigError, match="would change nothing"):
        await recorded("Oslo", [("weather", {"city": "Oslo"}, "rain")], city="Olso")


_TEXT = st.text("ab1 \n\r\"'\\{}#.-中\x00\u2028", max_size=8)
_JSON = st.recursive(
    _TEXT | st.integers(0, 300) | st.booleans() | st.none() | st.just(1.5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(_TEXT, st.dictionaries(_TEXT, _JSON, max_size=3), _TEXT, _JSON)
async def test_with_the_same_results_any_recording_makes_the_same_calls(task, result, name, extra):
    words = " ".join(str(value) for value in result.values())
    arguments = {name: extra, "all": list(result.values()), "words": words}
    recording = await recorded(task, [("a-b", {}, result), ("use", arguments, "ok")])
    assert await replayed(recording, {"a-b": result}) == arguments


async def test_a_file_extension_is_not_pointed_out_as_composed():
    calls = [("save", {"path": "alice.md"}, "ok")]
    assert (await recorded("File Alice's orders", calls, name="Alice")).notes == []


@pytest.mark.parametrize("label", ["Total", "合计"])
async def test_a_figure_from_a_row_of_totals_needs_no_label(label):
    def rows(tea, rice):
        amounts = {label: tea + rice, "Tea": tea, "Rice": rice}
        return [{"product": product, "sales": sales} for product, sales in amounts.items()]

    calls = [("query", {}, rows(1210, 3475)), ("save", {"text": "Sales were 4,685."}, "ok")]
    recording = await recorded("Report the sales", calls)
    assert await replayed(recording, {"query": rows(2000, 111)}) == {"text": "Sales were 2,111."}
