"""A turn as data, so that one process can ask for it and another can carry it out."""

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

import msgspec
from msgspec import Struct, field

from vagus.agent.attendant import Attendant
from vagus.errors import VagusError
from vagus.events import Answer, ApprovalRequired, Attachment, RunFinished
from vagus.protocol.result import Json

if TYPE_CHECKING:
    from vagus.agent.run import Run


class Prompt(Struct, frozen=True):
    name: str
    arguments: dict[str, str] = field(default_factory=dict)


class Order(Struct, frozen=True, kw_only=True):
    """With no message, prompt or undo, the run goes on from its journal."""

    message: str | None = None
    attachments: tuple[Attachment, ...] = ()
    prompt: Prompt | None = None
    undo: bool = False
    pin: tuple[str, ...] = ()
    unpin: tuple[str, ...] = ()
    answers: dict[str, Answer] = field(default_factory=dict)  # by `question_key`
    # For a worker:
    yes: bool = False  # as `resume --yes`
    attended: bool = False  # a person will review its plan


class Runner(Protocol):
    """Carries out runs, here or elsewhere. What came of them is read from the journal."""

    async def send(self, run_id: str, order: Order, attendant: Attendant | None = None) -> None:
        """Begin a turn of a run that exists. On return, the journal shows that it has begun.

        Raises RunBusy during a turn, unless the order only brings answers. The attendant takes
        servers' questions, if the turn is within its reach.
        """

    async def cancel(self, run_id: str) -> None:
        """Interrupt its turn, if it has one, and return when that has ended."""

    async def is_alive(self, run_id: str) -> bool:
        """Whether a run that the journal shows as running is still somebody's job."""

    async def close(self) -> None: ...


async def carry_out(run: "Run", order: Order, attendant: Attendant) -> RunFinished:
    await give_answers(run, order.answers)
    for target in order.pin:
        await run.pin(target)
    for target in order.unpin:
        await run.unpin(target)
    if order.undo:
        return await run.undo(attendant)
    if order.prompt:
        arguments: Json = dict(order.prompt.arguments)
        return await run.use_prompt(order.prompt.name, arguments, attendant)
    return await run.turn(order.message, attendant, order.attachments)


async def give_answers(run: "Run", answers: Mapping[str, Answer]) -> None:
    for key, answer in answers.items():
        asked = [each for each in run.questions if question_key(each) == key]
        if not asked:
            raise VagusError("That question has been answered already.")
        await run.answer(asked[0].id, answer)


def question_key(question: ApprovalRequired) -> str:
    """One call can raise several questions, and an answer holds only for the one that was shown."""
    shown = [question.id, question.tool, question.arguments, question.reason, question.approver]
    return hashlib.sha256(msgspec.json.encode(shown, order="sorted")).hexdigest()[:20]
