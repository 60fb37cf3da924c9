from datetime import UTC, date, datetime, timedelta

import pytest

from vagus.errors import ConfigError
from vagus.runs.schedules.dates import fill_dates
from vagus.runs.schedules.times import Timetable, time_zone, with_either_day


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("cron", "zone", "now", "due"),
    [
        ("0 9 1 * MON", "UTC", "2026-12-29", "2027-01-01 09:00"),
        ("0 9 1 * mon", "UTC", "2027-01-02", "2027-01-04 09:00"),
        ("0 9 * * 7", "Asia/Shanghai", "2026-12-29", "2027-01-03 01:00"),
        ("0 0 29 2 *", "UTC", "2026-12-29", "2028-02-29"),
        (" @Monthly ", "UTC", "2026-12-29", "2027-01-01"),
        ("@every 1h30m", "UTC", "2026-12-29", "2026-12-29 01:30"),
        ("30 2 * * *", "America/New_York", "2027-03-14", "2027-03-14 07:00"),  # has no 2:30
        ("30 1 * * *", "America/New_York", "2027-11-07 05:30", "2027-11-08 06:30"),  # has two
        ("30 1 * * *", "America/New_York", "2027-11-07 06:10", "2027-11-08 06:30"),
    ],
)
def test_an_expression_means_what_it_means_to_cron(cron, zone, now, due):
    assert Timetable(cron, zone).after(utc(now)) == utc(due)


@pytest.mark.parametrize("cron", ["30 1 * * *", "30 2 * * *", "*/20 * * * *", "@every 50m"])
@pytest.mark.parametrize("start", ["2027-03-13 20:00", "2027-11-06 20:00"])
def test_the_latest_time_agrees_with_the_next_ones_when_clocks_change(cron, start):
    timetable = Timetable(cron, "America/New_York")
    first = last = timetable.after(utc(start))
    for minutes in range(0, 30 * 60, 7):
        now = first + timedelta(minutes=minutes)
        while timetable.after(last) <= now:
            last = timetable.after(last)
        assert timetable.latest(first, now) == last


@pytest.mark.parametrize(
    "cron",
    ["0 9 31 2 *", "0 9 */31 2 MON#2", "61 * * * *", "* * * *", "0 0 9 * * *", "@every 0s", "soon"],
)
def test_what_is_malformed_ambiguous_or_never_due_is_refused(cron):
    with pytest.raises(ConfigError, match="cannot be a schedule"):
        Timetable(cron, "UTC")


@pytest.mark.parametrize("zone", ["Mars/Olympus", "", "../etc/passwd", "Asia"])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(ConfigError, match="no time zone"):
        Timetable("@daily", zone)


def test_temporal_gets_one_expression_for_each_kind_of_day():
    assert with_either_day("0 9 1 * MON") == ["0 9 * * MON", "0 9 1 * *"]
    assert with_either_day("TZ=UTC 5 0 9 1 * 1 *") == [
        "TZ=UTC 5 0 9 * * 1 *",
        "TZ=UTC 5 0 9 1 * * *",
    ]
    for cron in ("0 9 */2 * MON", "0 9 1 * ?", "@every 3s"):
        assert with_either_day(cron) == [cron]


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("{today} {Yesterday} {7 days ago}", "2027-01-01 2026-12-31 2026-12-25"),
        ("{last week} {last_month} {last quarter} {last year}", "2026-W52 2026-12 2026-Q4 2026"),
        ("{start of last month} {end of this quarter}", "2026-12-01 2027-03-31"),
        (
            "{end of next month} {start of this week} {13 months ago}",
            "2027-02-28 2026-12-28 2025-12",
        ),
        ("s-{last month:%Y%m}.csv {本月:%Y年%-m月}", "s-202612.csv 2027年1月"),
        ('{"today": 1} {name} last month', '{"today": 1} {name} last month'),
    ],
)
def test_relative_dates(text, filled):
    assert fill_dates(text, date(2027, 1, 1)) == filled


@pytest.mark.parametrize("text", ["{last moth}", "{two days ago}", "{today:%Q}", "{today:%}"])
def test_a_mistyped_date_is_refused(text):
    with pytest.raises(ConfigError):
        fill_dates(text, date(2027, 1, 1))


@pytest.mark.parametrize("zone", ["america/new_york", "AMERICA/NEW_YORK", "America/New York"])
def test_a_zone_is_found_in_any_letter_case(zone):
    assert time_zone(zone).key == "America/New_York"
