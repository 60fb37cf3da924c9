import pytest

from tests.support.runs import ALLOW, Person, desk, rig
from tests.support.scripted_model import call
from vagus.errors import ConfigError
from vagus.events import ProposedCall
from vagus.macros.files import macro_path, read_macro, write_macro

FAILING = """
def main():
    desk__find_customer(name="Alice")
    desk__find_customer(name="Nobody")
"""
UNDO = {"find_customer": {"tool": "edit", "arguments": {"text": "{result.id}"}}}


def replaying(name, **arguments):
    return {"call": ProposedCall("macro", f"macro__{name}", arguments)}


@pytest.mark.parametrize("route", ["run", "direct"])
async def test_a_macro_that_fails_is_undone(folder, route):
    write_macro("fail", FAILING)
    async with rig([], ALLOW | {"mcpServers": {"desk": desk(folder, undo=UNDO)}}) as r:
        if route == "run":
            text = (await r.run(**replaying("fail"))).reason
        else:
            text = (await r.host.call("macro__fail"))["content"][0]["text"]
    assert "Nobody" in text and "Undone:\n  desk__find_customer" in text
    assert (folder / "desk.log").read_text().split() == ["find_customer", "find_customer", "edit"]


async def test_a_macro_edited_during_a_pause_does_not_reuse_the_wrong_results(folder):
    write_macro("two", FAILING.replace("Nobody", "Bob"))
    async with rig([], {"mcpServers": {"desk": desk(folder)}}) as r:
        paused = await r.run(person=Person(True), **replaying("two"))
        write_macro("two", FAILING.replace("Alice", "张三"), replace=True)
        assert "has changed" in (await r.resume(paused.run_id, True)).reason
    assert (folder / "desk.log").read_text().split() == ["find_customer"]


async def test_a_model_step_is_asked_once_however_often_the_macro_is_resumed(folder):
    write_macro("greet", 'def main(who):\n    desk__edit(text=ask_model(f"Greet {who}"))\n')
    async with rig(["Hello."], {"mcpServers": {"desk": desk(folder)}}) as r:
        person = Person()
        paused = await r.run(person=person, **replaying("greet", who="Ann"))
        assert person.asked[0].arguments == {"text": "Hello."}
        assert (await r.resume(paused.run_id, True)).status == "done"
    assert [request.history[0].text for request in r.requests] == ["Greet Ann"]


async def test_a_macro_that_calls_itself_is_stopped():
    write_macro("again", "def main():\n    return macro__again()\n")
    async with rig([call("macro__again"), "ok"]) as r:
        await r.run()
    assert "only 4 deep" in r.returns()[0].text


def test_a_macro_as_an_editor_saves_it_is_read():
    write_macro("报表", "def main(): pass")
    code = '\ufeff"""A report."""\r\ndef main(city, *, n=3, tags: list[str] = []):\r\n\tpass'
    macro_path("报表").write_bytes(code.encode())
    macro = read_macro("报表")
    assert (macro.description, macro.parameters["required"]) == ("A report.", ["city"])
    assert macro.parameters["properties"]["n"] == {"type": "integer", "default": 3}
    assert macro.parameters["properties"]["tags"] == {"type": "array"}


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def main(:", "line 1"),
        ("x = 1", "must define main"),
        ("def main(): pass\nmain()", "twice"),
        ("FORMAT = 2\ndef main(): pass", "newer"),
        ("x = " + "(" * 5000, "nested"),
    ],
)
def test_a_broken_macro_names_its_file_and_cause(code, cause):
    write_macro("broken", "def main(): pass").write_text(code)
    with pytest.raises(ConfigError, match=rf"broken\.py.*{cause}"):
        read_macro("broken")


def test_a_name_cannot_leave_the_folder():
    with pytest.raises(ConfigError):
        write_macro("../vagus", "def main(): pass")


async def test_what_an_editor_leaves_in_the_folder_hides_no_macro():
    folder = write_macro("one", "def main(): pass").parent
    for name in (".#one.py", "a.py", "z.py"):
        (folder / name).symlink_to("nowhere")
    async with rig([]) as r:
        assert [tool["name"] for tool in await r.host.tools()] == ["macro__one"]
        assert r.host.problems() == []


async def test_a_replay_takes_no_second_message():
    write_macro("one", "def main(): return 1")
    async with rig([]) as r, r.start(**replaying("one")) as run:
        assert (await r.turn(run, "one", Person())).answer == "1"
        with pytest.raises(ConfigError, match="takes no messages"):
            await r.turn(run, "And now?", Person())
