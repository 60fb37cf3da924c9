"""Vagus with none of the native libraries that some systems lack."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.command import vagus, write_config
from tests.support.scripted_model import ScriptedServer, call
from vagus.extras import OPTIONAL


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A project folder. No Python that starts from now on can import an optional library."""
    site, project = tmp_path / "site", tmp_path / "project"
    site.mkdir()
    project.mkdir()
    blocker = f"import sys; sys.modules.update(dict.fromkeys({list(OPTIONAL)}))"
    (site / "sitecustomize.py").write_text(blocker)
    monkeypatch.setenv("PYTHONPATH", str(site))
    return project


def test_every_package_that_a_platform_goes_without_is_known_to_be_optional():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    arm = {"sys_platform": "win32", "platform_machine": "ARM64"}
    every = [Requirement(each) for each in project["dependencies"]]
    kept = {each.name for each in every if not each.marker or each.marker.evaluate(arm)}
    optional = {package for package, _ in OPTIONAL.values()}

    assert optional <= {each.name for each in every}
    assert {each.name for each in every} - kept - optional == {"uvloop", "cryptography"}


@pytest.mark.full
def test_every_command_and_the_server_load(bare):
    script = (
        "import importlib, vagus.server.app, vagus.server.api.app, vagus.cli.dispatch as cli\n"
        "for group in cli.COMMANDS.values():\n"
        "    for target, _ in group.values():\n"
        "        importlib.import_module('vagus.cli.' + target.partition(':')[0])"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")


@pytest.mark.full
def test_a_run_works_and_each_tool_says_what_it_lacks(bare):
    (bare / "sales.csv").write_text("city,sum\nOslo,4\n")
    script = [
        call("files__read_file", path="sales.csv"),
        call("tables__describe", path="sales.csv"),
        call("run_code", code="1 + 1"),
        "Done.",
    ]
    with ScriptedServer(script) as model:
        servers = {name: {"builtin": name} for name in ("files", "tables")}
        config = write_config(bare, model=model.config, mcpServers=servers)
        ended = vagus("run", "Sum it", "--yes", "--config", config, cwd=bare)

    assert ended.returncode == 0, ended.stderr
    read, table, code = (
        json.dumps(each) for each in model.requests[-1]["messages"] if each["role"] == "tool"
    )
    assert "Oslo" in read
    assert "needs duckdb" in table
    assert "needs pydantic-monty" in code


@pytest.mark.full
@pytest.mark.parametrize(
    ("words", "config", "package"),
    [
        (["run", "Hi", "--model", "local"], {}, "xllamacpp"),
        (
            ["tools"],
            {"policy": {"rules": [{"tool": "*", "action": "deny", "when": "true"}]}},
            "common-expression-language",
        ),
        (["tools", "--search", "read"], {"mcpServers": {"files": {"builtin": "files"}}}, "tantivy"),
    ],
)
def test_a_command_says_what_it_lacks(bare, words, config, package):
    ended = vagus(*words, "--config", write_config(bare, **config), cwd=bare)

    assert f"needs {package}, which is not installed" in ended.stderr
    assert f"pip install {package}" in ended.stderr
