"""`/v1/approvals` and `/v1/forms`: all that waits for a person."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from vagus.events import Answer, ApprovalRequired
from vagus.guard.caller import Caller
from vagus.hub.approvals import PendingApproval
from vagus.protocol.result import Json
from vagus.runs.diffs import diff_of
from vagus.runs.inbox import Form
from vagus.runs.turns import TurnRequest, approval_key
from vagus.server.api.endpoints import ApiError, Endpoints, Name
from vagus.server.api.request import ApiRequest
from vagus.server.api.runs import Turn, begin, check_groups
from vagus.store.journal import RunRecord

endpoints = Endpoints()

INBOX_RUNS = 200  # the newest that are paused, and as many that are running


class Approval(Struct, kw_only=True):
    id: str
    caller: str
    tool: str
    arguments: Json
    reason: str
    diff: list[str]
    firm: bool  # it cannot be approved for good
    may_approve: bool
    run_id: str | None = None  # None: the gateway holds the call
    title: str = ""
    expires: datetime | None = None


class Inbox(Struct):
    approvals: list[Approval]
    forms: list[Form]


class Verdict(Turn, kw_only=True):
    approved: bool
    remember: Literal["once", "always", "read_only"] = "once"
    arguments: Json | None = None
    reason: Annotated[str, Meta(max_length=10_000)] = ""


class Filled(Struct, forbid_unknown_fields=True, omit_defaults=True):
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, str | bool | int | float | list[str]] | None = None


@endpoints.add("GET", "/v1/approvals")
async def list_approvals(request: ApiRequest, run: Name | None = None) -> Inbox:
    """List the calls that wait for approval and the forms that wait for you, of one run or all."""
    api, only = request.api, request.only
    if run:
        records, pending = [await request.run(run)], []
    else:
        records = await api.journal.runs(caller=only, status="running", limit=INBOX_RUNS)
        records += await api.journal.runs(caller=only, status="paused", limit=INBOX_RUNS)
        pending = [call for call in api.pending.waiting() if only in (None, call.caller.name)]
    approvals = [_of_gateway(request, call) for call in pending]
    for record in records:
        approvals += [await _of_run(request, record, each) for each in await api.questions(record)]
    forms = api.forms.waiting_for(request.caller.name)
    return Inbox(approvals, [form for form in forms if run in (None, form.run_id)])


@endpoints.add("POST", "/v1/approvals/{id}")
async def answer_approval(request: ApiRequest, id: Name, body: Verdict) -> Json:
    """Approve or deny a call. Its run then goes on."""
    api, me = request.api, request.caller.name
    gone = ApiError(404, "No such call waits for approval. It may have been answered already.")
    answer = Answer(body.approved, body.remember, body.arguments, body.reason, by=me)
    run_id, _, key = id.partition(".")
    if key:
        record = await request.run(run_id)
        asked = [each for each in await api.questions(record) if approval_key(each) == key]
        if not asked:
            raise gone
        check_groups(request, record)
        _check_right(request, record.caller, asked[0].approver, answer)
        await begin(request, record, TurnRequest(answers={key: answer}), body)
        return {}
    for call in api.pending.waiting():
        if call.id == id and request.only in (None, call.caller.name):
            _check_right(request, call.caller.name, "admin", answer)
            if answer.arguments is not None:
                raise ApiError(400, "The arguments of a call through the gateway cannot be edited.")
            if api.pending.answer(id, answer):
                return {}
    raise gone


@endpoints.add("POST", "/v1/forms/{id}")
async def answer_form(request: ApiRequest, id: Name, body: Filled) -> Json:
    """Answer a server's question."""
    forms = request.api.forms
    if id not in {form.id for form in forms.waiting_for(request.caller.name)}:
        raise ApiError(404, "No such form waits for you. Its call may have ended.")
    forms[id][1].set_result(msgspec.to_builtins(body))
    return {}


def _may_approve(request: ApiRequest, caller: str, approver: str) -> bool:
    return approver != "admin" or (request.is_admin and request.caller.name != caller)


def _check_right(request: ApiRequest, caller: str, approver: str, answer: Answer) -> None:
    if answer.approved and not _may_approve(request, caller, approver):
        raise ApiError(403, "An admin other than the caller has to approve this.")


async def _of_run(request: ApiRequest, record: RunRecord, question: ApprovalRequired) -> Approval:
    config = request.api.host.config
    # A diff shows what a file holds, which only whoever sits at this machine may see unguarded.
    folder = config.folder if request.caller.name == Caller().name else None
    diff = await asyncio.to_thread(diff_of, question.tool, question.arguments, folder)
    return Approval(
        id=f"{record.id}.{approval_key(question)}",
        caller=record.caller,
        tool=question.tool,
        arguments=question.arguments,
        reason=question.reason,
        diff=config.secrets.mask(diff),
        firm=question.firm,
        may_approve=_may_approve(request, record.caller, question.approver),
        run_id=record.id,
        title=record.title,
    )


def _of_gateway(request: ApiRequest, call: PendingApproval) -> Approval:
    question = call.question
    arguments = request.api.host.config.secrets.mask(question.arguments)
    return Approval(
        id=call.id,
        caller=call.caller.name,
        tool=question.primitive.id,
        arguments=arguments,
        reason=question.decision.reason,
        diff=diff_of(question.primitive.id, arguments, None),
        firm=True,
        may_approve=_may_approve(request, call.caller.name, "admin"),
        expires=datetime.fromtimestamp(call.expires, UTC),
    )
