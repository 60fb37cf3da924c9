"""Gives a reason or an error a code and parameters, from which a client can word it.

`console/messages.json` has, for each code, the sentence as the core writes it and the console's
wordings. The core, the journal and the audit log keep plain sentences, so a run that an earlier
release stored gets its codes too.
"""

import re
from functools import cache

import msgspec
from msgspec import Struct

from vagus.events import ApprovalRequired, Event, Notice, RunFinished, ToolResult
from vagus.hub.undo import NOT_UNDONE
from vagus.server.api.console import CONSOLE

CATALOG = CONSOLE / "messages.json"
MAX_DEPTH = 12  # of messages within messages; what lies deeper stays text

_UNDO_REPORTS = ("Undone:", NOT_UNDONE, "There is nothing left", "There was nothing to undo")
# The wordings of a macro's origins, outermost first. They are too short to look for in other texts.
_ORIGINS = (
    *("origin_row", "origin_each_row", "origin_rank", "origin_either", "origin_arithmetic"),
    *("origin_after", "origin_sum", "origin_mean", "origin_most", "origin_least", "origin_words"),
)
_ARITHMETIC = re.compile(r"(?P<first>.+?)(?P<operator> [-+/] )(?P<rest>.+)")
_PARAMETER = re.compile(r"\{(\w+)\}")


class Coded(Struct, frozen=True):
    """A message as a code and parameters. A parameter may be a message itself."""

    code: str
    params: dict[str, "str | Coded"]


class _Match(Struct, frozen=True):
    rank: tuple[int, int]  # the least is best: where its own words begin, and minus their length
    code: str
    params: dict[str, str]
    rest: str  # the sentences that follow it


def coded(text: str | None, depth: int = 0) -> Coded | None:
    """Return a text's code and parameters, or None if it is not one of Vagus's own messages.

    Several sentences have the code "sentences" or "lines", with the parameters "first" and "rest".
    """
    if not text or depth > MAX_DEPTH:
        return None
    templates = _templates().items()
    matches = (_match(code, pieces, text) for code, pieces in templates if code not in _ORIGINS)
    best = min(filter(None, matches), key=lambda each: each.rank, default=None)
    if best is None:
        return None
    params = {
        name: (name.startswith("cause") and coded(value, depth + 1)) or value
        for name, value in best.params.items()
    }
    first = Coded(best.code, params)
    if not best.rest:
        return first
    rest = coded(best.rest[1:], depth + 1) or best.rest[1:]
    return Coded("lines" if best.rest[0] == "\n" else "sentences", {"first": first, "rest": rest})


def coded_origin(text: str, depth: int = 0) -> Coded | None:
    """Return the code of where a macro's value comes from, such as "paid / sum of paid"."""
    plain = coded(text, depth)
    if depth > MAX_DEPTH or (plain and not plain.params):  # a fixed phrase may have an "or" too
        return plain
    for code in _ORIGINS:
        if code == "origin_arithmetic":
            if terms := _ARITHMETIC.match(text):
                parts = terms.groupdict().items()
                return Coded(code, {name: coded_origin(it, depth + 1) or it for name, it in parts})
        elif (found := _match(code, _templates()[code], text)) and not found.rest:
            params = {
                name: (name.startswith("cause") and coded_origin(value, depth + 1)) or value
                for name, value in found.params.items()
            }
            return Coded(code, params)
    return plain


def with_code(event: Event) -> object:
    """Return an event for the API: with "coded" beside its reason, notice or refusal."""
    match event:
        case RunFinished(answer=text) if text.startswith(_UNDO_REPORTS):
            found = coded(text)
        case ApprovalRequired(reason=text) | RunFinished(reason=text) | Notice(message=text):
            found = coded(text)
        case ToolResult(content=[{"text": str(text)}]) if event.status not in ("ok", "error"):
            found = coded(text)
        case _:
            found = None
    return msgspec.to_builtins(event) | {"coded": found} if found else event


@cache
def _templates() -> dict[str, list[str]]:
    """Return each code's sentence, split into words, parameter, words, ..., words."""
    catalog = msgspec.json.decode(CATALOG.read_bytes(), type=dict[str, dict[str, str]])
    return {code: _PARAMETER.split(it["core"]) for code, it in catalog.items() if "core" in it}


def _match(code: str, pieces: list[str], text: str) -> _Match | None:
    """Match the start of a text, in linear time. Each parameter is as short as it can be."""
    words, names = pieces[::2], pieces[1::2]
    if not text.startswith(words[0]):
        return None
    params, position = {}, len(words[0])
    for number, (name, after) in enumerate(zip(names, words[1:], strict=True), 1):
        if not after:
            end = len(text)
        elif number < len(names):
            end = text.find(after, position)
        else:
            found = re.compile(rf"{re.escape(after)}(?!\S)").search(text, position)
            end = found.start() if found else -1
        if end < 0:
            return None
        params[name], position = text[position:end], end + len(after)
    rest = text[position:]
    if rest and not (rest[0] == "\n" or (rest[0] == " " and text[position - 1] in ".?:")):
        return None
    start = 0 if words[0] else len(params[names[0]])
    return _Match((start, -sum(map(len, words))), code, params, rest)
