import json
import random
import re

import msgspec
import pytest

from tests.support.runs import Person, rig
from tests.support.scripted_model import Refuse, Say, call
from vagus.events import Reply
from vagus.models.model import ContextOverflow, ToolReturn, UserTurn


def log(lines: int, tag: str = "") -> str:
    return "\n".join(f"{tag} line {number} 一切正常" for number in range(lines))


def size(request):
    """In tokens of three bytes, of the whole request as JSON."""
    return len(msgspec.json.encode(request)) / 3


def check_pairs(request):
    assert isinstance(request.history[0], UserTurn)
    waiting = []
    for message in request.history:
        if isinstance(message, ToolReturn):
            assert message.call_id == waiting.pop(0)
        else:
            assert not waiting
            waiting = [each.id for each in message.calls] if isinstance(message, Reply) else []
    assert not waiting


def is_summary(request):
    return request.instructions.startswith("Summarize")


async def test_a_large_result_can_be_paged_and_searched():
    def follow(**how):
        def step(request):
            name, offset = re.search(
                r'name="(.+?)" and offset=(\d+)', request.history[2].text
            ).groups()
            return call("read_workspace", name=name, **how or {"offset": int(offset)})

        return step

    outside = call("read_workspace", name="../../vagus.db")
    script = [call("log", lines=200_000), follow(), follow(search="LINE 123456 "), outside, "ok"]
    async with rig(script, tools=[log]) as r:
        await r.run()
    cut, page, found, refused = r.returns()
    assert len(cut.text) < 50_000 and cut.text.endswith("line 199999 一切正常")
    start, more = cut.text.partition("\n[Truncated")[0], page.text.rpartition("\n[")[0]
    assert len(more) > 10_000 and log(200_000).startswith(start + more)
    assert re.fullmatch(r"offset \d+:  line 123456 一切正常", found.text)
    assert refused.is_error


async def test_two_hundred_turns_with_large_results_stay_within_the_context():
    def model(request):
        if is_summary(request):
            return "What came before."
        if isinstance(last := request.history[-1], UserTurn):
            return call("log", lines=800, tag=last.text)
        return "Seen. " * 40

    async with rig(model, tools=[log], context_tokens=16_000) as r, r.start() as run:
        for turn in range(200):
            assert (await r.turn(run, f"turn {turn}", Person())).status == "done"
        parts = await run.context_sizes()
    assert max(map(size, r.requests)) < 16_000
    for request in r.requests:
        check_pairs(request)
    assert "What came before." in r.requests[-1].history[0].text
    assert "turn 199 line 0" in r.returns()[-1].text
    assert 0 < sum(map(is_summary, r.requests)) < 50
    assert parts["limit"] == 16_000 and 0 < parts["history"] < 12_000


@pytest.mark.parametrize("seed", range(8))
async def test_any_turn_fits_keeps_its_task_and_pairs_calls_with_results(seed):
    chance = random.Random(seed)
    limit = chance.choice([3000, 8000, 30_000])

    def model(request):
        if is_summary(request):
            return chance.choice([Refuse(), "x" * 100_000, "Summary."])
        if len(r.requests) > 12:
            return "ok"
        calls = [
            call("log", lines=chance.choice([1, 50, 3000]), tag=str(chance.random()))
            for _ in range(chance.choice([1, 1, 3, 12]))
        ]
        return Say('"思考"\n' * chance.choice([0, 10, 500, 9000]), calls)

    task = "The task. " + "More. " * chance.choice([0, 20_000])
    async with rig(model, tools=[log], context_tokens=limit) as r:
        assert (await r.run(task)).answer == "ok"
    for request in r.requests:
        assert size(request) < limit
        check_pairs(request)
        assert is_summary(request) or any(m.text.startswith("The task.") for m in request.history)


async def test_a_provider_with_less_room_than_it_claims_gets_a_smaller_request():
    steps = iter([*(call("log", lines=300, tag=str(n)) for n in range(8)), "ok"])

    def model(request):
        if size(request) > 9000:
            return ContextOverflow("too long")
        return "Summary." if is_summary(request) else next(steps)

    async with rig(model, tools=[log]) as r:
        assert (await r.run()).answer == "ok"


async def test_a_history_larger_than_a_new_model_s_context_is_compacted():
    def model(request):
        return "Summary." if is_summary(request) else json.dumps(list(range(2000)))

    async with rig(model) as r, r.start() as run:
        for turn in range(20):
            await r.turn(run, f"turn {turn}", Person())
        r.model.capabilities = msgspec.structs.replace(r.model.capabilities, context_tokens=6000)
        await run.switch_model("openai:small")
        assert (await r.turn(run, "And now?", Person())).status == "done"
    assert r.opened[-1] == "openai:small" and is_summary(r.requests[-2])
    assert size(r.requests[-2]) < 6000 and size(r.requests[-1]) < 6000
