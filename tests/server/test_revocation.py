"""What ends when a caller is revoked, and how a call that waits for a person can end."""

import asyncio
from contextlib import asynccontextmanager
from datetime import timedelta

import aiohttp
import pytest

from tests.support.gateway import Running, eventually, served
from tests.support.issuer import auth_for, small_issuer
from tests.support.mailboxes import mailboxes
from tests.support.scripted_model import call
from tests.support.site import Visitor, site
from vagus.config.secrets import Secrets
from vagus.hub import holding
from vagus.store.store import Store

PAY = {"tool": "shop__pay", "action": "ask", "approver": "admin"}
POLICY = {"default": "allow", "rules": [PAY, {"tool": "shop__leak", "action": "ask"}]}


@pytest.fixture
async def shop():
    async with mailboxes() as service:
        headers = {"X-Key": "key-of-shop"}
        service.servers = {"shop": service.entry("shop", "key", headers=headers, shared=True)}
        yield service


@pytest.fixture
async def store():
    """The gateway's store, as a command has it."""
    async with await Store.open(None, Secrets()) as opened:
        yield opened


@asynccontextmanager
async def company(folder, shop, script=(), auth="keys"):
    config = {"mcpServers": shop.servers, "policy": POLICY, "gateway": {"auth": auth}}
    async with site(folder, script, **config) as user:
        yield user


async def outcomes(store, tool="shop__pay"):
    return [(c.caller, c.outcome) async for c in store.audit.calls() if c.tool == tool]


async def until_waiting(admin, count):
    async def listed():
        return len(await admin.waiting()) == count

    await eventually(listed)
    return await admin.waiting()


async def until_audited(store, expected, tool="shop__pay"):
    async def audited():
        return await outcomes(store, tool) == expected

    await eventually(audited)


@pytest.mark.parametrize("credential", ["key", "token"])
async def test_all_that_a_revoked_caller_began_ends(tmp_path, shop, store, credential):
    script = [call("shop__pay"), call("shop__inbox", seconds=600), call("shop__inbox"), "Done."]
    async with (
        small_issuer() as issuer,
        company(tmp_path, shop, script, auth_for(issuer.url)) as boss,
    ):
        gateway = boss.served
        token = issuer.token("carl", f"{gateway.url}/mcp")
        carl = await boss.other("carl") if credential == "key" else Visitor(gateway, token)
        paused = await carl.start()
        await carl.end(paused)
        run = await carl.start()
        new, old = [await gateway.client(era, key=carl.token) for era in ("new", "old")]
        slow, pay = {"name": "shop__inbox", "arguments": {"seconds": 600}}, {"name": "shop__pay"}
        requests = asyncio.gather(
            *(each.send("tools/call", **params) for each in (new, old) for params in (slow, pay)),
            carl.post("tools/shop__inbox", 401, seconds=600),
            carl.post("tools/shop__pay", 401),
        )
        events = asyncio.create_task(carl.events(run))
        async with new.listening() as one, old.listening() as two:
            held = await until_waiting(boss, 4)
            await eventually(lambda: len(shop.visits) == 4)
            await store.revocations.revoke("carl")
            await asyncio.gather(one, two)

        assert all(
            "has ended" in str(each) and "of shop" not in str(each) for each in await requests
        )
        assert "run_finished" not in [event["type"] for event in await events]
        assert "revoked" in (await boss.end(run))["reason"]
        assert await boss.waiting() == []
        for each in held:
            await boss.post(f"approvals/{each['id']}", 404, approved=True)
        await carl.get("me", 401)
        await until_audited(store, [("carl", "cancelled")] * 4)
        await until_audited(store, [("carl", "cancelled")] * 4, "shop__inbox")

        await store.revocations.restore("carl")
        await gateway.host.store.revocations.refresh()
        assert await boss.waiting() == [] and len(shop.visits) == 4


async def test_a_key_that_expires_ends_its_work_too(tmp_path, shop, store):
    async with company(tmp_path, shop) as boss:
        carl = await boss.other("carl")
        slow = asyncio.create_task(carl.post("tools/shop__inbox", 401, seconds=600))
        await eventually(lambda: shop.visits)
        await store.keys.rotate("carl", expires=timedelta(milliseconds=1))
        assert "expired" in await slow
        carl.token = await store.keys.rotate("carl", expires=timedelta(days=1))
        await eventually(lambda: "carl" not in boss.served.host.store.revocations.names)
        assert "of shop" in str(await carl.post("tools/shop__inbox"))


@pytest.mark.parametrize("route", ["2025-06-18", "new", "api", "notification", "elicitation"])
async def test_a_held_call_ends_with_its_client_and_is_audited(tmp_path, shop, store, route):
    tool = "shop__leak" if route == "elicitation" else "shop__pay"
    async with company(tmp_path, shop) as boss:
        carl = await boss.other("carl")
        client = await boss.served.client("new" if route == "new" else "2025-06-18", key=carl.token)
        if route == "elicitation":
            async with client.post(
                {"id": 1, "method": "tools/call", "params": {"name": tool}}
            ) as reply:
                await reply.content.readuntil(b"elicitation/create")
        else:
            sent = (
                carl.post(f"tools/{tool}")
                if route == "api"
                else client.send("tools/call", id=7, name=tool)
            )
            first = asyncio.create_task(sent)
            (held,) = await until_waiting(boss, 1)
            if route == "notification":
                await client.post({"method": "notifications/cancelled", "params": {"requestId": 7}})
            else:
                first.cancel()
            await until_waiting(boss, 0)
            await asyncio.gather(first, return_exceptions=True)
            await boss.post(f"approvals/{held['id']}", 404, approved=True)
        await until_audited(store, [("carl", "cancelled")], tool)
        assert shop.visits == []


async def test_a_question_to_a_stateless_client_is_audited_once(tmp_path, shop, store, monkeypatch):
    async with company(tmp_path, shop) as boss:
        client = await boss.served.keyed("carl")
        await client.call("shop__leak")
        monkeypatch.setattr(holding, "ANSWER_SECONDS", 0)
        await client.send("tools/call", name="shop__leak")  # and never comes back
        await boss.served.host.store.held.sweep()
        await until_audited(store, [("carl", "ok"), ("carl", "cancelled")], "shop__leak")


@pytest.mark.parametrize("action", ["cancel", "messages"])
async def test_a_runs_call_that_is_given_up_is_audited(tmp_path, shop, store, action):
    async with company(tmp_path, shop, [call("shop__pay"), "Left it."]) as boss:
        carl = await boss.other("carl")
        await carl.end(run := await carl.start())
        await carl.post(f"runs/{run}/{action}", **({"task": "No."} if action == "messages" else {}))
        await carl.end(run)
        assert await outcomes(store) == [("carl", "cancelled")]


@pytest.mark.full
@pytest.mark.parametrize("ending", ["terminate", "kill"])
async def test_a_call_whose_gateway_stops_is_audited(tmp_path, shop, store, ending):
    token = await store.keys.add("carl")
    admin = await store.keys.add("boss", ["admin"])
    config = {"mcpServers": shop.servers, "policy": POLICY, "gateway": {"auth": "keys"}}
    with served(tmp_path, **config) as process:
        async with aiohttp.ClientSession() as http:
            gateway = Running(process.url, http)
            client = await gateway.client("old", key=token)
            held = asyncio.create_task(client.text("shop__pay", cents=1))
            await until_waiting(Visitor(gateway, admin), 1)
            assert await store.held.sweep() == []
            getattr(process, ending)()
            (reply,) = await asyncio.gather(held, return_exceptions=True)
        await asyncio.to_thread(process.wait)
    assert ending == "kill" or "the gateway is stopping" in reply
    assert len(await store.held.sweep()) == (ending == "kill")
    (record,) = [each async for each in store.audit.calls() if each.tool == "shop__pay"]
    assert (record.caller, record.arguments, record.outcome) == ("carl", {"cents": 1}, "cancelled")
