"""The console, in Chromium."""

import base64
import hashlib
import json
import time
from typing import Literal

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import ec
from yarl import URL

from tests.support.scripted_model import Refuse, call
from tests.support.site import last_said, rules, site
from vagus.runs.schedules.job import ScheduledJob
from vagus.runs.schedules.registry import ScheduleRegistry
from vagus.runs.schedules.scheduler import Scheduler

pytestmark = [pytest.mark.full, pytest.mark.asyncio(loop_scope="module")]

PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
PHONE = {"viewport": {"width": 360, "height": 700}}


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.get_by_label("Message").press("Enter")


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).last.click()


async def test_a_task_is_approved_and_outlasts_reloads(tmp_path, console):
    script = [call("notes__add", text="milk"), call("notes__wait"), "It is **noted**."]
    async with site(tmp_path, script, policy=rules(wait="allow")) as user, console(user) as page:
        await page.get_by_label("Message").fill("Note milk")
        assert user.token not in page.url
        await page.reload()
        await page.get_by_label("Message").press("Enter")
        await page.locator(".question", has_text="milk").wait_for()
        await page.reload()
        assert not user.served.notes.exists()
        await page.get_by_role("button", name="Approve").press("Enter")
        await page.get_by_text("begun").wait_for()
        await page.reload()
        await page.get_by_text("begun").wait_for()
        await user.post("tools/notes__go")
        assert await page.locator(".reply strong").text_content() == "noted"
        assert await page.locator(".said").all_text_contents() == ["Note milk"]
        assert user.served.notes.read_text() == "milk\n"

        await page.get_by_role("link", name="Timeline").click()
        await press(page, "Save as a macro")
        await page.get_by_label("Name", exact=True).fill("note")
        await page.get_by_label("Parameters").fill("food = milk")
        await press(page, "Continue")
        await press(page, "Save")
        await page.get_by_role("textbox", name="food").fill("tea")
        await press(page, "Run")
        await press(page, "Always allow")
        await page.get_by_text("begun").wait_for()
        await press(page, "Stop")
        await page.get_by_role("button", name="Resume").wait_for()
        assert user.served.notes.read_text() == "milk\ntea\n"


async def test_hostile_text_stays_text_on_every_page_at_a_phones_width(tmp_path, console):
    async with TestServer(web.Application()) as elsewhere:
        picture = elsewhere.make_url("/a.png")
        hostile = (
            f'<img src="{picture}" onerror="window.hacked = 1"><script>window.hacked = 1</script>'
            f" ![picture]({picture}) [link](javascript:window.hacked=1) \u202e{'x' * 200}"
        )
        script = [call("notes__add", text=hostile), hostile]
        async with site(tmp_path, script) as user, console(user, **PHONE) as page:

            async def check():
                await page.locator("main :text('<script>'):visible").first.wait_for()
                assert await page.locator("main :is(img, script, [href^=javascript])").count() == 0
                assert await page.evaluate("window.hacked") is None
                assert await page.locator("main").evaluate("e => e.scrollWidth <= e.clientWidth")

            await say(page, "<script> task")
            assert "\\u{202e}" in await page.locator(".question dd").text_content()
            await check()
            await press(page, "Approve")
            await page.locator(".reply a", has_text="picture").wait_for()
            await page.locator("summary").click()
            assert await page.locator("pre").text_content() == f"Added {hostile}"
            await check()
            for name, mark in (("Timeline", ".timeline"), ("Runs", ".runs"), ("Audit", ".audit")):
                await page.get_by_role("link", name=name).click()
                await page.locator(mark).wait_for()
                await check()
            async with user.request("GET", "/") as response:
                assert "default-src 'none'" in response.headers["Content-Security-Policy"]


async def test_uploads_pins_prompts_forms_and_failures(tmp_path, console):
    (tmp_path / "notes.txt").write_text("eggs\n")
    script = [Refuse(401, "out of credit"), "Seen.", call("notes__sign"), last_said]
    async with site(tmp_path, script, policy=rules(sign="allow")) as user, console(user) as page:
        files = [
            {"name": "名单.csv", "mimeType": "text/csv", "buffer": "\ufeff名字\n阿达".encode()},
            {"name": "dot.gif", "mimeType": "image/gif", "buffer": PIXEL},
        ]
        await page.locator("[type=file]").set_input_files(files)
        await press(page, "Pin a resource")
        await page.get_by_text("All notes").click()
        await page.locator(".chip", has_text="notes://all").wait_for()
        await page.locator(".chip.pending").first.wait_for(state="detached")
        await page.reload()
        await say(page, "Look.")
        await page.get_by_role("alert").get_by_text("out of credit").wait_for()
        sent = json.dumps(user.served.model.requests[0], ensure_ascii=False)
        assert all(each in sent for each in ("eggs", "\\n名字\\n阿达", "data:image/gif"))
        assert await page.locator(".said img").count() == 1
        await press(page, "Try again")
        await page.get_by_role("link", name="Timeline").wait_for()

        await press(page, "Use a prompt")
        await page.get_by_text("notes__review").click()
        await page.get_by_label("topic").fill("food")
        await page.get_by_role("dialog").get_by_role("button", name="Send").click()
        await page.get_by_role("textbox", name="name").fill("Ada")
        await page.get_by_role("spinbutton").fill("36")
        await page.locator(".question").get_by_role("button", name="Send").click()
        await page.locator(".reply", has_text='{"name": "Ada", "age": 36}').wait_for()


async def test_a_tools_form_follows_its_schema_in_chinese(tmp_path, console):
    def book(id: int, seat: Literal["aisle", "window"], who: list[str], meal: bool | None = None):
        """Book a seat."""
        return {"booked": [str(id), seat, who, meal]}

    async with site(tmp_path, tools=[book]) as user, console(user, locale="zh-CN") as page:
        await page.get_by_role("link", name="服务器", exact=True).click()
        await page.locator(".server", has_text="python").click()
        await page.get_by_role("spinbutton").fill("12345678901234567891")
        await page.get_by_label("seat").select_option(label="window")
        await page.get_by_label("who").fill("Ada\n阿达")
        await page.get_by_label("meal").select_option(label="否")
        await press(page, "运行")
        await page.locator("pre").wait_for()
        await page.reload()
        booked = json.loads(await page.locator("pre").text_content())["booked"]
        assert booked == ["12345678901234567891", "window", ["Ada", "阿达"], False]


def provider():
    """An OpenID provider that signs everyone in as Ann. Its access tokens are opaque."""
    key, routes, logins = ec.generate_private_key(ec.SECP256R1()), web.RouteTableDef(), []

    @routes.get("/.well-known/openid-configuration")
    async def describe(request):
        url = str(request.url.origin())
        places = {"authorization_endpoint": "in", "token_endpoint": "token", "jwks_uri": "keys"}
        return web.json_response({"issuer": url} | {k: f"{url}/{v}" for k, v in places.items()})

    @routes.get("/keys")
    async def keys(_):
        public = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True)
        return web.json_response({"keys": [public]})

    @routes.get("/in")
    async def authorize(request):
        logins.append(query := request.query)
        raise web.HTTPFound(URL(query["redirect_uri"]).with_query(code="c", state=query["state"]))

    @routes.post("/token")
    async def token(request):
        form, login = await request.post(), logins.pop()
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        assert base64.urlsafe_b64encode(digest).decode()[:-1] == login["code_challenge"]
        assert (form["redirect_uri"], login["scope"]) == (login["redirect_uri"], "openid")
        claims = {"iss": str(request.url.origin()), "sub": "ann", "aud": form["client_id"]}
        identity = jwt.encode(claims | {"exp": time.time() + 600}, key, "ES256")
        return web.json_response({"access_token": "opaque", "id_token": identity})

    app = web.Application()
    app.add_routes(routes)
    return app


async def test_people_sign_in_by_openid_connect_or_with_a_key(tmp_path, console):
    async with TestServer(provider()) as issuer:
        url = str(issuer.make_url("")).rstrip("/")
        auth = {"issuer": url, "clientId": "console", "audience": "console"}
        async with (
            site(tmp_path, gateway={"auth": auth}) as user,
            console(user, "/?code=c&state=forged", others=[url]) as page,
        ):
            await page.get_by_text("was not begun here").wait_for()
            await page.goto("/?#/audit")
            await page.get_by_role("button", name="Sign in with").click()
            await page.get_by_role("heading", name="Audit").wait_for()
            assert await page.locator(".account").text_content() == "ann"

            await press(page, "Settings")
            await press(page, "Sign out")
            await page.get_by_label("Token or key").fill((await user.other("bob")).token)
            await press(page, "Sign in")
            assert await page.locator(".account").text_content() == "bob"


async def test_a_scheduled_run_that_failed_is_marked(tmp_path, console):
    async with site(tmp_path, lambda _: Refuse(400, "<b>no credit</b>")) as user:
        job = ScheduledJob("", {}, task="Sum up.", name="<i>daily</i>", zone="UTC")
        runs = user.served.host.runs
        due = await ScheduleRegistry(runs).add("@yearly", job)
        await (await Scheduler(runs).start_due(due))[0]
        async with console(user, **PHONE) as page:
            await page.locator('nav a[href="#/schedules"] .count', has_text="1").click()
            card = page.locator(".schedule", has_text="<i>daily</i>")
            await card.get_by_text("<b>no credit</b>").wait_for()
            assert await page.evaluate("document.documentElement.scrollWidth") <= 360
            await card.get_by_role("link").click()
            await page.get_by_role("button", name="Resume").wait_for()
