"""`vagus setup` in a real pseudo-terminal."""

import json
from pathlib import Path

import pytest

from tests.support import command
from tests.support.scripted_model import Refuse, ScriptedServer, call
from tests.support.terminal import Screen
from vagus.cli.setup import offer
from vagus.cli.setup.questions import positions
from vagus.config.loading import load_config

KEY = "made-up-key-0123456789"
TRIAL = [
    call("parcels__find_locker", name="Ann"),
    lambda request: f"It is in {request['messages'][-1]['content']}.",
]


def test_setup_needs_a_terminal_and_is_not_offered_without_one(vagus, home, capsys):
    assert "no terminal" in vagus("setup").err
    offer.mention_setup()
    assert "Usage" in vagus().out and not list(home.iterdir())


def test_a_run_only_mentions_setup_and_only_once(monkeypatch, capsys):
    monkeypatch.setattr(offer, "can_ask", lambda: True)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    offer.mention_setup()
    offer.mention_setup()
    assert capsys.readouterr().err.count("vagus setup") == 1


def test_choices_are_read_as_people_type_them():
    rows = [("web", ""), ("LM Studio", ""), ("mail", "")]
    typed = ["3，１", "Mail web", "lm studio", "", "4", "0"]
    assert [positions(each, rows) for each in typed] == [[2, 0], [2, 0], [1], [], None, None]


@pytest.mark.full
def test_the_first_chat_sets_up_ones_own_server_and_goes_on(tmp_path, mine):
    (tmp_path / ".cursor").mkdir()
    theirs = {"mcpServers": {"notes": command.NOTES}}
    (tmp_path / ".cursor/mcp.json").write_text(json.dumps(theirs))
    with ScriptedServer([*TRIAL, "Hello there."]) as server, Screen("chat") as screen:
        asked = []
        listed = {"data": [{"id": "first"}, {"id": "second", "max_model_len": 32768}]}
        server.pages["/v1/models"] = lambda _: asked.append(1) or listed
        screen.answer("now? [Y/n]:", "")
        screen.answer("Choose:", "2")
        screen.until("Which server?")
        screen.answer("Choose:", "llama.cpp")
        screen.answer("Its address", server.origin.removeprefix("http://"))
        screen.until("Enter for none:")
        assert not asked
        screen.send("\r")
        screen.answer("any name:", "2")
        assert "32,768 tokens" in screen.answer("Import these? [y/N]:", "y")
        screen.answer("press Enter for none:", "mail")
        screen.until("vagus run")
        screen.answer("\x1b[?2004h", "Hi")  # the chat's prompt turns on bracketed paste
        screen.until("Hello there.")
    config = load_config()
    assert (config.model.name, config.model.base_url) == ("llamacpp:second", server.url)
    assert list(mine.servers) == ["notes", "mail"]


@pytest.mark.full
@pytest.mark.parametrize("has_keyring", [True, False])
def test_a_hosted_key_is_tested_and_kept_out_of_the_config(mine, monkeypatch, has_keyring):
    if has_keyring:
        monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "tests.support.file_keyring.FileKeyring")
        monkeypatch.setenv("PYTHONPATH", str(Path(command.__file__).parents[2]))
    with ScriptedServer([Refuse(401, "Wrong key"), *TRIAL, "Done."]) as server:
        with Screen("setup") as screen:
            screen.answer("Choose:", "1")
            screen.until("Which provider?")
            screen.answer("Choose:", "Azure OpenAI")
            screen.answer("Its address", server.origin)
            screen.answer("API key:", KEY)
            screen.answer("The model's name", "mine")
            assert "refused the API key" in screen.until("Choose [2]:") and not mine.path.exists()
            screen.send("1\r")
            shown = screen.answer("press Enter for none:", "")
            assert screen.finish() == 0
        assert ("system keyring" in shown) == has_keyring
        assert KEY not in screen.raw + mine.text
        assert command.vagus("run", "Hi").stdout == "Done.\n"
    assert server.headers[-1]["authorization"] == f"Bearer {KEY}"


@pytest.mark.full
def test_a_model_without_function_calling_is_saved_as_prompted():
    written = '<tool_call>{"name": "parcels__find_locker", "arguments": {"name": "A"}}</tool_call>'
    script = [Refuse(400, "m does not support tools"), written, TRIAL[1]]
    with ScriptedServer(script) as server, Screen("setup") as screen:
        screen.answer("Choose:", "2")
        screen.until("Which server?")
        screen.answer("Choose:", "5")
        screen.answer("Its address", server.url)
        screen.answer("Enter for none:", "")
        screen.answer("The model's name", "m")
        screen.answer("press Enter for none:", "")
        assert screen.finish() == 0
    assert load_config().model.tool_calling == "prompted"


@pytest.mark.full
def test_an_offer_that_was_declined_is_not_repeated(mine):
    with Screen() as screen:
        screen.answer("now? [Y/n]:", "n")
        assert screen.finish() == 0 and "Usage" in screen.raw
    with Screen() as screen:
        assert screen.finish() == 0 and "Welcome" not in screen.raw
    assert not mine.path.exists()
