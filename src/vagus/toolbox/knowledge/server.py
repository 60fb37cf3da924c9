"""The tools of `knowledge`."""

import asyncio
import datetime
import re
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, TypeVar

from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult
from pydantic import BaseModel, Field

from vagus.toolbox.framework import Server, reply
from vagus.toolbox.knowledge.indexing import Indexed, Report
from vagus.toolbox.knowledge.library import Library, Options
from vagus.toolbox.knowledge.search import Filter

Outcome = TypeVar("Outcome")
Query = Annotated[str, Field(min_length=1, max_length=2000)]
Day = Annotated[str, Field(max_length=20)]
Paths = Annotated[list[str], Field(min_length=1, max_length=10_000)]
Name = Annotated[str, Field(max_length=100)]

_PROGRESS_SECONDS = 1
_PROBLEMS_TOLD = 20
_DAY = re.compile(r"(\d{4})(?:[-/.年](\d\d?))?(?:[-/.月](\d\d?))?[年月日]?")


class Hit(BaseModel):
    source: str
    page: int | None
    heading: str
    date: str
    collection: str
    text: str
    score: float

    def cited(self) -> str:
        place = [self.source, self.page and f"page {self.page}", self.heading, self.date]
        return f"{', '.join(map(str, filter(None, place)))}\n{self.text}"


class Found(BaseModel):
    results: list[Hit]
    notices: list[str]


class Collections(BaseModel):
    documents: dict[str, int]  # how many each collection has


def build(options: Options) -> Server:
    server = Server("knowledge")
    roots = options.open_roots()
    opening = threading.Lock()
    open_library = cache(lambda: Library(options, roots))

    def library() -> Library:
        with opening:
            return open_library()

    def permitted(collection: str) -> str:
        """The collection to change. With none named, it is the first that may be used."""
        if collection and options.collections and collection not in options.collections:
            raise ToolError(f"The collections here are: {', '.join(options.collections)}.")
        return collection or next(iter(options.collections), "default")

    @server.reads(outside=True, slow=True)
    def search(
        query: Query,
        limit: Annotated[int, Field(ge=1, le=100)] = 5,
        also: Annotated[list[Query], Field(max_length=8)] = [],  # noqa: B006 (the SDK copies it)
        collection: Name = "",
        path: Annotated[str, Field(max_length=1000)] = "",
        since: Day = "",
        until: Day = "",
    ) -> Annotated[CallToolResult, Found]:
        """Search the user's indexed documents, for passages with their sources.

        Optional: also (other wordings), path (part of a file's path), since and until (dates).
        """
        collections = (permitted(collection),) if collection else options.collections
        wanted = Filter(collections, path, _day(since), _day(until))
        best, notices = library().search([query, *also], limit, wanted)
        hits = [
            Hit(
                source=passage.document.source,
                page=passage.chunk.page,
                heading=passage.chunk.heading,
                date=passage.document.date,
                collection=passage.document.collection,
                text=passage.chunk.text,
                score=round(score, 4),
            )
            for passage, score in best
        ]
        cited = [f"[{number}] {hit.cited()}" for number, hit in enumerate(hits, start=1)]
        text = "\n\n".join([*(cited or ["Nothing was found."]), *notices])
        return reply(text, Found(results=hits, notices=notices))

    @server.reads(outside=False)
    def collections() -> Annotated[CallToolResult, Collections]:
        """List the collections of indexed documents."""
        wanted = Filter(options.collections)
        documents = filter(wanted.admits, library().documents().values())
        counts = Counter(document.collection for document in documents)
        lines = [f"{name}: {count} indexed" for name, count in sorted(counts.items())]
        return reply("\n".join(lines) or "Nothing is indexed.", Collections(documents=counts))

    @server.acts(outside=False, destructive=False, idempotent=True)
    async def index(
        paths: Paths, context: Context[Any, Any], collection: Name = ""
    ) -> Annotated[CallToolResult, Indexed]:
        """Add files or folders to the search index, or bring it up to date with them."""
        targets, name = [roots.check(path) for path in paths], permitted(collection)
        done = await _with_progress(context, lambda report: library().index(targets, name, report))
        return reply(_summary(done), done)

    @server.acts(outside=False, destructive=True, idempotent=True)
    def forget(paths: Paths, collection: Name = "") -> Annotated[CallToolResult, Indexed]:
        """Take files or folders out of the search index. The files stay."""
        removed = library().forget([roots.check(path) for path in paths], permitted(collection))
        return reply(f"{removed} removed from the index.", Indexed(removed=removed))

    return server


async def _with_progress(context: Context[Any, Any], work: Callable[[Report], Outcome]) -> Outcome:
    """Runs `work` in a thread, which stops at its next report once the call is cancelled."""
    latest = (0.0, "Starting")
    ended = False

    def report(share: float, message: str) -> None:
        nonlocal latest
        if ended:
            raise ToolError("Indexing was cancelled.")
        latest = (share, message)

    working = asyncio.create_task(asyncio.to_thread(work, report))
    percent = 0.0
    try:
        while not working.done():
            percent = max(latest[0] * 100, percent + 0.001)  # MCP has progress always rise
            await context.report_progress(percent, 100, latest[1])
            await asyncio.wait([working], timeout=_PROGRESS_SECONDS)
        return working.result()
    finally:
        ended = True
        working.cancel()


def _summary(done: Indexed) -> str:
    lines = [
        f"{done.added} added, {done.updated} updated, {done.unchanged} unchanged, "
        f"{done.removed} removed, {len(done.unreadable)} unreadable."
    ]
    if done.skipped:
        lines.append(f"{done.skipped} skipped, as not documents.")
    lines += [f"Could not read {each.source}: {each.reason}" for each in done.unreadable]
    return "\n".join(filter(None, [*lines[:_PROBLEMS_TOLD], done.notice]))


def _day(text: str) -> str:
    """A year, month or day, written year first, as the start of an ISO date."""
    if not text:
        return ""
    if found := _DAY.fullmatch(text.strip()):
        year, month, day = (int(part or 1) for part in found.groups())
        given = len(list(filter(None, found.groups())))
        with suppress(ValueError):
            return "-".join(datetime.date(year, month, day).isoformat().split("-")[:given])
    raise ToolError(f'"{text}" is not a date. Give the year first: 2026, 2026-03 or 2026-03-01.')
