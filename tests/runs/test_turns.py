import pytest

from vagus import events
from vagus.runs.turns import TurnRequest, approval_key, remainder

STARTED = events.RunStarted("r")
SAID = events.UserMessage("Go.")
ASKED = events.ApprovalRequired("c", "send", {}, "outcome unknown")
YES = events.Answer(True)
ANSWERED = events.ApprovalAnswered("c", YES)
PAUSED = events.RunFinished("r", "paused")
EARLIER = [STARTED, SAID, ASKED, PAUSED]
MESSAGE = TurnRequest(message="Go.", yes=True)
ANSWER = TurnRequest(answers={approval_key(ASKED): YES})


@pytest.mark.parametrize(
    ("order", "since", "left"),
    [
        (MESSAGE, [], MESSAGE),
        (MESSAGE, [STARTED], MESSAGE),
        (MESSAGE, [STARTED, SAID], TurnRequest(yes=True)),
        (MESSAGE, [STARTED, SAID, events.RunFinished("r", "failed")], None),
        (TurnRequest(undo=True), [STARTED, events.UndoBegun()], TurnRequest()),
        (ANSWER, [], ANSWER),
        (ANSWER, [ANSWERED, STARTED], TurnRequest()),
        (ANSWER, [ANSWERED, STARTED, ASKED], TurnRequest()),
    ],
)
def test_what_a_dead_worker_did_of_an_order_is_not_done_again(order, since, left):
    assert remainder(order, EARLIER + since, len(EARLIER), len(EARLIER)) == left


def test_a_second_yes_does_not_answer_the_same_question_asked_anew():
    journal = [*EARLIER, ANSWERED, STARTED, ASKED, PAUSED]
    assert remainder(ANSWER, journal, len(EARLIER), len(journal)) is None
    assert remainder(ANSWER, journal, len(journal), len(journal)) == ANSWER
