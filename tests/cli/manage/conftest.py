import json
import signal
from typing import NamedTuple

import pyjson5
import pytest

from vagus.cli.dispatch import dispatch


class Done(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current folder, in a user's home of its own."""
    for name in ("XDG_CONFIG_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "CLINE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def vagus(capsys):
    def run(*words):
        return Done(dispatch(list(map(str, words))), *capsys.readouterr())

    handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)}
    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


class UserFile:
    def __init__(self, path):
        self.path = path

    def write(self, content):
        self.path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")

    @property
    def text(self):
        return self.path.read_text("utf-8")

    @property
    def servers(self):
        return pyjson5.decode(self.text)["mcpServers"]


@pytest.fixture
def mine(home):
    return UserFile(home / "vagus.json")
