"""`/v1/approvals` and `/v1/forms`: all that waits for a person."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from vagus.events import Answer, ApprovalKind, Grant
from vagus.protocol.result import Json
from vagus.runs.diffs import diff_body, preview_diff
from vagus.runs.elicitations import Form
from vagus.runs.inbox import InboxItem
from vagus.server.api.codes import Coded, coded
from vagus.server.api.endpoints import Endpoints, Name
from vagus.server.api.request import ApiRequest
from vagus.server.api.runs import Turn

endpoints = Endpoints()


class Approval(Struct, kw_only=True):
    id: str
    kind: ApprovalKind = "call"
    caller: str
    display: str = ""  # the caller's name, where `caller` is an opaque id
    approver: Literal["caller", "admin"] = "caller"
    tool: str
    arguments: Json
    reason: str
    coded: Coded | None = None  # the reason
    diff: list[str]  # of all that it would change
    changes: list[Json] = []  # what its tool says it would do to each file, as in events
    offer: Grant | None = None  # a grant that the answer may include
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
    grant: Grant | None = None
    arguments: Json | None = None
    reason: Annotated[str, Meta(max_length=10_000)] = ""


class Filled(Struct, forbid_unknown_fields=True, omit_defaults=True):
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, str | bool | int | float | list[str]] | None = None


@endpoints.add("GET", "/v1/approvals")
async def list_approvals(request: ApiRequest, run: Name | None = None) -> Inbox:
    """List the calls that wait for approval and the forms that wait for you, of one run or all."""
    inbox = request.host.inbox
    items = await inbox.approvals(request.caller, run)
    approvals = [await _describe(request, item) for item in items]
    return Inbox(approvals, inbox.elicitations(request.caller, run))


@endpoints.add("POST", "/v1/approvals/{id}")
async def answer_approval(request: ApiRequest, id: Name, body: Verdict) -> Json:
    """Approve or deny a call. Its run then goes on."""
    answer = Answer(body.approved, body.remember, body.arguments, body.reason, grant=body.grant)
    item = await request.host.inbox.answer(request.caller, id, answer, attended=body.attended)
    request.acts_on(
        item.caller, tool=item.approval.tool, approved=body.approved, reason=body.reason
    )
    return {}


@endpoints.add("POST", "/v1/forms/{id}")
async def answer_form(request: ApiRequest, id: Name, body: Filled) -> Json:
    """Answer a server's question."""
    request.host.inbox.answer_elicitation(request.caller, id, msgspec.to_builtins(body))
    return {}


async def _describe(request: ApiRequest, item: InboxItem) -> Approval:
    config, approval, run = request.host.config, item.approval, item.run
    # Only the tool knows which file a path means, so no file is read here.
    diff = [line for change in approval.changes for line in diff_body(change)]
    if not approval.changes:
        diff = await asyncio.to_thread(preview_diff, approval.tool, approval.arguments, None)
    return Approval(
        id=item.id,
        kind=approval.kind,
        caller=item.caller,
        display=run.display if run else item.display,
        approver=approval.approver,
        tool=approval.tool,
        arguments=approval.arguments,
        reason=approval.reason,
        coded=coded(approval.reason),
        diff=config.secrets.mask(diff),
        changes=config.secrets.mask(approval.changes),
        offer=approval.offer if run else None,
        firm=approval.firm,
        may_approve=item.may_approve,
        run_id=run.id if run else None,
        title=run.title if run else "",
        expires=datetime.fromtimestamp(approval.expires, UTC) if approval.expires else None,
    )
