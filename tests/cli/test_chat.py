import json
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.command import NOTES, vagus, write_config
from tests.support.scripted_model import ScriptedServer, call
from tests.support.terminal import Screen
from vagus.cli.chat.screen import split_finished_blocks
from vagus.cli.dispatch import dispatch

pytestmark = pytest.mark.full

PROMPT = "\x1b[?2004h\x1b"  # the editor turns on bracketed paste when it is ready, then draws


def said(request):
    return [each["content"] for each in request["messages"] if each["role"] == "user"]


@pytest.fixture
def config(tmp_path):
    return lambda model: write_config(tmp_path, model=model.config, mcpServers={"notes": NOTES})


def test_a_conversation_survives_ctrl_c_and_is_continued_later(tmp_path, config):
    script = [
        "# Plan\n\n**Bold** <tag> \x1b]0;title\x07 end.",
        call("notes__wait"),
        "Still here.",
        "Welcome back.",
    ]
    with ScriptedServer(script) as model:
        with Screen("chat", "--yes", "--config", config(model), cwd=tmp_path) as screen:
            screen.answer(PROMPT, "one\\\r两行")
            assert r"Bold <tag> \x1b]0;title\x07" in screen.until("end.")
            screen.answer(PROMPT, "wait")
            screen.until("25% begun")
            screen.sendintr()
            screen.until("Interrupted.")
            screen.answer(PROMPT, "there?")
            screen.until("Still here.")
            screen.answer(PROMPT, "/context")
            assert "history" in screen.until("So far: 3 requests")
            screen.until(PROMPT)
            screen.sendeof()
            assert screen.finish() == 0
        assert "\x1b]0;" not in screen.raw
        assert (tmp_path / "cancelled.txt").exists()

        with Screen("chat", "--continue", cwd=tmp_path) as screen:
            screen.until(PROMPT)
            screen.send("the")
            screen.answer("re?", "\x1b[C")  # the history suggests the rest, and → takes it
            screen.until("Welcome back.")
            screen.answer(PROMPT, "/exit")
            assert screen.finish() == 0
    assert said(model.requests[-1]) == ["one\n两行", "wait", "there?", "there?"]


def test_prompts_and_resources_are_completed_and_used(tmp_path, config):
    (tmp_path / "notes.txt").write_text("old note\n")
    script = ["Reviewed.", call("notes__add", text="new note"), "Added."]
    with (
        ScriptedServer(script) as model,
        Screen("chat", "--config", config(model), cwd=tmp_path) as screen,
    ):
        screen.answer(PROMPT, "/servers")
        screen.until("5 tools")
        screen.until(PROMPT)
        screen.send("/notes__review topic=tr")
        screen.answer("travel", "\t")
        screen.until("Reviewed.")
        screen.until(PROMPT)
        screen.send("add to @notes://a")
        screen.answer("notes://all", "\t")
        screen.answer("Allow?", "y")
        screen.until("Added.")
    assert said(model.requests[0]) == ["Review the notes on travel."]
    assert str(model.requests[-1]).count("old note\\nnew note") == 1


def test_replacing_a_file_shows_the_difference(tmp_path):
    (tmp_path / "a.txt").write_text("same\nold\n")
    write = call("files__write_file", path="a.txt", content="same\nnew\n", overwrite=True)
    with ScriptedServer([write, "Kept."]) as model:
        servers = {"files": {"builtin": "files"}}
        config = write_config(tmp_path, model=model.config, mcpServers=servers)
        with Screen("chat", "--config", config, cwd=tmp_path) as screen:
            screen.answer(PROMPT, "Change it")
            shown = screen.answer("Allow?", "n")
            screen.until("Kept.")
    assert "-old" in shown
    assert "+new" in shown
    assert (tmp_path / "a.txt").read_text() == "same\nold\n"


def test_typing_steers_answers_no_question_and_esc_stops_the_turn(tmp_path, config):
    asked, typed = threading.Event(), threading.Event()

    def slow(_):
        asked.set()
        typed.wait(60)
        return call("notes__add", text="x")

    with (
        ScriptedServer([slow, call("notes__wait"), "Stopped."]) as model,
        Screen("chat", "--allow", "*wait", "--config", config(model), cwd=tmp_path) as screen,
    ):
        screen.answer(PROMPT, "go")
        asked.wait(60)
        screen.answer("Esc stops.", "yes")
        screen.send("draft")
        screen.until("draft")
        typed.set()
        screen.answer("Allow?", "n")
        screen.until("25% begun")
        screen.send("\x1b")
        screen.until("Interrupted.")
        screen.answer("draft", " kept")
        screen.until("Stopped.")
    assert not (tmp_path / "notes.txt").exists()
    assert said(model.requests[1]) == ["go", "yes"]
    assert said(model.requests[2])[-1] == "draft kept"


def test_a_folder_is_granted_edits_are_diffs_and_a_commands_output_reaches_the_model(tmp_path):
    (tmp_path / "src").mkdir()
    names = ("src/a", "src/b", "c")
    writes = [call("files__write_file", path=name, content=f"in {name}\n") for name in names]
    with ScriptedServer([*writes, "Written."]) as model:
        config = write_config(
            tmp_path, model=model.config, mcpServers={"files": {"builtin": "files"}}
        )
        with Screen("chat", "--config", config, cwd=tmp_path) as screen:
            screen.answer(PROMPT, "!echo $((6 * 7)); exit 3")
            screen.until("Exit status 3.")
            screen.answer(PROMPT, "Write.")
            assert "changes to files in src/" in screen.answer("Allow?", "r docs")
            screen.until("not among")
            screen.answer("Allow?", "r")
            screen.until("+in src/b")
            screen.until("+in c")
            screen.answer("Allow?", "n")
            screen.until("Written.")
            screen.answer(PROMPT, "/diff")
            assert "src/a (new, +1 -0)" in screen.until("+in src/b")
    assert "42\n[Exit status 3.]" in said(model.requests[0])[0]
    assert [(tmp_path / name).exists() for name in names] == [True, True, False]


def test_undo_and_rewind_show_a_preview_and_wait_for_a_yes(tmp_path):
    a, b = (call("files__write_file", path=name, content="x") for name in ("a.txt", "b.txt"))
    with ScriptedServer([a, "Wrote a.", b, "Wrote b.", "Skipped."]) as model:
        config = write_config(
            tmp_path, model=model.config, mcpServers={"files": {"builtin": "files"}}
        )
        with Screen("chat", "--yes", "--config", config, cwd=tmp_path) as screen:
            screen.answer(PROMPT, "first")
            screen.until("Wrote a.")
            screen.answer(PROMPT, "/undo")
            assert "a.txt" in screen.answer("Go ahead?", "n")
            screen.until("\n")
            screen.answer(PROMPT, "second")
            screen.until("Wrote b.")
            screen.answer(PROMPT, "/rewind")
            screen.answer("before turn:", "2")
            preview = screen.answer("Go ahead?", "y")
            assert "b.txt" in preview and "a.txt" not in preview
            screen.until("Rewound")
            screen.answer("second", ", not")  # the message is offered again
            screen.until("Skipped.")
    assert [file.name for file in tmp_path.glob("*.txt")] == ["a.txt"]
    assert said(model.requests[-1]) == ["first", "second, not"]


def test_piped_lines_are_messages_and_commands(tmp_path, config):
    (tmp_path / "计划.txt").write_text("周五发布", encoding="utf-8")
    (tmp_path / "表.xlsx").write_bytes(b"PK\xff")
    lines = [
        "\ufeff看看@表.xlsx和@计划.txt的内容，发给 li@example.com 和 @li",
        "/nothing",
        "/model openai-chat:other",
        "/review the old taxes",
        "/new",
        "/etc/hosts is what?",
        "add",
        "y",
    ]
    with ScriptedServer(["一", "Two", "Three", call("notes__add", text="x")]) as model:
        done = vagus("chat", "--config", config(model), stdin="\r\n".join(lines), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (3, "一\nTwo\nThree\n")
    assert "no command /nothing" in done.stderr
    first, second, third, _ = model.requests
    assert "周五发布" in str(first)
    assert (second["model"], said(second)[-1]) == ("other", "Review the notes on the old taxes.")
    assert said(third) == ["/etc/hosts is what?"]
    assert not (tmp_path / "notes.txt").exists()


def test_a_continued_chat_keeps_its_permissions_and_is_not_left_as_crashed(tmp_path, capsys):
    with ScriptedServer(lambda _: "Yes.") as model:
        profiles = {"narrow": {"tools": ["notes__count"]}}
        servers = {"notes": NOTES}
        config = write_config(tmp_path, model=model.config, mcpServers=servers, profiles=profiles)
        words = ("chat", "--profile", "narrow", "--config", config)
        vagus(*words, stdin="one\n/model openai-chat:other", cwd=tmp_path)
        vagus("chat", "--continue", stdin="/new\n/retry\n/context\n/new\ntwo", cwd=tmp_path)
    assert model.requests[1]["model"] == "other"
    assert "notes__count" in str(model.requests[1]) and "notes__add" not in str(model.requests[1])
    dispatch(["runs", "--json"])
    runs = json.loads(capsys.readouterr().out)
    assert [each["status"] for each in runs] == ["done"] * 3
    dispatch(["show", runs[-1]["run_id"]])
    assert capsys.readouterr().out.count("Done (") == 1


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.lists(st.sampled_from(["word\n", "\n", "```\n", "  indented\n"]), max_size=12))
def test_a_reply_is_never_cut_inside_a_code_block(lines):
    finished, tail = split_finished_blocks("".join(lines))
    assert finished + tail == "".join(lines)
    assert finished.count("```") % 2 == 0


def test_what_is_typed_while_vagus_starts_is_the_first_message(tmp_path, config):
    with (
        ScriptedServer(["Heard."]) as model,
        Screen("chat", "--config", config(model), cwd=tmp_path) as screen,
    ):
        assert "Vagus on" not in screen.until("> ")
        screen.send("早 hellp\x7fo")
        screen.until("Ctrl-D leaves")
        screen.answer("早 hello", " there")
        screen.until("Heard.")
    assert said(model.requests[0]) == ["早 hello there"]


@pytest.mark.full
def test_a_paste_and_ctrl_d_while_vagus_starts_act_as_they_do_later(tmp_path, config):
    pasted = "第一行\n!touch ran\nend"
    with (
        ScriptedServer(["Heard."]) as model,
        Screen("chat", "--config", config(model), cwd=tmp_path) as screen,
    ):
        assert "Vagus on" not in screen.until("> ")
        assert "\x1b[?2004h" in screen.raw  # without which a terminal marks no paste
        screen.send(f"\x1b[200~{pasted}\x1b[201~\r")
        screen.until("Heard.")
        with Screen("chat", "--config", config(model), cwd=tmp_path) as left:
            left.until("> ")
            left.sendeof()
            assert left.finish() == 0
    assert said(model.requests[0]) == [pasted]
    assert not (tmp_path / "ran").exists()
