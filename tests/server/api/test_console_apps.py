"""MCP Apps in the console, in Chromium."""

import json
import re
from contextlib import asynccontextmanager

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer

from tests.support.gateway import running, shop
from tests.support.programs import NODE_BIN, PROGRAMS
from tests.support.scripted_model import call
from tests.support.site import last_said, site
from vagus.store.database import execute

expect = pytest.importorskip("playwright.async_api").expect
pytestmark = [pytest.mark.full, pytest.mark.asyncio(loop_scope="module")]

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True}
LONG = {"timeout": 60_000}
REACH = """async (url) => {
  const fails = async (attempt) => { try { await attempt(); return false } catch { return true } };
  return [
    await fails(() => top.localStorage.token),
    await fails(() => fetch(`${url}/healthz`, {mode: "no-cors"})),
    await fails(() => { top.location = "about:blank" }),
  ];
}"""


def example(name):
    package = PROGRAMS / "apps" / "node_modules" / "@modelcontextprotocol" / f"server-{name}"
    return {"command": str(NODE_BIN / "node"), "args": [str(package / "dist/index.js"), "--stdio"]}


@asynccontextmanager
async def chat(chromium, user, url=None, **options):
    """A page that shows a new run. Unlike the `console` fixture's, it may load frames."""
    run_id, url = await user.start(attended=True), url or user.served.url
    async with await chromium.new_context(**options) as context:
        page = await context.new_page()
        page.set_default_timeout(LONG["timeout"])
        await page.goto(f"{url}/#token={user.token}")
        await page.get_by_label("Message").wait_for()
        await page.goto(f"{url}/#/chat/{run_id}")
        yield page


def app_in(page, position=0):
    return page.locator(".tool-app").nth(position).frame_locator("iframe").frame_locator("iframe")


async def press(scope, name):
    await scope.get_by_role("button", name=name, exact=True).click()


async def cart_in(page):
    """Runs a function in the shop's page, once that has had its tool's result."""
    body = app_in(page).locator("body")
    await body.get_by_text("Cart of").wait_for()
    frame = await (await body.element_handle()).owner_frame()
    await frame.wait_for_function("window.heard?.['ui/notifications/tool-result']")
    return frame


@pytest.mark.parametrize(("name", "relayed"), [("basic-vanillajs", False), ("basic-react", True)])
async def test_an_official_app_shows_its_result_and_calls_its_server(
    tmp_path, chromium, name, relayed
):
    async with running({"mcpServers": {"clock": example(name)} if relayed else {}}) as gateway:
        servers = {"gw": {"url": f"{gateway.url}/mcp"}} if relayed else {"clock": example(name)}
        tool = "gw__" * relayed + "clock__get-time"
        script = [call(tool), "There.", last_said]
        async with (
            site(tmp_path, script, mcpServers=servers) as user,
            chat(chromium, user, **(PHONE if relayed else {})) as page,
        ):
            await press(page, "Approve")
            await page.get_by_text("There.").wait_for()
            time = app_in(page).get_by_text(re.compile(r"^\d{4}-\d\d-\d\dT"))
            first = await time.text_content()
            await page.reload()
            await expect(time).to_have_text(first, **LONG)

            await press(app_in(page), "Get Server Time")
            await press(page.locator(".tool-app"), "Approve")
            await expect(time).not_to_have_text(first, **LONG)
            calls = [each for each in (await user.get("audit"))["calls"] if each["tool"] == tool]
            assert [(each["outcome"], each["approved_by"]) for each in calls] == [
                ("ok", "user")
            ] * 2
            held = await execute(
                user.served.host.store.database, "look", "SELECT 1 FROM held_calls"
            )
            assert not held  # or the call would later be audited again, as cancelled

            await press(app_in(page), "Send Message")
            await press(page.locator(".app-consents"), "Send")
            await page.locator(".reply", has_text="This is message text.").wait_for()
            assert await page.locator("main").evaluate("e => e.scrollWidth <= e.clientWidth")


async def test_a_page_is_kept_from_the_console_and_from_other_apps(tmp_path, chromium):
    script = [call("a__show_cart", size=2), call("b__show_cart"), "There.", last_said]
    servers = {name: shop(tmp_path, name) for name in "ab"}
    config = {"mcpServers": servers, "policy": {"default": "allow"}}
    options = {"color_scheme": "dark", "viewport": {"width": 1200, "height": 1400}}
    async with (
        site(tmp_path, script, **config) as user,
        chat(chromium, user, **options) as page,
    ):
        cart = await cart_in(page)
        heard = await cart.evaluate("heard")
        assert heard["ui/notifications/tool-input"] == {"arguments": {"size": 2}}
        assert heard["ui/notifications/tool-result"]["_meta"] == {"cart": 7}
        assert heard["greeting"]["hostContext"]["theme"] == "dark"
        await page.emulate_media(color_scheme="light")
        await cart.wait_for_function(
            "heard['ui/notifications/host-context-changed']?.theme === 'light'"
        )

        await app_in(page, 1).get_by_text("Cart of b").wait_for()
        assert re.fullmatch(r"http://app-\w+\.localhost:\d+", await cart.evaluate("origin"))
        assert await cart.evaluate(REACH, user.served.url) == [True] * 3
        neighbour = """() => {
          const other = top[0] === parent ? top[1] : top[0];  // either may have loaded first
          try { return other.document.title } catch (e) { return e.name }
        }"""
        assert await cart.evaluate(neighbour) == "SecurityError"
        assert "error" in await cart.evaluate("request('tools/call', {name: 'b__pay'})")
        twice = "Promise.all([0, 1].map(() => request('tools/call', {name: 'empty_cart'})))"
        await cart.evaluate(twice)
        made = (tmp_path / "calls.txt").read_text().splitlines()
        assert made == ["a show_cart", "b show_cart", "a empty_cart", "a empty_cart"]

        enlarge = "request('ui/request-display-mode', {mode: 'fullscreen'})"
        assert (await cart.evaluate(enlarge))["result"] == {"mode": "inline"}
        await cart.get_by_text("Cart of").click()
        assert (await cart.evaluate(enlarge))["result"] == {"mode": "fullscreen"}
        assert await page.evaluate("document.elementFromPoint(9, 99).tagName") == "IFRAME"
        await press(page.locator(".tool-app"), "Close")

        await cart.evaluate("request('ui/update-model-context', {structuredContent: {eggs: 12}})")
        await page.get_by_text("There.").wait_for()
        await page.get_by_label("Message").fill("How many?")
        await page.get_by_label("Message").press("Enter")
        await page.locator(".reply", has_text=re.compile(r"eggs\W+12")).wait_for()


async def test_an_app_works_behind_a_proxy_that_knows_one_name_and_adds_a_path(tmp_path, chromium):
    config = {"mcpServers": {"shop": shop(tmp_path)}}
    config["policy"] = {"rules": [{"tool": "shop__show_cart", "action": "allow"}]}
    async with (
        site(tmp_path, [call("shop__show_cart"), "There."], **config) as user,
        ClientSession(auto_decompress=False) as client,
    ):

        async def forward(request):
            if request.url.host != "127.0.0.1":
                raise web.HTTPNotFound
            url = user.served.url + request.raw_path.removeprefix("/vagus")
            sent = {"headers": request.headers, "data": await request.read()}
            async with client.request(request.method, url, **sent) as reply:
                headers = {k: each for k, each in reply.headers.items() if k.lower()[:5] != "trans"}
                return web.Response(body=await reply.read(), status=reply.status, headers=headers)

        application = web.Application()
        application.router.add_route("*", "/vagus/{rest:.*}", forward)
        async with (
            TestServer(application) as proxy,
            chat(chromium, user, str(proxy.make_url("/vagus"))) as page,
        ):
            cart = await cart_in(page)
            assert await cart.evaluate("origin") == "null"
            assert await cart.evaluate(REACH, user.served.url) == [True] * 3

            await cart.evaluate("void (window.paid = request('tools/call', {name: 'pay'}))")
            await press(page.locator(".app-consents"), "Deny")
            assert "denied" in json.dumps(await cart.evaluate("paid"))
            assert (tmp_path / "calls.txt").read_text() == "shop show_cart\n"
