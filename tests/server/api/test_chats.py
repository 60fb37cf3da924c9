"""What a chat needs beyond messages, and what the model hears of edits, stops and prompts."""

import json
import threading

from tests.support.scripted_model import Chunks, call, delta
from tests.support.site import last_said, site
from vagus.agent.memory import memory_path
from vagus.guard.caller import Caller


async def titles(visitor, query=""):
    return [run["title"] for run in (await visitor.get(f"chats?{query}"))["runs"]]


async def test_chats_are_ones_own_by_last_activity_and_can_be_searched_and_renamed(tmp_path):
    async with site(tmp_path, ["Über 100%", "Fine.", "北京很大", "No."]) as user:
        ann = await user.other("ann", "admin")
        await user.end(first := await user.start("First"))
        await user.end(second := await user.start("Second"))
        await user.say(first, 'A "quoted" word')
        await ann.end(await ann.start("Hers"))
        assert await titles(user) == ["First", "Second"] and await titles(ann) == ["Hers"]
        assert await titles(user, f"before={first}") == ["Second"]
        for words in ("FIRST", "über", "100%25", "北京", '"QUOTED" w'):
            assert await titles(user, f"search={words}") == ["First"]
        for words in ("usage", "_", "hers"):
            assert await titles(user, f"search={words}") == []

        await ann.send("PUT", f"runs/{second}/title", {"title": "Mine"}, 403)
        await user.send("PUT", f"runs/{second}/title", {"title": " "}, 400)
        await user.send("PUT", f"runs/{second}/title", {"title": "Taxes"})
        assert await titles(user, "search=tax") == ["Taxes"]


async def test_the_model_hears_a_stopped_answer_but_not_one_that_it_gave_again(tmp_path):
    stopped = threading.Event()

    def half(text):
        yield delta(content=text)
        stopped.wait(60)

    script = [Chunks(half("Step one is")), Chunks(half("First of all")), "Fine.", "Yes."]
    async with site(tmp_path, script) as user:
        await user.events(run := await user.start(), until="text")
        length = (await user.post(f"runs/{run}/cancel"))["events"]
        await user.post(f"runs/{run}/resume")
        await user.events(run, until="text", params={"after": length})
        await user.post(f"runs/{run}/cancel")
        stopped.set()
        await user.say(run, "Shorter.")
        await user.say(run, "Sure?")
        said = [each["content"] for each in user.served.model.requests[-1]["messages"][1:]]
        partial = "First of all\n[This answer was stopped here.]"
        assert said == ["Go.", partial, "Shorter.", "Fine.", "Sure?"]


async def test_the_model_hears_the_edited_arguments_also_through_call_tool(tmp_path):
    wrapped = {"name": "notes__add", "arguments": {"text": "milk"}}
    async with site(tmp_path, [call("call_tool", wrapped), last_said]) as user:
        await user.end(run := await user.start())
        [approval] = await user.waiting()
        await user.post(f"approvals/{approval['id']}", approved=True, arguments={"text": "tea"})
        assert "The user edited" in (await user.end(run))["answer"]
        history = json.dumps(user.served.model.requests[-1]["messages"])
        assert "milk" not in history and history.count("tea\\") == 1


async def test_only_the_owner_names_a_model_that_the_config_does_not(tmp_path):
    async with site(tmp_path, lambda request: request["model"]) as user:
        ann = await user.other("ann", "admin")
        assert "openai-chat:scripted" in await ann.post("runs", 403, task="Go.", model="openai:x")
        assert (await user.end(run := await user.start()))["answer"] == "scripted"
        assert (await user.say(run, "Again.", model="openai-chat:other"))["answer"] == "other"
        assert (await user.say(run, "Again."))["answer"] == "other"


async def test_a_grant_must_be_ones_own_and_cover_its_call(tmp_path):
    def run(command: str) -> str:
        """Run."""
        return "ran"

    script = [call("run", command=each) for each in ("git log", "git log -1", "git push")]
    async with site(tmp_path, script, [run], policy={"default": "ask"}) as user:
        ann = await user.other("ann")
        await ann.end(run_id := await ann.start())
        [approval] = await ann.waiting()
        path, offer = f"approvals/{approval['id']}", approval["offer"]
        await user.post(path, 403, approved=True, grant=offer)
        assert "not cover" in await ann.post(path, 400, approved=True, grant={"prefix": "ls"})
        await ann.post(path, approved=True, grant=offer)
        await ann.end(run_id)
        assert [each["arguments"] for each in await ann.waiting()] == [{"command": "git push"}]


async def test_memory_is_each_callers_own_and_an_edit_loses_no_newer_note(tmp_path):
    async with site(tmp_path, lambda request: request["messages"][0]["content"]) as user:
        ann = await user.other("ann")
        await ann.send("PUT", "memory/user", {"text": "- Likes tea\n", "previous": ""})
        assert "Likes tea" in (await ann.end(await ann.start()))["answer"]
        assert await user.get("memory") == {"user": "", "project": ""}
        path = memory_path(user.served.host.config, Caller(name="ann"), "user")
        path.write_text("- Likes tea\n- Newer\n")
        await ann.send("PUT", "memory/user", {"text": "", "previous": "- Likes tea\n"}, 409)
        assert "Newer" in (await ann.get("memory"))["user"]


async def test_compacting_and_a_refused_pin_leave_a_run_as_it_ended(tmp_path):
    async with site(tmp_path, ["One.", "Two.", "The gist.", "Three."]) as user:
        await user.end(run := await user.start())
        await user.say(run, "More.")
        assert (await user.get(f"runs/{run}/context"))["parts"]["history"] > 0
        assert await user.post(f"runs/{run}/compact") == {"compacted": True}
        await user.post(
            f"runs/{run}/messages", 400, task="And?", pin=["notes://all", "missing.txt"]
        )
        await user.post("runs", 400, task="And?", pin=["missing.txt"])
        assert [each["status"] for each in (await user.get("runs"))["runs"]] == ["done"]
        assert await titles(user) == ["Go."]
        await user.say(run, "And?")
        assert "The gist." in json.dumps(user.served.model.requests[-1])
