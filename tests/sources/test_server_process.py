import asyncio
import json
import os
import subprocess
import sys

import psutil
import pytest

from tests.support.unruly_rig import alive, both_eras, call, hanging, until
from vagus.config.loading import load_config
from vagus.config.secrets import Secrets
from vagus.config.servers import ServerConfig
from vagus.protocol.context import RequestContext
from vagus.protocol.wire import process_tree, stdio
from vagus.protocol.wire.errors import NotSent, OutcomeUnknown, TimedOut
from vagus.sources import breaker, log
from vagus.sources.connector import find_command, inherited_environment, roots_for

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(breaker, "_FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(process_tree, "GRACE_SECONDS", 0.2)
    monkeypatch.setattr(stdio, "GRACE_SECONDS", 0.2)


async def test_a_server_gets_its_folder_the_path_and_its_own_variables_only(rig, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    monkeypatch.setenv("ANYTHING", "else")
    facts = json.loads(await call(rig.server(rig.command(env={"OWN": "1"})), "about"))
    assert facts["cwd"] == str(rig.folder.resolve())
    assert (facts["env"]["PATH"], facts["env"]["OWN"]) == (os.environ["PATH"], "1")
    assert not {"OPENAI_API_KEY", "ANYTHING", "VAGUS_HOME"} & set(facts["env"])


def test_a_proxy_is_inherited_unless_it_holds_a_password():
    environment = {"https_proxy": "http://proxy:1", "HTTP_PROXY": "http://me:pw@proxy:1"}
    assert inherited_environment(environment) == {"https_proxy": "http://proxy:1"}


def test_on_windows_a_command_is_found_by_its_extension(tmp_path, monkeypatch):
    (tmp_path / "npx.cmd").touch(0o755)
    monkeypatch.setenv("PATHEXT", os.pathsep.join([".exe", ".cmd"]))
    monkeypatch.setenv("NoDefaultCurrentDirectoryInExePath", "1")
    monkeypatch.setattr("shutil._win_path_needs_curdir", lambda *_: False, raising=False)
    monkeypatch.setattr(sys, "platform", "win32")
    assert find_command("npx", str(tmp_path), str(tmp_path)) == str(tmp_path / "npx.cmd")
    assert find_command("./npx", str(tmp_path), "") == str(tmp_path / "npx.cmd")


@linux_only
@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"command": "uvx", "env": {"PATH": "/none"}}, 'command "uvx" was not found. Install uv'),
        ({"cwd": "/no/such/dir"}, 'folder "/no/such/dir" does not exist'),
        ({"command": "./plain"}, "is not executable"),
        ({"command": "./orphan"}, "could not be started"),
        ({"args": ("a\0b",)}, "could not be started"),
    ],
)
async def test_why_a_command_cannot_start_is_named(rig, fields, cause):
    (rig.folder / "plain").touch()
    (rig.folder / "orphan").write_text("#!/no/such/interpreter\n")
    (rig.folder / "orphan").chmod(0o755)
    server = rig.server(rig.command(**fields))
    with pytest.raises(NotSent, match=f'^server "unruly": .*{cause}'):
        await server.listing()
    assert server.health().state == "failed"


async def test_an_exit_at_the_start_shows_its_status_and_last_words(rig):
    given = {"secrets": Secrets(["s3cret"])}
    server = await rig.over("stdio", quirks={"exit": "key s3cret is wrong"}, given=given)
    with pytest.raises(NotSent, match=r"status 1\. Its last output:\n  key \[secret\] is wrong$"):
        await server.listing()


async def test_stderr_goes_to_a_bounded_log_and_not_to_the_terminal(rig, home, capfd):
    server = await rig.over("stdio", given={"secrets": Secrets(["s3cret"])}, name="../a")
    await call(server, "shout", line="x" * 100_000)
    assert await call(server, "shout", line="s3cret " + "y" * 993, times=4000) == "shouted"
    await server.close()
    logs = [path.read_text() for path in (home / "logs").iterdir()]
    assert len(logs) == 2 and all(len(text) <= log.MAX_FILE_BYTES for text in logs)
    assert "[secret] y" in server.log_tail() and "s3cret" not in "".join(logs)
    assert capfd.readouterr().err == ""


@both_eras
async def test_a_crash_fails_its_calls_and_the_next_call_restarts_it(rig, revision):
    server = await rig.over("stdio", revision)
    listing, waiting = await server.listing(), await hanging(server)
    with pytest.raises(OutcomeUnknown, match=r"(?s)exited with status 3.*the last words"):
        await call(server, "die")
    with pytest.raises(OutcomeUnknown):
        await waiting
    assert await server.listing() is listing
    assert [await call(server, "echo", text=text) for text in "ab"] == ["a", "b"]
    assert [alive(pid) for pid in rig.pids()] == [False, True]
    assert len(rig.heard("tools/call")) == 4


async def test_a_restart_uses_the_command_as_it_was_first_expanded(rig, monkeypatch):
    monkeypatch.setenv("PROGRAM", sys.executable)
    entry = {"command": "${PROGRAM}", "args": rig.command().args, "env": {"WAS": "${PROGRAM}"}}
    (rig.folder / "vagus.json").write_text(json.dumps({"mcpServers": {"s": entry}}))
    server = rig.server(load_config(rig.folder / "vagus.json").servers["s"].endpoint)
    with pytest.raises(OutcomeUnknown):
        await call(server, "die")
    monkeypatch.delenv("PROGRAM")
    assert json.loads(await call(server, "about"))["env"]["WAS"] == sys.executable


async def test_a_shared_servers_output_is_shown_to_no_caller(rig):
    server = await rig.over("stdio", shared=True)
    with pytest.raises(OutcomeUnknown, match=r"status 3\.$"):
        await call(server, "die")
    assert "the last words" in server.log_tail()


async def test_a_new_process_waits_for_the_end_of_the_old(rig, hasty):
    server = await rig.over("stdio", quirks={"outlives_stdin": True}, idle_seconds=0.01)
    await call(server, "echo")
    await until(lambda: server.health().state == "idle")
    await call(server, "echo")
    assert not alive(rig.pids()[0])


async def test_a_kill_is_noticed_although_a_child_holds_the_pipes(rig, hasty):
    script = 'sleep 300 & exec "$@"'
    args = ("-c", script, "sh", sys.executable, *rig.command().args)
    server = rig.server(rig.command(command="sh", args=args))
    waiting = await hanging(server)
    psutil.Process(rig.pids()[0]).kill()
    with pytest.raises(OutcomeUnknown, match="signal 9"):
        await waiting


async def test_only_a_repeatable_call_is_sent_again_after_a_crash(rig):
    server = await rig.over("stdio")
    params = {"name": "die", "arguments": {"unless": str(rig.folder / "once")}}
    result = await server.request("tools/call", params, RequestContext(), repeatable=True)
    assert b"survived" in result.raw


async def test_failures_in_a_row_trip_the_breaker_and_a_success_resets_it(rig, hasty, monkeypatch):
    quirks = {"initialize": -32603}
    server = await rig.over("websocket", quirks=quirks)
    for _ in range(breaker.OPENS_AT):
        with pytest.raises(NotSent, match="refused to start"):
            await call(server, "echo")
    with pytest.raises(NotSent, match=r"5 times in a row.*try again in \d s.*refused to start"):
        await call(server, "echo")
    assert len(rig.heard("initialize")) == breaker.OPENS_AT

    del rig.web.quirks["initialize"]
    monkeypatch.setattr(breaker, "_FIRST_OPEN_SECONDS", 0)
    assert await call(server, "echo", text="back") == "back"
    assert server.health().failure is None


def test_the_first_restart_is_at_once_and_later_ones_wait_longer(monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 0)
    fuse, waits = breaker.CircuitBreaker(), []
    for _ in range(10):
        fuse.record_failure("")
        waits.append(fuse.backoff_seconds())
    assert waits == [0, 0.25, 0.5, 1, 5, 10, 20, 40, 60, 60]


async def test_a_server_that_only_hangs_trips_the_breaker_too(rig):
    server = await rig.over("websocket", timeout_seconds=0.02)
    for _ in range(breaker.OPENS_AT):  # calls that time out together count once
        calls = [call(server, "hang") for _ in range(3)]
        failures = await asyncio.gather(*calls, return_exceptions=True)
        assert all(isinstance(failure, TimedOut) for failure in failures)
    with pytest.raises(NotSent, match="in a row"):
        await call(server, "echo")


@linux_only
async def test_a_failed_handshake_leaves_no_process_and_no_descriptor(rig, hasty):
    quirks = {"server/discover": "silence", "initialize": "silence", "outlives_stdin": True}
    server = await rig.over("stdio", quirks=quirks, start_timeout_seconds=0.1)
    me, left = psutil.Process(), []
    for _ in range(3):
        with pytest.raises(NotSent, match="startTimeoutSeconds"):
            await server.listing()
        await asyncio.sleep(0)
        left.append((me.num_fds(), len(me.children())))
    assert left[2] <= left[0] and not any(map(alive, rig.pids()))


async def test_servers_start_and_close_apart_from_each_other(rig):
    stuck = await rig.over("stdio", quirks={"server/discover": "silence", "initialize": "silence"})
    first, second = await rig.over("stdio", name="a"), await rig.over("stdio", name="b")
    waiting = asyncio.create_task(stuck.listing())
    await asyncio.gather(first.listing(), second.listing())
    await asyncio.create_task(first.close())
    assert await call(second, "echo", text="on") == "on"
    await stuck.close()
    with pytest.raises(NotSent, match="was closed"):
        await waiting
    await second.close()
    assert not any(map(alive, rig.pids()))


async def test_callers_share_one_start_that_none_of_them_can_cancel(rig):
    server = await rig.over("stdio")
    calls = [asyncio.create_task(call(server, "echo", text="hi")) for _ in range(3)]
    await asyncio.sleep(0)
    calls.pop(0).cancel()
    assert await asyncio.gather(*calls) == ["hi", "hi"]
    assert len(rig.pids()) == 1


async def test_an_idle_server_stops_but_not_under_a_call(rig):
    server = await rig.over("stdio", idle_seconds=0.05)
    assert await call(server, "slow", steps=3, pause=0.05) == "done"
    await until(lambda: not alive(rig.pids()[0]))
    assert server.health().state == "idle"
    assert await call(server, "echo", text="again") == "again"


@linux_only
async def test_closing_ends_the_whole_tree(rig, hasty):
    server = await rig.over("stdio")
    pids = json.loads(await call(server, "breed"))
    assert all(map(alive, pids))
    await server.close()
    await until(lambda: not any(map(alive, pids)))


@linux_only
async def test_nothing_outlives_a_killed_vagus(rig):
    program = f"""
import asyncio
from vagus.config.servers import Command, ServerConfig
from vagus.protocol.context import RequestContext
from vagus.sources.server import McpSource

async def main():
    server = McpSource(ServerConfig(name="s", endpoint={rig.command()!r}))
    result = await server.request("tools/call", {{"name": "breed"}}, RequestContext())
    print(result.json()["content"][0]["text"], flush=True)
    await asyncio.Event().wait()

asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as vagus:
        pids = json.loads(vagus.stdout.readline())
        pids += [child.pid for child in psutil.Process(vagus.pid).children()]
        vagus.kill()
    await until(lambda: not any(map(alive, pids)))


def test_a_stdio_server_costs_no_import_of_aiohttp_or_the_sdk():
    program = "import sys, vagus.sources.server; print({'aiohttp', 'mcp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("args", "stated", "roots"),
    [
        (("-y", "x" * 999), None, ["project"]),
        (("data",), None, []),
        (("data",), ("data",), ["data"]),
    ],
)
async def test_roots_never_replace_the_folders_on_a_command_line(rig, args, stated, roots):
    (rig.folder / "data").mkdir()
    config = ServerConfig(name="s", endpoint=rig.command(args=args), roots=stated)
    assert [root.name for root in roots_for(config, [rig.folder / "project"])] == roots
