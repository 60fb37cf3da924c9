"""The commands that need no model."""

import json
import os
import subprocess

import pytest

from tests.support.command import NOTES, VAGUS, vagus, write_config
from vagus.cli.dispatch import dispatch
from vagus.version import VERSION


@pytest.fixture
def run(tmp_path, capsys):
    """A command in this process, over a config with one good server and one that is missing."""
    rules = [{"tool": "notes__go", "action": "deny"}, {"tool": "notes__sign", "action": "ask"}]
    servers = {"notes": NOTES, "gone": {"command": "no-such-program"}}
    config = write_config(tmp_path, mcpServers=servers, policy={"rules": rules})

    def run(*words):
        status = dispatch(["--config", str(config), *words])
        return status, *capsys.readouterr()

    return run


def test_tools_lists_the_rest_beside_a_broken_server(run):
    status, out, err = run("tools", "--json")
    names = [tool["name"] for tool in json.loads(out)]
    assert (status, names) == (0, ["notes__add", "notes__count", "notes__sign", "notes__wait"])
    assert '"gone"' in err
    assert "no-such-program" in err


def test_call_prints_text_or_the_result_object(run):
    assert run("call", "notes__add", '{"text": "a\\u001b[2J"}')[:2] == (0, "Added a\\x1b[2J\n")
    status, out, _ = run("call", "notes__count", "--json")
    assert (status, json.loads(out)["content"][0]["text"]) == (0, "1 notes")


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["call", "notes__go"], 1, "denied"),
        (["call", "notes__sign"], 1, "nobody can be asked"),
        (["call", "notes__add", "{}"], 1, '"text" is a required'),
        (["call", "notes__ad"], 1, "Did you mean notes__add"),
        (["call", "gone__anything"], 1, "no-such-program"),
        (["call", "notes__add", "[1]"], 2, "one JSON object"),
        (["call", "notes__add", "{text: 1}"], 2, "one JSON object"),
        (["call"], 2, "vagus call --help"),
        (["tools", "--profile", "nope"], 2, 'no profile "nope"'),
        (["run", " "], 2, "empty"),
        (["run", "--bogus"], 2, "--bogus"),
        (["run", "Hi", "--max-steps", "0"], 2, "at least 1"),
        (["read", "notes://line/9"], 1, "Not found"),
        (["prompt", "notes__review", "topic"], 2, "KEY=VALUE"),
    ],
)
def test_a_failure_is_a_status_and_its_cause(run, words, status, cause):
    ended, out, err = run(*words)
    assert (ended, out) == (status, "")
    assert cause in err
    assert "Traceback" not in err


def test_resources_and_templates_are_listed_and_read(run, tmp_path):
    (tmp_path / "notes.txt").write_text("first\n第二\n", encoding="utf-8")
    listed = run("resources")[1]
    assert "notes://all" in listed
    assert "notes://line/{number}" in listed
    assert run("read", "notes://line/2")[:2] == (0, "第二\n")


def test_prompts_are_listed_and_filled_in(run):
    assert run("prompts")[1].split() == ["notes__review", "topic=…"]
    assert run("prompt", "notes__review", "topic=a=b")[:2] == (0, "Review the notes on a=b.\n")


def test_a_broken_config_names_its_file_and_line(tmp_path):
    (tmp_path / "mcp.json").write_text('{\n  "mcpServers": {\n    "a" {}\n}}')
    done = vagus("tools", "--config", "mcp.json", cwd=tmp_path)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2
    assert "mcp.json:3: expected a colon" in line
    assert "Traceback" in vagus("tools", "--debug", "--config", "mcp.json", cwd=tmp_path).stderr


def test_version():
    assert vagus("--version").stdout == f"{VERSION}\n"


def test_every_command_has_shell_completion(run):
    script = run("completion", "bash")[1]
    assert "--max-steps" in script
    assert subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0


@pytest.mark.parametrize("words", [["--help"], ["call", "notes__count", "--config", "vagus.json"]])
def test_no_model_library_is_imported_without_a_run(tmp_path, words):
    write_config(tmp_path, mcpServers={"notes": NOTES})
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(
        [VAGUS, *words], cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "cyclopts" in imported
    heavy = {"pydantic_ai", "openai", "anthropic", "xllamacpp", "numpy", "mcp", "aiohttp"}
    assert not imported & heavy
