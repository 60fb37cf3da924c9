import pytest

from tests.support.unruly_rig import NEW, OLD, alive, call, every_way, until
from tests.support.unruly_web import MESSAGE
from vagus.protocol import negotiation
from vagus.protocol.context import RequestContext
from vagus.protocol.revisions import REVISIONS
from vagus.protocol.wire.errors import NotSent


@pytest.mark.parametrize("transport", ["http", "websocket"])
@pytest.mark.parametrize("revision", REVISIONS)
async def test_every_revision_is_spoken(rig, transport, revision):
    server = await rig.over(transport, revision)
    assert await call(server, "echo", text="你好") == "你好"
    assert server.health().revision == revision


@pytest.mark.parametrize(
    ("probe", "starts"),
    [
        ("exit", 2),
        ("silence", 1),
        (-32602, 1),
        (-32000, 1),
        ({}, 1),
        ({"supportedVersions": [OLD]}, 1),
    ],
)
async def test_an_older_server_is_reached_whatever_it_does_with_the_probe(
    rig, monkeypatch, probe, starts
):
    monkeypatch.setattr(negotiation, "PROBE_SECONDS", 0.1)
    server = await rig.over("stdio", OLD, {"server/discover": probe})
    assert await call(server, "echo", text="hi") == "hi"
    assert [alive(pid) for pid in rig.pids()] == [False] * (starts - 1) + [True]


@pytest.mark.parametrize("quirks", [{"revision": OLD}, {}, {"initialize": "silence"}])
async def test_a_start_that_outlasts_the_probe_still_finds_the_era(rig, monkeypatch, quirks):
    monkeypatch.setattr(negotiation, "PROBE_SECONDS", 0.05)
    server = await rig.over("stdio", NEW, quirks | {"delay": 0.15})
    await server.listing()
    assert server.health().revision == quirks.get("revision", NEW)


async def test_a_slow_http_server_of_both_eras_is_met_in_the_newest(rig, monkeypatch):
    monkeypatch.setattr(negotiation, "PROBE_SECONDS", 0.01)
    server = await rig.over("http", NEW, {"initialize": {"protocolVersion": OLD}})

    async def dawdle(request):
        await until(lambda: len(rig.web.requests) > 1)
        if request[MESSAGE]["method"] == "initialize":
            await until(lambda: rig.heard("tools/list"))

    rig.web.intercept = dawdle
    await server.listing()
    assert server.health().revision == NEW


async def test_a_remembered_era_spares_the_probe(rig):
    for _ in range(2):
        server = await rig.over("stdio", OLD, {"server/discover": "exit"})
        await server.listing(fresh=True)
    assert len(rig.heard("server/discover")) == 1


async def test_a_server_that_has_left_its_remembered_era_is_followed(rig):
    server = await rig.over("http", OLD)
    await server.listing()
    rig.web.quirks["revision"] = rig.web._stateless[0].revision = NEW
    again = rig.server(server.config.endpoint)
    await again.listing(fresh=True)
    assert again.health().revision == NEW


@pytest.mark.parametrize(
    "quirks",
    [
        {"server/discover": {"code": -32022, "data": {"supported": ["2099-01-01"]}}},
        {"initialize": {"protocolVersion": "2099-01-01"}},
    ],
)
async def test_an_unknown_revision_is_named(rig, quirks):
    server = await rig.over("websocket", OLD, quirks)
    with pytest.raises(NotSent, match="speaks MCP revision 2099-01-01"):
        await server.listing()


@every_way
async def test_a_callers_meta_is_passed_on_but_cannot_change_the_era(rig, transport, revision):
    server = await rig.over(transport, revision)
    version = "io.modelcontextprotocol/protocolVersion"
    await call(server, "echo", RequestContext(meta={"trace": "t1", version: "1999"}))
    meta = rig.heard("tools/call")[0]["params"]["_meta"]
    assert meta["trace"] == "t1"
    assert meta.get(version) == (NEW if revision == NEW else None)
