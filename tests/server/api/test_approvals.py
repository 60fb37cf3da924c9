import asyncio
import json

from tests.support.gateway import eventually
from tests.support.scripted_model import call
from tests.support.site import last_said, rules, site
from vagus.runs.diffs import preview_diff

ADD = call("notes__add", text="milk")


async def answer(visitor, status=200, **verdict):
    await eventually(visitor.waiting)
    [question] = await visitor.waiting()
    await visitor.post(f"approvals/{question['id']}", status, **verdict)
    return question


async def test_a_call_waits_for_approval_and_is_then_made_once(tmp_path):
    async with site(tmp_path, [ADD, "Done."]) as user:
        run = await user.start()
        assert (await user.end(run))["status"] == "paused"
        assert not user.served.notes.exists()
        [question] = await user.waiting()
        assert (question["tool"], question["arguments"]) == ("notes__add", {"text": "milk"})

        async def press():
            path, edited = f"/v1/approvals/{question['id']}", {"text": "oat milk"}
            verdict = {"approved": True, "arguments": edited}
            async with user.request("POST", path, json=verdict) as response:
                return response.status

        first, *others = sorted(await asyncio.gather(press(), press(), press()))
        assert first == 200 and set(others) <= {400, 404, 409}
        assert (await user.end(run))["answer"] == "Done."
        assert user.served.notes.read_text() == "oat milk\n"


async def test_the_model_hears_why_a_call_was_denied(tmp_path):
    async with site(tmp_path, [ADD, last_said]) as user:
        run = await user.start()
        await user.end(run)
        await answer(user, approved=False, reason="We have some.")
        assert "We have some." in (await user.end(run))["answer"]
        assert not user.served.notes.exists()


async def test_an_answer_during_another_call_is_acted_on_after_it(tmp_path):
    script = [[call("notes__wait"), ADD], "Done."]
    async with site(tmp_path, script, policy=rules(wait="allow")) as user:
        run = await user.start()
        await user.events(run, until="progress")
        await answer(user, approved=True)
        await user.post("tools/notes__go")

        async def is_done():
            return (await user.end(run))["status"] == "done"

        await eventually(is_done)
        assert user.served.notes.read_text() == "milk\n"


async def test_only_another_admin_approves_under_an_admin_rule(tmp_path):
    async with site(tmp_path, [ADD, "Done."], policy=rules(add="admin")) as user:
        eve = await user.other("eve", "admin")
        run = await eve.start()
        await eve.end(run)
        assert not (await answer(eve, 403, approved=True))["may_approve"]
        await answer(user, approved=True)
        assert (await eve.end(run))["answer"] == "Done."
        [made] = (await user.get("audit?outcome=ok&tool=notes__*"))["calls"]
        assert (made["caller"], made["approved_by"]) == ("eve", "user")


async def test_calls_through_the_gateway_and_by_rest_are_held_for_an_admin(tmp_path):
    async with site(tmp_path, policy=rules(add="admin"), gateway={"auth": "keys"}) as user:
        ann, bob = await user.other("ann"), await user.other("bob")
        client = await user.served.client(key=ann.token)
        pending = asyncio.create_task(client.text("notes__add", text="milk"))
        question = await answer(ann, 403, approved=True)
        await bob.post(f"approvals/{question['id']}", 404, approved=False)
        await answer(user, approved=True)
        assert await pending == "Added milk"

        pending = asyncio.create_task(ann.post("tools/notes__add", 403, text="gin"))
        await answer(user, approved=False, reason="Not now.")
        assert "Not now." in await pending
        assert user.served.notes.read_text() == "milk\n"


async def test_a_servers_form_waits_only_if_somebody_attends(tmp_path):
    script = [call("notes__sign"), last_said] * 2
    async with site(tmp_path, script, policy=rules(sign="allow")) as user:
        ann = await user.other("ann")
        assert "cancel" in (await ann.end(await ann.start()))["answer"]

        async def forms():
            return (await ann.get("approvals"))["forms"]

        run = await ann.start(attended=True)
        await eventually(forms)
        [form] = await forms()
        await user.post(f"forms/{form['id']}", 404, action="decline")
        await ann.post(f"forms/{form['id']}", action="accept", content={"name": "Ada"})
        assert "Ada" in (await ann.end(run))["answer"]


async def test_a_plan_waits_for_whoever_attends(tmp_path):
    plan = json.dumps({"steps": [{"id": "a", "task": "Think."}]})
    async with site(tmp_path, [plan, "Thought.", "Done."]) as user:
        run = await user.start(plan=True, attended=True)
        assert (await user.end(run))["status"] == "paused"
        assert (await answer(user, approved=True, attended=True))["tool"] == "plan"
        assert (await user.end(run))["status"] == "done"


async def test_no_diff_is_guessed_for_a_tool_that_gives_no_preview(tmp_path):
    def write_file(path: str, content: str) -> None:
        """Write."""

    file = tmp_path / "a.txt"
    file.write_text("old\n")
    script = [call("write_file", path=str(file), content="new\n")]
    async with site(tmp_path, script, [write_file], policy={"default": "ask"}) as user:
        ann = await user.other("ann", "admin")
        await ann.end(await ann.start())
        assert (await user.waiting())[0]["diff"] == []
        assert (await ann.waiting())[0]["diff"] == []
    assert preview_diff("edit", {"old_text": "a", "new_text": "b"}, None)[1:] == ["-a", "+b"]
