import pytest

from vagus.sandbox.steering import steers


@pytest.mark.parametrize(
    "name",
    [
        "AGENTS.md",
        "sub/Claude.MD",
        ".github/workflows/a.yml",
        ".envrc",
        ".venv/bin/python",
        ".git/config",
    ],
)
def test_files_that_steer_are_known_by_name(tmp_path, name):
    assert steers(tmp_path / name, tmp_path)


def test_environments_links_and_loaded_files_steer_under_any_name(tmp_path):
    (tmp_path / "py").mkdir()
    (tmp_path / "py/pyvenv.cfg").touch()
    (tmp_path / "notes.md").symlink_to("AGENTS.md")
    assert steers(tmp_path / "py/bin/activate", tmp_path)
    assert steers(tmp_path / "notes.md", tmp_path)
    assert steers(tmp_path / "tools/crm.py", tmp_path, [tmp_path / "tools"])


def test_ordinary_files_do_not_steer_wherever_the_project_lies(tmp_path):
    root = tmp_path / ".claude/worktrees/a"
    assert steers(root / "src/main.py", root) is None
