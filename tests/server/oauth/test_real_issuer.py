"""Sign-in at `oidc-provider`, by the official clients, by `vagus login`, and in a real browser."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest
import pytest_asyncio

from tests.support.databases import Postgres
from tests.support.issuer import ANN, BOB, PEOPLE, Browser, browse, real_issuer
from tests.support.programs import NODE_MODULES, program
from vagus.config.secrets import Secrets
from vagus.config.servers import Remote, ServerConfig
from vagus.sources.login.bearer import BearerAuth
from vagus.sources.server import McpSource

pytestmark = [pytest.mark.full, pytest.mark.asyncio(loop_scope="module")]

# OpenID Connect gives a refresh token only after `prompt=consent`.
BROKERED = {"entra": {}, "opaque": {"broker": True, "authorizationQuery": "prompt=consent"}}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def issuers():
    async with real_issuer("entra") as entra, real_issuer("opaque") as opaque:
        yield {"entra": entra, "opaque": opaque}


@pytest.mark.parametrize("kind", BROKERED)
async def test_the_official_python_client_signs_in_refreshes_and_revokes(issuers, serve, kind):
    from mcp import Client
    from mcp.client.oauth import BrowserAuth

    visits = []

    async def open_url(url):
        visits.append(asyncio.create_task(browse(url, ANN)))

    async with serve(issuers[kind], **BROKERED[kind]) as gateway:
        auth, url = BrowserAuth("Python", open_url=open_url), f"{gateway.url}/mcp"
        async with Client(url, auth=auth) as client:
            assert (await client.call_tool("hello", {})).content[0].text == "Hello"
            first = await auth.for_server(url).get_tokens()
            second = await auth.for_server(url).refresh()
            assert (await client.call_tool("hello", {})).content[0].text == "Hello"
        assert len(await asyncio.gather(*visits)) == 1
        assert first.refresh_token != second.refresh_token
        me = await gateway.me(second.access_token)
        assert (me["name"], me["display"], me["admin"]) == (ANN, "ann", True)
        await auth.for_server(url).delete_tokens()
        assert await gateway.me(second.access_token) == 401


@pytest.mark.parametrize(("kind", "path"), [("entra", "/mcp"), ("opaque", "/sse")])
async def test_the_official_typescript_client_signs_in_and_refreshes(issuers, serve, kind, path):
    async with serve(issuers[kind], **BROKERED[kind]) as gateway, Browser(BOB) as browser:
        client = await asyncio.create_subprocess_exec(
            *(program("node"), Path(__file__).with_name("sign_in.mjs")),
            *(NODE_MODULES.parent, gateway.url + path),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        back = await browser.follow((await client.stdout.readline()).decode().strip())
        output, _ = await client.communicate(f"{back.url.query['code']}\n".encode())
        assert json.loads(output) == ["Hello", "Hello", True]


@pytest.mark.parametrize(
    ("kind", "transport", "path"),
    [("entra", "http", "/mcp"), ("opaque", "http", "/mcp"), ("opaque", "sse", "/sse")],
)
async def test_vagus_logs_in_by_way_of_the_broker_or_at_the_issuer(
    issuers, serve, kind, transport, path
):
    async def visit(url):
        assert url.startswith(gateway.url if kind == "entra" else issuers[kind].url)
        await browse(url, BOB)

    async with serve(issuers[kind]) as gateway:
        config = ServerConfig(
            name="gw", endpoint=Remote(url=gateway.url + path, transport=transport)
        )
        await BearerAuth.of(config, Secrets()).log_in(visit)
        source = McpSource(config, capabilities={})
        try:
            assert [tool["name"] for tool in (await source.listing(fresh=True)).tools] == ["hello"]
        finally:
            await source.close()


@pytest.mark.parametrize("kind", BROKERED)
async def test_replicas_on_postgres_learn_of_changes_at_the_issuer(issuers, serve, kind):
    issuer = issuers[kind]
    with Postgres() as postgres:
        config = {"store": postgres.new_database()}
        async with (
            serve(issuer, config, **BROKERED[kind]) as one,
            serve(issuer, config, {"publicUrl": one.url}, **BROKERED[kind]) as two,
        ):
            stolen, tokens = await one.oauth.sign_in(BOB), await one.oauth.sign_in(ANN)
            two.oauth.id = one.oauth.id
            raced = await asyncio.gather(*(it.oauth.refresh(stolen) for it in (one, two, one, two)))
            assert sum("access_token" in each for each in raced) == 1
            assert (await two.oauth.refresh(stolen))["error"] == "invalid_grant"
            assert await one.me(stolen["access_token"]) == 401
            try:
                await issuer.set_people({ANN: {"groups": ["staff"]}})
                tokens = await two.oauth.refresh(tokens)
                assert (await one.me(tokens["access_token"]))["groups"] == ["staff"]
                await issuer.set_people({})
                assert (await one.oauth.refresh(tokens))["error"] == "invalid_grant"
                assert await two.me(tokens["access_token"]) == 401
            finally:
                await issuer.set_people(PEOPLE)


async def test_a_browser_allows_a_client_in_chinese_and_signs_in_to_the_console(issuers, serve):
    from playwright.async_api import async_playwright

    async with (
        serve(issuers["entra"]) as gateway,
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page, problems = await browser.new_page(locale="zh-CN"), []
        page.set_default_timeout(60_000)
        page.on("console", lambda said: "Policy" in said.text and problems.append(said.text))
        back = f"{gateway.url}/healthz"
        await gateway.oauth.register(redirect_uris=[back])
        await page.goto(str(gateway.oauth.authorization_url(redirect_uri=back)))
        assert await page.inner_text("h1") == "允许 Editor 使用你的工具吗？"
        await page.get_by_role("button", name="允许").click()
        await page.fill("[name=login]", BOB)
        await page.get_by_role("button", name="Sign in").click()
        await page.wait_for_url(f"{back}?*")
        code = page.url.partition("code=")[2].partition("&")[0]
        tokens = await gateway.oauth.exchange(code, redirect_uri=back)
        assert (await gateway.me(tokens["access_token"]))["name"] == BOB

        await page.goto(gateway.url)
        await page.locator("button.primary").click()
        await page.locator("nav").first.wait_for()
        me = await gateway.me(await page.evaluate("sessionStorage.getItem('token')"))
        assert (me["display"], problems) == ("bob", [])
