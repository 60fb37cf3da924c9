"""A turn as data, so that one process can ask for it and another can carry it out."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct, field

from vagus.agent.attendant import Attendant
from vagus.events import Answer, Attachment, RunFinished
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
    answers: dict[str, Answer] = field(default_factory=dict)  # by the id of their question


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
    for question_id, answer in answers.items():
        await run.answer(question_id, answer)
