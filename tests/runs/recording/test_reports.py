"""Reports as a model writes them are right on other data, or stop before they are sent."""

import time
from datetime import date, timedelta

import pytest

from tests.support.recording import Stopped, calls_of, recorded, replayed, rows
from vagus.runs.recording.steps import RecordedCall, RecordingChoices
from vagus.runs.recording.trial import try_macro

TASK = "Mail the sales totals"
OLD = rows("region total orders", ("North", 12345.55, 2), ("South", 8100.4, 1))
NEW = rows("region total orders", ("North", 5000.5, 1), ("South", 19711.3, 3))
MORE = rows("region total orders", ("East", 90000.5, 7), *NEW["rows"])
ONE = rows("region total", ("North", 120.5))
WIDE = rows("product this_year last_year", ("Pens", 64210, 53400), ("Ink", 20150, 21980))
WIDE_NEW = rows(
    "product this_year last_year", ("Ink", 70000, 50000), ("Pens", 30000, 63400), ("Tape", 90, 30)
)
LISTED = "North: 12345.55\nSouth: 8100.4\n"


def long(wide):
    years = ((2025, 2), (2026, 1))
    return rows("year product total", *((y, r[0], r[n]) for y, n in years for r in wide["rows"]))


async def mailed(old, body, new, task=TASK, **options):
    calls = [("query", {"sql": "select"}, old), ("send", {"body": body}, "ok")]
    return (await replayed(await recorded(task, calls, **options), {"query": new}))["body"]


@pytest.mark.parametrize(
    ("old", "body", "new", "expected"),
    [
        (
            OLD,
            "North: 12,345.55 (2 orders)\nSouth: 8,100 (1 order)\n"
            "Total 20445.95, North's share 60.4%.",
            NEW,
            "North: 5,000.50 (1 order)\nSouth: 19,711 (3 orders)\n"
            "Total 24711.80, North's share 20.2%.",
        ),
        (OLD, LISTED, MORE, "East: 90000.5\nNorth: 5000.5\nSouth: 19711.3\n"),
        (OLD, f"{LISTED}North did best.", NEW, "North: 5000.5\nSouth: 19711.3\nSouth did best."),
        (OLD, "North is ahead of South by 4,245.15.", NEW, "North is behind South by 14,710.80."),
        (OLD, "两个地区合计2.04万元，South最低。", MORE, "三个地区合计11.47万元，North最低。"),
        (OLD, 20445.95, NEW, 24711.8),
        (ONE, "Total: 120.5", NEW, "Total: 24711.8"),
        (
            OLD,
            [["Region", "Total"], ["North", 12345.55], ["South", 8100.4], ["Total", 20445.95]],
            rows("region total orders", ('A "b"', 1.5, 1)),
            [["Region", "Total"], ['A "b"', 1.5], ["Total", 1.5]],
        ),
        (
            "region,total\nNorth,120.5\nSouth,300\n",
            "North 120.5, South 300",
            "region,total\nEast,1\n",
            "East 1",
        ),
        (
            "North: 120.5\nSouth: 300",
            "North: 120.5, South: 300. Total 420.5",
            "South: 7\nNorth: 2",
            "North: 2, South: 7. Total 9.0",
        ),
        *(
            (
                shape(WIDE),
                "1. Pens 64.2k, up 20.2%\n2. Ink 20.2k, down 8.3%\n"
                "Sales rose from 75,380 to 84,360.",
                shape(WIDE_NEW),
                "1. Ink 70.0k, up 40.0%\n2. Pens 30.0k, down 52.7%\n3. Tape 0.1k, up 200.0%\n"
                "Sales fell from 113,430 to 100,090.",
            )
            for shape in (dict, long)
        ),
        (
            WIDE,
            "That is an increase of 8,980, or 11.9%.",
            WIDE_NEW,
            "That is a decrease of 13,340, or 11.8%.",
        ),
        (WIDE, "销售额同比增长11.9%，Pens最高。", WIDE_NEW, "销售额同比下降11.8%，Ink最高。"),
        (
            rows("month total", ("2026-03", 1200)),
            "March 2026: 1,200",
            rows("month total", ("2026-04", 90)),
            "April 2026: 90",
        ),
    ],
)
async def test_values_are_renewed(old, body, new, expected):
    assert await mailed(old, body, new) == expected


@pytest.mark.parametrize(
    ("old", "body", "new", "named"),
    [
        (ONE, "North: 120.5\n", NEW, "2 rows"),
        (OLD, "North: 12,345.55\nSouth: 8,100", MORE, "3 rows"),
        (OLD, f"{LISTED}Forecast: 31,250", NEW, "31,250"),
        (OLD, f"{LISTED}North carried the month.", NEW, "North carried"),
        (OLD, f"{LISTED}Sales grew.", NEW, "Sales grew"),
        (OLD, f"{LISTED}Sales were as last year.", NEW, "as last year"),
        (OLD, f"{LISTED}销售额达到预算。", NEW, "预算"),
        (OLD, f"{LISTED}North, at 12345.55, was the key region.", NEW, "key region"),
        (OLD, "North (12345.55) is over South (8100.4).", NEW, "is over"),
        (OLD, f"{LISTED}What a month!", NEW, "What a month"),
        (OLD, f"{LISTED}形势喜人。", NEW, "形势喜人"),
        (OLD, "South: 8100.4", NEW, "choice of South"),
        (OLD, "北区: 12345.55\n南区: 8100.4", NEW, "12345.55"),
        (OLD, LISTED, rows("region amount orders", *NEW["rows"]), "no column 'total'"),
        (OLD, LISTED, NEW | {"truncated": True}, "cut short"),
        (OLD, LISTED, rows("region total orders"), "no rows"),
        (
            OLD,
            "North did best.",
            rows("region total orders", ("A", 1, 1), ("B", 1, 1)),
            "no single",
        ),
        ("North: 120.5", "North had 120.5", "North: 5\nSouth: 7", "2 rows"),
    ],
)
async def test_what_cannot_be_renewed_stops_the_replay_before_any_action(old, body, new, named):
    calls = [
        ("query", {"sql": "select"}, old),
        ("create", {"path": "a.pdf"}, "ok"),
        ("send", {"body": body}, "ok"),
    ]
    with pytest.raises(Stopped, match=named) as stop:
        await replayed(await recorded(TASK, calls), {"query": new})
    assert stop.value.made == ["query"]


async def test_rows_that_the_user_named_are_found_by_key():
    body = await mailed(OLD, "South: 8100.4", MORE, task="Mail the total of South")
    assert body == "South: 19711.3"


async def test_a_conclusion_stays_while_the_data_do_or_if_the_user_keeps_it():
    body = "Total 20445.95. Onwards and upwards."
    assert await mailed(OLD, body, OLD | {"rows": OLD["rows"][::-1]}) == body
    kept = await mailed(OLD, body, NEW, keep=("Onwards and upwards.",))
    assert kept == "Total 24711.80. Onwards and upwards."
    body = "We bagged 20445.95."
    assert await mailed(OLD, body, NEW, keep=(body,)) == "We bagged 24711.80."


async def test_the_words_of_a_question_in_the_task_are_no_constant():
    with pytest.raises(Stopped, match="thriving"):
        await mailed(OLD, "We are thriving.", NEW, task="Say whether we are thriving.")


async def test_the_month_in_the_task_is_not_put_over_another_months_figures():
    old, new = (rows("month total", row) for row in (("2026-03", 1200), ("2026-04", 90)))
    with pytest.raises(Stopped, match="April"):
        await mailed(old, "March: 1,200", new, task="Mail the total of March")


async def test_a_figure_that_one_tool_was_sent_is_renewed_for_the_next_too():
    calls = [
        ("query", {}, OLD),
        *((t, {"text": "North 12345.55, South 8100.4"}, "ok") for t in "ab"),
    ]
    made = await calls_of(await recorded(TASK, calls), {"query": NEW})
    assert [each["text"] for _, each in made[1:]] == ["North 5000.5, South 19711.3"] * 2


async def test_a_call_for_each_row_stops_when_there_are_more():
    calls = [
        ("query", {}, OLD),
        *(("send", {"to": r[0], "amount": r[1]}, "ok") for r in OLD["rows"]),
    ]
    recording = await recorded(TASK, calls)
    assert await replayed(recording, {"query": NEW}) == {"to": "South", "amount": 19711.3}
    with pytest.raises(Stopped, match="3 rows"):
        await replayed(recording, {"query": MORE})


async def test_a_parameter_replaces_only_what_means_it():
    sql = "select amount from sales where month = {} order by 1 desc limit 3"
    body = "Top sales of month {} follow. Pay within 3 days."
    calls = [
        ("query", {"sql": sql.format(3)}, rows("amount", [900], [800], [700])),
        ("read", {"limit": 3}, "ok"),
        ("send", {"body": body.format(3)}, "ok"),
    ]
    made = await calls_of(await recorded("Mail the top sales", calls, month="3"), {}, month="11")
    assert [each for _, each in made] == [
        {"sql": sql.format(11)},
        {"limit": 3},
        {"body": body.format(11)},
    ]


async def test_a_place_is_shown_between_whole_words():
    sql = "select amount from sales where month = 3 order by region descending"
    recording = await recorded("Mail the sales", [("query", {"sql": sql}, "ok")], month="3")
    assert [place.excerpt for place in recording.places] == [
        "…sales where month = [3] order by region…"
    ]


async def test_a_place_in_doubt_stops_a_replay_until_the_user_has_chosen():
    calls = [
        ("query", {"sql": "where m = 3 and qty > 3"}, "ok"),
        ("send", {"body": "Month 3"}, "ok"),
    ]
    with pytest.raises(Stopped, match="--only month") as stop:
        await replayed(await recorded(TASK, calls, month="3"), {}, month="11")
    assert stop.value.made == []
    recording = await recorded(TASK, calls, places={"month": frozenset({1, 3})}, month="3")
    made = await calls_of(recording, {}, month="11")
    assert [each for _, each in made] == [{"sql": "where m = 11 and qty > 3"}, {"body": "Month 11"}]


async def test_a_month_is_followed_into_its_other_spellings():
    calls = [
        ("query", {"sql": "between '2026-03-01' and '2026-03-31'"}, "ok"),
        ("send", {"body": "March 2026 (2026年3月) vs March 2025"}, "ok"),
    ]
    made = await calls_of(await recorded(TASK, calls, month="2026-03"), {}, month="2028-02")
    assert made[0][1]["sql"] == "between '2028-02-01' and '2028-02-29'"
    assert made[1][1]["body"] == "February 2028 (2028年2月) vs February 2027"


@pytest.mark.parametrize(
    ("month", "later"), [("3", "11"), ("March", "November"), ("2026-03", "2026-11")]
)
async def test_a_month_is_followed_however_it_is_given(month, later):
    calls = [("query", {"sql": "month = 3"}, "ok"), ("send", {"body": "March 2026, 2026-03"}, "ok")]
    made = await calls_of(await recorded("Sales of 2026", calls, month=month), {}, month=later)
    assert [each for _, each in made] == [{"sql": "month = 11"}, {"body": "November 2026, 2026-11"}]


async def test_a_date_that_a_month_does_not_explain_stops_a_replay_for_another_month():
    calls = [("query", {"sql": "month = 3 and day < '2026-04-01'"}, "ok")]
    with pytest.raises(Stopped, match="2026-04-01"):
        await replayed(await recorded(TASK, calls, month="3"), {}, month="11")


async def test_dates_that_the_model_took_from_the_calendar_follow_it_or_stop():
    last_month = f"{date.today().replace(day=1) - timedelta(1):%Y-%m}"
    follows = await recorded("Sales of last month", [("query", {"month": last_month}, "ok")])
    stops = await recorded("Sales of last week", [("query", {"since": "2019-03-04"}, "ok")])
    later = time.time() + 400 * 86400
    month_before = date.fromtimestamp(later).replace(day=1) - timedelta(1)
    assert await calls_of(follows, {}, later) == [("query", {"month": f"{month_before:%Y-%m}"})]
    with pytest.raises(Stopped, match="2019-03-04"):
        await calls_of(stops, {}, later)


async def test_another_name_for_a_parameters_value_stops_a_replay():
    calls = [("query", {"sql": "'Beijing'"}, ONE), ("send", {"body": "北京合计120.5"}, "ok")]
    recording = await recorded("汇总北京的销售额", calls, city="Beijing")
    assert await replayed(recording, {"query": NEW}) == {"body": "北京合计24711.8"}
    with pytest.raises(Stopped, match="北京"):
        await replayed(recording, {"query": NEW}, city="Wuhan")


async def test_a_parameter_stays_text_in_sql_and_may_have_a_functions_name():
    calls = [("query", {"sql": "where n = 'Ann'"}, OLD), ("send", {"body": LISTED}, "ok")]
    made = await calls_of(await recorded("Ann", calls, table="Ann"), {"query": NEW}, table="O'Neil")
    assert made[0][1]["sql"] == "where n = 'O''Neil'"


@pytest.mark.parametrize(
    ("body", "problem"),
    [('"Total 20445.95"', "still has 20446"), ('"Total 1"', "on the recorded results")],
)
async def test_the_trial_finds_an_old_value_and_a_wrong_one(body, problem):
    calls = [
        RecordedCall("query", {}, OLD, {"name": "query", "bundled": True, "read_only": True}, 1),
        RecordedCall(
            "send", {"body": "Total 20445.95"}, "ok", {"name": "send", "bundled": True}, 1
        ),
    ]
    code = f"def main():\n    query()\n    send(body={body})\n"
    (failure,) = await try_macro(code, calls, TASK, RecordingChoices())
    assert (failure.call, failure.argument) == (1, "body") and problem in failure.problem
