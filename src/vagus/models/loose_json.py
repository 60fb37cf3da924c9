"""JSON as models write it.

Slips with one possible meaning are forgiven: single quotes, bare keys, trailing commas, Python's
`True` and `None`, raw line breaks in strings. Nothing is ever closed or guessed, as a value that
was cut short must not be acted on.
"""

import json
import math
import re
from typing import Any

from vagus.protocol.arguments import MAX_NESTING

_TOKEN = re.compile(
    r"""\s*+(?:
        (?P<double>"(?:[^"\\]++|\\.)*+")
      | '(?P<single>(?:[^'\\]++|\\.)*+)'
      | (?P<key>[^\W\d][\w-]*+)(?=\s*+:)
      | (?P<word>[\w.+-]++)
      | (?P<comma>,(?=\s*+[}\]]))
      | (?P<mark>[{}\[\]:,])
    )""",
    re.VERBOSE | re.DOTALL,
)
_WORDS = {"True": "true", "False": "false", "None": "null"}
_REQUOTED = {"\\'": "'", '"': '\\"'}
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class MalformedJson(ValueError):
    """Not JSON. `end` is how far the text was read."""

    def __init__(self, problem: str, end: int) -> None:
        super().__init__(problem)
        self.end = end


def read_value(text: str, start: int = 0) -> tuple[Any, int]:
    """The value at `start`, and where it ends."""
    pieces = []
    depth = 0
    end = start
    while token := _TOKEN.match(text, end):
        end = token.end()
        pieces.append(_strict(token))
        depth += (token["mark"] in ("{", "[")) - (token["mark"] in ("}", "]"))
        if depth > MAX_NESTING:
            raise MalformedJson(f"nested more than {MAX_NESTING} levels deep", end)
        if depth <= 0:
            return _decode(" ".join(pieces), end), end
    raise MalformedJson("a string or bracket is not closed", end)


def read_whole(text: str) -> Any:
    """The one value that a text holds, in a code fence or not."""
    text = unfenced(text)
    value, end = read_value(text)
    if end < len(text):
        raise MalformedJson("there is more text after the value", end)
    return value


def unfenced(text: str) -> str:
    text = text.strip()
    return fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) else text


def well_formed(text: str) -> str:
    """With the halves of surrogate pairs joined, and a lone half replaced by U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _strict(token: re.Match[str]) -> str:
    kind = token.lastgroup or ""
    text = token[kind]
    match kind:
        case "single":
            return '"' + re.sub(r'\\.|"', lambda each: _REQUOTED.get(each[0], each[0]), text) + '"'
        case "key":
            return f'"{text}"'
        case "comma":
            return ""
        case _:
            return _WORDS.get(text, text)


def _decode(text: str, end: int) -> Any:
    try:
        value = json.loads(text, strict=False, parse_float=_finite, parse_constant=_finite)
    except ValueError as error:
        raise MalformedJson(getattr(error, "msg", "a number is out of range"), end) from None
    return json.loads(well_formed(json.dumps(value, ensure_ascii=False)))


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number
