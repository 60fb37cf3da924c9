"""Finds the figures in English or Chinese text, and compares them by value.

"3.5 million dollars", "$3,500,000" and "三百五十万美元" are one figure, as are "March" and "3月".
"""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from itertools import permutations

_MAX_ROUNDING = Decimal("0.05")  # of a value
_MAX_OPERANDS = 12  # among more, nearly any figure is the result of some sum

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_MONTHS = "January February March April May June July August September October November December"
_NUMERALS = {
    **{word: value for value, word in enumerate(_SMALL.split())},
    **{word: value * 10 for value, word in enumerate(_TENS.split(), 2)},
    **{word: value for value, word in enumerate(_ORDINALS.split(), 1)},
    **{word: value for value, word in enumerate("零一二三四五六七八九")},
    **{word: value for value, word in enumerate("〇壹贰叁肆伍陆柒捌玖")},
    "两": 2,
}
_SCALES = {
    "十": 10,
    "拾": 10,
    "dozen": 12,
    "百": 100,
    "佰": 100,
    "hundred": 100,
    "千": 1000,
    "仟": 1000,
    "thousand": 1000,
    "k": 1000,
    "万": 10**4,
    "million": 10**6,
    "mn": 10**6,
    "亿": 10**8,
    "billion": 10**9,
    "bn": 10**9,
    "trillion": 10**12,
}
# What each unit measures, its size, and its spellings.
_UNITS = [
    ("percent", "1", "%|per ?cent|percentage points?|个百分点"),
    ("dollars", "1", r"\$|(?:us )?dollars?|usd|美元|美金"),
    ("euros", "1", "€|euros?|eur|欧元"),
    ("sterling", "1", "£|gbp|英镑"),
    ("yen", "1", "yen|jpy|日元"),
    ("yuan", "1", "yuan|rmb|cny|元|人民币"),
    ("mass", "1000000", "tonnes?|tons?|吨"),
    ("mass", "1000", "kilograms?|kg|千克|公斤"),
    ("mass", "1", "grams?|g|克"),
    ("mass", "0.001", "milligrams?|mg|毫克"),
    ("length", "1609.344", "miles?|英里"),
    ("length", "1000", "kilomet(?:er|re)s?|km|千米|公里"),
    ("length", "1", "met(?:er|re)s?|米"),
    ("length", "0.01", "centimet(?:er|re)s?|cm|厘米"),
    ("length", "0.001", "millimet(?:er|re)s?|mm|毫米"),
    ("power", "1000", "megawatts?|mw|兆瓦"),
    ("power", "1", "kilowatts?|kw|千瓦"),
    ("months", "12", "years?|周?年|岁"),
    ("months", "1", "months?|个月"),
    ("time", "10080", "weeks?|周|个?星期"),
    ("time", "1440", "days?|天"),
    ("time", "60", "hours?|个?小时"),
    ("time", "1", "minutes?|分钟"),
    ("month", "1", "月"),
]
_UNIT = "|".join(spellings for _, _, spellings in _UNITS)
_DIGITS = r"\d{1,30}(?:,\d{3}(?!\d)){0,9}(?:\.\d{1,30})?"
_WORD = "|".join(sorted({*_NUMERALS, *_SCALES} - {"k"}, key=len, reverse=True))
_ENGLISH = "|".join(word for word in _WORD.split("|") if word.isascii())
_ENGLISH_SCALE = "|".join(word for word in _SCALES if word.isascii())
_HAN_SCALE = "(?:[十拾百佰仟万亿]|千(?![克米瓦]))"
_HAN_DIGIT = f"[{''.join(word for word in _NUMERALS if not word.isascii())}]"
_FIGURE = re.compile(
    r"(?P<sign>(?<![\w%)])[-−](?=[\d$€£])|负|零下|minus )?"
    r"(?P<before>百分之|[$€£] ?|(?:usd|rmb) ?)?"
    rf"(?P<number>(?:{_DIGITS} ?{_HAN_SCALE}+){{1,4}}"
    rf"|{_DIGITS}(?:[ -]?(?:{_ENGLISH_SCALE})(?![a-z])){{0,2}}"
    rf"|\b(?:{_ENGLISH})(?:(?:[ -]|(?<=hundred) and )(?:{_ENGLISH})){{0,12}}\b"
    rf"|(?:{_HAN_DIGIT}|[十拾])(?:{_HAN_DIGIT}|{_HAN_SCALE}){{0,20}}"
    rf"(?:点{_HAN_DIGIT}{{1,9}}{_HAN_SCALE}?)?)"
    rf"[多余]?[ -]?(?P<unit>(?:{_UNIT})(?![a-z]))?"
)
_TOKEN = re.compile(rf"{_DIGITS}|点{_HAN_DIGIT}+|{_WORD}|k")
_COUNTED = re.compile("[个名位家次条项件台座所种倍人日号层辆份间套类轮期届季]")
_MONTH = re.compile(
    rf"\b(?:{_MONTHS.replace(' May', '').replace(' ', '|')}|(?<=\w )May|May(?= \d)"
    r"|(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)(?=\.? \d))\b"
)
_ISO_DATE = re.compile(r"(?<!\d)(\d{4})[-/](\d\d?)[-/](\d\d?)(?!\d)")
_SHORT_SCALE = re.compile(r"([$€£][\d.,]{1,20})([mb])\b")
_ARTICLE = re.compile(r"\b(?:an?|per) (?=year|month|week|day|hour)")


@dataclass(frozen=True)
class CitedFigure:
    """A number in a text, with its unit."""

    value: Decimal
    step: Decimal = Decimal(1)  # what its last digit is worth, for rounding
    measure: str = ""  # what its unit measures, such as "mass"
    unit_size: Decimal = Decimal(1)
    is_vague: bool = False  # it may be no figure at all, as in "one of" or "十分"

    @property
    def is_year(self) -> bool:
        return not self.measure and self.step == 1 and 1000 <= self.value < 2100

    def restates(self, found: "CitedFigure") -> bool:
        """Return whether this is the figure `found`, perhaps rounded or in another unit."""
        values = [found.value]
        if self.measure and found.measure:
            if self.measure != found.measure:
                return False
            values = [found.value * found.unit_size / self.unit_size]
        elif found.measure == "month":
            return False
        elif self.measure == "percent":
            values.append(found.value * 100)
        return any(
            abs(self.value - value) <= min(self.step / 2, abs(value) * _MAX_ROUNDING)
            for value in values
        )

    def follows_from(self, found: list["CitedFigure"]) -> bool:
        """Return whether this could be the sum, difference, ratio or change of a few figures."""
        operands = {
            each.value
            for each in found
            if each.value and not each.is_year and each.measure != "month"
            if self.measure in ("", "percent") or each.measure in ("", self.measure)
        }
        return len(operands) <= _MAX_OPERANDS and any(
            self.restates(CitedFigure(result))
            for a, b in permutations(operands, 2)
            for result in (a + b, a - b, a / b, abs(a / b - 1), sum(operands, Decimal(0)))
        )


def find_figures(text: str) -> list[CitedFigure]:
    """Return a text's figures in order."""
    text = _ISO_DATE.sub(r"\1年\2月\3日", unicodedata.normalize("NFKC", text))
    text = _MONTH.sub(lambda found: f"{_month_number(found[0])}月", text).lower()
    text = _SHORT_SCALE.sub(r"\1\2n", _ARTICLE.sub("first ", text))
    return [_figure(found) for found in _FIGURE.finditer(text)]


def without_figures(text: str) -> str:
    """Return a text's other words, in lower case."""
    plain = _MONTH.sub(" ", unicodedata.normalize("NFKC", text)).lower()
    return _FIGURE.sub(lambda found: found[0] if _figure(found).is_vague else " ", plain)


def _month_number(name: str) -> int:
    return [month[:3] for month in _MONTHS.split()].index(name[:3]) + 1


def _figure(found: re.Match[str]) -> CitedFigure:
    number = found["number"]
    value, step = _evaluate(_TOKEN.findall(number))
    unit = (found["unit"] or found["before"] or "").strip().replace("百分之", "%")
    measure, size = next((each[:2] for each in _UNITS if re.fullmatch(each[2], unit)), ("", "1"))
    if unit == "年" and 1000 <= value < 2100:
        measure, size = "", "1"
    is_counted = number.isascii() or _COUNTED.match(found.string, found.end()) or len(number) > 1
    is_vague = number in _ORDINALS.split() or (
        not unit and not number[0].isdigit() and (value == 1 or not is_counted)
    )
    return CitedFigure(-value if found["sign"] else value, step, measure, Decimal(size), is_vague)


def _evaluate(tokens: list[str]) -> tuple[Decimal, Decimal]:
    """Return the value of a run of digits, numerals and scales, and its last digit's worth."""
    if len(tokens) > 2 and all(len(token) == 1 and token in _NUMERALS for token in tokens):
        return Decimal("".join(str(_NUMERALS[token]) for token in tokens)), Decimal(1)  # 二〇二一
    terms: list[Decimal] = []
    step = Decimal(1)
    for token in tokens:
        if scale := _SCALES.get(token):
            scaled = terms.pop() if terms else Decimal(1)
            while terms and terms[-1] < scale:
                scaled += terms.pop()
            terms.append(scaled * scale)
            step *= scale
            continue
        digits = "".join(str(_NUMERALS.get(each, each)) for each in token.replace("点", "."))
        terms.append(Decimal(_NUMERALS.get(token, digits.replace(",", ""))))
        step = Decimal(10) ** -len(digits.partition(".")[2])
    return sum(terms, Decimal(0)), step
