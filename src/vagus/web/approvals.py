"""`/v1/approvals` and `/v1/forms`: all that waits for a person."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from vagus.agent.orders import Order, question_key
from vagus.api.diffs import diff_of
from vagus.events import Answer, ApprovalRequired
from vagus.gateway.held import HeldCall
from vagus.guard.caller import Caller
from vagus.protocol.result import Json
from vagus.store.journal import RunRecord
from vagus.web.endpoints import Endpoints, Name, Refusal
from vagus.web.forms import Form
from vagus.web.runs import Turn, begin, check_groups
from vagus.web.visitor import Visitor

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
async def list_approvals(visitor: Visitor, run: Name | None = None) -> Inbox:
    """List the calls that wait for approval and the forms that wait for you, of one run or all."""
    site, only = visitor.site, visitor.only
    if run:
        records, held = [await visitor.run(run)], []
    else:
        records = await site.journal.runs(caller=only, status="running", limit=INBOX_RUNS)
        records += await site.journal.runs(caller=only, status="paused", limit=INBOX_RUNS)
        held = [call for call in site.held.waiting() if only in (None, call.caller.name)]
    approvals = [_of_gateway(visitor, call) for call in held]
    for record in records:
        approvals += [await _of_run(visitor, record, each) for each in await site.questions(record)]
    forms = site.forms.waiting_for(visitor.caller.name)
    return Inbox(approvals, [form for form in forms if run in (None, form.run_id)])


@endpoints.add("POST", "/v1/approvals/{id}")
async def answer_approval(visitor: Visitor, id: Name, body: Verdict) -> Json:
    """Approve or deny a call. Its run then goes on."""
    site, me = visitor.site, visitor.caller.name
    gone = Refusal(404, "No such call waits for approval. It may have been answered already.")
    answer = Answer(body.approved, body.remember, body.arguments, body.reason, by=me)
    run_id, _, key = id.partition(".")
    if key:
        record = await visitor.run(run_id)
        asked = [each for each in await site.questions(record) if question_key(each) == key]
        if not asked:
            raise gone
        check_groups(visitor, record)
        _check_right(visitor, record.caller, asked[0].approver, answer)
        await begin(visitor, record, Order(answers={key: answer}), body)
        return {}
    for call in site.held.waiting():
        if call.id == id and visitor.only in (None, call.caller.name):
            _check_right(visitor, call.caller.name, "admin", answer)
            if answer.arguments is not None:
                raise Refusal(400, "The arguments of a call through the gateway cannot be edited.")
            if site.held.answer(id, answer):
                return {}
    raise gone


@endpoints.add("POST", "/v1/forms/{id}")
async def answer_form(visitor: Visitor, id: Name, body: Filled) -> Json:
    """Answer a server's question."""
    forms = visitor.site.forms
    if id not in {form.id for form in forms.waiting_for(visitor.caller.name)}:
        raise Refusal(404, "No such form waits for you. Its call may have ended.")
    forms[id][1].set_result(msgspec.to_builtins(body))
    return {}


def _may_approve(visitor: Visitor, caller: str, approver: str) -> bool:
    return approver != "admin" or (visitor.is_admin and visitor.caller.name != caller)


def _check_right(visitor: Visitor, caller: str, approver: str, answer: Answer) -> None:
    if answer.approved and not _may_approve(visitor, caller, approver):
        raise Refusal(403, "An admin other than the caller has to approve this.")


async def _of_run(visitor: Visitor, record: RunRecord, question: ApprovalRequired) -> Approval:
    config = visitor.site.host.config
    # A diff shows what a file holds, which only whoever sits at this machine may see unguarded.
    folder = config.folder if visitor.caller.name == Caller().name else None
    diff = await asyncio.to_thread(diff_of, question.tool, question.arguments, folder)
    return Approval(
        id=f"{record.id}.{question_key(question)}",
        caller=record.caller,
        tool=question.tool,
        arguments=question.arguments,
        reason=question.reason,
        diff=config.secrets.mask(diff),
        firm=question.firm,
        may_approve=_may_approve(visitor, record.caller, question.approver),
        run_id=record.id,
        title=record.title,
    )


def _of_gateway(visitor: Visitor, call: HeldCall) -> Approval:
    question = call.question
    arguments = visitor.site.host.config.secrets.mask(question.arguments)
    return Approval(
        id=call.id,
        caller=call.caller.name,
        tool=question.offer.id,
        arguments=arguments,
        reason=question.decision.reason,
        diff=diff_of(question.offer.id, arguments, None),
        firm=True,
        may_approve=_may_approve(visitor, call.caller.name, "admin"),
        expires=datetime.fromtimestamp(call.expires, UTC),
    )
