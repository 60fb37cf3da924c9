"""A turn request: a turn as data, so that one process can ask for it and another carry it out."""

import hashlib
from collections.abc import Sequence
from typing import Protocol

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from vagus import events
from vagus.agent.frontend import Frontend
from vagus.agent.spec import StoredRunSpec
from vagus.agent.state import BY_APPROVE, RunState
from vagus.events import Answer, ApprovalRequired, AttachedText, Attachment, Event, RunFinished
from vagus.guard.caller import Caller
from vagus.store.audit import AuditLog, Intent


class Prompt(Struct, frozen=True):
    name: str
    arguments: dict[str, str] = field(default_factory=dict)


class TurnRequest(Struct, frozen=True, kw_only=True):
    """What a front end asks of a run. With no message, prompt or undo, the run just goes on.

    It is stored while it waits for a worker, so a field is only ever added, with a default.
    """

    message: str | None = None
    attachments: tuple[Attachment, ...] = ()
    documents: tuple[AttachedText, ...] = ()
    steer: bool = False  # if a turn is under way, the message joins it
    prompt: Prompt | None = None  # a server's prompt, in place of a message
    model: str | None = None  # to use from this turn on
    undo: bool = False
    rewind: int | None = None  # go back to before this turn, counted from 1
    pin: tuple[str, ...] = ()
    unpin: tuple[str, ...] = ()
    answers: dict[str, Answer] = field(default_factory=dict)  # by `approval_key`
    # By the id of a call whose outcome is unknown: whether to send it again.
    resend: dict[str, Answer] = field(default_factory=dict)
    yes: bool = False  # as `--yes`
    attended: bool = False  # a person watches the inbox, so a plan waits there for review


class TurnHandle(Protocol):
    """A turn that has begun."""

    async def wait(self) -> RunFinished:
        """Return how it ended. Cancelling this pauses a local turn, and leaves a worker's alone."""


class Runner(Protocol):
    """Carries out turns, in this process or on workers."""

    async def send(
        self, run_id: str, stored: StoredRunSpec, request: TurnRequest, frontend: Frontend | None
    ) -> TurnHandle:
        """Begin a turn. On return, the run's record shows that it is running."""

    async def interrupt(self, run_id: str) -> None:
        """Pause the run's turn, if it has one, and return when that has ended."""

    async def is_alive(self, run_id: str) -> bool:
        """Tell whether some process is still responsible for a run that is recorded as running."""

    async def close(self) -> None: ...


def approval_key(approval: ApprovalRequired) -> str:
    """Return a digest of all that an approval shows.

    One call can need several approvals, and an answer holds only for the one that was shown.
    """
    shown = [approval.id, approval.tool, approval.arguments, approval.reason, approval.approver]
    return hashlib.sha256(msgspec.json.encode(shown, order="sorted")).hexdigest()[:20]


def answering_all(state: RunState, *, approved: bool) -> TurnRequest:
    """Return the request of `resume --approve` or `--deny`, for what the run stopped at.

    That is the approvals that it showed, or else its calls whose outcome is unknown. A yes to
    shown approvals covers nothing else. Nor does the same command, given again after it was
    itself cut short, send its own calls a second time.
    """
    answer = Answer(approved, by=BY_APPROVE if approved else "--deny")
    answers = {approval_key(each): answer for each in state.approvals.values()}
    if approved and (answers or state.approving):
        return TurnRequest(answers=answers)
    in_doubt = (call for call in state.open.values() if call.in_doubt)
    return TurnRequest(answers=answers, resend={call.id: answer for call in in_doubt})


def remainder(
    request: TurnRequest, journal: Sequence[Event], placed: int, taken: int
) -> TurnRequest | None:
    """Return the part of a turn request that no worker has carried out, or None if it is done.

    `placed` is the journal's length when the request was queued, and `taken` is its length
    when a worker first took it.
    """
    since = journal[taken:]
    if any(isinstance(event, RunFinished) for event in since):
        return None
    if any(map(_begins_a_turn, since)):
        return TurnRequest(yes=request.yes, attended=request.attended)
    # A call that is lost twice needs the very same approval twice, and a yes is good for one.
    used = {event.id for event in journal[placed:] if isinstance(event, events.ApprovalAnswered)}
    resend = {call: answer for call, answer in request.resend.items() if call not in used}
    request = replace(request, resend=resend)
    if not request.answers:
        return request
    approvals = RunState(journal).approvals.values()
    waiting = {approval_key(each) for each in approvals if each.id not in used}
    answers = {key: answer for key, answer in request.answers.items() if key in waiting}
    if not answers and len(journal) > placed and isinstance(journal[-1], RunFinished):
        return None  # an earlier request has answered the same, and the run has gone on from there
    return replace(request, answers=answers)


def _begins_a_turn(event: Event) -> bool:
    from_user = isinstance(event, events.UserMessage) and event.by != "vagus" and not event.steering
    return from_user or isinstance(event, events.UndoBegun | events.Rewound)


async def audit_withdrawn(audit: AuditLog, run_id: str, caller: Caller, state: RunState) -> None:
    """Audit the calls that a run was waiting to have approved, and now gives up."""
    for each in list(state.approvals.values()):
        if each.kind == "call":
            intent = Intent(
                *(caller.name, "tool", each.tool, each.arguments, "ask", ""),
                run=run_id,
                server=each.server or "",
                address=caller.address,
                groups=caller.groups,
                display=caller.display,
            )
            await audit.refuse(intent, "cancelled")
