"""What a chat needs beyond sending messages: its list, title, rewind, context and memory."""

import asyncio
from typing import Annotated

from msgspec import Meta, Struct

from vagus.agent import memory
from vagus.protocol.result import Json
from vagus.runs.turns import TurnRequest
from vagus.server.api.codes import Coded, coded
from vagus.server.api.endpoints import Endpoints, Name, PageSize
from vagus.server.api.request import ApiRequest
from vagus.server.api.runs import RunPage, Started, Turn, begin, own_run, summaries
from vagus.server.http import HttpError
from vagus.store.journal import TITLE_CHARACTERS

endpoints = Endpoints()

TurnNumber = Annotated[int, Meta(ge=1, le=1_000_000)]


class NewTitle(Struct, forbid_unknown_fields=True):
    title: Annotated[str, Meta(pattern=r"\S", max_length=TITLE_CHARACTERS)]


class Rewind(Turn, kw_only=True):
    turn: TurnNumber  # counted from 1, among the turns that are still in the conversation


class UndoPlan(Struct):
    turns: int  # how many would leave the conversation
    undone: list[str]  # each call that would be taken back, with its files on further lines
    remaining: list[str]  # each that cannot be, with the reason
    coded: list[Coded | None]  # each of those that remain


class ContextSizes(Struct):
    parts: dict[str, int]  # estimated tokens of the next request
    limit: int


class Compaction(Struct, forbid_unknown_fields=True):
    focus: Annotated[str, Meta(max_length=2000)] = ""  # what the summary must keep


class Notes(Struct):
    user: str  # for every project
    project: str


class NewNotes(Struct, forbid_unknown_fields=True):
    text: Annotated[str, Meta(max_length=memory.MAX_CHARACTERS)]
    previous: str  # the text that was edited, so that a note added since is not lost


@endpoints.add("GET", "/v1/chats")
async def list_chats(
    request: ApiRequest,
    search: Annotated[str, Meta(max_length=200)] = "",
    before: Name | None = None,
    limit: PageSize = 50,
) -> RunPage:
    """List your conversations by last activity. `search` looks in titles, messages and replies."""
    last = (await request.find_run(before)).id if before else None
    records = await request.host.store.journal.conversations(
        request.caller.name, search=search.strip(), before=last, limit=limit
    )
    return RunPage(await summaries(request, records))


@endpoints.add("PUT", "/v1/runs/{run_id}/title")
async def rename_run(request: ApiRequest, run_id: Name, body: NewTitle) -> Json:
    """Give one of your runs another title."""
    record = await request.find_run(run_id)
    if record.caller != request.caller.name:
        raise HttpError(403, f'Only "{record.caller}" can rename this run.')
    await request.host.store.journal.rename(record.id, " ".join(body.title.split()))
    return {}


@endpoints.add("GET", "/v1/runs/{run_id}/undo")
async def preview_undo(
    request: ApiRequest, run_id: Name, turn: TurnNumber | None = None
) -> UndoPlan:
    """Say what an undo, or a rewind to before `turn`, would take back. Nothing is changed."""
    preview = await request.host.runs.preview_undo((await own_run(request, run_id)).id, turn)
    report, mask = preview.report, request.host.config.secrets.mask
    remaining = mask(report.failed + report.impossible)
    return UndoPlan(preview.turns, mask(report.undone), remaining, [*map(coded, remaining)])


@endpoints.add("POST", "/v1/runs/{run_id}/rewind")
async def rewind_run(request: ApiRequest, run_id: Name, body: Rewind) -> Started:
    """Take the conversation, and what its calls did, back to before a turn."""
    record = await own_run(request, run_id)
    return await begin(request, record.id, TurnRequest(rewind=body.turn), body)


@endpoints.add("GET", "/v1/runs/{run_id}/context")
async def measure_context(request: ApiRequest, run_id: Name) -> ContextSizes:
    """Estimate the tokens of the next request to the model, between turns."""
    async with request.host.runs.between_turns((await own_run(request, run_id)).id) as run:
        parts = await run.context_sizes()
    limit = parts.pop("limit")
    return ContextSizes(parts, limit)


@endpoints.add("POST", "/v1/runs/{run_id}/compact")
async def compact_run(request: ApiRequest, run_id: Name, body: Compaction) -> Json:
    """Replace the conversation by a summary, in what the model reads."""
    async with request.host.runs.between_turns((await own_run(request, run_id)).id) as run:
        return {"compacted": await run.compact(body.focus)}


@endpoints.add("GET", "/v1/memory")
async def read_memory(request: ApiRequest) -> Notes:
    """Read the notes that the model keeps about you and this project."""
    config, caller = request.host.config, request.caller
    user = await asyncio.to_thread(memory.read_notes, memory.memory_path(config, caller, "user"))
    path = memory.memory_path(config, caller, "project")
    return Notes(user, await asyncio.to_thread(memory.read_notes, path))


@endpoints.add("PUT", "/v1/memory/{scope}")
async def write_memory(request: ApiRequest, scope: memory.Scope, body: NewNotes) -> Json:
    """Replace one of your two sets of notes."""
    path = memory.memory_path(request.host.config, request.caller, scope)
    if not await asyncio.to_thread(memory.replace_notes, path, body.previous, body.text):
        raise HttpError(409, "These notes have changed since you opened them. Open them again.")
    return {}
