"""What a research run has retrieved, as passages that a report can cite."""

import os
from collections.abc import Iterable, Sequence
from itertools import zip_longest

import msgspec
from msgspec import Struct

from vagus.agent.context import tokens
from vagus.agent.context.rendering import result_text
from vagus.agent.run_context import RunContext
from vagus.agent.state import CallState

MAX_PASSAGE_TOKENS = 1500


class Passage(Struct, frozen=True):
    source: str  # a file with its page or heading, or a call with its arguments
    text: str


class _Hit(Struct):
    source: str
    text: str
    page: int | None = None
    heading: str = ""
    date: str = ""


class _Hits(Struct):
    results: list[_Hit]


def passages_of(call: CallState, run: RunContext) -> list[Passage]:
    """One for each hit of a document search, and one for any other tool's result."""
    if not call.sent or not call.result or call.result.is_error or call.sent.origin.get("program"):
        return []
    try:
        hits = msgspec.convert(call.result.structured, _Hits).results
    except msgspec.ValidationError:
        text = result_text(call.result, run.scratchpad, text_is_whole=call.sent.origin["bundled"])
        source = f"{call.tool} {msgspec.json.encode(call.sent.arguments).decode()}"
        return [Passage(source, tokens.head(text, MAX_PASSAGE_TOKENS))]
    folder = f"{run.config.folder}{os.sep}"
    return [
        Passage(_place(hit).removeprefix(folder), tokens.head(hit.text, MAX_PASSAGE_TOKENS))
        for hit in hits
    ]


def best(rankings: Iterable[Sequence[Passage]], room: int) -> list[Passage]:
    """Every search's first passage, then every second, as far as so many tokens hold them."""
    chosen = []
    in_turn = (passage for rank in zip_longest(*rankings) for passage in rank if passage)
    for passage in dict.fromkeys(in_turn):
        size = tokens.count(passage.source + passage.text) + 5
        if size <= room:
            chosen.append(passage)
            room -= size
    return chosen


def numbered(passages: Sequence[Passage]) -> str:
    return "\n\n".join(f"[{n}] {each.source}\n{each.text}" for n, each in enumerate(passages, 1))


def _place(hit: _Hit) -> str:
    parts = [hit.source, f"page {hit.page}" if hit.page else "", hit.heading, hit.date]
    return ", ".join(filter(None, parts))
