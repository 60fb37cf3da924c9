import asyncio
import re
from contextlib import asynccontextmanager

import pytest

from tests.support.gateway import eventually, running, upstream
from tests.support.mailboxes import begin_login, browser, link, log_in, mailboxes
from tests.support.scripted_model import call
from tests.support.site import TOKEN, Visitor, last_said, site
from vagus.config.secrets import Secrets
from vagus.host import Host
from vagus.sources.login.bearer import BearerAuth

KEYS = {"auth": "keys"}


@pytest.fixture
async def mail():
    async with mailboxes() as service:
        yield service


@asynccontextmanager
async def gateway(servers, **config):
    config = {"mcpServers": servers, "gateway": KEYS} | config
    async with running(config, console_token=TOKEN) as served:
        yield Visitor(served, TOKEN)


async def person(user, name, *groups, era="new"):
    visitor = await user.other(name, *groups)
    visitor.mcp = await user.served.client(era, key=visitor.token)
    return visitor


async def log_in_on_this_machine(user, name):
    async def visit(page):
        async with browser() as mine, mine.get(f"{page}&login={name}"):
            pass

    await BearerAuth.of(user.served.host.config.servers["mail"], Secrets()).log_in(visit)
    user.served.host.tenants.restart("mail")


async def states(visitor):
    listed = (await visitor.get("accounts"))["accounts"]
    return {each["server"]: each["state"] for each in listed}


def stored(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())


async def test_each_caller_reaches_their_own_account_and_never_this_machines(mail, home):
    policy = {"default": "deny", "rules": [{"tool": "mail__[il][ne][ba]*", "action": "allow"}]}
    async with gateway({"mail": mail.entry()}, policy=policy) as user:
        url = user.served.url
        await log_in_on_this_machine(user, "owner")
        assert "of owner" in str(await user.post("tools/mail__inbox"))

        ann, bob = await person(user, "ann"), await person(user, "bob", era="old")
        assert "owner" not in str([bob.mcp.greeting, await bob.get("resources")])
        assert await bob.mcp.names() == ["mail__link_account"]
        refusal = await bob.mcp.call("mail__inbox")
        address = re.search(r"http\S+", refusal["content"][0]["text"])[0]
        assert refusal["isError"] and address.startswith(f"{url}/#/accounts/mail/")
        assert address in await bob.mcp.text("mail__link_account")
        assert address in await bob.post("tools/mail__inbox", 503)
        assert await states(bob) == {"mail": "unlinked"}

        async with bob.mcp.listening():
            await link(url, bob.token, "bob")
            await bob.mcp.hears("tools/list_changed")
        await link(url, ann.token, "ann")
        assert "mail__inbox" in await bob.mcp.names()
        assert await bob.mcp.text("mail__inbox") == "the inbox of bob"
        assert await ann.mcp.text("mail__inbox") == "the inbox of ann"
        assert await ann.mcp.text("mail__leak") == "Your token is [secret]"
        for token, owner in [
            *mail.refresh_tokens.items(),
            *((k, v[0]) for k, v in mail.tokens.items()),
        ]:
            assert owner == "owner" or token.encode() not in stored(home)

        await bob.send("DELETE", "accounts/mail")
        assert "bob" not in mail.refresh_tokens.values()
        assert address in await bob.mcp.text("mail__inbox")
        assert (await states(ann), await states(bob)) == ({"mail": "linked"}, {"mail": "unlinked"})
        records = [(each.caller, each.tool) async for each in user.served.host.store.audit.calls()]
        assert {("bob", "link_account"), ("bob", "unlink_account")} <= set(records)


@pytest.mark.parametrize("setting", ["shared", "sharedLogin"])
async def test_an_entry_can_share_this_machines_login(mail, setting):
    async with gateway({"mail": mail.entry(**{setting: True})}) as user:
        await log_in_on_this_machine(user, "team")
        bob = await person(user, "bob")
        assert await bob.mcp.text("mail__inbox") == "the inbox of team"
        await bob.post("accounts/mail/login", 404)


async def test_a_caller_with_a_header_of_their_own_does_not_get_this_machines_login(mail):
    entry = mail.entry(shared=True, credentials={"bob": {"headers": {"X-Team": "sales"}}})
    async with gateway({"mail": entry}) as user:
        await log_in_on_this_machine(user, "owner")
        assert "your own account" in await (await person(user, "bob")).mcp.text("mail__inbox")


async def test_runs_and_their_programs_use_their_callers_account(mail, tmp_path):
    program = call("run_code", code="mail__inbox()")
    script = [call("mail__inbox"), last_said] * 2 + [program, last_said]
    servers, policy = {"mail": mail.entry()}, {"default": "allow"}
    async with site(tmp_path, script, mcpServers=servers, policy=policy, gateway=KEYS) as user:
        await log_in_on_this_machine(user, "owner")
        bob = await user.other("bob")
        assert "/#/accounts/mail/" in (await bob.end(await bob.start()))["answer"]
        await link(user.served.url, bob.token, "bob")
        for _ in range(2):
            assert "the inbox of bob" in (await bob.end(await bob.start()))["answer"]
        assert [visit.owner for visit in mail.visits] == ["bob", "bob"]


async def test_a_link_and_a_login_work_only_for_whom_they_were_made(mail):
    async with gateway(
        {"mail": mail.entry(), "crm": mail.entry("crm", "key", ownKey=True)}
    ) as user:
        url, bob = user.served.url, await person(user, "bob")
        bobs = {"for": (await bob.mcp.text("mail__link_account")).rpartition("/")[2]}
        await bob.send("PUT", "accounts/crm/key", {"key": "key-of-bob"} | bobs)
        for other in (await user.other("eve"), await user.other("aud", "auditor", "admin")):
            await other.send("POST", "accounts/mail/login", bobs, 403)
            await other.send("PUT", "accounts/crm/key", {"key": "key-of-eve"} | bobs, 403)
            await other.send("DELETE", "accounts/crm")
            assert set((await states(other)).values()) == {"unlinked"}
        stranger = Visitor(user.served, "wrong")
        for method, path in [("GET", ""), ("POST", "/mail/login"), ("PUT", "/crm/key")]:
            await stranger.send(method, f"accounts{path}", status=401)
        await stranger.send("DELETE", "accounts/crm", status=401)
        assert await bob.mcp.text("crm__inbox") == "the inbox of bob"

        async with browser() as bobs_browser, browser() as anns_browser:
            page = await begin_login(bobs_browser, url, bob.token, "mail")
            assert await log_in(anns_browser, page, "ann") == 400  # Bob has sent her the page
            assert (await states(bob))["mail"] == "unlinked"
            assert await log_in(bobs_browser, page, "bob") == 303
            assert await log_in(bobs_browser, page, "ann") == 400
            page = await begin_login(bobs_browser, url, bob.token, "mail")
            assert await bob.mcp.text("mail__inbox") == "the inbox of bob"
            await user.served.host.store.keys.revoke("bob")
            assert await log_in(bobs_browser, page, "bob") == 400


async def test_a_key_is_tried_kept_secret_and_bounded(mail, home):
    own = {"headers": {"X-Key": "{key}"}, "help": "See Settings."}
    program = upstream(ownKey={"env": {"TOKEN": "is {key}"}})
    async with gateway({"crm": mail.entry("crm", "key", ownKey=own), "local": program}) as user:
        ann = await person(user, "ann")
        assert (await ann.get("accounts"))["accounts"][0]["help"] == "See Settings."
        assert "401" in await ann.send("PUT", "accounts/crm/key", {"key": "wrong-one"}, 400)
        for key in ("", "a\r\nX-Admin: 1", "ключ", "k" * 9000):
            await ann.send("PUT", "accounts/crm/key", {"key": key}, 400)
        await ann.send("PUT", "accounts/crm/key", {"key": "k" * 70_000}, 413)
        await ann.post("accounts/crm/login", 409)

        await ann.send("PUT", "accounts/crm/key", {"key": " key-of-ann\n"})
        await ann.send("PUT", "accounts/local/key", {"key": "ann"})
        assert await ann.mcp.text("crm__inbox") == "the inbox of ann"
        assert await ann.mcp.text("crm__leak") == "Your token is [secret]"
        assert (await ann.mcp.inspect("local"))["token_backwards"] == "nna si"
        assert b"key-of-ann" not in stored(home)

        statuses = set()
        for _ in range(120):
            async with ann.request("DELETE", "/v1/accounts/none") as response:
                statuses.add(response.status)
        assert statuses == {404, 429}


async def test_a_credential_is_not_sent_to_another_address(mail):
    async with gateway({"crm": mail.entry("crm", "key", ownKey={})}) as user:
        ann = await user.other("ann")
        await ann.send("PUT", "accounts/crm/key", {"key": "key-of-ann"})
    async with gateway({"crm": mail.entry("elsewhere", "key", ownKey={})}) as user:
        ann = Visitor(user.served, ann.token)
        assert "your own account" in await ann.post("tools/crm__inbox", 503)
        assert (await states(ann), mail.visits) == ({"crm": "unlinked"}, [])


async def test_replicas_share_a_login_refresh_it_once_and_notice_its_end(mail):
    mail.lists_for_anyone = True
    servers = {"mail": mail.entry()}
    async with gateway(servers) as one, gateway(servers) as two:
        here = await person(one, "ann")
        there = await two.served.client(key=here.token)

        async def both():
            return set(
                await asyncio.gather(*(c.text("mail__inbox") for c in [here.mcp, there] * 3))
            )

        assert "your own account" in await there.text("mail__inbox")
        assert await states(here) == {"mail": "unlinked"}
        await link(one.served.url, here.token, "ann")
        await eventually(lambda: gives(there, "the inbox of ann"))
        await both()

        mail.tokens.clear()
        assert await both() == {"the inbox of ann"}
        assert (mail.counts["refresh_token"], mail.counts["refused"]) == (1, 0)

        await here.send("DELETE", "accounts/mail")
        await eventually(lambda: gives(there, "your own account"))

        await link(one.served.url, here.token, "ann")
        mail.tokens.clear()
        mail.refresh_tokens.clear()
        assert "/#/accounts/mail/" in await here.mcp.text("mail__inbox")
        assert await states(here) == {"mail": "expired"}
        await link(one.served.url, here.token, "ann")
        assert await here.mcp.text("mail__inbox") == "the inbox of ann"
        assert await states(here) == {"mail": "linked"}


async def gives(client, text):
    return text in await client.text("mail__inbox")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "x", "ownKey": True}, "where the key goes"),
        ({"url": "http://127.0.0.1/", "ownKey": {"env": {"A": "{key}"}}}, "a program takes"),
        ({"url": "http://127.0.0.1/", "ownKey": {}, "shared": True}, "cannot be shared"),
    ],
)
def test_an_own_key_with_no_place_to_go_is_refused(entry, cause):
    assert cause in Host({"mcpServers": {"a": entry}}).config.broken["a"]
