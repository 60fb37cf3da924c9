import asyncio
import json
import os

import pytest

from tests.support.unruly_rig import NEW, OLD, both_eras, call, every_way, names, until
from tests.support.unruly_web import MESSAGE
from vagus.config.secrets import Secrets
from vagus.config.servers import Remote
from vagus.protocol.wire.errors import NotSent, OutcomeUnknown
from vagus.sources import listing as reading


def notifications(server):
    heard = asyncio.Queue()
    server.listen(lambda method, params: heard.put_nowait((method, params)))
    return heard


@pytest.mark.parametrize("paging", ["pages", "stuck", "circle"])
async def test_each_tool_is_listed_once_whatever_the_cursors_do(rig, paging):
    plain = await (await rig.over("websocket")).listing()
    paged = await (await rig.over("websocket", quirks={"paging": paging})).listing()
    assert sorted(names(paged)) == sorted(names(plain))


async def test_a_list_without_end_is_refused(rig):
    server = await rig.over("websocket", quirks={"paging": "endless"})
    with pytest.raises(NotSent, match="limit of 1,000 pages"):
        await server.listing()


async def test_odd_tools_hide_no_others_and_their_results_count(rig):
    odd = [
        {"name": "a", "inputSchema": {}, "outputSchema": {"$ref": "#/$defs/Missing"}},
        {"name": "b", "outputSchema": {"description": "x"}, "future": 1},
        {"name": "c", "inputSchema": None, "outputSchema": {"type": "object", "required": ["n"]}},
    ]
    server = await rig.over("websocket", NEW, {"tools": [None, {"name": 7}, {}, *odd, odd[0]]})
    assert list((await server.listing()).tools[-3:]) == odd
    assert [await call(server, name, text="text") for name in "abc"] == ["text"] * 3


@pytest.mark.parametrize("answer", [-32601, -32603, "silence", {"prompts": None}])
async def test_optional_lists_that_fail_count_as_empty(rig, monkeypatch, answer):
    monkeypatch.setattr(reading, "OPTIONAL_SECONDS", 0.1)
    server = await rig.over("websocket", quirks={"prompts/list": answer, "resources/list": answer})
    listing = await server.listing()
    assert "echo" in names(listing) and listing.prompts == listing.resources == ()


async def test_a_server_that_declares_nothing_is_asked_for_its_tools(rig):
    server = await rig.over("websocket", quirks={"initialize": {"protocolVersion": OLD}})
    assert "echo" in names(await server.listing())


@every_way
async def test_a_changed_list_is_read_before_it_is_announced(rig, transport, revision):
    server = await rig.over(transport, revision)
    before, heard = await server.listing(), notifications(server)
    assert await server.listing(fresh=True) is before
    await call(server, "grow", tool={"name": "new"})
    if transport != "http":  # there, the news travels apart from the result
        assert "new" in names(await server.listing())
    assert await heard.get() == ("notifications/tools/list_changed", {})
    assert "new" in names(await server.listing())


async def test_a_list_that_changes_unannounced_is_read_again_in_time(rig, monkeypatch):
    server = await rig.over("http", NEW, {"capabilities": {"tools": {}}})
    await call(server, "grow", tool={"name": "new"})
    assert "new" not in names(await server.listing())
    monkeypatch.setattr("vagus.sources.listing.UNANNOUNCED_SECONDS", 0)
    await server.listing()
    assert "new" in names(await server.listing())


async def test_a_fresh_list_of_a_server_that_has_gone_is_an_error(rig):
    server = await rig.over("http", NEW)
    await server.listing()
    await rig.web.stop()
    with pytest.raises(NotSent, match="cannot be reached"):
        await server.listing(fresh=True)


async def test_a_storm_of_changes_costs_few_lists(rig):
    server = await rig.over("websocket")
    await asyncio.gather(*(call(server, "grow", tool={"name": f"t{n}"}) for n in range(100)))
    assert "t99" in names(await server.listing())
    assert len(rig.heard("tools/list")) < 20


async def test_of_fifty_remembered_servers_only_the_one_in_use_starts(rig):
    url = (await rig.host({"revision": NEW})).url

    def fifty():
        return [rig.server(Remote(url=f"{url}/mcp?{n}"), name=f"s{n}") for n in range(50)]

    cold = fifty()
    listings = await asyncio.gather(*(server.listing() for server in cold))
    await asyncio.gather(*(server.close() for server in cold))
    rig.web.requests.clear()
    warm = fifty()
    assert [await server.listing() for server in warm] == listings
    await call(warm[7], "echo")
    assert {request.query_string for request in rig.web.requests} == {"7"}


@pytest.mark.parametrize("change", ["entry", "script", "garbage", "secret"])
async def test_a_list_is_not_taken_from_memory_when_that_would_be_wrong(rig, home, change):
    script = rig.folder / "script"
    script.touch()
    given = {"secrets": Secrets(["demo://a"] if change == "secret" else [])}
    args = (*rig.command().args, "script")
    await rig.server(rig.command(args=args), given=given).listing()
    if change == "script":
        os.utime(script, (1, 1))
    if change == "garbage":
        next((home / "servers").iterdir()).write_text(json.dumps({"format": 99}))
    env = {"A": "b"} if change == "entry" else {}
    await rig.server(rig.command(args=args, env=env), given=given).listing()
    assert len(rig.pids()) == 2


@every_way
async def test_updates_come_until_the_last_subscriber_leaves(rig, transport, revision):
    server = await rig.over(transport, revision)
    heard = notifications(server)
    for uri in ("demo://a", "demo://a", "demo://b"):
        assert await server.subscribe(uri)
    await server.unsubscribe("demo://a")
    await call(server, "touch", uri="demo://a")
    assert await heard.get() == ("notifications/resources/updated", {"uri": "demo://a"})
    await server.unsubscribe("demo://a")
    for uri in ("demo://a", "demo://b"):
        await call(server, "touch", uri=uri)
    assert (await heard.get())[1] == {"uri": "demo://b"}


@both_eras
async def test_a_subscription_brings_a_crashed_server_back(rig, revision):
    server = await rig.over("stdio", revision)
    heard = notifications(server)
    await server.subscribe("demo://a")
    with pytest.raises(OutcomeUnknown):
        await call(server, "die")
    assert (await heard.get())[1] == {"uri": "demo://a"}  # it may have changed meanwhile
    await call(server, "touch", uri="demo://a")
    assert (await heard.get())[1] == {"uri": "demo://a"}


async def test_a_broken_listen_stream_is_opened_again_and_nothing_is_missed(rig):
    server = await rig.over("http", NEW)
    heard = notifications(server)
    await server.listing()
    await until(lambda: rig.heard("subscriptions/listen"))
    for request in rig.web.requests:
        if request[MESSAGE]["method"] == "subscriptions/listen":
            request.transport.abort()
    await call(server, "grow", tool={"name": "new"})
    await heard.get()
    assert "new" in names(await server.listing())


async def test_a_server_without_updates_says_so(rig):
    server = await rig.over("websocket", quirks={"capabilities": {"resources": {}}})
    assert not await server.subscribe("demo://a")
