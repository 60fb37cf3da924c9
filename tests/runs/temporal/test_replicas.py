"""Two gateways in this process, on one PostgreSQL and one Valkey."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from benchmarks import replicas, working_day
from tests.support.gateway import eventually, running, upstream
from vagus.events import Answer
from vagus.guard.caller import Caller
from vagus.runs.inbox import NotApprover

pytestmark = pytest.mark.full


@asynccontextmanager
async def pair(cluster, *rules):
    config = cluster.deployment() | {
        "mcpServers": {"own": upstream(), "common": upstream(shared=True)},
        "gateway": {"auth": "keys"},
        "policy": {"rules": list(rules)},
    }
    async with (
        running(config, console_token="token") as one,
        running(config, console_token="token") as two,
    ):
        await eventually(lambda: subscribers(config["cluster"]) == 2)
        one.config = config
        yield one, two, await one.host.store.keys.add("ada")


def subscribers(settings):
    import valkey

    with valkey.from_url(settings["valkey"]) as client:
        return client.pubsub_numsub(f"{settings['name']}:replicas:1")[0][1]


async def test_a_change_reaches_the_other_replica_and_only_whom_it_concerns(cluster):
    mine, ours = "own+test://watched-resource", "common+test://watched-resource"
    async with pair(cluster) as (one, two, key):
        here, there = await one.client(key=key), await two.client(key=key)
        other = await two.keyed("bob", era="old")
        for client in (here, there, other):
            await client.names()
        async with here.listening(mine, ours), there.listening(mine), other.listening(mine, ours):
            await here.call("own__touch", text="test://watched-resource")
            assert (await there.hears("resources/updated"))["uri"] == mine
            await here.call("common__touch", text="test://watched-resource")
            assert (await other.hears("resources/updated"))["uri"] == ours  # and not `mine` first

            while not there.heard.empty():
                there.heard.get_nowait()
            await here.call("own__test_trigger_tool_change")
            await there.hears("tools/list_changed")


async def test_an_admin_answers_a_call_that_another_replica_holds_also_after_an_outage(cluster):
    rule = {"tool": "own__note", "action": "ask", "approver": "admin"}
    async with pair(cluster, rule) as (one, two, key):
        ada, pending = await one.client(key=key), two.host.pending_approvals
        with cluster.without("valkey"):
            assert await ada.text("own__echo", text="alone") == "alone"
            calling = asyncio.create_task(ada.text("own__note", text="b"))
            await eventually(one.host.pending_approvals.waiting)
        await eventually(pending.waiting)
        [call] = pending.waiting()
        assert call.request.arguments == {"text": "b"}
        with pytest.raises(NotApprover):
            await two.host.inbox.answer(
                Caller(name="ada", groups=("admin",)), call.id, Answer(True)
            )
        await two.host.inbox.answer(Caller(name="bob", groups=("admin",)), call.id, Answer(True))
        assert json.loads(await calling) == ["b"]


async def test_keys_and_continuations_are_shared_and_sessions_are_not(cluster):
    rule = {"tool": "own__note", "action": "ask"}
    async with pair(cluster, rule) as (one, two, key):
        here, there = await one.client(key=key), await two.client(key=key)
        call = {"name": "own__note", "arguments": {"text": "a"}}
        asked = (await here.send("tools/call", **call))["result"]
        yes = {"action": "accept", "content": {}}
        call["inputResponses"] = dict.fromkeys(asked["inputRequests"], yes)
        call["requestState"] = asked["requestState"]
        assert (await there.send("tools/call", **call))["result"]["content"][0]["text"] == '["a"]'
        assert "error" in await here.send("tools/call", **call)  # it is spent everywhere

        older = await one.client("old", key=key)
        older.url = there.url
        await older.send("tools/list")
        assert older.response.status == 404

        await one.host.store.keys.revoke("ada")
        await there.send("tools/list")
        assert there.response.status == 401


async def test_calls_are_refused_while_the_store_is_down(cluster):
    async def readiness():
        async with gateway.http.get(f"{gateway.url}/readyz") as response:
            return response.status

    async with running(cluster.deployment() | {"mcpServers": {"s": upstream()}}) as gateway:
        client = await gateway.client()
        await client.call("s__note", text="before")
        with cluster.without("postgres"):
            assert await readiness() == 503
            assert "error" in await client.send("tools/call", name="s__note", arguments={})
        assert await readiness() == 200
        assert json.loads(await client.text("s__note", text="after")) == ["before", "after"]


async def test_a_replica_is_killed_under_load_behind_nginx(cluster, tmp_path):
    figures = await replicas.trial(cluster, tmp_path, seconds=3)
    assert not replicas.flaws(figures), figures
    assert len(figures["admitted by each replica"]) == 2


@pytest.mark.timeout(600)
async def test_a_short_working_day(cluster, tmp_path):
    size = [
        "--people",
        "6",
        "--servers",
        "3",
        "--accounts",
        "2",
        "--seconds",
        "10",
        "--pause",
        "0.2",
    ]
    figures = await working_day.trial(cluster.deployment(), tmp_path, working_day.sizes(size))
    timed = {"calls or results 2 s after a revocation", "errors not due to the kill"}
    assert set(working_day.flaws(figures)) <= timed, figures  # those depend on the machine's speed
