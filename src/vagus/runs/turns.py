"""A turn request: a turn as data, so that one process can ask for it and another carry it out."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from vagus import events
from vagus.agent.frontend import Frontend
from vagus.agent.state import RunState
from vagus.errors import VagusError
from vagus.events import Answer, ApprovalRequired, Attachment, Event, RunFinished
from vagus.protocol.result import Json

if TYPE_CHECKING:
    from vagus.runs.run import Run


class Prompt(Struct, frozen=True):
    name: str
    arguments: dict[str, str] = field(default_factory=dict)


class TurnRequest(Struct, frozen=True, kw_only=True):
    """With no message, prompt or undo, the run goes on from its journal."""

    message: str | None = None
    attachments: tuple[Attachment, ...] = ()
    prompt: Prompt | None = None
    undo: bool = False
    pin: tuple[str, ...] = ()
    unpin: tuple[str, ...] = ()
    answers: dict[str, Answer] = field(default_factory=dict)  # by `approval_key`
    # For a worker:
    yes: bool = False  # as `resume --yes`
    attended: bool = False  # a person will review its plan


class Runner(Protocol):
    """Carries out runs, here or elsewhere. What came of them is read from the journal."""

    async def send(self, run_id: str, order: TurnRequest, frontend: Frontend | None = None) -> None:
        """Begin a turn of a run that exists. On return, the journal shows that it has begun.

        Raises RunBusy during a turn, unless the order only brings answers. The attendant takes
        servers' questions, if the turn is within its reach.
        """

    async def cancel(self, run_id: str) -> None:
        """Interrupt its turn, if it has one, and return when that has ended."""

    async def is_alive(self, run_id: str) -> bool:
        """Whether a run that the journal shows as running is still somebody's job."""

    async def close(self) -> None: ...


async def carry_out(run: "Run", order: TurnRequest, frontend: Frontend) -> RunFinished:
    await give_answers(run, order.answers)
    for target in order.pin:
        await run.pin(target)
    for target in order.unpin:
        await run.unpin(target)
    if order.undo:
        return await run.undo(frontend)
    if order.prompt:
        arguments: Json = dict(order.prompt.arguments)
        return await run.use_prompt(order.prompt.name, arguments, frontend)
    return await run.turn(order.message, frontend, order.attachments)


async def give_answers(run: "Run", answers: Mapping[str, Answer]) -> None:
    for key, answer in answers.items():
        asked = [each for each in run.questions if approval_key(each) == key]
        if not asked:
            raise VagusError("That question has been answered already.")
        await run.answer(asked[0].id, answer)


def approval_key(question: ApprovalRequired) -> str:
    """One call can raise several questions, and an answer holds only for the one that was shown."""
    shown = [question.id, question.tool, question.arguments, question.reason, question.approver]
    return hashlib.sha256(msgspec.json.encode(shown, order="sorted")).hexdigest()[:20]


def remainder(
    order: TurnRequest, journal: Sequence[Event], placed: int, taken: int
) -> TurnRequest | None:
    """None if nothing is. `placed` and `taken` are the journal's lengths at those moments."""
    since = journal[taken:]
    if any(isinstance(event, events.RunFinished) for event in since):
        return None
    if any(map(_begins_a_turn, since)):
        return TurnRequest(yes=order.yes, attended=order.attended)
    if not order.answers:
        return order
    waiting = _still_asked(journal, placed)
    answers = {key: answer for key, answer in order.answers.items() if key in waiting}
    if not answers and len(journal) > placed and isinstance(journal[-1], events.RunFinished):
        return None  # an earlier order has answered the same, and the run has gone on from there
    return replace(order, answers=answers)


def _begins_a_turn(event: Event) -> bool:
    said = isinstance(event, events.UserMessage) and event.by != "vagus"
    return said or isinstance(event, events.UndoBegun)


def _still_asked(journal: Sequence[Event], placed: int) -> set[str]:
    """A call that is lost twice asks the very same twice, and one yes is good for one sending."""
    state = RunState(journal)
    spent = {event.id for event in journal[placed:] if isinstance(event, events.ApprovalAnswered)}
    return {approval_key(each) for each in state.questions.values() if each.id not in spent}
