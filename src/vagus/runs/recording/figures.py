"""Finds the numbers and dates in a text, and the ways to write a value as they are written."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from vagus.macros.library import MONTHS, date_text, figure

_MONTH = "|".join([*MONTHS, *(name[:3] for name in MONTHS)])
DATE = re.compile(
    r"(?<![\d.])(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    r"|(?:19|20)\d\d(?:[-/_](?:0\d|1[0-2])|(?:0\d|1[0-2])[0-3]\d))(?!\d)"
    r"|(?:\d{4} ?年 ?)?\d\d? ?月(?: ?\d\d? ?[日号])?"
    rf"|(?<![A-Za-z])(?:\d\d? )?(?:{_MONTH})(?![A-Za-z])"
    r"(?: \d\d?(?![\d%]|[.,]\d))?(?:,? (?:19|20)\d\d(?!\d))?"
    r"|(?<![A-Za-z])Q[1-4](?!\d)|(?<![\d:])\d\d?:\d\d(?::\d\d)?(?!\d)"
)
ISO_DATE = re.compile(r"\d{4}[-/]\d\d(?:[-/]\d\d(?:[T ].*)?)?")
_MONTH_FORMS = (
    "{yyyy}-{mm};{yyyy}/{mm};{yyyy}_{mm};{Month} {yyyy};{Mon} {yyyy};"
    "{yyyy}年{m}月;{yyyy}年{mm}月;{yyyy} 年 {m} 月"
)
_YEARLESS_FORMS = "{Month};{Mon};{m}月;{m} 月;{mm}月"
_DAY_FORMS = (
    "{yyyy}-{mm}-{dd};{yyyy}/{mm}/{dd};{yyyy}.{mm}.{dd};{yyyy}{mm}{dd};{yyyy}/{m}/{d};"
    "{dd}/{mm}/{yyyy};{mm}/{dd}/{yyyy};{dd}.{mm}.{yyyy};{Month} {d}, {yyyy};{Mon} {d}, {yyyy};"
    "{d} {Month} {yyyy};{d} {Mon} {yyyy};{Month} {d};{Mon} {d};{d} {Month};{d} {Mon};"
    "{yyyy}年{m}月{d}日;{yyyy} 年 {m} 月 {d} 日;{m}月{d}日"
)

_SIGN = r"(?P<sign>(?<![\w)%.\-])[-+−]|(?<=[\u3400-\u9fff])[-+−])?(?(sign)(?P<currency>[$€£¥￥])?)"
_PLAIN = r"\d+(?:\.\d+)?"
_GROUPED = (
    r"\d{1,3}(?:(?:\.\d{3})+,\d+|(?:\.\d{3}){2,}|(?:,\d{3})+(?:\.\d+)?"
    r"|(?:[\u00a0\u202f']\d{3})+(?:[.,]\d+)?)(?!\d)"
)
_NUMBER = re.compile(rf"{_SIGN}(?P<digits>(?<![\w\"],){_GROUPED}|{_PLAIN})")
_BARE_NUMBER = re.compile(rf"{_SIGN}(?P<digits>{_PLAIN})")
_UNIT = re.compile(
    r" ?(%|％|万|亿|千|(?:[kKM]|m|bn|B|thousand|million|billion|percent)(?![A-Za-z]))"
)
_UNITS = {"%": 0.01, "％": 0.01, "percent": 0.01, "万": 10**4, "亿": 10**8}
_UNITS |= dict.fromkeys(("千", "k", "K", "thousand"), 10**3)
_UNITS |= dict.fromkeys(("M", "m", "million"), 10**6) | dict.fromkeys(("bn", "B", "billion"), 10**9)


class Figure(Struct, frozen=True):
    """A number as a text has it."""

    start: int
    end: int
    text: str
    size: float  # without its sign and unit
    decimals: int
    unit: float  # what follows it, such as 0.01 for a percent sign
    style: dict[str, Any]  # arguments of `library.figure`

    @property
    def digits(self) -> int:
        """How many significant digits it has. The fewer, the likelier that a match is chance."""
        digits = re.sub(r"\D", "", self.text).lstrip("0")
        return len(digits if self.decimals else re.sub("0{2,}$", "0", digits))

    def formats(self, value: float, *, exact: bool, rough: bool) -> Iterator[tuple[str, float]]:
        """Yield each set of arguments, best first, with which `library.figure` writes this.

        An `exact` value is best written unrounded, and a `rough` one may be rounded to hundreds.
        """
        zeros = len(self.text) - len(self.text.replace(",", "").rstrip("0")) - self.text.count(",")
        coarse = [-zeros] if rough and zeros and not self.decimals else []
        unrounded_first = exact and not (self.decimals and self.style.get("group"))
        places = [None, self.decimals] if unrounded_first else [self.decimals, None]
        variants = [self.style]
        if self.size < 1000:  # it does not show whether larger ones have separators
            plain = {name: each for name, each in self.style.items() if name != "group"}
            variants += [plain, plain | {"group": ","}]
        if value < 0:  # nor does this show how positive ones are signed
            variants += [style | {"plus": True} for style in variants]
        else:
            variants += [style | {"minus": "−"} for style in variants]
        for unit in dict.fromkeys([self.unit, 1]):
            if abs(abs(value) / unit - self.size) > (10**zeros if coarse else 1):
                continue
            for decimals in [*(places if unit == 1 else [self.decimals, None]), *coarse]:
                for style in variants:
                    options: dict[str, Any] = style | ({"unit": unit} if unit != 1 else {})
                    if figure(value, decimals, **options) == self.text:
                        named = (f", {k}={literal(v)}" for k, v in sorted(options.items()))
                        yield ("" if decimals is None else f", {decimals}") + "".join(named), unit


def literal(value: Any) -> str:
    """Return a JSON value as a Python literal. Text has double quotes."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def with_separators(figures: list[Figure], text: str) -> list[Figure]:
    """Give the figures under 1,000, which cannot show a separator, that of the larger ones."""
    charts = [each.span() for each in re.finditer(r"(?s)```chart.*?(?:```|$)", text)]
    group = next((each.style["group"] for each in figures if "group" in each.style), "")
    return [
        replace(each, style=each.style | {"group": group})
        if group not in ("", ".")
        and each.size < 1000
        and each.unit != 0.01
        and not any(start <= each.start < end for start, end in charts)
        else each
        for each in figures
    ]


def find_figures(text: str) -> Iterator[Figure]:
    """Yield the numbers of a text. In a chart's data, a comma separates cells and not thousands."""
    for part in re.finditer(r"(?s)(```chart.*?(?:```|$))|(?:(?!```chart).)+", text):
        for found in (_BARE_NUMBER if part[1] else _NUMBER).finditer(text, *part.span()):
            digits = found["digits"]
            marks = re.findall(r"\D", digits)
            group = marks[0] if marks and marks != ["."] else ""
            point = marks[-1] if marks and marks[-1] != group else ""
            whole, _, fraction = digits.rpartition(point) if point else (digits, "", "")
            style = {
                "group": group,
                "point": "," if point == "," or group == "." else "",
                "plus": found["sign"] == "+",
                "minus": "−" if found["sign"] == "−" else "",
                "currency": found["currency"],
            }
            unit = _UNIT.match(text, found.end())
            yield Figure(
                *found.span(),
                found[0],
                float(re.sub(r"\D", "", whole)[:300] + "." + fraction),
                len(fraction),
                _UNITS[unit[1]] if unit else 1,
                {name: value for name, value in style.items() if value},
            )


def date_codes(written: str, code: str, value: str, *, nearby: bool = False) -> list[str]:
    """Return the code for each way to get a written date from a date, a month or a month's number.

    With `nearby`, a month also explains its first and last day, its neighbours and its last year.
    """
    if re.fullmatch(r"0?[1-9]|1[0-2]", value):
        forms = _YEARLESS_FORMS
    elif not ISO_DATE.fullmatch(value) or not 1 <= int(value[5:7]) <= 12 or value < "0002":
        return []
    elif len(value) > 7:
        forms = f"{_DAY_FORMS};{_MONTH_FORMS};{_YEARLESS_FORMS};{{yyyy}}"
    else:
        last_days = _DAY_FORMS.replace("{dd}", "{last}").replace("{d}", "{last}")
        days = f"{_DAY_FORMS};{last_days};" if nearby else ""
        forms = f"{days}{_MONTH_FORMS};{_YEARLESS_FORMS};{{yyyy}}"
    for shift in (0, -12, -1, 1) if nearby and len(value) <= 7 else (0,):
        if found := [f for f in forms.split(";") if date_text(value, f, shift) == written]:
            later = f", {shift}" if shift else ""
            return [f"date_text({code}, {literal(form)}{later})" for form in found]
    return []


def occurrences(value: str, text: str) -> list[int]:
    """Return the offsets where `value` stands alone: not in a word, a longer number or a date."""
    if not value or value not in text:
        return []
    joiners = "[-.:/]" if re.fullmatch(r"((19|20)\d\d|\d\d?)", value) else "[.]"
    before = after = ""
    if value[0].isascii() and value[0].isalnum():
        before = r"(?<![A-Za-z0-9])"
        if value[0].isdigit():
            before = rf"(?:{before}|(?<=(?<![A-Za-z])[WwQq]))(?<!\d{joiners})"
    if value[-1].isascii() and value[-1].isalnum():
        after = r"(?:(?![A-Za-z0-9])|(?=T\d\d:))"
        after += rf"(?!{joiners}\d|,\d{{3}}(?!\d))" if value.isdigit() and len(value) < 4 else ""
        after += r"(?!\.\d)" if value[-1].isdigit() else ""
    return [found.start() for found in re.finditer(before + re.escape(value) + after, text)]
