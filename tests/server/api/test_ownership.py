"""What is someone's stays theirs, and is accounted for, where the gateway's features meet."""

import shutil

import pytest

from tests.support.gateway import eventually, shop, upstream
from tests.support.mailboxes import browser, mailboxes
from tests.support.scripted_model import call
from tests.support.site import bundled, rules, site, upload_path
from vagus.agent.memory import memory_path, replace_notes
from vagus.config.secrets import Secrets
from vagus.guard.caller import Caller
from vagus.runs.uploads import Uploads
from vagus.sources.login.bearer import BearerAuth
from vagus.store.audit import Intent
from vagus.store.database import execute

KEYS = {"auth": "keys"}


async def outcomes(admin, tool):
    return [each["outcome"] for each in (await admin.get(f"audit?tool={tool}"))["calls"][::-1]]


def stored(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())


async def test_a_call_that_waits_is_audited_when_its_app_or_its_run_has_gone(tmp_path):
    script = ["Hi.", call("shop__pay")]
    async with site(tmp_path, script, mcpServers={"shop": shop(tmp_path)}) as user:
        store = user.served.host.store
        await user.end(run_id := await user.start())
        calls = f"runs/{run_id}/apps/shop__show_cart/calls"
        answered, abandoned = [
            (await user.post(calls, name="empty_cart", id=id))["approval"]["state"] for id in "ab"
        ]
        await user.post(calls, name="empty_cart", id="a", answer="once", state=answered)
        await user.post(calls, 403, name="empty_cart", id="c", answer="deny", state=abandoned)
        await execute(store.database, "write", "UPDATE held_calls SET expires = 0")
        await store.held.sweep()

        async def is_complete():
            return len(await outcomes(user, "shop__empty_cart")) > 2

        await eventually(is_complete)
        assert await outcomes(user, "shop__empty_cart") == ["ok", "denied", "cancelled"]

        paused = await user.start()
        assert (await user.end(paused))["status"] == "paused"
        await user.post(calls.replace(run_id, paused), name="empty_cart")
        await user.send("DELETE", f"runs/{paused}")
        assert await outcomes(user, "shop__pay") == ["cancelled"]
        assert (await outcomes(user, "shop__empty_cart"))[3:] == ["cancelled"]


async def test_calls_that_wait_do_not_outlast_a_revocation_or_an_erasure(tmp_path, home):
    (home / "macros").mkdir()
    (home / "macros/asks.py").write_text("def main():\n    return up__note(text='late')\n")
    policy = {"default": "allow", "rules": [{"tool": "up__note", "action": "ask"}]}
    config = {"mcpServers": {"up": upstream(shared=True)}, "policy": policy, "gateway": KEYS}
    async with site(tmp_path, **config) as admin:
        served, keys = admin.served, admin.served.host.store.keys
        ann = await served.keyed("ann")
        asked = (await ann.send("tools/call", name="macro__asks", arguments={}))["result"]
        assert "--yes" not in str(asked)
        await keys.revoke("ann")
        await eventually(lambda: outcomes(admin, "up__note"))
        assert await outcomes(admin, "up__note") == ["cancelled"]
        ann = await served.client(key=await keys.add("ann", same_person=True))
        answers = {key: {"action": "accept"} for key in asked["inputRequests"]}
        again = {"requestState": asked["requestState"], "inputResponses": answers}
        assert "error" in await ann.send("tools/call", name="macro__asks", arguments={}, **again)

        await ann.send("tools/call", name="up__note", arguments={"text": "private-words"})
        await admin.post("admin/erasures", person="ann")
        assert b"private-words" not in stored(home)


async def test_a_key_does_not_inherit_a_names_uploads_notes_or_records(tmp_path):
    script = [call("notes__add", text="x")]
    async with site(tmp_path, script, gateway=KEYS, policy=rules(add="ask")) as admin:
        host = admin.served.host
        await Uploads("ann").add("a.txt", b"Mine.", ())
        replace_notes(
            memory_path(host.config, Caller(name="bob", route="api"), "user"), "", "Mine."
        )
        for name in ("cat", "dan"):
            await host.store.usage.count_calls()
            await host.store.audit.refuse(Intent(name, "tool", "a__b", {}, "deny", ""), "denied")
        for name in ("ann", "bob", "cat", "dan"):
            await admin.post("admin/keys", 409, name=name)
            await admin.post("admin/keys", name=name, same_person=True)

        anonymous = await admin.other("anonymous", "/sales/emea", "Domain Users")
        assert (await anonymous.get("me"))["groups"] == ["/sales/emea", "Domain Users"]
        await anonymous.end(await anonymous.start())
        await admin.send("DELETE", "admin/keys/anonymous")
        await eventually(lambda: outcomes(admin, "notes__add"))
        assert await admin.waiting() == []
        assert not await host.store.revocations.is_revoked("anonymous")


async def test_a_server_that_an_admin_adds_has_no_login_of_the_machine(tmp_path):
    async def log_in(name):
        async def visit(page):
            async with browser() as theirs:
                await theirs.get(f"{page}&login=owner")

        await BearerAuth.of(admin.served.host.config.servers[name], Secrets()).log_in(visit)

    async with mailboxes() as mail:
        servers = {"mail": mail.entry(), "desk": mail.entry("desk", oauth={"clientId": "desk"})}
        config = {"mcpServers": servers, "policy": {"default": "allow"}, "gateway": KEYS}
        async with site(tmp_path, **config) as admin:
            ann = await admin.other("ann")
            await admin.send("PUT", "admin/servers/early", mail.entry(shared=True))
            await log_in("mail")
            await log_in("desk")
            await admin.send("PUT", "admin/servers/late", mail.entry(shared=True), 403)
            await admin.send("PUT", "admin/servers/plain", mail.entry())
            oauth = {"clientId": "desk", "clientSecret": "guess", "grant": "client_credentials"}
            await admin.send("PUT", "admin/servers/robot", mail.entry("desk", oauth=oauth))

            assert "adminCommands" in await ann.post("tools/early__inbox", 503)
            assert "adminCommands" in await admin.post("tools/plain__inbox", 503)
            await ann.post("tools/robot__inbox", 503)
            assert mail.visits == []
            assert "of owner" in str(await admin.post("tools/desk__inbox"))


@pytest.mark.full
async def test_indexed_uploads_stay_private_in_another_home_and_are_erased(
    tmp_path, home, monkeypatch
):
    async def found(visitor):
        result = await visitor.post("tools/knowledge__search", query="walrus")
        return sorted(hit["text"] for hit in result["structuredContent"]["results"])

    entry = bundled("knowledge", tmp_path / "root", options={"embeddingModel": False}, shared=True)
    config = {"mcpServers": {"knowledge": entry}, "gateway": KEYS, "policy": {"default": "allow"}}
    async with site(tmp_path, ["Hi."], **config) as admin:
        ann = await admin.other("ann")
        for text in (b"A walrus is my pet.", b"A walrus bit me."):
            file = await ann.upload("mine.md", text)
            await ann.end((await ann.post(f"uploads/{file['id']}/index"))["run_id"])
        await ann.end(run_id := await ann.start(uploads=[file["id"]]))

    moved = shutil.move(home, tmp_path / "moved")
    monkeypatch.setenv("VAGUS_HOME", str(moved))
    async with site(tmp_path, ["Hi."], **config) as admin:
        ann.served = admin.served
        assert await found(await admin.other("bob")) == []
        assert await found(ann) == ["A walrus bit me.", "A walrus is my pet."]
        await ann.say(run_id, "Again.")
        first = {"messages": admin.served.model.requests[0]["messages"][:2]}
        assert upload_path(first).startswith(str(moved))

        await ann.send("DELETE", f"runs/{run_id}")
        assert b"walrus bit me" not in stored(moved)
        await admin.send("DELETE", "admin/keys/ann")
        await admin.post("admin/erasures", person="ann")
        assert b"is my pet" not in stored(moved)
