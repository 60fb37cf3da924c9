import json
import os
import subprocess
import sys

import pytest

from tests.support.programs import NODE_BIN, program
from vagus.cli.manage.presets import PRESETS
from vagus.config.loading import load_config


@pytest.mark.parametrize(
    ("words", "name", "entry"),
    [
        (
            ["a", "-e", "K=${V}", "--", "npx", "-y", "x", "--config", "c", "--debug"],
            "a",
            {
                "command": "npx",
                "args": ["-y", "x", "--config", "c", "--debug"],
                "env": {"K": "${V}"},
            },
        ),
        (["地图", "uvx 'a b'"], "地图", {"command": "uvx", "args": ["a b"]}),
        (
            ["a", "http://h/sse", "--transport", "sse", "-H", "K: a:b", "--outside"],
            "a",
            {"url": "http://h/sse", "type": "sse", "headers": {"K": "a:b"}, "outside": True},
        ),
        (["https://mcp.example.com/v1"], "example", {"url": "https://mcp.example.com/v1"}),
        (
            ["mail", "--option", "host=h", "--option", "port=25"],
            "mail",
            {"builtin": "mail", "options": {"host": "h", "port": 25}},
        ),
        (["a", "--url", "http://h"], "a", {"url": "http://h"}),
        (["repo", "--builtin", "git"], "repo", {"builtin": "git"}),
        (
            ["p", "--openapi", "http://h/a.json", "--base-url", "http://i"],
            "p",
            {"openapi": "http://h/a.json", "baseUrl": "http://i"},
        ),
    ],
)
def test_each_kind_of_server_is_added(vagus, mine, words, name, entry):
    assert vagus("add", *words).status == 0
    assert mine.servers == {name: entry | ({"cwd": "~"} if "command" in entry else {})}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["nonesuch"], "is not a preset"),
        (["a__b", "x"], "cannot name a server"),
        (["a", "ftp://h"], "a full address"),
        (["a", "x", "-H", "K: v"], '"headers" does not apply'),
        (["a", "--builtin", "nope"], "Choose: files"),
        (["a", "--openapi", "gone.yaml"], "no such file"),
        (["filesystem", "."], "is a folder"),
        (["a", "--env", "A=1", "B=2", "--", "x"], "--env B=..."),
        (["amap"], "--set key=VALUE"),
        (["time", "--set", "key=1"], 'has no value "key"'),
    ],
)
def test_a_wrong_request_writes_nothing(vagus, mine, words, cause):
    done = vagus("add", *words)
    assert done.status == 2 and cause in done.err
    assert not mine.path.exists()


def test_a_relative_path_keeps_the_meaning_that_it_was_typed_with(vagus, folder, monkeypatch):
    (folder / "server.py").touch()
    vagus("add", "a", "python", "server.py")
    monkeypatch.chdir(folder.parent)
    assert load_config().servers["a"].endpoint.cwd == str(folder)


def test_adding_and_removing_leave_the_rest_of_the_file_as_it_was(vagus, mine):
    mine.write(
        text := '// 我的\n{\n    "servers": {\n        "a": {"command": "x"} // keep\n    }\n}\n'
    )
    vagus("add", "b", "y")
    assert "// keep" in mine.text and {"a", "b"} <= load_config().servers.keys()
    assert vagus("remove", "b").status == 0
    assert mine.text == text


@pytest.mark.parametrize(
    "words", [["add", "b", "y"], ["remove", "a"], ["model", "local"], ["import"]]
)
def test_a_file_that_cannot_be_parsed_is_never_overwritten(vagus, mine, words):
    mine.write(text := '{"mcpServers": {\n"a": {"command": "x"} "b"}}')
    done = vagus(*words)
    assert (done.status, mine.text) == (2, text) and "vagus.json:2: " in done.err


def test_a_file_with_a_bom_keeps_its_servers(vagus, mine):
    mine.write('\ufeff{"mcpServers": {"a": {"command": "x"}}}')
    vagus("add", "b", "y")
    assert list(mine.servers) == ["a", "b"]


def test_a_name_is_replaced_only_when_asked(vagus, mine):
    vagus("add", "a", "x")
    assert "--replace" in vagus("add", "a", "y").err and mine.servers["a"]["command"] == "x"
    vagus("add", "a", "y", "--replace")
    assert mine.servers["a"]["command"] == "y"


def test_a_default_server_can_be_removed_and_added_again(vagus):
    vagus("remove", "files")
    assert list(load_config().servers) == ["tables"]
    vagus("add", "files")
    assert "files" in load_config().servers
    assert vagus("remove", "nonesuch").status == 2


def test_adding_to_a_project_trusts_only_what_the_user_wrote(vagus, folder):
    vagus("add", "a", "x", "--project")
    vagus("add", "b", "x", "--project")
    assert {"a", "b"} <= load_config().servers.keys()
    (folder / "vagus.json").write_text('{"mcpServers": {"theirs": {"command": "x"}}}')
    assert "vagus trust" in vagus("add", "c", "x", "--project").err
    assert "theirs" not in load_config().servers


def test_several_at_once_lose_nothing(mine):
    command = [sys.executable, "-m", "vagus", "add"]
    adding = [subprocess.Popen([*command, name, "x"], stderr=subprocess.DEVNULL) for name in "abc"]
    assert [each.wait() for each in adding] == [0, 0, 0]
    assert sorted(mine.servers) == ["a", "b", "c"]


def test_every_preset_loads_and_those_that_read_the_web_say_so(vagus, mine):
    for name, preset in PRESETS.items():
        assert f"vagus add {name}" in vagus("add").out
        assert vagus("add", name, *(["--set", "key=k3y-k3y"] if preset.key else [])).status == 0
    servers = load_config().servers
    assert [name for name in PRESETS if servers[name].outside] == ["browser", "amap"]
    assert servers["amap"].endpoint.url.endswith("key=k3y-k3y") and "k3y" not in mine.text


@pytest.mark.full
def test_the_presets_arguments_start_the_real_servers(vagus, mine, monkeypatch):
    monkeypatch.setenv("PATH", f"{NODE_BIN}{os.pathsep}{os.environ['PATH']}")
    programs = {name: f"mcp-server-{name}" for name in ("git", "time", "memory", "filesystem")}
    programs["browser"] = "playwright-mcp"
    for name in programs:
        vagus("add", name)
    servers = mine.servers
    for name, entry in servers.items():  # installed already, so npx and uvx need not fetch them
        args = entry["args"][2 if entry["command"] == "npx" else 1 :]
        entry |= {"command": program(programs[name]), "args": args}
    mine.write({"mcpServers": servers})
    report = json.loads(vagus("doctor", *programs, "--json").out)
    assert [each["state"] for each in report["servers"]] == ["ready"] * 5, report
    assert all(each["tools"] and not each["unlabelled"] for each in report["servers"])
