import asyncio

import pytest

from tests.support.runs import Person, rig
from tests.support.scripted_model import call
from vagus.models.model import ToolReturn
from vagus.runs.turns import TurnRequest
from vagus.store.journal import RunBusy

STEER = TurnRequest(message="Use blue.", steer=True)


def texts(request):
    return [each.text for each in request.history]


async def test_a_message_during_a_call_follows_its_result_in_the_next_request():
    async def paint() -> str:
        await test.runs.send(run.id, STEER)
        with pytest.raises(RunBusy):
            await test.runs.send(run.id, TurnRequest(message="Not steering."))
        return "Painted."

    async with rig([call("paint"), "Blue."], tools=[paint]) as test, test.start() as run:
        assert (await test.turn(run, "Paint.")).answer == "Blue."
        assert (run.state.turns, run.state.queued) == (1, [])
        assert not await test.runs.steer(run.id, STEER)
    assert texts(test.requests[1])[-2:] == ["Painted.", "Use blue."]


async def test_a_message_during_the_last_reply_is_answered_in_the_same_turn():
    async def slow_answer(_):
        assert await test.runs.steer(run.id, STEER)
        return "Red."

    async with rig([slow_answer, "Blue."]) as test, test.start() as run:
        assert (await test.turn(run, "Pick.")).answer == "Blue."
    assert texts(test.requests[1]) == ["Pick.", "Red.", "Use blue."]


async def test_a_message_outlives_a_pause_and_does_not_answer_the_approval():
    def paint() -> str:
        return "Painted."

    async def propose(_):
        await test.runs.steer(run.id, TurnRequest(message="yes"))
        return call("paint")

    async with rig([propose, "Fine."], {}, [paint]) as test:
        async with test.start() as run:
            assert (await test.turn(run, "Paint.")).cause == "question"
        assert (await test.resume(run.id, approved=False)).answer == "Fine."
    *_, result, message = test.requests[1].history
    assert isinstance(result, ToolReturn) and result.is_error
    assert message.text == "yes"


async def test_a_message_that_an_interruption_left_unread_comes_before_the_next():
    begun = asyncio.Event()

    async def hang(_):
        begun.set()
        await asyncio.Event().wait()

    async with rig([hang, "Yes."]) as test, test.start() as run:
        await test.runs.send(run.id, TurnRequest(message="Pick."), Person())
        await begun.wait()
        await test.runs.steer(run.id, STEER)
        await test.runs.interrupt(run.id)
        await test.turn(run, "Go on.")
    assert texts(test.requests[1]) == ["Pick.", "Use blue.", "Go on."]


async def test_compacting_on_request_keeps_the_last_exchange_and_the_users_wish():
    async with rig(["A1", "A2", "The gist.", "A3"]) as test, test.start() as run:
        await test.turn(run, "Q1")
        assert not await run.compact()
        await test.turn(run, "Q2")
        assert await run.compact("keep the dates")
        await test.turn(run, "Q3")
    assert "keep the dates" in test.requests[2].instructions
    summary, *rest = texts(test.requests[3])
    assert summary.endswith("The gist.")
    assert rest == ["A2", "Q3"]
