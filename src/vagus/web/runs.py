"""`/v1/runs`."""

import time
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from vagus.agent.brief import Brief, setting_of
from vagus.agent.orders import Order, Prompt
from vagus.events import Answer, ApprovalAnswered, Attachment, Event, RunFinished, Usage
from vagus.guard.caller import Caller
from vagus.store.journal import RunRecord, RunStatus
from vagus.web.endpoints import (
    HEARTBEAT,
    Endpoints,
    EventStream,
    Name,
    PageSize,
    Position,
    Refusal,
    convert,
    server_event,
)
from vagus.web.forms import FormTaker
from vagus.web.visitor import Site, Status, Visitor

endpoints = Endpoints()

Targets = Annotated[tuple[Name, ...], Meta(max_length=100)]


class Turn(Struct, kw_only=True, forbid_unknown_fields=True):
    # Whether a person is there to review a plan and to fill in servers' forms.
    attended: bool = False


class Said(Turn, kw_only=True):
    task: str = ""
    prompt: Prompt | None = None  # in place of a task
    attachments: Annotated[tuple[Attachment, ...], Meta(max_length=20)] = ()
    pin: Targets = ()

    def __post_init__(self) -> None:
        if bool(self.task.strip()) == bool(self.prompt):
            raise ValueError('Give either "task" or "prompt"')


class NewRun(Said, kw_only=True):
    plan: bool = False
    profile: Name | None = None
    max_steps: Annotated[int, Meta(ge=1, le=10_000)] | None = None


class Message(Said, kw_only=True):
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
async def start_run(visitor: Visitor, body: NewRun) -> Started:
    """Start a run. A call that needs approval pauses it: see /v1/approvals."""
    brief = Brief(
        caller=visitor.as_agent,
        profile=body.profile,
        max_steps=body.max_steps,
        plan=body.plan,
    )
    order = Order(message=body.task, attachments=body.attachments, prompt=body.prompt, pin=body.pin)
    return await begin(visitor, await visitor.site.create(brief), order, body)


@endpoints.add("GET", "/v1/runs")
async def list_runs(
    visitor: Visitor,
    status: RunStatus | None = None,
    before: Name | None = None,
    limit: PageSize = 50,
) -> RunPage:
    """List runs, newest first. `before` is the id of the last run on the previous page."""
    site = visitor.site
    last = (await visitor.run(before)).id if before else None
    records = await site.journal.runs(caller=visitor.only, status=status, before=last, limit=limit)
    return RunPage([await _summary(site, record) for record in records])


@endpoints.add("GET", "/v1/runs/{run_id}")
async def read_run(visitor: Visitor, run_id: Name) -> Detail:
    """Read a run's status and answer."""
    record = await visitor.run(run_id)
    ending = await visitor.site.ending(record) or RunFinished(record.id, "paused")
    summary = asdict(await _summary(visitor.site, record))
    return Detail(**summary, answer=ending.answer, reason=ending.reason)


@endpoints.add("GET", "/v1/runs/{run_id}/events")
async def follow_run(visitor: Visitor, run_id: Name, after: Position = 0) -> EventStream:
    """Stream a run's events until it ends or pauses. `Last-Event-ID` or `after` skips some."""
    record = await visitor.run(run_id)
    if last := visitor.request.headers.get("last-event-id"):
        after = convert("Last-Event-ID", last, Position)

    async def chunks() -> AsyncIterator[bytes]:
        async for entries in visitor.site.follow(record.id, after):
            yield b"".join(server_event(each.event, each.seq) for each in entries) or HEARTBEAT

    return EventStream(chunks())


@endpoints.add("POST", "/v1/runs/{run_id}/messages")
async def send_message(visitor: Visitor, run_id: Name, body: Message) -> Started:
    """Go on with the conversation."""
    record = await _own_run(visitor, run_id)
    if setting_of(record).brief.call:
        raise Refusal(409, "This run is a single call, and takes no messages. Start a new run.")
    order = Order(
        message=body.task,
        attachments=body.attachments,
        prompt=body.prompt,
        pin=body.pin,
        unpin=body.unpin,
    )
    return await begin(visitor, record, order, body)


@endpoints.add("POST", "/v1/runs/{run_id}/resume")
async def resume_run(visitor: Visitor, run_id: Name, body: Turn) -> Started:
    """Take up a run that was interrupted or has failed."""
    return await begin(visitor, await _own_run(visitor, run_id), Order(), body)


@endpoints.add("POST", "/v1/runs/{run_id}/undo")
async def undo_run(visitor: Visitor, run_id: Name, body: Turn) -> Started:
    """Take back a run's calls. Its answer then says what was undone and what was not."""
    return await begin(visitor, await _own_run(visitor, run_id), Order(undo=True), body)


@endpoints.add("POST", "/v1/runs/{run_id}/cancel")
async def cancel_run(visitor: Visitor, run_id: Name) -> Detail:
    """Interrupt a run, and deny the calls that wait for approval. It can still be resumed."""
    site = visitor.site
    await site.runner.cancel((await visitor.run(run_id)).id)
    await site.journal.claim(run_id)  # which fails if a terminal is running it
    try:
        state, now = await site.state(run_id), time.time()
        denial = Answer(False, reason="The run was cancelled.", by=visitor.caller.name)
        events: list[Event] = [
            ApprovalAnswered(question.id, denial, step=question.step, at=now)
            for question in state.questions.values()
        ]
        if events:
            end = RunFinished(
                run_id, "paused", "", state.usage, "Interrupted.", "interrupt", at=now
            )
            await site.journal.append(run_id, [*events, end])
    finally:
        await site.journal.release(run_id)
    return await read_run(visitor, run_id)


async def begin(visitor: Visitor, record: RunRecord, order: Order, turn: Turn) -> Started:
    site = visitor.site
    taker = FormTaker(site.forms, record.id, record.caller) if turn.attended else None
    await site.runner.send(record.id, order, taker)
    return Started(record.id)


def check_groups(visitor: Visitor, record: RunRecord) -> None:
    """A run keeps the groups that it began with, so it must not outlive its caller's."""
    caller = visitor.caller
    if record.caller != caller.name or caller.name == Caller().name:
        return
    if set(setting_of(record).brief.caller.groups) != set(caller.groups):
        raise Refusal(409, "Your groups have changed since this run began. Start a new one.")


async def _own_run(visitor: Visitor, run_id: str) -> RunRecord:
    record = await visitor.run(run_id)
    if record.caller != visitor.caller.name:
        raise Refusal(403, f'This run acts as "{record.caller}", so only they can continue it.')
    check_groups(visitor, record)
    return record


async def _summary(site: Site, record: RunRecord) -> Summary:
    return Summary(
        run_id=record.id,
        status=await site.status(record),
        title=record.title,
        caller=record.caller,
        kind=record.kind,
        usage=record.usage,
        created=record.created,
        updated=record.updated,
        events=record.length,
    )
