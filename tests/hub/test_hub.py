"""The path of a call and the catalog under it, through a host with real servers."""

import asyncio

import pytest

from tests.support.command import NOTES, write_config
from tests.support.runs import desk
from vagus import Answer, ConfigError, Host, VagusError
from vagus.hub import bundled
from vagus.protocol.context import RequestContext
from vagus.runs.conversation import CallbackFrontend
from vagus.store.calls import Filter


def notes_in(folder, **options):
    folder.mkdir(exist_ok=True)
    return NOTES | {"cwd": str(folder)} | options


def text(result):
    return result["content"][0]["text"]


async def audited(host):
    return [(each.tool, each.outcome) for each in reversed(await host.store.audit.page(Filter()))]


async def waiting_call(host, server):
    """A call that is in flight."""
    begun = asyncio.Event()
    direct = host.direct(CallbackFrontend(on_event=lambda _: begun.set()))
    task = asyncio.create_task(direct.call(f"{server}__wait", {}))
    await begun.wait()
    return task


async def test_every_call_is_audited_and_a_refused_one_never_leaves(tmp_path):
    rule = {"tool": "notes__add", "when": "args.text == 'no'", "action": "deny"}
    config = {"mcpServers": {"notes": notes_in(tmp_path)}, "policy": {"rules": [rule]}}
    async with Host(config) as host:
        await host.call("notes__add", {"text": "yes"})
        await host.call("notes__add", {"text": "no"})
        await host.call("call_tool", {"name": "notes__add", "arguments": {"text": "no"}})
        await host.call("notes__add", {"text": 1})
        await host.call("nothing")
        assert await audited(host) == [
            ("notes__add", "ok"),
            ("notes__add", "denied"),
            ("notes__add", "denied"),
            ("notes__add", "invalid"),
            ("nothing", "not_found"),
        ]
    assert (tmp_path / "notes.txt").read_text() == "yes\n"


@pytest.mark.parametrize(("edited", "cause"), [({"text": "no"}, "denied"), ({}, "required")])
async def test_edited_arguments_are_checked_and_decided_afresh(tmp_path, edited, cause):
    rules = [{"tool": "notes__add", "when": "args.text == 'no'", "action": "deny"}]
    policy = {"default": "ask", "rules": rules}
    async with Host({"mcpServers": {"notes": notes_in(tmp_path)}, "policy": policy}) as host:
        approve = lambda _: Answer(True, arguments=edited)  # noqa: E731
        assert cause in text(await host.call("notes__add", {"text": "yes"}, approve=approve))
    assert not (tmp_path / "notes.txt").exists()


async def test_a_timeout_says_that_the_outcome_is_unknown(tmp_path):
    async with Host({"mcpServers": {"notes": notes_in(tmp_path, timeoutSeconds=0.2)}}) as host:
        assert "outcome is unknown" in text(await host.call("notes__wait"))
        assert await audited(host) == [("notes__wait", "timeout")]


async def test_with_a_warm_cache_a_call_starts_one_of_fifty_servers(tmp_path):
    config = {"mcpServers": {f"s{n}": notes_in(tmp_path / f"s{n}") for n in range(50)}}
    async with Host(config) as host:
        assert len(await host.tools()) == 250
    for marker in tmp_path.glob("*/started.txt"):
        marker.unlink()
    async with Host(config) as host:
        assert len(await host.tools()) == 250
        assert text(await host.call("s7__count")) == "0 notes"
    assert [marker.parent.name for marker in tmp_path.glob("*/started.txt")] == ["s7"]


async def test_names_and_uris_that_collide_stay_apart(tmp_path):
    servers = {name: notes_in(tmp_path / name, prefix=False) for name in "ab"}
    async with Host({"mcpServers": servers}) as host:
        assert {"add", "b__add"} <= {tool["name"] for tool in await host.tools()}
        await host.call("add", {"text": "first"})
        await host.call("b__add", {"text": "second"})
        assert (await host.read("a+notes://all"))["contents"][0]["text"] == "first"
        assert (await host.read("b+notes://line/1"))["contents"][0]["text"] == "second"
        with pytest.raises(VagusError, match=r"a\+notes://all or b\+notes://all"):
            await host.read("notes://all")


async def test_a_disabled_tool_cannot_be_called_by_name(tmp_path):
    server = notes_in(tmp_path, enabledTools=["add", "co*"], disabledTools=["add"])
    async with Host({"mcpServers": {"notes": server}}) as host:
        assert [tool["name"] for tool in await host.tools()] == ["notes__count"]
        assert (await host.call("notes__add", {"text": "x"}))["isError"]
    assert not (tmp_path / "notes.txt").exists()


async def test_a_rule_that_matches_no_tool_is_pointed_out_once(tmp_path):
    policy = {"rules": [{"tool": "notes__delete", "action": "deny"}]}
    async with Host({"mcpServers": {"notes": notes_in(tmp_path)}, "policy": policy}) as host:
        await host.tools()
        assert "notes__delete" in "".join(host.problems())
        await host.tools()
        assert host.problems() == []


async def test_an_edit_takes_effect_and_leaves_calls_in_flight_alone(tmp_path):
    a, b = notes_in(tmp_path / "a"), notes_in(tmp_path / "b")
    path = write_config(tmp_path, mcpServers={"a": a})
    async with Host(path, watch=True) as host:
        reloaded = asyncio.Event()
        host.on_reload(reloaded.set)
        waiting = await waiting_call(host, "a")
        write_config(tmp_path, mcpServers={"a": a, "b": b})
        await reloaded.wait()
        assert text(await host.call("b__count")) == "0 notes"
        await host.call("a__go")
        assert (await waiting).status == "ok"
    assert len((tmp_path / "a" / "started.txt").read_text().split()) == 1


async def test_a_removed_server_lives_until_its_call_ends(tmp_path):
    path = write_config(tmp_path, mcpServers={"a": notes_in(tmp_path / "a")})
    async with Host(path) as host:
        waiting = await waiting_call(host, "a")
        source = host.catalog.sources["a"]
        write_config(tmp_path)
        await host.reload()
        assert (await host.call("a__go"))["isError"]
        await source.request("tools/call", {"name": "go", "arguments": {}}, RequestContext())
        assert (await waiting).status == "ok"


async def test_a_wrong_edit_leaves_the_old_rules_in_force(tmp_path):
    servers = {"notes": notes_in(tmp_path)}
    path = write_config(tmp_path, mcpServers=servers, policy={"default": "deny"})
    async with Host(path) as host:
        wrong = {"tool": "*", "action": "allow", "when": "args.("}
        write_config(tmp_path, mcpServers=servers, policy={"rules": [wrong]})
        with pytest.raises(ConfigError):
            await host.reload()
        assert "denied" in text(await host.call("notes__count"))


async def test_a_stuck_server_does_not_hold_up_a_bundled_one_that_the_user_chose(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("vagus.hub.catalog.STARTUP_WAIT_SECONDS", 0.05)
    stuck = NOTES | {"args": ["-IS", "-c", "import sys; sys.stdin.read()"]}
    servers = {"stuck": stuck, "files": {"builtin": "files"}}
    async with Host(write_config(tmp_path, mcpServers=servers)) as host:
        assert "files__read_file" in [tool["name"] for tool in await host.tools()]
        assert 'server "stuck" is still starting' in host.problems()[0]
        assert "run_code" not in text(await host.call("run_cod"))


async def test_a_request_for_input_that_names_nothing_is_not_sent_again(tmp_path):
    async with Host({"mcpServers": {"desk": desk(tmp_path, "--new")}}) as host:
        assert (await host.call("desk__echo", {"resultType": "input_required"}))["isError"]
    assert (tmp_path / "desk.log").read_text().split() == ["echo"]


def test_a_caller_cannot_say_what_an_undo_restores():
    assert bundled.without_host_keys({bundled.RESTORED: ["a.txt"], "x": 1}) == {"x": 1}
