"""Finds the places where a parameter's value stands, and decides which of them mean it."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from vagus.errors import ConfigError
from vagus.macros.library import MONTHS, month_in_digits
from vagus.runs.recording.figures import DATE, date_codes, occurrences
from vagus.runs.recording.steps import RecordedCall, RecordingChoices
from vagus.runs.recording.vocabulary import SETTING, is_neutral, words_of

_OTHER_BEFORE = re.compile(
    r"(?i)(\b(limit|offset|top|first|within|by|interval)|\bby [\w, ]+,|round\(.*,|前|[*/])\s*$"
)
_OTHER_AFTER = re.compile(
    r"(?i)\s*((working |business )?(days?|hours?|minutes?)\b|%|天|日内|小时|个工作日)"
)
_IN_CHINESE = {"month": "月", "week": "周", "year": "年", "day": "日", "quarter": "季"}
_MONTH_NUMBERS = {f"{number:{width}}" for number in range(1, 13) for width in ("", "02")}
_EXCERPT_CHARACTERS = 24
YEAR = re.compile(r"(19|20)\d\d")


class ParameterPlace(Struct):
    """One place in a call that has a parameter's value, or a value that follows from it."""

    parameter: str
    number: int  # from 1, for each parameter
    call: int
    argument: str
    text: str
    start: int
    end: int
    code: str
    # In doubt: a replay stops if the parameter has another value.
    verdict: Literal["replaced", "kept", "in doubt"]

    @property
    def excerpt(self) -> str:
        """The place in brackets, between the nearest words."""
        before, after = self.text[: self.start], self.text[self.end :]
        if len(before) > _EXCERPT_CHARACTERS:
            before = "…" + re.sub(r"^[!-~]* ", "", before[-_EXCERPT_CHARACTERS:])
        if len(after) > _EXCERPT_CHARACTERS:
            after = re.sub(r" [!-~]*$", "", after[:_EXCERPT_CHARACTERS]) + "…"
        return " ".join(f"{before}[{self.text[self.start : self.end]}]{after}".split())


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each text and number in a value, with the name of the field that holds it."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from leaves(key, each)
    elif isinstance(value, list):
        for each in value:
            yield from leaves(name, each)
    elif isinstance(value, str) or type(value) in (int, float):
        yield name, value


def find_places(
    calls: list[RecordedCall], task: str, choices: RecordingChoices
) -> list[ParameterPlace]:
    """Return every place of every parameter, each with the user's verdict or else the safe one."""
    found = []
    every = {name: list(_places_of(name, v, calls, task)) for name, v in choices.parameters.items()}
    claimed = {(p.call, p.text, p.start) for each in every.values() for p in each if p.code}
    for name, value in choices.parameters.items():
        places = [p for p in every[name] if p.code or (p.call, p.text, p.start) not in claimed]
        open_places = [place for place in places if place.verdict != "kept" or len(places) == 1]
        if len(open_places) == 1 and open_places[0].text[open_places[0].start :].startswith(value):
            open_places[0].verdict = "replaced"
        chosen = choices.places.get(name)
        if chosen is not None and not chosen <= set(range(1, len(places) + 1)):
            raise ConfigError(f"The places of {name} have the numbers 1 to {len(places)}.")
        for number, place in enumerate(places, 1):
            place.number = number
            if chosen is not None:
                if number in chosen and not place.code:
                    raise ConfigError(
                        f"{name} cannot give “{place.excerpt}”. Add a --param for it."
                    )
                place.verdict = "replaced" if number in chosen else "kept"
        found += places
    return found


def _places_of(
    name: str, value: str, calls: list[RecordedCall], task: str
) -> Iterator[ParameterPlace]:
    is_number = bool(re.fullmatch(r"-?[\d.]+", value))
    is_word = value.isascii() and value.isalpha() and (value.islower() or is_neutral(value))
    common = len(value) < 4 if is_number else is_word or len(value) == 1 or value == "May"
    own = words_of(name) | {_IN_CHINESE[word] for word in words_of(name) if word in _IN_CHINESE}
    told = [neighbours(task, start, start + len(value)) for start in occurrences(value, task)]
    cues = own | (told[0] if len(told) == 1 else frozenset())
    for index, call in enumerate(calls):
        for argument, leaf in leaves("", call.arguments):
            text, taken = str(leaf), set[int]()
            for start, end, code in _forms(name, value, text):
                if taken & set(range(start, end)):
                    continue
                taken |= set(range(start, end))
                whole = end - start == len(text)
                near = words_of(argument) if whole else neighbours(text, start, end)
                quoted = whole or text[start - 1 : start] + text[end : end + 1] in ("''", '""')
                other = _OTHER_BEFORE.search(text[:start][-40:]) or _OTHER_AFTER.match(text, end)
                verdict: Literal["replaced", "kept", "in doubt"] = "in doubt"
                if not code:
                    pass  # another date, which may be the other end of the same period
                elif code.endswith("- 1") and not YEAR.fullmatch(value):
                    if not near & own:  # the week before week 1 is not week 0
                        continue
                elif near & own or (near & cues and not other) or code.startswith("date_text"):
                    verdict = "replaced"
                elif (is_number and other) or (whole and common and SETTING.search(argument)):
                    verdict = "kept"
                elif not common or (quoted and not is_number and call.reads):
                    verdict = "replaced"
                yield ParameterPlace(name, 0, index, argument, text, start, end, code, verdict)


def _forms(name: str, value: str, text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the span and code of each spelling of a value in a text, the likeliest first."""
    yield from _date_forms(name, value, text)
    forms = {value: name}
    for cased, code in (
        (value, name),
        (value.lower(), f"{name}.lower()"),
        (value.upper(), f"{name}.upper()"),
    ):
        forms.setdefault(cased, code)
        for gap in ("_", "-", "+", "%20"):
            forms.setdefault(cased.replace(" ", gap), f'{code}.replace(" ", "{gap}")')
    if value.isascii() and value.isdigit():
        forms.setdefault(value.zfill(2), f"str({name}).zfill(2)")
        if YEAR.fullmatch(value) or words_of(name) & set(_IN_CHINESE):
            forms |= {str(int(value) - 1): f"int({name}) - 1"}
    for form, code in forms.items():
        starts = occurrences(form, text)
        if YEAR.fullmatch(form):
            starts += [each.start() for each in DATE.finditer(text) if each[0].startswith(form)]
        for start in starts:
            yield start, start + len(form), code


def _date_forms(name: str, value: str, text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the places of a parameter that is a date or a month. Other dates come with no code."""
    digits = month_in_digits(value)
    is_month = digits != value or "month" in name.lower() or "月" in name
    if not date_codes(digits[:4], name, digits) and not (is_month and digits in _MONTH_NUMBERS):
        return
    month = int(digits[5:7] or digits)
    for found in [*DATE.finditer(text), *re.finditer(r"(?<![\d.,])\d{4}(?![\d.])", text)]:
        codes = date_codes(found[0], name, digits, nearby=True)
        whole = month_in_digits(found[0])
        if ":" in found[0]:
            continue
        if found[0] == value:
            yield *found.span(), name
        elif codes:
            yield *found.span(), codes[0]
        elif len(digits) < 3 and re.fullmatch(rf"\d{{4}}-{month:02}", whole):
            rest = found[0].replace(whole[:4], " " * 4)  # the year is not this parameter's
            part = re.search(r"[A-Za-z]+|\d+", rest)
            assert part
            form = "{mm}" if "月" not in rest or part[0][0] == "0" else "{m}"
            form = form if part[0].isdigit() else "{Month}" if part[0] in MONTHS else "{Mon}"
            code = f'date_text({name}, "{form}")'
            yield found.start() + part.start(), found.start() + part.end(), code
        elif not found[0].isdigit() or len(found[0]) > 4:
            yield *found.span(), ""
    for found in (
        re.finditer(rf"(?i)month\W{{1,4}}({month})\b", text)
        if digits != value or len(digits) > 2
        else ()
    ):
        yield *found.span(1), f'date_text({name}, "{{m}}")'


def neighbours(text: str, start: int, end: int) -> frozenset[str]:
    """Return the word before a place, and the word or Chinese character after it."""
    before = re.search(
        r"([A-Za-z_]+|[\u3400-\u9fff]{1,2})(?: in)?[^\w\n.]*(?:\d+, ?)?$", text[:start][-40:]
    )
    after = re.match(r" ?([A-Za-z]+|[\u3400-\u9fff])", text[end:])
    words = words_of(before[1] if before else "") | ({after[1].lower()} if after else set())
    words |= {"week"} if "w" in words else set()
    return words - {"of", "the", "in", "for", "and", "to", "a", "is", "的"}
