"""A project in a home folder of its own, and a `shell` server on it."""

import subprocess
from contextlib import asynccontextmanager

import pytest

from tests.support.bundled import Bundled


@pytest.fixture
def project(tmp_path, monkeypatch):
    user = tmp_path / "user"
    (user / "project").mkdir(parents=True)
    (user / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    monkeypatch.setenv("HOME", str(user))
    for name in ("VIRTUAL_ENV", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_AUTHOR_NAME"):
        monkeypatch.delenv(name, raising=False)
    return user / "project"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        if text.startswith("#!"):
            (folder / name).chmod(0o755)


def git(folder, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=folder, text=True)


def commit(folder, files):
    write(folder, files)
    git(folder, "init", "-qb", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "first")


def tree(folder):
    """Everything in a folder but `.git`: each path's mode, and its content or target."""

    def content(path):
        return path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()

    paths = (path for path in folder.rglob("*") if ".git" not in path.parts)
    return {path: (path.lstat().st_mode, content(path)) for path in paths}


class Shell:
    def __init__(self, client):
        self.client = client
        self.meta = {"vagus/session": "one"}

    async def call(self, tool, **arguments):
        return await self.client.call_tool(tool, arguments, meta=self.meta)

    async def run(self, command, **arguments):
        return await self.call("run_command", command=command, **arguments)

    async def text(self, command, **arguments):
        return (await self.run(command, **arguments)).content[0].text

    async def ok(self, command):
        result = await self.run(command)
        assert not result.is_error, result.content[0].text
        return result.structured_content["output"]

    async def undo(self, result):
        return await self.call("undo", change=result.structured_content["change"])

    async def apply(self, result, **meta):
        held = result.meta["vagus/held"]
        return await self.client.call_tool(held["tool"], held["arguments"], meta=self.meta | meta)


@asynccontextmanager
async def shell_in(folder, *, review=False, **options):
    async with Bundled("shell", roots=[folder], **options).client() as client:
        shell = Shell(client)
        shell.meta["vagus/review"] = review
        yield shell
