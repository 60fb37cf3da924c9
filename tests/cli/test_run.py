import signal
import subprocess
import sys

import pexpect
import psutil
import pytest

from tests.support.command import NOTES, VAGUS, json_lines, vagus, write_config
from tests.support.programs import NODE_BIN, program
from tests.support.scripted_model import Say, ScriptedServer, call
from tests.support.terminal import Screen
from vagus.cli.dispatch import dispatch
from vagus.macros.files import write_macro


def config_for(folder, model, **more):
    return write_config(folder, model=model.config, mcpServers={"notes": NOTES}, **more)


def test_stdout_holds_the_answer_alone(tmp_path):
    script = [Say("Let me add it.", [call("notes__add", text="买牛奶")]), "已记下。"]
    with ScriptedServer(script) as model:
        config = config_for(tmp_path, model)
        done = vagus("run", "记下买牛奶", "--allow", "notes__a*", "--config", config)
    assert (done.returncode, done.stdout) == (0, "已记下。\n")
    assert "Let me add it." in done.stderr
    assert "notes__add" in done.stderr
    assert (tmp_path / "notes.txt").read_text(encoding="utf-8") == "买牛奶\n"
    assert len(model.requests) == 2


def test_an_approval_with_no_terminal_pauses_the_run(tmp_path):
    with ScriptedServer([call("notes__add", text="x")]) as model:
        done = vagus(
            "run", "-", "--json", "--config", config_for(tmp_path, model), stdin="\ufeffAdd"
        )
    events = json_lines(done.stdout)
    assert done.returncode == 3
    assert (events[0]["type"], events[1]["text"]) == ("run_started", "Add")
    assert (events[-1]["type"], events[-1]["status"]) == ("run_finished", "paused")
    [question] = [each for each in events if each["type"] == "approval_required"]
    assert (question["tool"], question["arguments"]) == ("notes__add", {"text": "x"})
    assert not (tmp_path / "notes.txt").exists()


def test_the_terminal_asks_and_takes_each_kind_of_answer(tmp_path):
    texts = ["\x1b]0;title\x07one", "two", "three", "four"]
    script = [*(call("notes__add", text=text) for text in texts), call("notes__sign"), "Finished."]
    with ScriptedServer(script) as model:
        config = config_for(tmp_path, model)
        with Screen("run", "Add", "--allow", "notes__sign", "--config", config) as screen:
            shown = screen.answer("Allow?", "不，too early")
            assert 'notes__add on server "notes"' in shown
            assert r"\x1b]0;title\x07one" in shown
            screen.until("text\x1b[0m: two")
            screen.answer("Allow?", "e")
            screen.answer("Arguments:", '\x15{"text": "edited"}')
            screen.until("text\x1b[0m: three")
            screen.answer("Allow?", "a")
            screen.until("Who signs?")
            screen.answer("name:", "李雷")
            screen.answer("age:", "-1")
            screen.until("minimum")
            screen.answer("age:", "30")
            screen.until("Finished.")
            assert screen.finish() == 0
    assert "\x1b]0;" not in screen.raw
    assert (tmp_path / "notes.txt").read_text().split() == ["edited", "three", "four"]
    assert "too early" in model.requests[1]["messages"][-1]["content"]
    assert '"age": 30' in model.requests[-1]["messages"][-1]["content"]


def test_ctrl_c_at_an_approval_runs_nothing(tmp_path):
    with (
        ScriptedServer([call("notes__add", text="x")]) as model,
        Screen("run", "Add", "--config", config_for(tmp_path, model)) as screen,
    ):
        screen.until("Allow?")
        screen.sendintr()
        assert screen.finish() == 130
    assert "Traceback" not in screen.raw
    assert not (tmp_path / "notes.txt").exists()


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_cancels_the_call_and_ends_the_server(tmp_path, sent, status):
    with ScriptedServer([call("notes__wait")]) as model:
        words = [VAGUS, "run", "Wait", "--yes", "--json", "--config", config_for(tmp_path, model)]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as running:
            next(line for line in running.stdout if '"type":"progress"' in line)
            running.send_signal(sent)
            assert json_lines(running.stdout.read())[-1]["type"] == "run_finished"
    assert running.returncode == status
    assert (tmp_path / "cancelled.txt").exists()
    assert not psutil.pid_exists(int((tmp_path / "started.txt").read_text()))


def test_a_command_works_with_its_stdin_closed(tmp_path):
    command = ["sh", "-c", '"$0" runs --json <&-', VAGUS]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "[]\n")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["run", "greet", "cty=Wuhan"], 'no parameter "cty". It has: city'),
        (["run", "greet"], "needs city=VALUE"),
        (["save", "RUN", "greet"], "--force"),
        (["remove", "great"], 'There is no macro "great"'),
    ],
)
def test_a_mistake_with_a_macro_says_what_to_type(words, complaint, capsys):
    write_macro("greet", "def main(city: str): pass")
    assert dispatch(["macro", *words]) == 2
    assert complaint in capsys.readouterr().err


def test_a_signal_ends_a_command_that_waits_for_stdin():
    with subprocess.Popen([VAGUS, "run", "-"], stdin=subprocess.PIPE) as waiting:
        waiting.stdin.write(b"x" * 2**20)  # more than a pipe holds: it is reading
        waiting.stdin.flush()
        waiting.send_signal(signal.SIGINT)
        assert waiting.wait(60) == 130


@pytest.mark.parametrize("command", [("run", "Hi"), ("research", "Why?"), ("macro", "run", "ask")])
def test_every_command_that_starts_a_run_takes_its_model_from_the_flag(tmp_path, command):
    write_macro("ask", "def main(): return ask_model('Why?')")
    with ScriptedServer(lambda _: "Because.") as model:
        profiles = {"research": {"model": model.config | {"name": "openai-chat:profile"}}}
        servers = {"knowledge": NOTES}  # in place of the bundled one, which is slow to start
        config = write_config(tmp_path, model=model.config, profiles=profiles, mcpServers=servers)
        profile = ["--profile", "research"] if command[0] == "run" else []
        dispatch([*command, *profile, "--model", "openai-chat:flag", "--config", str(config)])
    assert {request["model"] for request in model.requests} == {"flag"}


def test_a_missing_key_is_one_line_and_a_usage_status(tmp_path):
    done = vagus("run", "Hi", "--model", "openai-chat:gpt", "--config", write_config(tmp_path))
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert "OPENAI_API_KEY" in line


@pytest.mark.full
def test_one_run_uses_third_party_servers_of_old_and_new_revisions(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    servers = {
        "git": {"command": program("mcp-server-git")},
        "time": {"command": program("mcp-server-time")},
        "fs": {"command": str(NODE_BIN / "node"), "args": [program("mcp-server-filesystem"), "."]},
    }
    script = [
        [
            call("time__get_current_time", timezone="Asia/Shanghai"),
            call("fs__write_file", path=str(tmp_path / "new.txt"), content="hello"),
        ],
        call("git__git_status", repo_path=str(tmp_path)),
        lambda request: request["messages"][-1]["content"],
    ]
    with ScriptedServer(script) as model:
        config = write_config(tmp_path, model=model.config, mcpServers=servers)
        done = vagus("run", "Go", "--yes", "--config", config)
    assert done.returncode == 0, done.stderr
    assert "new.txt" in done.stdout
    assert "+08:00" in str(model.requests[1]["messages"])


def test_an_approval_leaves_the_terminal_blocking_for_the_next_program(tmp_path):
    check = f"{sys.executable} -c 'import os; print(\"blocking:\", os.get_blocking(0))'"
    with ScriptedServer([call("notes__add", text="x"), "Done."]) as model:
        line = f"{VAGUS} run Add --config {config_for(tmp_path, model)}; {check}"
        with pexpect.spawn("sh", ["-c", line], encoding="utf-8", timeout=90) as shell:
            shell.expect_exact("Allow?")
            shell.send("y\r")
            shell.expect(r"blocking: (\w+)")
            assert shell.match[1] == "True"
