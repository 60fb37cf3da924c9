import threading

from tests.support.command import NOTES, write_config
from tests.support.scripted_model import ScriptedServer, call
from tests.support.terminal import Screen


def test_nothing_typed_before_a_question_answers_it(tmp_path):
    thinking, typed = threading.Event(), threading.Event()

    def think(_):
        thinking.set()
        typed.wait(90)
        return call("notes__add", text="one")

    script = [think, call("notes__add", text="two"), call("notes__add", text="three"), "Done."]
    with ScriptedServer(script) as model:
        config = write_config(tmp_path, model=model.config, mcpServers={"notes": NOTES})
        with Screen("run", "Add", "--config", config) as screen:
            thinking.wait(90)
            screen.send("yes\ral")
            screen.until("al")
            typed.set()
            screen.answer("Allow?", "no\ryes")  # one answer too many
            screen.until("text\x1b[0m: two")
            screen.answer("Allow?", "no")
            screen.until("text\x1b[0m: three")
            screen.answer("Allow?", "yes")
            assert screen.finish() == 0
    assert (tmp_path / "notes.txt").read_text() == "three\n"
