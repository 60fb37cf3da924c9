"""Enterprise-managed authorization, from Vagus as the client to Vagus as the gateway."""

from functools import partial

import pytest

from tests.support.issuer import BOB, CAT, Browser, browse
from vagus.config.secrets import Secrets
from vagus.config.servers import IdentityProvider, OAuth, Remote, ServerConfig
from vagus.protocol.wire.errors import NotSent
from vagus.sources.login.bearer import BearerAuth

pytestmark = pytest.mark.full

CLIENTS = [{"clientId": "desk", "clientSecret": "desk-secret"}]


def bearer(gateway, issuer, **provider):
    provider = IdentityProvider(issuer=issuer.url, client_id="console", **provider)
    oauth = OAuth(client_id="desk", client_secret="desk-secret", identity_provider=provider)
    remote = Remote(url=f"{gateway.url}/mcp", oauth=oauth)
    return BearerAuth.of(ServerConfig(name="gw", endpoint=remote), Secrets())


async def test_one_login_at_the_provider_is_renewed_until_the_provider_says_no(issuer, serve):
    visited = []

    async def visit(url, login=BOB):
        visited.append(url.partition("?")[0])
        await browse(url, login)

    async with serve(issuer, clients=CLIENTS) as gateway:
        await bearer(gateway, issuer).log_in(visit)
        tokens = [await bearer(gateway, issuer).token()]
        for _ in range(2):
            tokens.append(await bearer(gateway, issuer).renew(tokens[-1], 401, "Bearer"))
        assert [(await gateway.me(each))["name"] for each in set(tokens)] == [BOB] * 3
        assert visited == [f"{issuer.url}/authorize"]
        del issuer.people[BOB]
        with pytest.raises(NotSent, match="vagus login gw"):
            await bearer(gateway, issuer).renew(tokens[-1], 401, "Bearer")

        with pytest.raises(NotSent, match="does not let you use this server: Only staff may"):
            await bearer(gateway, issuer).log_in(partial(visit, login=CAT))


async def test_an_id_token_in_the_config_needs_no_login(issuer, serve):
    async with serve(issuer, clients=CLIENTS) as gateway:
        client = bearer(gateway, issuer, id_token=issuer.token(BOB, "console"))
        token = await client.renew(None, 401, "Bearer")
        assert (await gateway.me(token))["name"] == BOB
        assert await client.log_out()
        assert await gateway.me(token) == 401


async def test_a_gateways_caller_links_their_own_login_at_the_provider(issuer, serve):
    async with serve(issuer, clients=CLIENTS) as upstream, Browser(BOB) as browser:
        provider = {"issuer": issuer.url, "clientId": "console"}
        oauth = {**CLIENTS[0], "identityProvider": provider}
        servers = {"up": {"url": f"{upstream.url}/mcp", "oauth": oauth}}
        async with serve(issuer, {"mcpServers": servers}) as gateway:
            bob, cat = (issuer.token(each, gateway.url) for each in (BOB, CAT))
            headers = {"Authorization": f"Bearer {bob}"}
            begun = await browser.http.post(f"{gateway.url}/v1/accounts/up/login", headers=headers)
            await browser.follow((await begun.json())["url"], until="nowhere")
            assert await (await gateway.client(key=bob)).text("up__hello") == "Hello"
            assert "up__hello" not in await (await gateway.client(key=cat)).names()
