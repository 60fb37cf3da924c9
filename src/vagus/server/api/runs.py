"""`/v1/runs`: start, follow, continue, undo and cancel runs."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from vagus.agent.spec import RunSpec, stored_spec
from vagus.config.settings import Config
from vagus.errors import ConfigError
from vagus.events import AttachedText, Attachment, ProposedCall, RunFinished, Usage
from vagus.guard.limits import LimitExceeded
from vagus.protocol.result import Json
from vagus.runs.attachments import message_with
from vagus.runs.erasure import delete_run
from vagus.runs.inbox import require_same_groups
from vagus.runs.service import LiveStatus, RunService
from vagus.runs.standing import RunStanding, Undone
from vagus.runs.turns import Prompt, TurnRequest
from vagus.runs.uploads import Uploads
from vagus.server.api.codes import Coded, coded, with_code
from vagus.server.api.endpoints import (
    HEARTBEAT,
    Endpoints,
    EventStream,
    Name,
    PageSize,
    Position,
    convert,
    server_event,
)
from vagus.server.api.request import ApiRequest
from vagus.server.http import HttpError
from vagus.store.journal import RunRecord, RunStatus

endpoints = Endpoints()

Targets = Annotated[tuple[Name, ...], Meta(max_length=100)]


class Turn(Struct, kw_only=True, forbid_unknown_fields=True):
    # Whether a person is there to review a plan and to fill in servers' forms.
    attended: bool = False


class TurnInput(Turn, kw_only=True):
    task: str = ""
    prompt: Prompt | None = None  # in place of a task
    attachments: Annotated[tuple[Attachment, ...], Meta(max_length=20)] = ()
    uploads: Annotated[tuple[Name, ...], Meta(max_length=20)] = ()  # ids from /v1/uploads
    pin: Targets = ()
    model: Name | None = None  # to use from now on: one that the config names, unless you own it

    def __post_init__(self) -> None:
        if bool(self.task.strip()) == bool(self.prompt):
            raise ValueError('Give either "task" or "prompt"')


class NewRun(TurnInput, kw_only=True):
    plan: bool = False
    profile: Name | None = None
    max_steps: Annotated[int, Meta(ge=1, le=10_000)] | None = None


class Message(TurnInput, kw_only=True):
    unpin: Targets = ()
    # If the run is running, the model reads the message in its next request.
    steer: bool = False
    # What MCP Apps want the model to know of their state, by their tools' names.
    apps: Annotated[dict[Name, Annotated[str, Meta(max_length=20_000)]], Meta(max_length=10)] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.steer and (self.prompt or self.pin or self.unpin or self.model):
            raise ValueError('"steer" goes only with "task", "attachments" and "uploads"')


class Started(Struct):
    run_id: str


class Summary(Struct, kw_only=True):
    run_id: str
    status: LiveStatus
    title: str
    caller: str
    display: str = ""  # the caller's name, where `caller` is an opaque id
    kind: str
    usage: Usage
    created: datetime
    updated: datetime
    events: int
    standing: LiveStatus = "done"  # as `status`, but an interrupted run is "stopped"
    undone: Undone = ""


class Detail(Summary, kw_only=True):
    answer: str
    reason: str  # why it failed or paused
    coded: Coded | None = None  # the reason
    model: str = ""  # that it began with
    profile: str | None = None


class RunPage(Struct):
    runs: list[Summary]


@endpoints.add("POST", "/v1/runs")
async def start_run(request: ApiRequest, body: NewRun) -> Started:
    """Start a run. A call that needs approval pauses it: see /v1/approvals."""
    spec = RunSpec(
        caller=request.as_agent,
        profile=body.profile,
        max_steps=body.max_steps,
        plan=body.plan,
    )
    turn = await _turn_request(request, body)
    run_id = await request.host.runs.start(spec)
    try:
        return await begin(request, run_id, turn, body)
    except (ConfigError, LimitExceeded):  # such as a refused pin: no turn has begun
        await delete_run(request.host.runs, run_id)
        raise


@endpoints.add("GET", "/v1/runs")
async def list_runs(
    request: ApiRequest,
    status: RunStatus | None = None,
    standing: LiveStatus | None = None,
    before: Name | None = None,
    limit: PageSize = 50,
) -> RunPage:
    """List runs, newest first. `before` is the id of the last run on the previous page."""
    last = (await request.find_run(before)).id if before else None
    caller = request.visible_caller
    if standing := standing or (None if status == "paused" else status):
        found = await request.api.standings.page(standing, caller=caller, before=last, limit=limit)
        return RunPage([await _summary(request.host.runs, each) for each in found])
    journal = request.host.store.journal
    records = await journal.runs(caller=caller, status=status, before=last, limit=limit)
    return RunPage(await summaries(request, records))


@endpoints.add("GET", "/v1/runs/{run_id}")
async def read_run(request: ApiRequest, run_id: Name) -> Detail:
    """Read a run's status and answer."""
    record = await request.find_run(run_id)
    ending = await request.host.runs.ending(record) or RunFinished(record.id, "paused")
    fields = asdict(*await summaries(request, [record]))
    fields |= _model_and_profile(request.host.config, record)
    return Detail(**fields, answer=ending.answer, reason=ending.reason, coded=coded(ending.reason))


@endpoints.add("DELETE", "/v1/runs/{run_id}")
async def remove_run(request: ApiRequest, run_id: Name) -> Json:
    """Stop a run, and delete its messages and files. Its audit records stay."""
    await delete_run(request.host.runs, (await request.find_run(run_id)).id)
    await request.host.store.database.scrub()
    return {}


@endpoints.add("GET", "/v1/runs/{run_id}/events")
async def follow_run(request: ApiRequest, run_id: Name, after: Position = 0) -> EventStream:
    """Stream a run's events until it ends or pauses. `Last-Event-ID` or `after` skips some."""
    record = await request.find_run(run_id)
    if last := request.http.headers.get("last-event-id"):
        after = convert("Last-Event-ID", last, Position)

    async def chunks() -> AsyncIterator[bytes]:
        async for entries in request.follow(record.id, after):
            yield b"".join(server_event(with_code(it.event), it.seq) for it in entries) or HEARTBEAT

    return EventStream(chunks())


@endpoints.add("POST", "/v1/runs/{run_id}/messages")
async def send_message(request: ApiRequest, run_id: Name, body: Message) -> Started:
    """Go on with the conversation or, with `steer`, add to the turn that is under way."""
    record = await own_run(request, run_id)
    if stored_spec(record).spec.call:
        raise HttpError(409, "This run is a single call, and takes no messages. Start a new run.")
    turn = replace(await _turn_request(request, body), unpin=body.unpin, steer=body.steer)
    states = [AttachedText(f"{tool} (app)", text) for tool, text in body.apps.items()]
    turn = replace(turn, documents=(*turn.documents, *states))
    return await begin(request, record.id, turn, body)


@endpoints.add("POST", "/v1/runs/{run_id}/resume")
async def resume_run(request: ApiRequest, run_id: Name, body: Turn) -> Started:
    """Take up a run that was interrupted or has failed."""
    return await begin(request, (await own_run(request, run_id)).id, TurnRequest(), body)


@endpoints.add("POST", "/v1/runs/{run_id}/undo")
async def undo_run(request: ApiRequest, run_id: Name, body: Turn) -> Started:
    """Take back a run's calls. Its answer then says what was undone and what was not."""
    await request.host.runs.undo((await own_run(request, run_id)).id, attended=body.attended)
    return Started(run_id)


@endpoints.add("POST", "/v1/runs/{run_id}/cancel")
async def cancel_run(request: ApiRequest, run_id: Name) -> Detail:
    """Interrupt a run, and deny the calls that wait for approval. It can still be resumed."""
    await request.host.runs.cancel((await request.find_run(run_id)).id, by=request.caller.name)
    return await read_run(request, run_id)


async def begin(request: ApiRequest, run_id: str, turn: TurnRequest, body: Turn) -> Started:
    """Begin a turn in the background."""
    await request.host.runs.send(run_id, replace(turn, attended=body.attended))
    return Started(run_id)


async def begin_call(
    request: ApiRequest, tool: str, arguments: Json, message: str, body: Turn
) -> Started:
    """Begin a run that is one call, made by the caller and not by a model."""
    spec = RunSpec(caller=request.caller, kind="call", call=ProposedCall("call", tool, arguments))
    run_id = await request.host.runs.start(spec)
    return await begin(request, run_id, TurnRequest(message=message), body)


def configured_models(config: Config) -> list[str]:
    """Return the names of the models that any caller may choose."""
    of_profiles = (each.model.name for each in config.profiles.values() if each.model)
    return list(dict.fromkeys([config.model.name, *of_profiles]))


def _model_and_profile(config: Config, record: RunRecord) -> dict[str, str | None]:
    spec = record.spec.get("brief", {})
    profile = config.profiles.get(spec.get("profile"))
    usual = profile.model if profile and profile.model else config.model
    return {"model": spec.get("model") or usual.name, "profile": spec.get("profile")}


async def _turn_request(request: ApiRequest, body: TurnInput) -> TurnRequest:
    """Return the turn that a body asks for, with the caller's uploads attached."""
    models = configured_models(request.host.config)
    if body.model and body.model not in models and not request.caller.is_local:
        raise HttpError(403, f"The models that you can choose are: {', '.join(models)}.")
    uploads = Uploads(request.caller.name)
    uploaded = await asyncio.to_thread(list, map(uploads.attachment, dict.fromkeys(body.uploads)))
    sent = [Attachment(each.media_type, each.data) for each in body.attachments]
    turn = message_with(body.task, [*sent, *uploaded])
    return replace(turn, prompt=body.prompt, pin=body.pin, model=body.model)


async def own_run(request: ApiRequest, run_id: str) -> RunRecord:
    """Return a run that the caller may continue: their own, begun with the same groups."""
    record = await request.find_run(run_id)
    if record.caller != request.caller.name:
        raise HttpError(403, f'This run acts as "{record.caller}", so only they can continue it.')
    require_same_groups(request.caller, record)
    return record


async def summaries(request: ApiRequest, records: Sequence[RunRecord]) -> list[Summary]:
    standings = await request.api.standings.of(records)
    return [await _summary(request.host.runs, each) for each in standings]


async def _summary(runs: RunService, run: RunStanding) -> Summary:
    record = run.record
    return Summary(
        run_id=record.id,
        status=run.status if run.undone else await runs.status(record),
        title=record.title,
        caller=record.caller,
        display=record.display,
        kind=record.kind,
        usage=run.usage,
        created=record.created,
        updated=record.updated,
        events=record.length,
        standing=run.status,
        undone=run.undone,
    )
