"""MCP Apps: what a page may reach, and what a model may not."""

import json

import pytest
from yarl import URL

from tests.support.gateway import running, shop
from tests.support.scripted_model import call
from tests.support.site import last_said, site
from vagus.config.loading import load_config
from vagus.server.app_sandbox import approved_domains

ALLOW = {"default": "allow"}


async def app_of(user, tool="shop__show_cart"):
    """The path of a tool's app, in a run of the user's."""
    run_id = await user.start()
    await user.end(run_id)
    return f"runs/{run_id}/apps/{tool}"


@pytest.mark.parametrize("search", ["off", "on"])
async def test_a_model_is_not_offered_an_apps_own_tool_and_cannot_call_it(tmp_path, search):
    wrapped = call("call_tool", name="shop__empty_cart")
    script = [call("shop__empty_cart"), call("empty_cart"), wrapped, last_said]
    config = {"mcpServers": {"shop": shop(tmp_path)}, "policy": ALLOW, "toolSearch": search}
    config["embeddingModel"] = str(tmp_path / "none")  # so that it searches by words alone
    async with site(tmp_path, script, **config) as user:
        answer = (await user.end(await user.start("Empty the cart.")))["answer"]
        assert 'There is no tool named "shop__empty_cart"' in answer
        assert "empty_cart" not in json.dumps(user.served.model.requests[0])
        assert "empty_cart" not in json.dumps(await user.get("tools?search=empty+cart"))
        assert "empty_cart" not in json.dumps(await user.get("tools/openapi.json"))
        assert not (tmp_path / "calls.txt").exists()


async def test_a_pages_calls_pass_the_guard_and_reach_only_its_server(tmp_path):
    servers = {"shop": shop(tmp_path, "shop", "unlisted"), "other": shop(tmp_path, "other")}
    policy = {"rules": [{"tool": "shop__pay", "action": "deny"}]}
    config = {"mcpServers": servers, "policy": policy, "gateway": {"auth": "keys"}}
    async with site(tmp_path, ["Hi.", "Hi."], **config) as admin:
        ada, bob = await admin.other("ada"), await admin.other("bob")
        app = await app_of(ada)
        calls = f"{app}/calls"
        asked = await ada.post(calls, name="empty_cart")
        assert asked["approval"]["tool"] == "shop__empty_cart"
        await ada.post(calls, 403, name="empty_cart", answer="deny")
        await ada.post(calls, 403, name="pay", answer="once")
        for name in ("advise", "other__pay", "notes__add", "call_tool", "search_tools"):
            await ada.post(calls, 404, name=name, arguments={"name": "other__pay"}, answer="once")
        await bob.post(calls, 404, name="empty_cart", answer="once")
        await admin.post(calls, 403, name="empty_cart", answer="once")
        await ada.post(app.replace("show_cart", "advise") + "/calls", 404, name="empty_cart")
        assert not (tmp_path / "calls.txt").exists()

        await ada.post(calls, name="empty_cart", answer="always")
        assert (await ada.post(calls, name="empty_cart"))["result"]["_meta"] == {"cart": 7}
        assert (tmp_path / "calls.txt").read_text() == "shop empty_cart\n" * 2
        prices = await ada.post(f"{app}/reads", uri="shop://prices")
        assert prices["result"]["contents"][0]["text"] == "shop"
        for uri in ("other+shop://prices", "ui://other+shop/cart.html"):
            await ada.post(f"{app}/reads", 424, uri=uri)

        records = (await ada.get("audit"))["calls"][::-1]
        emptied = [each["outcome"] for each in records if each["tool"] == "shop__empty_cart"]
        assert emptied == ["denied", "ok", "ok"]


async def test_behind_another_gateway_a_page_reaches_only_its_own_server(tmp_path):
    behind = {name: shop(tmp_path, name, "careful") for name in ("a", "b")}
    async with running({"mcpServers": behind}) as gateway:
        config = {"mcpServers": {"gw": {"url": f"{gateway.url}/mcp"}}, "policy": ALLOW}
        async with site(tmp_path, ["Hi."], **config) as user:
            app = await app_of(user, "gw__b__show_cart")
            page = (await user.post(app, console=f"{user.served.url}/"))["result"]
            assert "Cart of b" in page["html"]
            await user.post(f"{app}/calls", name="empty_cart")
            for name in ("a__pay", "call_tool"):
                await user.post(f"{app}/calls", 404, name=name, arguments={"name": "a__pay"})
            prices = await user.post(f"{app}/reads", uri="shop://prices")
            assert prices["result"]["contents"][0]["text"] == "b"
            await user.post(f"{app}/reads", 424, uri="a+shop://prices")
    assert (tmp_path / "calls.txt").read_text() == "b empty_cart\n"


async def test_the_sandbox_never_has_the_consoles_origin(tmp_path):
    declared = {"CSP": json.dumps({"connectDomains": ["https://api.example"]})}
    config = {"mcpServers": {"shop": shop(tmp_path, env=declared)}}
    config["gateway"] = {"appsUrl": "https://*.apps.example"}
    async with site(tmp_path, ["Hi."], **config) as user:
        app = await app_of(user)
        await user.post(app, 400, console="http://a; sandbox allow-same-origin/")
        page = (await user.post(app, console="https://vagus.example/"))["result"]
        own = URL(page["own_origin"])
        assert own.host.endswith(".apps.example")

        async def fetch(path, method="GET", **headers):
            async with user.request(method, path, headers) as response:
                return response.status, response.headers.get("Content-Security-Policy", "")

        place = f"/{page['opaque_origin']}"
        _, policy = await fetch(place, Host=own.host)
        assert "allow-same-origin" in policy
        assert "connect-src blob: data: https://api.example;" in policy
        assert "frame-ancestors https://vagus.example" in policy
        for host in (URL(user.served.url).authority, "app-0.apps.example"):
            assert "sandbox allow-scripts allow-forms;" in (await fetch(place, Host=host))[1]
        assert (await fetch(f"{place}A"))[0] == 403
        assert (await fetch("/", Host=own.host))[0] == 403
        for origin in ("null", str(own.origin()), "http://app-0.localhost:8765"):
            assert (await fetch("/mcp", "POST", Origin=origin))[0] == 403
        assert (await fetch("/"))[1].endswith(" https://*.apps.example")


@pytest.mark.parametrize(
    ("domain", "allowed"),
    [
        ("https://*.cdn.example", True),
        ("wss://live.example:8443/feed", True),
        ("http://localhost:9001", True),
        ("http://localhost:9002", False),
        ("http://127.0.0.1:9003", False),
        ("https://vagus.example", False),
        ("https://*.corp.example", False),
        ("CRM.corp.example", False),
        ("*", False),
        ("https:", False),
        ("https://a.example; script-src *", False),
        ("https://a.example\n", False),
        (7, False),
    ],
)
def test_a_page_may_not_declare_its_way_to_vagus_or_another_server(domain, allowed):
    urls = {"own": "http://127.0.0.1:9001", "b": "http://127.0.0.1:9002"}
    urls["crm"] = "https://crm.corp.example"
    config = load_config({"mcpServers": {name: {"url": f"{urls[name]}/mcp"} for name in urls}})
    approved = approved_domains(
        {"connectDomains": [domain]}, config, "own", "https://vagus.example"
    )
    assert approved == {"connectDomains": [domain] * allowed}
