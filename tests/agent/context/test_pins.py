import pytest

from tests.support.command import NOTES
from tests.support.runs import ALLOW, Person, desk, rig
from tests.support.scripted_model import call
from vagus.guard.caller import Caller

DOC = "desk://doc"


def config(folder, *flags):
    return ALLOW | {"mcpServers": {"desk": desk(folder, *flags)}}


async def test_after_twenty_edits_the_request_holds_one_copy_of_a_pinned_file(folder):
    file = folder / "plan.md"
    file.write_text("\ufeffThe plan, version 0.", encoding="utf-8")

    def edit(version: int) -> str:
        file.write_text(f"The plan, version {version}.")
        return "saved"

    async with rig([*(call("edit", version=n) for n in range(1, 21)), "ok"], tools=[edit]) as r:
        await r.run(pins=("plan.md",))
    assert r.requests[0].pinned == '<pinned uri="plan.md">\nThe plan, version 0.\n</pinned>'
    assert repr(r.requests[-1]).count("The plan") == 1 and "version 20." in r.requests[-1].pinned
    assert len({(request.instructions, repr(request.tools)) for request in r.requests}) == 1


@pytest.mark.parametrize("flags", [(), ("--subscribe",), ("--new",)])
@pytest.mark.parametrize("prompt", ["desk__embed", "desk__link"])
async def test_a_prompt_s_resource_is_pinned_and_follows_its_edits(folder, flags, prompt):
    script = [call("desk__edit", text="draft 1"), "ok"]
    async with rig(script, config(folder, *flags)) as r, r.start() as run:
        assert (await r.use_prompt(run, prompt, {}, Person())).answer == "ok"
    before, after = r.requests
    assert "draft 0" in before.pinned and "Improve the document." in before.history[0].text
    assert "draft 1" in after.pinned and "draft 0" not in repr(after)


async def test_a_subscribed_resource_is_read_again_only_when_it_has_changed(folder):
    async with (
        rig(["a", "b", "c"], config(folder, "--subscribe")) as r,
        r.start(pins=(DOC,)) as run,
    ):
        await r.turn(run, "One.", Person())
        await r.turn(run, "Two.", Person())
        await r.host.call("desk__edit", {"text": "by someone else"})
        await r.turn(run, "Three.", Person())
    assert "by someone else" in r.requests[-1].pinned
    assert (folder / "desk.log").read_text().split() == ["read", "edit", "read"]


async def test_a_resource_that_only_its_prompt_has_stays_pinned(folder):
    async with rig([call("desk__edit", text="x"), "ok"], config(folder)) as r, r.start() as run:
        await r.use_prompt(run, "desk__loose", {}, Person())
    assert "Be brief." in r.requests[-1].pinned


async def test_the_model_lists_reads_pins_and_unpins(folder):
    (folder / "private.txt").write_text("private")
    script = [
        call("list_resources"),
        call("read_resource", uri=DOC),
        call("pin_resource", uri="private.txt"),
        call("pin_resource", uri=DOC),
        call("unpin_resource", uri=DOC),
        "ok",
    ]
    async with rig(script, config(folder)) as r:
        await r.run()
    listed, read, refused, *_ = r.returns()
    assert DOC in listed.text and "draft 0" in read.text and refused.is_error
    assert [bool(request.pinned) for request in r.requests] == [False] * 4 + [True, False]


async def test_a_denied_resource_cannot_be_pinned_or_read(folder):
    policy = {"policy": {"rules": [{"resource": "desk://*", "action": "deny"}]}}
    script = [[call("pin_resource", uri=DOC), call("read_resource", uri=DOC)], "ok"]
    async with rig(script, config(folder) | policy) as r:
        assert "denied" in (await r.run(pins=(DOC,))).reason
        await r.run()
    assert all(each.is_error for each in r.returns()) and "draft" not in repr(r.requests)


async def test_files_that_cannot_be_pinned_say_why(folder, home):
    (folder / "photo.bin").write_bytes(b"\xff\xfe\x00\xd8")
    (folder / "fine.txt").write_text("fine")
    causes = {"missing.txt": "no such file", "photo.bin": "UTF-8", str(home / "x"): "own files"}
    async with rig([]) as r:
        for target, cause in causes.items():
            finished = await r.run(pins=(target,))
            assert finished.cause == "config" and cause in finished.reason
        remote = await r.run(pins=("fine.txt",), caller=Caller(name="key:bob", route="agent"))
        assert "local user" in remote.reason


async def test_a_huge_pin_leaves_room_for_the_rest(folder):
    (folder / "huge.txt").write_text("words " * 500_000)
    (folder / "small.txt").write_text("small but whole")
    async with rig(["ok"], context_tokens=8000) as r:
        await r.run(pins=("huge.txt", "small.txt"))
    assert len(r.requests[0].pinned) < 8000 and "small but whole" in r.requests[0].pinned
    assert "read_workspace" in r.offered()


async def test_one_server_s_prompt_cannot_agree_to_reading_another_s_resource(folder):
    servers = {"desk": desk(folder), "notes": NOTES | {"cwd": str(folder)}}
    (folder / "notes.txt").write_text("private")
    policy = {"rules": [{"resource": "notes://*", "action": "ask"}]}
    async with rig(["ok"], {"mcpServers": servers, "policy": policy}) as r, r.start() as run:
        await r.use_prompt(run, "desk__foreign", {}, Person())
    assert "notes://all" in r.requests[0].pinned and "private" not in repr(r.requests)


async def test_the_user_pins_a_file_by_any_of_its_names_and_the_model_by_none(folder):
    for name in ("会议_12:30.txt", "a b.txt", "private:1.txt"):
        (folder / name).write_text(f"Text of {name}", encoding="utf-8")
    names = ("private:1.txt", (folder / "private:1.txt").as_uri())
    async with rig([[call("pin_resource", uri=name) for name in names], "ok"]) as r:
        await r.run(pins=("会议_12:30.txt", (folder / "a b.txt").as_uri()))
    assert r.requests[-1].pinned.count("Text of") == 2 and "private" not in r.requests[-1].pinned


async def test_a_file_is_unpinned_by_the_name_that_pinned_it(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    (folder / "my plan.md").write_text("The plan.")
    async with rig([]) as r, r.start() as run:
        for name in ("my plan.md", "~/my plan.md", (folder / "my plan.md").as_uri()):
            await run.pin(name)
            await run.unpin(name)
            assert run.pins == []
