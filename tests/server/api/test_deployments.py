"""The console as teams run it: behind an issuer, over TLS, on replicas, and in Firefox."""

import ssl
from contextlib import AsyncExitStack
from itertools import count
from types import SimpleNamespace

import aiohttp
import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.databases import Postgres
from tests.support.firefox import ENTER, firefox
from tests.support.issuer import ANN, BOB, CAT, auth_for, real_issuer, small_issuer
from tests.support.pages import confirm, expect, press
from tests.support.scripted_model import call
from tests.support.site import site
from vagus.server.jwt import LEEWAY_SECONDS

pytestmark = [pytest.mark.full, pytest.mark.asyncio(loop_scope="module")]

ADD = "/#/servers/notes/notes__add"


def note_milk(request):
    is_asked = request["messages"][-1]["role"] == "user"
    return call("notes__add", text="milk") if is_asked else "It is **noted**."


async def have_milk_noted(page):
    await page.get_by_label("Message").fill("Note milk")
    await page.get_by_label("Message").press("Enter")
    await page.locator(".question", has_text="milk").wait_for()
    await page.reload()
    await page.get_by_role("button", name="Approve", exact=True).dblclick()
    await expect(page.locator(".reply strong")).to_have_text("noted")


async def log_in(page, person):
    await page.get_by_role("button", name="Sign in with").click()
    await page.fill("[name=login]", person)
    await press(page, "Sign in")


async def test_a_real_issuer_gives_each_person_their_name_and_role(tmp_path, console):
    async with (
        real_issuer() as issuer,
        site(tmp_path, note_milk, gateway={"auth": auth_for(issuer.url)}) as owner,
    ):
        async with console(owner, "/", others=[issuer.url]) as page:
            await log_in(page, BOB)
            await have_milk_noted(page)
            assert await page.get_by_role("link", name="Admin").count() == 0
        async with console(owner, "/#/audit?caller=BO", others=[issuer.url]) as page:
            await log_in(page, CAT)
            await expect(page.locator(".record", has_text="milk").locator(".caller")).to_have_text(
                "bob"
            )
        async with console(owner, "/#/runs", others=[issuer.url]) as page:
            await log_in(page, ANN)
            await expect(page.locator("a.line .caller")).to_have_text(["bob"])
            await page.goto("/#/admin/people")
            await page.locator("tr", has_text=BOB).get_by_role("button", name="Revoke").wait_for()


async def test_a_token_that_expires_loses_neither_the_page_nor_the_draft(tmp_path, console):
    async with (
        small_issuer() as issuer,
        site(tmp_path, gateway={"auth": auth_for(issuer.url)}) as owner,
        console(owner, ADD, others=[issuer.url], failures=True) as page,
    ):
        await log_in(page, BOB)
        await page.get_by_role("textbox", name="text").fill("half a thought")
        token = issuer.token(BOB, f"{owner.served.url}/mcp", seconds=3 - LEEWAY_SECONDS)
        await page.evaluate("token => sessionStorage.setItem('token', token)", token)
        await page.get_by_role("alert").get_by_text("expired").wait_for()
        await log_in(page, BOB)
        await expect(page.get_by_role("textbox", name="text")).to_have_value("half a thought")
        await press(page, "Run")
        await page.get_by_text("Added half a thought").wait_for()


async def test_it_works_over_tls(tmp_path, console):
    authority = trustme.CA()
    own = tmp_path / "own.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
    async with (
        site(tmp_path, note_milk, gateway={"tls": {"cert": str(own)}}) as user,
        console(user, ignore_https_errors=True) as page,
    ):
        assert page.url.startswith("https://")
        await have_milk_noted(page)
        authority.configure_trust(context := ssl.create_default_context())
        assert len((await user.send("GET", "runs", ssl=context))["runs"]) == 1
        assert user.served.notes.read_text() == "milk\n"


def round_robin(http, replicas):
    """A load balancer that sends each request to the next of `replicas`."""
    turns = count()

    async def relay(request):
        url = replicas[next(turns) % len(replicas)].served.url + request.raw_path
        headers = {k: v for k, v in request.headers.items() if k not in ("Host", "Origin")}
        async with http.request(
            request.method, url, headers=headers, data=await request.read()
        ) as reply:
            kept = {k: v for k, v in reply.headers.items() if k.lower() != "transfer-encoding"}
            response = web.StreamResponse(status=reply.status, headers=kept)
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
        return response

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", relay)
    return TestServer(app)


async def test_two_replicas_on_postgres_act_as_one_and_outlast_a_stop(tmp_path, console):
    with Postgres() as postgres:
        store = postgres.new_database()
        async with AsyncExitStack() as first, site(tmp_path, note_milk, store=store) as two:
            config = {"store": store, "model": two.served.model.config}
            replicas = [await first.enter_async_context(site(tmp_path, **config)), two]
            admin = await two.other("ann", "admin")
            async with aiohttp.ClientSession() as http, round_robin(http, replicas) as balancer:
                served = SimpleNamespace(url=str(balancer.make_url("")).rstrip("/"))
                front = SimpleNamespace(served=served, token=admin.token)
                async with console(front, failures=True) as page:
                    await have_milk_noted(page)
                    together = """async () => {
                        const { post } = await import("./console/api.js");
                        const add = () => post("v1/tools/notes__add", { text: "tea" });
                        await Promise.all([add(), add(), add(), add()]);
                    }"""
                    await page.evaluate(together)
                    assert two.served.notes.read_text() == "milk\ntea\n"

                    await page.get_by_role("link", name="Timeline").click()
                    await confirm(page, "Undo")
                    await expect(page.locator(".marks .badge")).to_have_text(["done", "not undone"])
                    del replicas[0]
                    await first.aclose()
                    await page.goto("/#/runs?status=done")
                    await expect(page.locator("a.line .badge")).to_have_text(["done", "not undone"])
                    await page.goto("/#/audit?caller=AN&tool=add")
                    await page.locator(".record", has_text="tea").wait_for()


async def test_a_task_a_form_and_every_page_work_in_firefox(tmp_path):
    async with site(tmp_path, note_milk) as user, firefox(tmp_path / "profile") as page:
        await page.goto(f"{user.served.url}/#token={user.token}")
        await page.type(".composer textarea", f"Note milk{ENTER}")
        await page.find(".question", "milk")
        await page.reload()
        await page.click(".question button", "Approve", times=2)
        await page.find(".reply strong", "noted")

        await page.click("nav a", "Servers")
        await page.click(".server", "notes")
        await page.type(".bench textarea", "茶")
        await page.click(".bench button.primary", times=2)
        await page.find("pre", "Added 茶")
        assert user.served.notes.read_text(encoding="utf-8") == "milk\n茶\n"
        for name in ("Approvals", "Runs", "Macros", "Schedules", "Audit", "My accounts", "Admin"):
            await page.click("nav a", name)
            await page.find("h1", name)
        assert page.errors == []
