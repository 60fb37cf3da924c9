"""`/v1/runs`."""

import time
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from vagus.agent.spec import RunSpec, stored_spec
from vagus.events import Answer, ApprovalAnswered, Attachment, Event, RunFinished, Usage
from vagus.guard.caller import Caller
from vagus.runs.inbox import FormTaker
from vagus.runs.turns import Prompt, TurnRequest
from vagus.server.api.endpoints import (
    HEARTBEAT,
    ApiError,
    Endpoints,
    EventStream,
    Name,
    PageSize,
    Position,
    convert,
    server_event,
)
from vagus.server.api.request import ApiRequest, ApiState, Status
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
    pin: Targets = ()

    def __post_init__(self) -> None:
        if bool(self.task.strip()) == bool(self.prompt):
            raise ValueError('Give either "task" or "prompt"')


class NewRun(TurnInput, kw_only=True):
    plan: bool = False
    profile: Name | None = None
    max_steps: Annotated[int, Meta(ge=1, le=10_000)] | None = None


class Message(TurnInput, kw_only=True):
    unpin: Targets = ()


class Started(Struct):
    run_id: str


class Summary(Struct):
    run_id: str
    status: Status
    title: str
    caller: str
    kind: str
    usage: Usage
    created: datetime
    updated: datetime
    events: int


class Detail(Summary):
    answer: str
    reason: str  # why it failed or paused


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
    order = TurnRequest(
        message=body.task, attachments=body.attachments, prompt=body.prompt, pin=body.pin
    )
    return await begin(request, await request.api.create(spec), order, body)


@endpoints.add("GET", "/v1/runs")
async def list_runs(
    request: ApiRequest,
    status: RunStatus | None = None,
    before: Name | None = None,
    limit: PageSize = 50,
) -> RunPage:
    """List runs, newest first. `before` is the id of the last run on the previous page."""
    api = request.api
    last = (await request.run(before)).id if before else None
    records = await api.journal.runs(caller=request.only, status=status, before=last, limit=limit)
    return RunPage([await _summary(api, record) for record in records])


@endpoints.add("GET", "/v1/runs/{run_id}")
async def read_run(request: ApiRequest, run_id: Name) -> Detail:
    """Read a run's status and answer."""
    record = await request.run(run_id)
    ending = await request.api.ending(record) or RunFinished(record.id, "paused")
    summary = asdict(await _summary(request.api, record))
    return Detail(**summary, answer=ending.answer, reason=ending.reason)


@endpoints.add("GET", "/v1/runs/{run_id}/events")
async def follow_run(request: ApiRequest, run_id: Name, after: Position = 0) -> EventStream:
    """Stream a run's events until it ends or pauses. `Last-Event-ID` or `after` skips some."""
    record = await request.run(run_id)
    if last := request.http.headers.get("last-event-id"):
        after = convert("Last-Event-ID", last, Position)

    async def chunks() -> AsyncIterator[bytes]:
        async for entries in request.api.follow(record.id, after):
            yield b"".join(server_event(each.event, each.seq) for each in entries) or HEARTBEAT

    return EventStream(chunks())


@endpoints.add("POST", "/v1/runs/{run_id}/messages")
async def send_message(request: ApiRequest, run_id: Name, body: Message) -> Started:
    """Go on with the conversation."""
    record = await _own_run(request, run_id)
    if stored_spec(record).spec.call:
        raise ApiError(409, "This run is a single call, and takes no messages. Start a new run.")
    order = TurnRequest(
        message=body.task,
        attachments=body.attachments,
        prompt=body.prompt,
        pin=body.pin,
        unpin=body.unpin,
    )
    return await begin(request, record, order, body)


@endpoints.add("POST", "/v1/runs/{run_id}/resume")
async def resume_run(request: ApiRequest, run_id: Name, body: Turn) -> Started:
    """Take up a run that was interrupted or has failed."""
    return await begin(request, await _own_run(request, run_id), TurnRequest(), body)


@endpoints.add("POST", "/v1/runs/{run_id}/undo")
async def undo_run(request: ApiRequest, run_id: Name, body: Turn) -> Started:
    """Take back a run's calls. Its answer then says what was undone and what was not."""
    return await begin(request, await _own_run(request, run_id), TurnRequest(undo=True), body)


@endpoints.add("POST", "/v1/runs/{run_id}/cancel")
async def cancel_run(request: ApiRequest, run_id: Name) -> Detail:
    """Interrupt a run, and deny the calls that wait for approval. It can still be resumed."""
    api = request.api
    await api.runner.cancel((await request.run(run_id)).id)
    await api.journal.claim(run_id)  # which fails if a terminal is running it
    try:
        state, now = await api.state(run_id), time.time()
        denial = Answer(False, reason="The run was cancelled.", by=request.caller.name)
        events: list[Event] = [
            ApprovalAnswered(question.id, denial, step=question.step, at=now)
            for question in state.questions.values()
        ]
        if events:
            end = RunFinished(
                run_id, "paused", "", state.usage, "Interrupted.", "interrupt", at=now
            )
            await api.journal.append(run_id, [*events, end])
    finally:
        await api.journal.release(run_id)
    return await read_run(request, run_id)


async def begin(request: ApiRequest, record: RunRecord, order: TurnRequest, turn: Turn) -> Started:
    api = request.api
    taker = FormTaker(api.forms, record.id, record.caller) if turn.attended else None
    await api.runner.send(record.id, order, taker)
    return Started(record.id)


def check_groups(request: ApiRequest, record: RunRecord) -> None:
    """A run keeps the groups that it began with, so it must not outlive its caller's."""
    caller = request.caller
    if record.caller != caller.name or caller.name == Caller().name:
        return
    if set(stored_spec(record).spec.caller.groups) != set(caller.groups):
        raise ApiError(409, "Your groups have changed since this run began. Start a new one.")


async def _own_run(request: ApiRequest, run_id: str) -> RunRecord:
    record = await request.run(run_id)
    if record.caller != request.caller.name:
        raise ApiError(403, f'This run acts as "{record.caller}", so only they can continue it.')
    check_groups(request, record)
    return record


async def _summary(api: ApiState, record: RunRecord) -> Summary:
    return Summary(
        run_id=record.id,
        status=await api.status(record),
        title=record.title,
        caller=record.caller,
        kind=record.kind,
        usage=record.usage,
        created=record.created,
        updated=record.updated,
        events=record.length,
    )
