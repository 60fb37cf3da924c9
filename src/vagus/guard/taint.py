"""Tracks what a run has read and done, so that a value can be traced to its source."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from msgspec import Struct

from vagus.guard import effects
from vagus.guard.browsing import Browser, site_of
from vagus.guard.destinations import all_values, find_destinations, is_id_name
from vagus.guard.leaks import PrivateText, Vocabulary
from vagus.guard.matching import full_names
from vagus.guard.tracing import (
    contains,
    contains_whole,
    normalize,
    passage_around,
    text_of,
    without_incidental_numbers,
)
from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at
from vagus.sandbox.folders import in_a_scratchpad
from vagus.sources.playwright import browser_action
from vagus.sources.primitive import Primitive

_MAX_TRACED_ARGUMENTS = 50  # of one call; any more count as the model's own
_MAX_PIECE_CHARACTERS = 2000
_COMPOSED_SHARE = 2 / 3  # whoever wrote this much of a value's length may have made it
_ADDRESS_MARK = re.compile(r"[@./:]")
_PUBLIC_SERVICES = ("forecast", "prices")  # bundled tools that read what anyone can


class Touched(Struct, frozen=True):
    """What a call did with files. All paths are absolute."""

    changes: list[Json] = []  # each has a "path", an "action" and perhaps a "diff"
    read: list[str] = []  # the files whose content it returned
    outside: list[str] = []  # those of the files that it read which hold outside content


class _Passage(Struct, frozen=True):
    """The normalized text of one call's result or arguments."""

    # "data": the user's own. "listing": names that exist, which vouch for nothing.
    # "written": the model put it in a call's arguments, after it had read outside content.
    kind: Literal["data", "listing", "written"]
    text: str
    arguments: str = ""  # of the call, which its result may only repeat
    pieces: tuple[str, ...] = ()  # the arguments that the model made up after outside content
    values: tuple[str, ...] = ()  # all of the arguments that it wrote, made up or not
    ids: frozenset[str] = frozenset()  # the values of its id fields


class TaintTracker:
    """The user's messages and the tool results of one run, labelled by trust.

    The run's sub-agents, macros and programs all share one tracker.
    """

    def __init__(self) -> None:
        self.succeeded: set[str] = set()  # tools, by their full names
        self.exposed_by: str | None = None  # the first tool that brought in outside content
        self.created: set[str] = set()  # the files that the run made
        self.changed: dict[str, str] = {}  # the last action on each file, after outside content
        self.private: list[PrivateText] = []
        self.user_words = Vocabulary()
        self.public_words = Vocabulary()
        self.hits_opened = 0  # with private data in view, since the user was last asked about it
        self.approving: dict[str, Sequence[str]] = {}  # by call id, until that call is sent
        self.approved_at: dict[str, int] = {}  # by destination, the length of `private` then
        self.browsers: defaultdict[str, Browser] = defaultdict(Browser)  # by server
        self.undoing: dict[str, Json] = {}  # by call id, the arguments of an undo that Vagus made
        # Since when a program that does not report its changes may have saved outside content.
        self.unreported_since: float | None = None
        self._user_texts: list[str] = []
        self._passages: list[_Passage] = []
        self._outside: list[tuple[str, str]] = []  # each source, with its text as it came
        self._running: set[str] = set()  # bundled servers given a command after outside content
        self._previews: set[str] = set()  # the sites on which `publish` shows the user's own files
        self._hits: set[str] = set()
        self._opened: set[str] = set()
        self._approved: dict[tuple[str, str], int] = {}  # how much private text there then was

    # What happened

    def user_said(self, text: str) -> None:
        """Record text that the user wrote. Never pass a model's text."""
        self._user_texts.append(normalize(text))
        self.user_words.add(text)

    def user_showed(self, path: str, text: str, *, outside: bool, first: bool) -> None:
        """Record a pinned file. Only its first text vouches: the model may have written others."""
        self._user_texts.append(normalize(path))
        self._add_private(PrivateText(path, "", text))
        if outside or path in self.changed:
            self.read_outside(path, text)
        elif first:
            self._passages.append(_Passage("data", normalize(text_of(text))))

    def read_outside(self, source: str, content: Any) -> None:
        """Record that the run has read outside content from `source`."""
        self._outside.append((source, text_of(content)))
        self.exposed_by = self.exposed_by or source

    def read_private(self, source: str, content: Any) -> None:
        """Record private text that came by no server, and so vouches for nothing."""
        self._add_private(PrivateText(source, "", text_of(content)))

    def sending(self, primitive: Primitive, at: float) -> None:
        """Record that a call leaves at a time, in seconds since the epoch."""
        if primitive.bundled or primitive.is_program or primitive.is_own:
            saves = primitive.outside and not primitive.read_only
        else:
            saves = primitive.outside or bool(self.exposed_by and not primitive.read_only)
        if saves and self.unreported_since is None:
            self.unreported_since = at

    def observed(
        self,
        primitive: Primitive,
        arguments: Json,
        result: Any,
        ok: bool,
        touched: Touched = Touched(),  # noqa: B008 it is frozen
    ) -> None:
        """Record a call that reached its server, and its result."""
        result = result if isinstance(result, dict) else {"content": result}
        if ok and primitive.kind == "tool":
            self.succeeded |= full_names(primitive)
        reply = [result.get("structuredContent"), *_bodies(result)]
        if action := browser_action(primitive):
            text, given = "\n".join(map(str, _bodies(result))), self._url_was_given(arguments)
            self.browsers[primitive.server].observe(action, arguments, text, ok=ok, given=given)
        elif ok and primitive.bundled and primitive.name == "preview":
            self._previews.add(site_of(str(object_at(result, "structuredContent").get("url"))))
        pieces = self._record_arguments(arguments)
        if pieces is not None and primitive.bundled and not primitive.read_only:
            self._running.update([primitive.server] if effects.programs_in(arguments) else [])
        self._record_audience(primitive, arguments, result, reply, touched)
        own: Any = reply
        shared = self.exposed_by and any(map(in_a_scratchpad, touched.read))  # by whoever wrote it
        if touched.outside or shared or not self.changed.keys().isdisjoint(touched.read):
            own = None
            self.read_outside(primitive.id, reply)
        elif primitive.outside:
            own = _without_fields(effects.structured_data(result), primitive.outside_fields)
            self.read_outside(primitive.id, reply)
        if own is not None and primitive.trusted and ok:
            self._record_data(primitive, arguments, own, pieces)
        self._record_changes(touched.changes)

    def approve(self, tool: str, destinations: Iterable[str]) -> None:
        """Record that the user has let a tool act on these destinations."""
        for destination in destinations:
            self._approved[tool, destination] = self._private_count(tool)
            self.approved_at[destination] = len(self.private)
            if tool.endswith("browser_navigate"):  # to go there is to let the browser work there
                self.approved_at[site_of(destination)] = len(self.private)
            if destination in self._hits:
                self.hits_opened = 0

    def _record_arguments(self, arguments: Json) -> tuple[str, ...] | None:
        """Return the values that the model made up, or None before any outside content."""
        if not self.exposed_by:
            return None
        values = tuple(normalize(it.value[:_MAX_PIECE_CHARACTERS]) for it in all_values(arguments))
        pieces = tuple(
            value
            for index, value in enumerate(values)
            if index >= _MAX_TRACED_ARGUMENTS or not self._was_given(value)
        )
        written = normalize(text_of(arguments))
        self._passages.append(_Passage("written", written, pieces=pieces, values=values))
        return pieces

    def _record_audience(
        self, primitive: Primitive, arguments: Json, result: Json, reply: Any, touched: Touched
    ) -> None:
        """Record a result as public, if it came from the web, or else as private."""
        urls = [each.value for each in find_destinations(arguments, None) if each.is_url]
        self._opened.update(map(normalize, urls))
        if self.private:
            self.hits_opened += sum(url in self._hits for url in urls)
        hits = effects.search_hits(primitive, result)
        self._hits.update(hits)
        service = primitive.bundled and primitive.name in _PUBLIC_SERVICES
        # A bundled search with no links is one of the user's documents, unless it found nothing.
        engine = effects.searches_the_web(primitive) and (hits or not _has_passages(result))
        if primitive.outside and (urls or service or engine):
            self.public_words.add(text_of(reply))
        elif not touched.changes or effects.programs_in(arguments):
            browser = self.browsers[primitive.server] if browser_action(primitive) else None
            site = site_of(browser.url) if browser else ""
            self._add_private(PrivateText(primitive.id, primitive.server, text_of(reply), site))

    def _record_data(
        self, primitive: Primitive, arguments: Json, own: Any, pieces: tuple[str, ...] | None
    ) -> None:
        programs = effects.programs_in(arguments) if pieces is not None else []
        if not all(map(effects.only_copies, programs)):
            return
        if not programs and primitive.server in self._running:
            return  # it may be a job's output
        asked = normalize(text_of(arguments))
        if programs or primitive.bundled or primitive.outside_fields:
            pieces = ()  # these return what is stored, whatever they are asked
        elif pieces and ("@" in asked or "://" in text_of(arguments)):
            return  # it was given an address and something else, and may have joined them
        fields = all_values({"": own})
        ids = frozenset(normalize(each.value) for each in fields if is_id_name(each.argument))
        kind: Literal["listing", "data"] = "listing" if effects.lists(primitive) else "data"
        self._passages.append(_Passage(kind, normalize(text_of(own)), asked, pieces or (), ids=ids))

    def _record_changes(self, changes: Sequence[Json]) -> None:
        self.created.update(each["path"] for each in changes if each["action"] == "create")
        if self.exposed_by and changes:
            actions = {each["path"]: each["action"] for each in changes}
            self.changed |= actions
            self._passages.append(_Passage("written", normalize("\n".join(actions))))

    def _add_private(self, private: PrivateText) -> None:
        if all(private.text != each.text for each in self.private):
            self.private.append(private)

    # Where a value came from

    def user_named(self, spellings: Sequence[str]) -> bool:
        """Return whether a value stands whole in the user's words."""
        return any(
            contains_whole(without_incidental_numbers(text) if value.isdecimal() else text, value)
            for value in map(normalize, spellings)
            for text in self._user_texts
        )

    def is_users_place(self, spellings: Sequence[str]) -> bool:
        """Return whether the user named a site or a page, or it is a preview of their files."""
        return not self._previews.isdisjoint(spellings) or self.user_named(spellings)

    def in_own_data(self, spellings: Sequence[str], *, or_listed: bool = False) -> bool:
        """Return whether a value stands whole in the user's own data.

        It does not count if the model wrote it first, whole or in pieces: a note that is read
        back, or a search that repeats its query, would otherwise launder any value.
        """
        values = [normalize(each) for each in spellings]
        parts: set[str] = set()  # of the value, which the model has written into any call so far
        made_up = False  # one of them is the model's own, and has the look of an address
        for passage in self._passages:
            if passage.kind == "written":
                parts.update(each for each in passage.values if each in values[0])
                made_up |= any(
                    len(each) > 1 and each in values[0] and _ADDRESS_MARK.search(each)
                    for each in passage.pieces
                )
                if any(contains(passage.text, each) for each in values):
                    return False
            elif (passage.kind == "data" or or_listed) and any(
                _gives(passage, each, parts, made_up) for each in values
            ):
                return True
        return False

    def is_search_hit(self, url: str) -> bool:
        return url in self._hits

    def has_opened(self, url: str) -> bool:
        return normalize(url) in self._opened

    def is_approved(self, tool: str, destination: str) -> bool:
        """Return whether the user approved a destination, with no private data read since."""
        return self._approved.get((tool, destination)) == self._private_count(tool)

    def outside_source(self, value: str) -> tuple[str, str] | None:
        """Return the first source whose outside content holds a value, and the words around it."""
        for source, text in self._outside:
            if contains(normalize(text), normalize(value)):
                return source, passage_around(text, value)
        return None

    def _url_was_given(self, arguments: Json) -> bool:
        url = str(arguments.get("url", ""))
        spellings = [url, url.removesuffix("/")]
        return bool(url) and (
            not self.exposed_by or self.user_named(spellings) or self.in_own_data(spellings)
        )

    def _was_given(self, value: str) -> bool:
        return self.user_named([value]) or self.in_own_data([value], or_listed=True)

    def _private_count(self, tool: str) -> int:
        return sum(each.source != tool for each in self.private)  # "Sent." is nothing new


def _gives(passage: _Passage, value: str, parts: set[str], made_up: bool) -> bool:
    """Return whether a result holds a value that the model cannot have put there."""
    if not contains_whole(passage.text, value) or contains_whole(passage.arguments, value):
        return False
    if value in passage.ids:
        return True
    enough = _size([value]) * _COMPOSED_SHARE
    return not made_up and max(_size(parts), _size(passage.pieces)) < enough


def _size(texts: Iterable[str]) -> int:
    """Return a length in bytes, since a Chinese character says as much as several letters."""
    return sum(len(text.encode(errors="replace")) for text in texts)


def _bodies(result: Json) -> list[Any]:
    """Return what a result says, without the keys and types of its text blocks."""
    blocks = result.get("content") or result.get("contents") or result.get("messages")
    return [
        block.get("text", block) if isinstance(block, dict) else block
        for block in (blocks if isinstance(blocks, list) else [blocks])
    ]


def _has_passages(result: Json) -> bool:
    data = effects.structured_data(result)
    lists = data.values() if isinstance(data, dict) else [data]
    return data is None or any(isinstance(each, list) and each for each in lists)


def _without_fields(data: Any, fields: Sequence[str]) -> Any:
    """Return the values of structured data that lie outside `fields`, each under its own key.

    Returns None if it has none of the fields, since the label then does not fit it.
    """
    kept, found = [], False
    pending = [("", data)] if fields else []
    while pending:
        name, value = pending.pop()
        if name in fields:
            found = True
        elif isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += [(name, item) for item in value]
        else:
            kept.append({name: value})
    return kept if found else None
