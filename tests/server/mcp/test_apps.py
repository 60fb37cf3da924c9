"""MCP Apps through the gateway."""

import pytest

from tests.support.gateway import KEY, running, shop

PAGE = "ui://shop/cart.html"
UI = {KEY + "ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}
HOST = {"capabilities": {"extensions": UI}}

each_client = pytest.mark.parametrize("era", ["new", "old"])


async def listed(client):
    return {tool["name"]: tool for tool in (await client.result("tools/list"))["tools"]}


@each_client
async def test_a_server_is_told_of_apps_and_its_page_calls_it_by_its_own_names(tmp_path, era):
    servers = {"shop": shop(tmp_path, "shop", "careful", "unlisted", era)}
    policy = {"rules": [{"tool": "shop__pay", "action": "deny"}]}
    async with running({"mcpServers": servers, "policy": policy}) as gateway:
        client = await gateway.client(era, **HOST)
        greeting = client.greeting if era == "old" else await client.result("server/discover")
        assert UI.items() <= greeting["capabilities"]["extensions"].items()
        assert await client.text("empty_cart") == "shop"
        tools = await listed(client)
        assert tools["shop__empty_cart"]["_meta"] == {"ui": {"visibility": ["app"]}}
        assert tools["shop__show_cart"]["_meta"]["ui"]["resourceUri"] == PAGE
        assert (await client.call("pay"))["isError"]
        assert (await client.call("advise"))["isError"]

        plain = await gateway.client(era)
        assert await plain.text("shop__show_cart") == "shop"
        assert "Did you mean shop__show_cart" in await plain.text("show_cart")
    assert (tmp_path / "calls.txt").read_text() == "shop empty_cart\nshop show_cart\n"


@each_client
async def test_two_servers_with_one_app_are_kept_apart(tmp_path, era):
    servers = {"a": shop(tmp_path, "a", "unlisted"), "b": shop(tmp_path, "b")}
    async with running({"mcpServers": servers}) as gateway:
        client = await gateway.client(era, **HOST)
        tools = await listed(client)
        for name in servers:
            uri = f"ui://{name}+shop/cart.html"
            meta = {"ui": {"resourceUri": uri}, "ui/resourceUri": uri}
            assert tools[f"{name}__show_cart"]["_meta"] == meta
            [page] = (await client.result("resources/read", uri=uri))["contents"]
            assert page["uri"] == uri
            assert f"Cart of {name}" in page["text"]
        assert [each["uri"] for each in (await client.result("resources/list"))["resources"]] == [
            uri
        ]
        assert "Cart of a" in str(await client.result("resources/read", uri=f"a+{PAGE}"))

        assert "a__empty_cart or b__empty_cart" in await client.text("empty_cart")
        await client.call("b__show_cart")
        assert await client.text("empty_cart") == "b"
        prices = await client.result("resources/read", uri="shop://prices")
        assert prices["contents"][0]["text"] == "b"
        await client.call("a__show_cart")
        assert (await client.call("empty_cart"))["isError"]


async def test_tool_search_keeps_an_apps_tools_for_its_host_and_from_the_model(tmp_path):
    async with running({"mcpServers": {"s": shop(tmp_path)}, "toolSearch": "on"}) as gateway:
        client = await gateway.client(**HOST)
        assert await client.names() == [
            "call_tool",
            "search_tools",
            "s__empty_cart",
            "s__show_cart",
        ]
        for name in ("s__empty_cart", "empty_cart"):
            refused = await client.result("tools/call", name="call_tool", arguments={"name": name})
            assert refused["isError"]
        assert not (tmp_path / "calls.txt").exists()
        assert await client.text("empty_cart") == "shop"
