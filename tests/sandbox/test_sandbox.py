import socket
import subprocess
import sys

import pytest

from vagus.sandbox import process
from vagus.sandbox.process import SandboxUnavailable, sandboxed


@pytest.fixture
def work(tmp_path, monkeypatch):
    for name in ("work", "user", "other"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "work"


def run(argv, cwd, **settings):
    argv = ["sh", "-c", argv] if isinstance(argv, str) else argv
    command = sandboxed(argv, cwd=cwd, **settings)
    return subprocess.run(command.argv, capture_output=True, text=True)


@pytest.mark.full
def test_only_the_named_folders_are_writable_or_seen(work, tmp_path):
    (tmp_path / "other/a").write_text("private")
    (tmp_path / "user/b").write_text("private")
    (work / "c").write_text("open")
    (work / "link").symlink_to(tmp_path / "other")
    ended = run("cat c ../other/a link/a ~/b; touch d out/e ../f ~/g link/h", work, write=["out"])
    assert ended.stdout == "open"
    assert {path.name for path in tmp_path.rglob("?")} == {"a", "b", "c", "e"}
    assert run("cat ../other/a", work, read=["../other"]).stdout == "private"


@pytest.mark.full
def test_the_home_stays_hidden_as_the_current_folder_or_inside_a_named_one(work, tmp_path):
    (tmp_path / "user/b").write_text("private")
    assert run("ls; echo ran", tmp_path / "user").stdout == "ran\n"
    assert run("ls user; echo ran", tmp_path, write=["."]).stdout == "ran\n"


@pytest.mark.full
def test_the_rules_and_secrets_inside_a_writable_folder_are_out_of_reach(work, monkeypatch):
    monkeypatch.setenv("VAGUS_HOME", str(work / "state"))
    names = ["vagus.json", "conf/own.json", "app/.env.local", ".ssh/key", ".git/config"]
    for name in names:
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_text(name)
    script = f"""umount vagus.json; cat {" ".join(names)}; mv conf moved; mkdir -p conf state
        for f in {" ".join(names)} state/vagus.db new; do rm -f $f; echo changed > $f; done"""
    ended = run(script, work, write=["."], protected=[work / "conf/own.json"])
    assert ended.stdout == ".git/config"
    assert [(work / name).read_text() for name in names] == names
    assert not list((work / "state").iterdir())
    assert (work / "new").exists()


@pytest.mark.full
def test_naming_a_secret_gives_leave_but_never_for_the_config(work):
    for name in (".env", "vagus.json"):
        (work / name).write_text(name)
    assert run("cat .env vagus.json", work, read=[".env", "vagus.json"]).stdout == ".env"


@pytest.mark.full
@pytest.mark.parametrize("network", [False, True])
def test_a_listener_is_reached_only_with_the_network(work, network):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; socket.create_connection({listener.getsockname()})"
        ended = run([sys.executable, "-c", code], work, network=network)
    assert ("ConnectionRefusedError" in ended.stderr, ended.returncode) == (
        not network,
        not network,
    )


@pytest.mark.full
def test_a_script_starts_from_wherever_it_is_installed(work, tmp_path):
    (tmp_path / "other/words.py").write_text("HELLO = 'hello'")
    script = tmp_path / "other/server.py"
    script.write_text(f"#!{sys.executable}\nimport msgspec, words\nprint(words.HELLO)")
    script.chmod(0o755)
    (tmp_path / "user/start").symlink_to(script)
    assert run([sys.executable, "-u", str(script)], work).stdout == "hello\n"
    assert run([str(tmp_path / "user/start")], work).stdout == "hello\n"
    assert run([sys.executable, "-c", "import vagus.sandbox"], work).returncode == 0
    assert run(["cat", str(script)], work, program=[]).stdout == ""


def test_without_bubblewrap_the_message_names_the_choice(work, monkeypatch):
    monkeypatch.setenv("PATH", str(work))
    with pytest.raises(SandboxUnavailable, match=r'bubblewrap.*"sandbox": false'):
        sandboxed(["true"], cwd=work)
    (work / "bwrap").write_text("#!/bin/sh\necho No permissions >&2; exit 1")
    (work / "bwrap").chmod(0o755)
    with pytest.raises(SandboxUnavailable, match=r'No permissions.*"sandbox": false'):
        sandboxed(["true"], cwd=work)
    monkeypatch.setattr(process.sys, "platform", "darwin")
    with pytest.raises(SandboxUnavailable, match=r'for Linux.*"sandbox": false'):
        sandboxed(["true"], cwd=work)


def test_a_folder_that_cannot_be_made_is_reported(work, monkeypatch):
    monkeypatch.setattr(process, "bubblewrap", lambda: "bwrap")
    (work / "file").touch()
    with pytest.raises(SandboxUnavailable, match=r'file/out.*Check its "read" and "write"'):
        sandboxed(["true"], cwd=work, write=["file/out"])
