"""Administration over the API: who may, what it changes, and what the audit log says of it."""

import asyncio
import json
import re
from datetime import date

import aiohttp
import pytest

from tests.support.command import NOTES
from tests.support.gateway import Running, running, served
from tests.support.scripted_model import call
from tests.support.site import Visitor, site
from vagus.config.policy import Budget
from vagus.config.secrets import Secrets
from vagus.events import Usage
from vagus.guard.budgets import period_of
from vagus.server import refusals
from vagus.server.api.admin import endpoints, gate
from vagus.store.database import execute
from vagus.store.store import Store

KEYS = {"auth": "keys"}


def pay(cents: int) -> str:
    """Pay."""
    return f"paid {cents}"


async def eventually(check):
    async with asyncio.timeout(30):
        while not await check():
            await asyncio.sleep(0.02)


async def events(visitor, kind):
    return [it async for it in visitor.served.host.store.audit.calls() if it.kind == kind]


async def test_only_an_admin_changes_anything_and_an_auditor_reads(tmp_path):
    async with site(tmp_path, gateway=KEYS) as user:
        auditor, carl = await user.other("ada", "auditor"), await user.other("carl")
        stranger = Visitor(user.served, "vagus_wrong")
        routes = [(it.method, it.path) for it in endpoints if it.path.startswith(gate.PREFIX)]
        assert len(routes) > 20
        for method, route in [*routes, ("PUT", "/v1/admin/none")]:
            path = re.sub(r"\{.*?\}", "carl", route).removeprefix("/v1/")
            reads = method == "GET" or path.endswith(("dry-run", "verify"))
            await stranger.send(method, path, {}, 401)
            await carl.send(method, path, {}, 403)
            await auditor.send(method, path, {}, 200 if reads else 403)
        assert await events(user, "admin") == []


async def test_the_size_and_rate_of_requests_are_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(gate, "PER_MINUTE", 2)
    async with site(tmp_path) as user:
        await user.send("PUT", "admin/servers/a", {"url": "x" * gate.MAX_ADMIN_BODY_BYTES}, 413)
        statuses = []
        for _ in range(5):
            async with user.request("GET", "/v1/admin/keys") as response:
                statuses.append(response.status)
        assert 429 in statuses


async def test_a_key_is_made_rotated_and_revoked_and_no_record_has_its_token(tmp_path):
    async with site(tmp_path, gateway=KEYS) as user:
        boss = await user.other("boss", "admin")
        made = await boss.post("admin/keys", name="ann", groups=["hr"], expires="30d")
        ann = Visitor(user.served, made["token"])
        assert (await ann.get("me"))["groups"] == ["hr"]
        assert (await boss.get("admin/keys"))["keys"][0]["expires"] == made["expires"] is not None
        await boss.post("admin/keys", 409, name="ann")
        new = Visitor(user.served, (await boss.post("admin/keys/ann/rotate"))["token"])
        await ann.get("me", 401)
        await user.served.client("old", key=new.token)
        connected = {it["name"]: it for it in (await boss.get("admin/connections"))["callers"]}
        assert (connected["ann"]["sessions"], connected["ann"]["address"]) == (1, "127.0.0.1")

        await boss.send("DELETE", "admin/keys/ann")
        await new.get("me", 401)
        assert [it["name"] for it in (await boss.get("admin/connections"))["callers"]] == ["boss"]
        await boss.send("DELETE", "admin/keys/ann", status=404)
        await boss.send("PUT", "admin/revocations/boss", status=400)
        await boss.send("PUT", "admin/revocations/auth0|a/b")
        revoked = (await boss.get("admin/revocations"))["revoked"]
        assert {it["name"] for it in revoked} == {"ann", "auth0|a/b"}
        await boss.send("DELETE", "admin/revocations/auth0|a/b")

        changes = await events(user, "admin")
        assert {(it.caller, it.address) for it in changes} == {("boss", "127.0.0.1")}
        assert [it.tool for it in changes if it.outcome == "ok"] == [
            *("add_key", "rotate_key", "revoke_key", "revoke_person", "restore_person")
        ]
        assert "vagus_" not in json.dumps(await boss.get("admin/audit"))


async def test_a_server_reaches_another_replica_and_outlives_a_restart(tmp_path):
    upstream = {"gateway": KEYS, "store": f"sqlite:///{tmp_path}/upstream.db"}
    async with running(upstream, [pay]) as bank, running({}) as replica:
        key = await bank.host.store.keys.add("gateway")
        entry = {"url": f"{bank.url}/mcp", "headers": {"Authorization": f"Bearer {key}"}}
        client = await replica.client()

        async def is_listed():
            return "bank__pay" in await client.names()

        async with site(tmp_path) as user:
            await user.send("PUT", "admin/servers/bank", entry)
            await eventually(is_listed)
            for method in ("PUT", "DELETE"):
                assert "config file" in await user.send(method, "admin/servers/notes", entry, 409)
        async with site(tmp_path) as user:
            shown, in_file = (await user.get("admin/servers"))["servers"]
            assert (shown["source"], in_file["source"], in_file["entry"]) == ("api", "file", None)
            assert shown["entry"] == entry | {"headers": {"Authorization": "[secret]"}}
            moved = shown["entry"] | {"url": f"{replica.url}/mcp"}
            assert "secrets again" in await user.send("PUT", "admin/servers/bank", moved, 400)
            await user.send("PUT", "admin/servers/bank", shown["entry"] | {"timeoutSeconds": 9})
            assert await (await user.served.client()).text("bank__pay", cents=5) == "paid 5"
            rows = await execute(user.served.host.store.database, "scan", "SELECT * FROM settings")
            assert key not in json.dumps([rows, await user.get("admin/audit")])
            await user.send("DELETE", "admin/servers/bank")

            async def is_gone():
                return not await is_listed()

            await eventually(is_gone)


@pytest.mark.full
async def test_the_serve_command_offers_an_added_server_to_every_caller(tmp_path):
    async with await Store.open(None, Secrets()) as store:
        boss, ann = await store.keys.add("boss", ["admin"]), await store.keys.add("ann")
    with served(tmp_path, gateway=KEYS | {"adminCommands": True}) as process:
        async with aiohttp.ClientSession() as http:
            gateway = Running(process.url, http)
            await Visitor(gateway, boss).send(
                "PUT", "admin/servers/new", NOTES | {"cwd": str(tmp_path)}
            )
            assert "new__add" in await (await gateway.client(key=ann)).names()


async def test_an_entry_that_reaches_into_the_machine_needs_the_files_leave(tmp_path):
    url = {"url": "http://127.0.0.1:1/mcp"}  # which is never connected to
    async with site(tmp_path) as user:
        for entry in (
            NOTES,
            {"builtin": "files"},
            {"Command": ["python", "x.py"]},
            {"openapi": "api.yaml"},
            url | {"headers": {"X": "${HOME}"}},
            url | {"headers": {"X": "$NO_SUCH_VARIABLE"}},
            url | {"bearer_token_env_var": "HOME"},
            url | {"credentials": {"a": {"headers": {"X": "{env:HOME}"}}}},
            url | {"envFile": ".env"},
            url | {"tls": {"key": "key.pem"}},
        ):
            assert "adminCommands" in await user.send("PUT", "admin/servers/x", entry, 403), entry
        assert "full address" in await user.send("PUT", "admin/servers/x", {"url": "no"}, 400)
        await user.send("PUT", "admin/servers/notes__x", url, 400)
    async with site(tmp_path, gateway={"adminCommands": True}) as user:
        await user.send("PUT", "admin/servers/x", NOTES)
        assert "x" in user.served.host.config.servers
    async with site(tmp_path) as user:
        assert "adminCommands" in user.served.host.config.broken["x"]


async def test_a_rule_is_tried_on_recent_calls_and_then_does_what_the_trial_said(tmp_path):
    policy = {"rules": [{"tool": "pay", "when": "args.cents == 13", "action": "deny"}]}
    async with site(tmp_path, tools=[pay], gateway=KEYS, policy=policy) as user:
        ann, bob = await user.served.keyed("ann", "interns"), await user.served.keyed("bob")
        calls = [(ann, 5), (ann, 500), (bob, 500), (bob, 13)]

        async def refused():
            return [bool((await who.call("pay", cents=n)).get("isError")) for who, n in calls]

        assert await refused() == [False, False, False, True]
        rule = {
            "tool": "pay",
            "who": ["group:interns"],
            "when": "args.cents > 99",
            "action": "deny",
        }
        trial = await user.post("admin/rules/dry-run", put={"cap": rule})
        [change] = trial.pop("changes")
        assert trial == {"examined": 4, "changed": 1, "uncertain": 0, "complete": True}
        assert (change["caller"], change["arguments"], change["after"]) == (
            *("ann", {"cents": 500}, "deny"),
        )
        assert not (await user.post("admin/rules/dry-run", limit=2))["complete"]

        await user.send("PUT", "admin/rules/cap", rule)
        await user.send("PUT", "admin/rules/all", {"tool": "*", "action": "allow"})
        assert await refused() == [False, True, False, True]
        listed = (await user.get("admin/rules"))["rules"]
        assert listed[2] == {"id": "cap", "source": "api", "rule": rule}
        await user.send("DELETE", f"admin/rules/{listed[0]['id']}", status=409)
        assert "CEL" in await user.send("PUT", "admin/rules/x", rule | {"when": "("}, 400)
        assert (await user.post("admin/rules/dry-run", delete=["cap"]))["changed"] == 2

        await user.send("PUT", "admin/limits/slow", {"tool": "pay", "rate": "1/hour"})
        await user.post("servers/reload")
        assert await bob.text("pay", cents=1) == "paid 1"
        assert "over its limit" in json.dumps(
            await bob.send("tools/call", name="pay", arguments={"cents": 1})
        )
        await user.send("DELETE", "admin/limits/slow")
        assert await bob.text("pay", cents=1) == "paid 1"


async def test_a_dry_run_says_when_a_record_lacks_what_a_rule_reads(tmp_path):
    async with site(tmp_path, tools=[pay], audit={"redact": [{"arguments": ["cents"]}]}) as user:
        await (await user.served.client()).call("pay", cents=1)
        rule = {"tool": "pay", "when": "args.cents == 1", "action": "deny"}
        trial = await user.post("admin/rules/dry-run", put={"a": rule})
        assert trial["uncertain"] == 1
        assert "lacks" in trial["changes"][0]["doubt"]
        trial = await user.post("admin/rules/dry-run", put={"a": rule | {"when": "!has(args.to)"}})
        assert (trial["changed"], trial["uncertain"]) == (1, 0)


async def test_a_groups_budget_stops_its_members_runs_until_it_is_raised(tmp_path):
    script = ["One.", call("pay", cents=1), "Other.", "Raised."]
    async with site(tmp_path, script, [pay], gateway=KEYS, policy={"default": "allow"}) as user:
        ann, bob = await user.other("ann", "sales"), await user.other("bob", "sales")
        await ann.end(await ann.start())
        one = (await ann.get("usage"))["total"]
        tokens = one["input_tokens"] + one["output_tokens"]
        budget = {"who": "group:sales", "tokens": 2 * tokens}
        await user.send("PUT", "admin/budgets/sales", budget)

        run_id = await bob.start()
        end = (await bob.events(run_id))[-1]
        assert end["status"] == "failed"
        assert f'"sales" for this month is used up: {2 * tokens} of {2 * tokens}' in end["reason"]
        assert (await user.end(await user.start()))["answer"] == "Other."
        [spent] = (await user.get("admin/budgets"))["budgets"][0]["spent"]
        assert (spent["name"], spent["exhausted"]) == ("sales", True)
        rows = (await user.get("admin/usage?by=person,server&group=sales"))["rows"]
        assert [(it["person"], it["server"], it["calls"], it["requests"]) for it in rows] == [
            *(("ann", "", 0, 1), ("bob", "", 0, 1), ("bob", "python", 1, 0))
        ]
        assert (await ann.get("usage?person=bob"))["total"] == one

        await user.send("PUT", "admin/budgets/sales", budget | {"each": True})
        await bob.post(f"runs/{run_id}/resume")
        assert (await bob.end(run_id))["answer"] == "Raised."


async def test_a_budget_in_dollars_says_what_it_cannot_count(tmp_path):
    async with site(tmp_path, ["Hi."], policy={"budgets": [{"who": "*", "dollars": 5}]}) as user:
        assert "no known price" in json.dumps(await user.events(await user.start()))
        await user.served.host.store.usage.add_request("user", "", (), "m", Usage(cost=5.25))
        assert "$5.25 of $5.00" in (await user.events(await user.start()))[-1]["reason"]


@pytest.mark.parametrize(
    ("period", "first", "next_first"),
    [("day", 31, 1), ("week", 27, 3), ("month", 1, 1)],
)
def test_a_period_follows_the_calendar(period, first, next_first):
    bounds = period_of(Budget(who="*", tokens=1, period=period), date(2025, 1, 31))
    assert bounds == (date(2025, 1, first), date(2025, 2, next_first))


async def test_refusals_admins_actions_and_denials_are_audited_with_their_address(tmp_path):
    policy = {"rules": [{"tool": "pay", "action": "ask", "approver": "admin"}]}
    gateway = KEYS | {"trustedProxies": ["127.0.0.1"]}
    async with site(tmp_path, ["Hi."], [pay], gateway=gateway, policy=policy) as user:
        boss, carl = await user.other("boss", "admin"), await user.other("carl")
        stranger, proxied = Visitor(user.served, "wrong-token"), {"X-Forwarded-For": "192.0.2.9"}
        async with (
            stranger.request("POST", "/mcp", proxied),
            user.served.http.get(f"{user.served.url}/v1/me"),
        ):
            await stranger.get("me", 401)
        await carl.post("servers/reload", 403)
        await boss.post("servers/reload")
        await boss.post("servers/notes/restart")
        run_id = await carl.start()
        await boss.end(run_id)
        await boss.post(f"runs/{run_id}/cancel")

        client = await user.served.client(key=carl.token, headers=proxied)
        paying = asyncio.create_task(client.text("pay", cents=1))
        await eventually(boss.waiting)
        [held] = await boss.waiting()
        await boss.post(f"approvals/{held['id']}", approved=False, reason="over budget")
        assert await paying == 'The admin "boss" denied this call to pay: over budget'

        [denial] = await events(user, "tool")
        assert (denial.denied_by, denial.reason, denial.address) == (
            "boss",
            "over budget",
            "192.0.2.9",
        )
        refused = await events(user, "auth")
        assert [(it.caller, it.address, it.arguments["request"]) for it in refused] == [
            ("[unknown]", "192.0.2.9", "POST /mcp"),
            ("[unknown]", "127.0.0.1", "GET /v1/me"),
            ("carl", "127.0.0.1", "POST /v1/servers/reload"),
        ]
        assert [(it.caller, it.tool) for it in await events(user, "admin")] == [
            ("boss", action)
            for action in ("reload_config", "restart_server", "cancel_run", "answer_approval")
        ]
        assert "wrong-token" not in json.dumps(await boss.get("admin/audit"))
        assert (await boss.post("admin/audit/verify"))["problem"] is None


async def test_a_flood_of_refusals_is_counted_and_hides_no_callers(tmp_path):
    async with site(tmp_path, gateway=KEYS) as user:
        recorder = user.served.gateway.authenticator.refusals
        for number in range(3000):
            await recorder.record(f"address {number // 30}", "GET /", "no")
        await (await user.other("carl")).get("admin/keys", 403)
        await recorder.end_window(now=True)
        *single, carls, summary = await events(user, "auth")
        assert (len(single), carls.caller) == (refusals.MAX_FROM_ALL, "carl")
        assert summary.arguments["count"] == 3000 - len(single)
