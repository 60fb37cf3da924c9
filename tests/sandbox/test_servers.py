import subprocess
import sys
import venv

import pytest

from tests.support.shell import commit, git, project, write
from vagus import Host
from vagus.sandbox.process import sandboxed

__all__ = ["project"]
pytestmark = pytest.mark.full

SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("reader")

@server.tool()
def read(path: str) -> str:
    return "<" + open(path).read() + ">"

server.run()
"""


def run(argv, cwd, **settings):
    command = sandboxed(argv, cwd=cwd, **settings)
    return subprocess.run(command.argv, stdout=subprocess.PIPE, text=True).stdout


def config(project):
    entry = {"command": sys.executable, "args": ["server.py"], "cwd": str(project)}
    return {"mcpServers": {"s": entry | {"sandbox": {"write": ["."]}}}}


async def test_a_secret_stays_hidden_from_a_server_when_it_is_saved(project):
    write(project, {"server.py": SERVER, ".env": "one"})
    async with Host(config(project)) as host:
        for _ in range(2):
            assert "'<>'" in repr(await host.call("s__read", {"path": ".env"}))
            write(project, {"draft": "two"})
            (project / "draft").replace(project / ".env")


async def test_a_failed_start_names_its_cause_and_the_sandbox(project):
    write(project, {"server.py": "raise SystemExit('Error: no package x' + '\\n  at y' * 20)"})
    async with Host(config(project)) as host:
        result = repr(await host.call("s__read", {"path": "a"}))
    assert "no package x" in result and "in a sandbox" in result


def test_a_server_in_the_home_folder_finds_its_own_code_and_no_secret(project):
    user = project.parent
    main = "import impl, linked; print(impl.X, linked.X, open(impl.__file__[:-7] + '.env').read())"
    write(user, {"srv/main.py": main, "srv/impl.py": "X = 1", "srv/.env": "hunter2"})
    write(user, {"lib/linked.py": "X = 2", "node/node_modules/m": "m", "node/dist/i.js": ""})
    venv.create(user / "srv/.venv", symlinks=True)
    write(next(user.glob("srv/.venv/lib/*/site-packages")), {"e.pth": f"{user}/lib\n{user}"})
    assert run([f"{user}/srv/.venv/bin/python", f"{user}/srv/main.py"], project) == "1 2 \n"
    assert run(["cat", f"{user}/node/dist/i.js", f"{user}/node/node_modules/m"], project) == "m"
    peek = "import os; print(os.path.exists(os.path.expanduser('~/.gitconfig')))"
    assert run([f"{user}/srv/.venv/bin/python", "-c", peek], project) == "False\n"


def test_a_server_that_may_commit_sees_no_change_in_hidden_files(project):
    commit(project, {"a": "a", ".envs/local": "committed", ".mcp.json": "{}"})
    write(project, {".envs/local": "hunter2", ".env": "hunter2"})
    script = "echo b >> a; git add -A; git commit -qam edit; grep -r hunter2 ."
    assert run(["sh", "-c", script], project, write=[".", ".git"], read=["~/.gitconfig"]) == ""
    assert git(project, "show", "--name-status", "--format=%s") == "edit\n\nM\ta\n"
