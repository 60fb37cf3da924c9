"""What is left of an order, which a worker that died may have carried out in part."""

from collections.abc import Sequence

from msgspec.structs import replace

from vagus import events
from vagus.agent.orders import Order, question_key
from vagus.agent.state import State
from vagus.events import Event


def remainder(order: Order, journal: Sequence[Event], placed: int, taken: int) -> Order | None:
    """None if nothing is. `placed` and `taken` are the journal's lengths at those moments."""
    since = journal[taken:]
    if any(isinstance(event, events.RunFinished) for event in since):
        return None
    if any(map(_begins_a_turn, since)):
        return Order(yes=order.yes, attended=order.attended)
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
    state = State(journal)
    spent = {event.id for event in journal[placed:] if isinstance(event, events.ApprovalAnswered)}
    return {question_key(each) for each in state.questions.values() if each.id not in spent}
