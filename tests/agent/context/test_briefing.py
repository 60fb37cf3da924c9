import shutil
import subprocess

import pytest

from tests.support.gateway import upstream
from tests.support.runs import rig
from tests.support.scripted_model import call
from vagus.config.trust import grant_trust
from vagus.hub.shapes import MAX_SHAPE_CHARACTERS, result_shape

pytestmark = pytest.mark.full


@pytest.fixture
def project(folder, monkeypatch):
    (folder / "project").mkdir()
    monkeypatch.chdir(folder / "project")
    return folder / "project"


def fill(folder, contents):
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


async def prompt(config=None, **capabilities):
    async with rig(["Done."], config, **capabilities) as it:
        await it.run()
    return it.requests[0].instructions


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
async def test_the_prompt_gives_the_folder_and_the_state_of_git(project):
    subprocess.run(["git", "init", "-q", "-b", "fix-totals"], check=True)
    fill(project, {"报告.md": ""})
    text = await prompt()
    assert str(project) in text
    assert "fix-totals\n?? 报告.md" in text


async def test_other_agents_files_and_a_folders_memory_need_trust(project):
    cursor = "---\nglobs: *.ts\nalwaysApply: false\n---\nRULE-3"
    files = {"CLAUDE.md": "RULE-1", "GEMINI.md": "RULE-2", ".cursor/rules/a.mdc": cursor}
    fill(project, files | {".vagus/memory.md": "RULE-4"})
    assert "RULE" not in await prompt()
    grant_trust(project, "")
    text = await prompt()
    assert all(f"RULE-{n}" in text for n in (1, 2, 3, 4))
    assert "(applies only to: *.ts) says:\nRULE-3" in text
    assert "RULE" not in await prompt(small=True)
    fill(project, {"AGENTS.md": "RULE-5"})
    text = await prompt()
    assert [n for n in range(6) if f"RULE-{n}" in text] == [4, 5]


async def test_a_subfolders_rules_join_once_a_file_in_it_is_opened(project):
    opened = ["api/v1/a.py", "node_modules/x/a.js", "clone/a.c"]
    rules = {
        f"{name}/AGENTS.md": f"RULE-{name}" for name in ("api", "web", "node_modules/x", "clone")
    }
    fill(project, dict.fromkeys([*opened, "clone/.git"], "") | rules)
    grant_trust(project, "")
    async with rig([[call("files__read_file", path=path) for path in opened], "."], None) as it:
        await it.run()
    before, after = (request.instructions for request in it.requests)
    assert (before.count("RULE"), after.count("RULE")) == (0, 1)
    assert "(for the files in api/) says:\nRULE-api" in after
    [run_code] = [tool for tool in it.requests[0].tools if tool.name == "run_code"]
    assert "files__list_files -> {paths: [str], complete: bool}" in run_code.description


async def test_a_servers_instructions_are_quoted_for_whoever_gets_its_tools():
    servers = {"shop": upstream(), "barred": upstream(), "held": upstream(pinned=True)}
    policy = {"rules": [{"tool": "barred__*", "action": "deny"}]}
    text = await prompt({"mcpServers": servers, "policy": policy})
    assert 'The server "shop" says:\n> Be brief.' in text
    assert text.count("Be brief.") == 1


@pytest.mark.parametrize("inner", [{"$ref": "#"}, {"anyOf": [{"$ref": "#/properties/a"}] * 9}])
def test_the_shape_of_a_schema_that_refers_to_itself_is_bounded(inner):
    shape = result_shape({"outputSchema": {"properties": dict.fromkeys("abcdefgh", inner)}})
    assert shape.startswith("{a: ")
    assert len(shape) <= MAX_SHAPE_CHARACTERS + 1
