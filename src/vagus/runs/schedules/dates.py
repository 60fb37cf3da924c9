"""Relative dates in a schedule's values, such as `{last month}` and `{yesterday:%d.%m.%Y}`."""

import re
from datetime import date, timedelta

from vagus.errors import ConfigError

_PLACEHOLDER = re.compile(r"\{([\w -]{2,40})(?::([^{}]{1,80}))?\}")
_PHRASE = re.compile(
    r"(?:(?P<edge>start|end) of )?"
    r"(?:(?P<which>last|this|next) |(?P<count>[0-9]{1,3}) (?=.* ago$))"
    r"(?P<unit>day|week|month|quarter|year)(?(count)s? ago)"
)
_MEANT_AS_A_DATE = re.compile(r"(last|this|next|previous|start of|end of) .*|.* ago")
_SYNONYMS = {
    "today": "this day",
    "yesterday": "last day",
    "tomorrow": "next day",
    "今天": "this day",
    "昨天": "last day",
    "明天": "next day",
    "本周": "this week",
    "上周": "last week",
    "本月": "this month",
    "上月": "last month",
    "上个月": "last month",
    "本季度": "this quarter",
    "上季度": "last quarter",
    "今年": "this year",
    "去年": "last year",
}
_OFFSETS = {"last": -1, "this": 0, "next": 1}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_FORMATS = {
    "day": "%Y-%m-%d",
    "week": "%G-W%V",
    "month": "%Y-%m",
    "quarter": "%Y-Q%q",
    "year": "%Y",
}
_DIRECTIVE = re.compile(r"%(-?)(.?)")


def fill_dates(text: str, today: date) -> str:
    """Replace each relative date in a text. Other text in braces, such as JSON, stays.

    Raises ConfigError for what is evidently a mistyped date.
    """
    return _PLACEHOLDER.sub(lambda found: _fill(found, today), text)


def _fill(placeholder: re.Match[str], today: date) -> str:
    words = " ".join(re.split(r"[\s_-]+", placeholder[1].strip().lower()))
    phrase = _PHRASE.fullmatch(_SYNONYMS.get(words, words))
    if phrase is None:
        if _MEANT_AS_A_DATE.fullmatch(words):
            raise ConfigError(
                f"{placeholder[0]} is not a date. Write, say, {{yesterday}}, {{last month}}, "
                "{end of last quarter} or {7 days ago}."
            )
        return placeholder[0]
    unit, edge = phrase["unit"], phrase["edge"]
    offset = _OFFSETS[phrase["which"]] if phrase["which"] else -int(phrase["count"])
    day = _start(unit, offset, today)
    if edge == "end":
        day = _start(unit, offset + 1, today) - timedelta(days=1)
    return _format(day, placeholder[2] or _FORMATS["day" if edge else unit])


def _start(unit: str, offset: int, today: date) -> date:
    """Return the first day of the period that is `offset` periods from today's."""
    if unit == "day":
        return today + timedelta(days=offset)
    if unit == "week":
        return today + timedelta(weeks=offset, days=-today.weekday())
    length = _MONTHS[unit]
    year, month = divmod(((today.year * 12 + today.month - 1) // length + offset) * length, 12)
    return date(year, month + 1, 1)


def _format(day: date, pattern: str) -> str:
    """Format as `strftime` does on any system, with %q for the quarter and %-d for no padding."""

    def value(directive: re.Match[str]) -> str:
        unpadded, letter = directive.groups()
        if not letter or letter not in "qYyGVmdjuaAbB%":
            raise ConfigError(f'"{directive[0]}" in "{pattern}" is not part of a date.')
        text = str((day.month + 2) // 3) if letter == "q" else day.strftime(f"%{letter}")
        return text.lstrip("0") if unpadded else text

    return _DIRECTIVE.sub(value, pattern)
