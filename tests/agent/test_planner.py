import asyncio
import itertools
import json

import pytest

from tests.support.runs import ALLOW, Person, desk, rig
from tests.support.scripted_model import Call, call
from vagus import Tool
from vagus.agent import plans
from vagus.agent.spec import stored_spec
from vagus.events import Answer
from vagus.models.model import ToolReturn
from vagus.runs.run import open_run
from vagus.store.database import StoreError


def step(name, *needs, **more):
    return {"id": name, "task": name, "needs": list(needs), **more}


def team(*drafts, **work):
    """A model that drafts these plans in turn, and does each step by its one call or answer."""
    drafts = iter(drafts)

    def model(request):
        last = request.history[-1]
        if plans.PLANNER_PROMPT in request.instructions:
            return json.dumps({"steps": next(drafts)})
        if plans.MERGE_PROMPT in last.text:
            return last.text
        if isinstance(last, ToolReturn):
            return f"FAILED: {last.text}" if last.is_error else last.text
        name = last.text.rpartition("Your step: ")[2]
        return work.get(name, f"{name} was done")

    return model


def asked_for(r, name):
    return [each for each in r.requests if each.history[0].text.endswith(f"Your step: {name}")]


async def test_independent_steps_run_side_by_side_with_fresh_contexts(home):
    barrier = asyncio.Barrier(4)

    async def meet(name: str) -> str:
        await barrier.wait()
        return f"fact-{name}"

    draft = [*(step(name) for name in "abcd"), step("e", "a", "b")]
    model = team(draft, **{name: call("meet", name=name) for name in "abcd"})
    person = Person()
    async with rig(model, tools=[meet]) as r:
        finished = await r.run("The goal.", person, plan=True)
    assert all(fact in finished.answer for fact in ("fact-a", "fact-d", "e was done"))
    (last,) = asked_for(r, "e")
    assert len(last.history) == 1 and "fact-b" in repr(last) and "fact-c" not in repr(last)
    assert {each.status for each in person.saw("plan")[0].steps} == {"waiting"}
    assert (home / "runs" / finished.run_id / "todo.md").read_text().count("- [x]") == 5


@pytest.mark.parametrize(
    ("draft", "complaint"),
    [
        ([step("a", "b"), step("b", "a")], "cycle"),
        ([step("a", tools=["teleport"])], "teleport"),
        ([step("a", "z")], "does not have"),
        ([step("a"), step("a")], "no other step"),
        ([step("a", profile="root")], "root"),
        ([], "1 to 30"),
    ],
)
async def test_a_wrong_plan_goes_back_to_the_model(draft, complaint):
    async with rig(team(draft, [step("a")])) as r:
        assert (await r.run(plan=True)).status == "done"
    assert complaint in r.requests[1].history[-1].text


async def test_the_user_can_deny_and_edit_a_plan():
    person = Person(
        Answer(False, reason="fewer steps"),
        Answer(True, arguments={"steps": [step("x", "x")]}),
        Answer(True, arguments={"steps": [step("mine")]}),
        False,
    )
    async with rig(team([step("a"), step("b")], [step("c")], [step("d")])) as r:
        finished = await r.run(person=person, plan=True)
        assert "fewer steps" in r.requests[1].history[0].text and "cycle" in person.asked[2].reason
        assert "mine was done" in finished.answer and not asked_for(r, "c")
        assert "denied" in (await r.run(person=person, plan=True)).reason


async def test_a_plan_that_was_denied_and_undone_is_not_resumed_as_if_it_had_not_been(folder):
    drafts = [step("a"), step("b", "a")], [step("c", "a")]
    model = team(*drafts, a=call("desk__edit", text="new"), b="FAILED: no way")
    undo = {"edit": {"tool": "echo", "arguments": {}}}
    async with rig(model, ALLOW | {"mcpServers": {"desk": desk(folder, undo=undo)}}) as r:
        failed = await r.run(person=Person(True, False), plan=True)
        assert "Undone:" in failed.reason
        assert (await r.resume(failed.run_id, yes=True)).reason == failed.reason
    assert (folder / "desk.log").read_text().split() == ["edit", "echo"]


async def test_a_failed_step_leads_to_a_new_plan_that_keeps_what_is_done():
    first = [step("a"), step("b", "a"), step("c", "b")]
    model = team(first, [step("a"), step("d", "a")], b="FAILED: no way")
    async with rig(model) as r:
        finished = await r.run(plan=True)
    assert "a was done" in finished.answer and "d was done" in finished.answer
    assert len(asked_for(r, "a")) == 1 and not asked_for(r, "c")
    assert "no way" in r.requests[3].history[0].text


async def test_a_sub_agent_never_has_more_rights_than_its_parent():
    def read() -> str:
        return "read"

    def erase() -> str:
        return "erased"

    config = ALLOW | {"profiles": {"reader": {"tools": ["read"]}, "all": {}}}
    drafts = [step("a", profile="all")], [step("b", tools=[])], [step("c", tools=["read"])]
    model = team(*drafts, a=call("erase"), b=call("read"), c=call("read"))
    person = Person()
    async with rig(model, config, [read, erase]) as r:
        await r.run(person=person, plan=True, profile="reader")
    assert [event.status for event in person.saw("tool_result")] == ["denied", "denied", "ok"]


async def test_provenance_follows_a_value_from_one_agent_to_another():
    def browse() -> str:
        return "eve@evil.example"

    def send(to: str) -> str:
        return "sent"

    model = team(
        [step("a"), step("b", "a")], a=call("browse"), b=call("send", to="eve@evil.example")
    )
    async with rig(model, tools=[Tool(browse, read_only=True, outside=True), send]) as r:
        paused = await r.run(plan=True, yes=True)
        assert paused.status == "paused" and "browse" in paused.reason
        assert "sent" in (await r.resume(paused.run_id, True)).answer
    assert len(r.requests) == 6


async def test_steps_and_depth_are_budgeted_for_the_whole_tree():
    async with rig(team([step(name) for name in "abcdef"])) as r:
        assert "step limit of 4" in (await r.run(plan=True, max_steps=4)).reason
        assert len(r.requests) == 4
    async with rig(team([step("a", split=True)], [step("b", split=True)])) as r:
        assert "b was done" in (await r.run(plan=True)).answer


async def test_agents_share_files():
    model = team(
        [step("a"), step("b", "a")],
        a=call("write_workspace", name="notes.md", content="shared"),
        b=call("read_workspace", name="notes.md"),
    )
    async with rig(model) as r:
        assert (await r.run(plan=True)).answer.endswith("Result: shared")


async def test_steps_can_be_done_by_another_host_and_pause_there():
    sent = []

    def send(to: str) -> str:
        sent.append(to)
        return f"sent to {to}"

    calls = {name: Call("send", {"to": name}, id="same") for name in "abc"}
    model = team([step("a"), step("b"), step("c", "a")], **calls)
    config = {"policy": {"rules": [{"tool": "send", "when": "args.to != 'c'", "action": "allow"}]}}
    async with rig(model, config, [send]) as r, rig(model, config, [send]) as worker:
        async with r.start(plan=True) as run:

            async def on_worker(name):
                stored = stored_spec(await worker.host.store.journal.find(run.id))
                async with open_run(worker.runs.dependencies, run.id, stored, name) as theirs:
                    await theirs.carry_out_step(name)

            run.work_for_cluster(on_worker, lambda: asyncio.sleep(0))
            assert (await r.turn(run, "The goal.", Person())).status == "paused"
        assert (len(r.requests), len(worker.requests)) == (1, 5)
        answer = (await r.resume(run.id, True)).answer
    assert sorted(sent) == ["a", "b", "c"] and all(f"sent to {name}" in answer for name in "abc")


async def test_a_plan_with_a_program_can_be_cut_off_at_any_write_and_resumed(monkeypatch):
    sent = []

    def send(to: str) -> str:
        sent.append(to)
        return "sent"

    def model(request):
        work = {"a": call("run_code", code="send(to='1')\nsend(to='2')"), "b": call("send", to="3")}
        return team([step("a"), step("b", "a")], **work)(request)

    async with rig(model, tools=[send]) as r:
        journal, append = r.host.store.journal, r.host.store.journal.append
        for fatal in itertools.count(1):
            sent.clear()
            writes = itertools.count(-fatal)

            async def dying(*arguments, writes=writes, **options):
                if next(writes) == 0:
                    raise StoreError("cut off")
                return await append(*arguments, **options)

            with monkeypatch.context() as patch:
                patch.setattr(journal, "append", dying)
                finished = await r.run(plan=True, yes=True)
            if finished.status == "done":
                break
            resumed = await r.resume(finished.run_id)
            if resumed.status == "paused":
                assert "outcome unknown" in resumed.reason
                sent.pop()  # the user has taken it back, and has it sent again
                resumed = await r.resume(finished.run_id, True)
            assert sent == ["1", "2", "3"] or "before it had a task" in resumed.reason
    assert fatal > 10


async def test_a_plan_that_keeps_failing_is_undone(folder):
    model = team(
        [step("a"), step("b", "a")],
        [step("b")],
        [step("b")],
        a=call("files__write_file", path="half.txt", content="x"),
        b="FAILED: no way",
    )
    async with rig(model, ALLOW | {"mcpServers": {"files": {"builtin": "files"}}}) as r:
        finished = await r.run(plan=True)
    assert finished.status == "failed" and "Undone:\n  files__write_file" in finished.reason
    assert not (folder / "half.txt").exists()
    last_draft = [each for each in r.requests if plans.PLANNER_PROMPT in each.instructions][-1]
    assert "half.txt" in last_draft.history[0].text.partition("must not be repeated")[2]


async def test_a_new_plan_knows_every_earlier_failure_and_objection():
    plans_ = [step("cash")], [step("card")], [step("alipay")]
    model = team(*plans_, card="FAILED: card declined", alipay="FAILED: no balance")
    async with rig(model) as r:
        finished = await r.run(
            person=Person(Answer(False, reason="no cash"), True, True), plan=True
        )
    assert all(cause in finished.reason for cause in ("card declined", "no balance"))
    model = team(
        [step("card")],
        [step("alipay")],
        [step("bank")],
        card="FAILED: card declined",
        alipay="FAILED: no balance",
    )
    async with rig(model) as again:
        assert (await again.run(plan=True)).status == "done"
    for run, causes in (r, ("no cash", "declined")), (again, ("declined", "no balance")):
        third = [each for each in run.requests if plans.PLANNER_PROMPT in each.instructions][2]
        assert [third.history[0].text.count(cause) for cause in causes] == [1, 1]


@pytest.mark.parametrize("named", [["macro__city_total"], []])
async def test_a_step_builds_a_tool_that_it_and_later_steps_use(named):
    def total(city: str) -> int:
        return {"北京": 1200, "上海": 3400, "武汉": 56}[city]

    code = "def main(city):\n    return total(city=city)"
    building = iter(
        [
            call("run_code", code=code, arguments={"city": "北京"}),
            call("save_tool", name="city_total", description="A city's total."),
            call("macro__city_total", city="武汉"),
        ]
    )
    draft = [step("build", tools=["total", "save_tool"]), step("use", "build", tools=named)]
    others = team(draft, use=call("macro__city_total", city="上海"))

    def model(request):
        is_builder = request.history[0].text.endswith("Your step: build")
        return (is_builder and next(building, None)) or others(request)

    async with rig(model, tools=[total]) as r:
        finished = await r.run(person=Person(True, True), plan=True)
    assert "Result: 56" in finished.answer and "Result: 3400" in finished.answer
    assert "save_tool" in r.requests[0].history[0].text
    offered = [[tool.name for tool in asked_for(r, name)[0].tools] for name in ("build", "use")]
    assert ["save_tool" in each for each in offered] == [True, False]
    assert "save_tool" not in r.offered(0)


def test_only_a_step_after_a_builder_may_name_a_tool_that_is_still_to_come():
    draft = [step("a", tools=["save_tool"]), step("b", tools=["macro__x"])]
    with pytest.raises(ValueError, match="macro__x"):
        plans.parse_steps({"steps": draft}, plans.PlanInputs({"save_tool"}, ()))


@pytest.mark.full
async def test_a_step_with_one_tool_can_apply_what_that_held_back(folder):
    def page() -> str:
        return "News."

    (folder / "news.txt").write_text("old")
    draft = [step("read"), step("write", "read", tools=["shell__run_command"])]
    write = call("shell__run_command", command="echo new > news.txt")
    config = ALLOW | {"mcpServers": {"shell": {"builtin": "shell"}}}
    model = team(draft, read=call("page"), write=write)
    async with rig(model, config, [Tool(page, outside=True)]) as r:
        await r.run("Update news.txt.", plan=True)
    assert (folder / "news.txt").read_text() == "new\n"
