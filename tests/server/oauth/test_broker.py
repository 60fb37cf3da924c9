"""Vagus as the authorization server of MCP clients, in front of an issuer."""

import asyncio
import random
import re
import secrets

import aiohttp
import pytest

from tests.support.issuer import ANN, BOB, CAT, REDIRECT, Browser, OAuthClient
from vagus.config.sections import Issuer
from vagus.server.oauth import throttle
from vagus.server.oauth.clients import McpClient, is_redirect_allowed, known_client
from vagus.store import clock, signins

JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"


def skip_ahead(monkeypatch, seconds):
    now = clock.now
    monkeypatch.setattr(clock, "now", lambda: now() + seconds * 10**6)


async def test_a_client_with_only_the_url_signs_in_and_no_token_is_stored(issuer, serve):
    async with serve(issuer) as gateway:
        client = await gateway.client()
        await client.send("tools/list")
        place = re.search('resource_metadata="(.+?)"', client.response.headers["WWW-Authenticate"])
        resource = await (await gateway.http.get(place[1])).json()
        assert resource["authorization_servers"][0] == gateway.url
        server = await gateway.api("GET", "/.well-known/oauth-authorization-server", "")
        assert (server["issuer"], server["code_challenge_methods_supported"]) == (
            gateway.url,
            ["S256"],
        )

        await gateway.oauth.register()
        async with Browser(BOB) as browser:
            url = gateway.oauth.authorization_url(resource=resource["resource"], scope="any")
            back = (await browser.follow(url)).url.query
        assert (back["state"], back["iss"]) == ("s t&ate", gateway.url)
        tokens = await gateway.oauth.exchange(back["code"], resource=resource["resource"])
        assert await (await gateway.client(key=tokens["access_token"])).text("hello") == "Hello"
        assert await gateway.me(tokens["refresh_token"]) == 401

        records = (await gateway.api("GET", "/v1/audit", "console"))["calls"]
        [record] = [each for each in records if each["tool"] == "sign_in"]
        assert (record["caller"], record["display"], record["address"]) == (BOB, "bob", "127.0.0.1")
        tables = ("sign_ins", "access_tokens", "pending_sign_ins", "audit")
        stored = await gateway.host.store.database.run(
            "scan", lambda it: str([it.execute(f"SELECT * FROM {each}") for each in tables])
        )
        [issuers_token] = issuer.refresh_tokens
        for secret in (
            tokens["access_token"],
            tokens["refresh_token"],
            back["code"],
            issuers_token,
        ):
            assert secret[-32:] not in stored


async def test_a_code_works_once_for_its_own_client_verifier_and_redirect(issuer, serve):
    async with serve(issuer) as gateway:
        own, other = gateway.oauth, OAuthClient(gateway.http, gateway.url)
        await own.register(), await other.register()
        code = await own.code(BOB)
        for wrong, error in [
            ({"code_verifier": other.verifier}, "invalid_grant"),
            ({"code_verifier": ""}, "invalid_request"),
            ({"redirect_uri": "http://127.0.0.1:10/callback"}, "invalid_grant"),
            ({"client_id": other.id}, "invalid_grant"),
            ({"client_id": "nobody"}, "invalid_client"),
            ({"resource": "https://other.example/mcp"}, "invalid_target"),
        ]:
            assert (await own.exchange(code, **wrong))["error"] == error, wrong
        assert (await own.refresh({"refresh_token": code}))["error"] == "invalid_grant"
        tokens = await own.exchange(code)
        assert (await gateway.me(tokens["access_token"]))["name"] == BOB
        assert (await own.exchange(code))["error"] == "invalid_grant"
        assert await gateway.me(tokens["access_token"]) == 401

        # A refresh token needs no verifier.
        relabelled = (await own.code(BOB)).replace("vagus_code", "vagus_refresh")
        assert (await own.refresh({"refresh_token": relabelled}))["error"] == "invalid_grant"


async def test_refresh_tokens_rotate_across_replicas_and_reuse_ends_the_sign_in(issuer, serve):
    async with serve(issuer) as one, serve(issuer, gateway={"publicUrl": one.url}) as two:
        await one.oauth.register()
        two.oauth.id, two.oauth.verifier = one.oauth.id, one.oauth.verifier
        first = await two.oauth.exchange(await one.oauth.code(BOB))
        second = await one.oauth.refresh(first)
        third = await two.oauth.refresh(second, scope="more")
        assert (await one.me(third["access_token"]))["name"] == BOB

        other = OAuthClient(one.http, one.url)
        await other.register()
        assert (await other.refresh(third))["error"] == "invalid_grant"
        assert (await two.me(first["access_token"]))["name"] == BOB
        assert (await one.oauth.refresh(first))["error"] == "invalid_grant"
        assert await two.me(third["access_token"]) == 401
        assert (await two.oauth.refresh(third))["error"] == "invalid_grant"
        records = str(await one.api("GET", "/v1/audit", "console"))
        assert "was used twice" in records and "POST /oauth/token" in records


async def test_a_refresh_follows_the_issuer_and_outlives_its_outage(issuer, serve):
    async with serve(issuer) as gateway:
        client = gateway.oauth
        tokens = await client.sign_in(ANN)
        assert (await gateway.me(tokens["access_token"]))["admin"]
        issuer.is_down = True
        assert (await client.refresh(tokens))["error"] == "temporarily_unavailable"

        issuer.is_down, issuer.people[ANN]["groups"] = False, ["staff"]
        issuer.refreshes.clear()
        both = [asyncio.create_task(client.refresh(tokens)) for _ in range(2)]
        [loser], [winner] = await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
        issuer.refreshes.set()
        assert loser.result()["error"] == "temporarily_unavailable"
        tokens = await winner
        assert not (await gateway.me(tokens["access_token"]))["admin"]

        del issuer.people[ANN]
        assert (await client.refresh(tokens))["error"] == "invalid_grant"
        assert await gateway.me(tokens["access_token"]) == 401


async def test_codes_tokens_and_sign_ins_that_the_issuer_does_not_renew_expire(
    issuer, serve, monkeypatch
):
    async with serve(issuer, scope="openid", signInSeconds=2000) as gateway:
        tokens = await gateway.oauth.sign_in(BOB)
        code = await gateway.oauth.code(BOB)
        skip_ahead(monkeypatch, 901)
        assert await gateway.me(tokens["access_token"]) == 401
        assert (await gateway.oauth.exchange(code))["error"] == "invalid_grant"
        tokens = await gateway.oauth.refresh(tokens)
        assert (await gateway.me(tokens["access_token"]))["name"] == BOB
        skip_ahead(monkeypatch, 1100)
        assert (await gateway.oauth.refresh(tokens))["error"] == "invalid_grant"


async def test_a_stream_outlasts_its_token_but_not_its_sign_in(issuer, serve, monkeypatch):
    async with serve(issuer) as gateway:
        tokens = await gateway.oauth.sign_in(BOB)
        headers = {b"authorization": f"Bearer {tokens['access_token']}".encode()}
        stream, socket = [
            await gateway.gateway.authenticator.admit({"type": kind, "path": "/sse"}, headers, "")
            for kind in ("http", "websocket")
        ]
        skip_ahead(monkeypatch, 901)
        assert (await stream.renew(), await socket.renew()) == (True, False)
        skip_ahead(monkeypatch, 28_000)
        assert not await stream.renew()
        tokens = await gateway.oauth.refresh(tokens)
        assert await stream.renew()
        await gateway.oauth.revoke(tokens["refresh_token"])
        assert not await stream.renew()


async def test_a_client_revokes_its_own_tokens_and_an_admin_a_person(issuer, serve):
    async with serve(issuer) as gateway:
        client, other = gateway.oauth, OAuthClient(gateway.http, gateway.url)
        await other.register()
        for kind in ("access_token", "refresh_token"):
            tokens = await client.sign_in(BOB)
            assert (await other.revoke(tokens[kind]))["error"] == "invalid_grant"
            assert (await gateway.me(tokens["access_token"]))["name"] == BOB
            assert await client.revoke(tokens[kind]) == await client.revoke("unknown") == {}
            assert await gateway.me(tokens["access_token"]) == 401
            assert (await client.refresh(tokens))["error"] == "invalid_grant"

        tokens = await client.sign_in(BOB)
        await gateway.host.store.revocations.revoke(BOB)
        assert await gateway.me(tokens["access_token"]) == 401
        async with Browser(BOB) as browser:
            end = await browser.follow(client.authorization_url())
        assert end.status == 403 and "The access of bob has been revoked" in end.text
        await gateway.host.store.revocations.restore(BOB)
        assert (await client.refresh(tokens))["error"] == "invalid_grant"
        assert (await gateway.me((await client.sign_in(BOB))["access_token"]))["name"] == BOB


async def test_only_its_owner_and_an_admin_end_a_sign_in(issuer, serve, monkeypatch):
    monkeypatch.setattr(signins, "MAX_SIGN_INS", 2)
    async with serve(issuer) as gateway:
        api = gateway.api
        oldest, bob, _, ann, cat = [
            (await gateway.oauth.sign_in(each))["access_token"]
            for each in (BOB, BOB, BOB, ANN, CAT)
        ]
        dan, bobs = issuer.token("dan", gateway.url), f"/v1/sign-ins?caller={BOB}"
        assert await gateway.me(oldest) == 401
        listed = await api("GET", "/v1/sign-ins", bob)
        assert [each["client"] for each in listed["sign_ins"]] == ["Editor"] * 2
        assert [await api("GET", bobs, each) for each in (cat, dan, "")] == [listed, 403, 401]
        assert await api("GET", "/v1/sign-ins", dan) == {"sign_ins": []}
        newer, own = (f"/v1/sign-ins/{each['id']}" for each in listed["sign_ins"])
        assert [await api("DELETE", own, each) for each in (cat, dan, "")] == [404, 404, 401]
        assert await api("DELETE", newer, ann) == await api("DELETE", own, bob) == {}
        assert await api("GET", bobs, ann) == {"sign_ins": []}
        assert await gateway.me(bob) == 401


async def test_a_bad_authorization_request_is_shown_and_never_redirected(issuer, serve):
    async with serve(issuer) as gateway:
        await gateway.oauth.register()
        url = gateway.oauth.authorization_url
        for wrong in [
            url(redirect_uri="https://other.example/callback"),
            url(redirect_uri=f"{REDIRECT}/more"),
            url(redirect_uri="http://127.0.0.1:9@other.example/callback"),
            url(code_challenge=None, code_challenge_method=None),
            url(code_challenge_method="plain"),
            url(code_challenge_method=None),
            url(response_type="token"),
            url(response_type='"好"'),
            url(client_id="nobody"),
            url(client_id=None),
            url(resource=f"{gateway.url}.other.example/mcp"),
            url(state="x" * 9000),
            url().extend_query(redirect_uri="https://other.example/"),
        ]:
            async with gateway.http.get(wrong, allow_redirects=False) as response:
                assert (response.status, response.content_type) == (400, "text/html"), wrong
        async with Browser(BOB) as browser:
            denied = await browser.follow(url(redirect_uri=None), decision="deny")
        assert dict(denied.url.query) == {
            "error": "access_denied",
            "state": "s t&ate",
            "iss": gateway.url,
        }


async def test_a_sign_in_ends_only_in_the_browser_that_agreed_to_it(issuer, serve):
    async with serve(issuer) as gateway, Browser(BOB) as bob, Browser(ANN) as ann:
        await gateway.oauth.register()
        url = gateway.oauth.authorization_url()
        page = await (await bob.http.get(url)).text()
        form = {"decision": "allow", "token": re.search('name="token" value="(.+?)"', page)[1]}
        for sender, headers in [(ann, {}), (bob, {"Origin": "http://127.0.0.1:9"})]:
            posted = await sender.http.post(url, data=form, headers=headers, allow_redirects=False)
            assert posted.status == 403
        await ann.http.get(url)
        assert (await ann.http.post(url, data=form, allow_redirects=False)).status == 403

        # bob agrees, and sends ann the issuer's address, at which she is signed in already.
        at_issuer = (await bob.follow(url, until=f"{issuer.url}/")).url
        assert "resource" not in at_issuer.query and at_issuer.query["state"] != "s t&ate"
        assert (await ann.follow(at_issuer)).status == 403
        back = (await bob.follow(at_issuer, until=f"{gateway.url}/?")).url
        cookies = {each.key: each.value for each in bob.http.cookie_jar}
        assert "code" in (await bob.follow(back)).url.query
        assert (await gateway.http.get(back, cookies=cookies, allow_redirects=False)).status == 403

        back = (await bob.follow(url, until=f"{gateway.url}/?")).url
        assert (await bob.follow(back.update_query(iss="https://other.example"))).status == 403


async def test_the_consent_page_keeps_a_clients_words_as_text_in_both_languages(issuer, serve):
    async with serve(issuer, gateway={"publicUrl": "https://mcp.example.com"}) as gateway:
        uri = "https://app.example/cb?a=1&b=<i>"
        await gateway.oauth.register(client_name="<script>{0}\u202e", redirect_uris=[uri])
        url = gateway.oauth.authorization_url(redirect_uri=uri)
        for language, words in [("de, en;q=0.8, zh;q=0.5", "Allow"), ("zh-CN,zh;q=0.9", "允许")]:
            response = await gateway.http.get(url, headers={"Accept-Language": language})
            page = await response.text()
            assert f">{words}</button>" in page and "<bdi>app.example</bdi>" in page
            assert "<bdi>&lt;script&gt;{0}</bdi>" in page and "<i>" not in page
            assert "openid profile groups offline_access" in page
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
        cookie = response.headers["Set-Cookie"]
        assert re.fullmatch(r"__Host-\S+ HttpOnly; Path=/; SameSite=lax; Secure", cookie)


async def test_a_client_with_a_secret_has_to_show_it(issuer, serve):
    async with serve(issuer) as gateway:
        client = gateway.oauth
        secret = (await client.register(token_endpoint_auth_method=None))["client_secret"]
        code = await client.code(BOB)
        for wrong in ({}, {"client_secret": "wrong"}):
            assert (await client.exchange(code, **wrong))["error"] == "invalid_client"
        tokens = await client.exchange(code, client_secret=secret)
        form = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
        basic = {"Authorization": aiohttp.encode_basic_auth(client.id, secret)}
        assert (await gateway.http.post(f"{gateway.url}/oauth/token", data=form, headers=basic)).ok


@pytest.mark.parametrize(
    ("uri", "anywhere", "listed"),
    [
        ("https://claude.example/cb", True, True),
        ("http://localhost:3000/cb", True, True),
        ("http://[::1]/cb", True, True),
        ("cursor://anysphere.cursor-mcp/oauth/callback", True, True),
        ("com.example.app:/cb", True, False),
        ("https://claude.example.other.example/cb", True, False),
        ("https://claude.example@other.example/cb", False, False),
        ("https://other.example\\.claude.example/", False, False),
        ("http://claude.example/cb", False, False),
        ("https://claude.example/cb#part", False, False),
        ("https:/claude.example/cb", False, False),
        ("JavaScript://claude.example/%0Aalert(1)", False, False),
        ("https://[/", False, False),
        ("/cb", False, False),
    ],
)
def test_where_a_code_may_be_sent(uri, anywhere, listed):
    hosts = ("Claude.example", "localhost", "cursor:")
    assert is_redirect_allowed(uri, Issuer(issuer="")) == anywhere
    assert is_redirect_allowed(uri, Issuer(issuer="", redirect_hosts=hosts)) == listed


def test_only_a_loopback_port_may_differ_from_the_registered_redirect():
    client = McpClient("id", "", ("http://127.0.0.1/cb", "https://app.example/cb"))
    assert client.check_redirect_uri("http://127.0.0.1:5123/cb")
    for uri in ("https://app.example:8443/cb", "http://localhost/cb", "http://127.0.0.1:1/cb/"):
        assert not client.check_redirect_uri(uri)


async def test_a_registration_follows_the_config_of_the_moment_and_survives_damage(issuer, serve):
    async with serve(issuer) as gateway:
        client_id = (await gateway.oauth.register())["client_id"]
    config, chance = Issuer(issuer=""), random.Random(0)
    assert known_client(client_id, config).name == "Editor"
    assert known_client(client_id, Issuer(issuer="", redirect_hosts=("app.example",))) is None
    for _ in range(2000):
        at = chance.randrange(len(client_id))
        damaged = client_id[:at] + chance.choice(["", "A", "_", "é", "\0"]) + client_id[at + 1 :]
        found = known_client(damaged, config)
        assert not found or all(is_redirect_allowed(each, config) for each in found.redirect_uris)


async def test_every_route_has_limits_of_size_and_rate_and_a_clear_error(
    issuer, serve, monkeypatch
):
    async with serve(issuer, gateway={"trustedProxies": ["127.0.0.1"]}) as gateway:
        http, url = gateway.http, gateway.url
        for wrong, error in [
            ({"redirect_uris": ["http://app.example/"]}, "invalid_redirect_uri"),
            ({"redirect_uris": None}, "invalid_redirect_uri"),
            ({"redirect_uris": [REDIRECT] * 100}, "invalid_redirect_uri"),
            ({"redirect_uris": "好"}, "invalid_client_metadata"),
            ({"token_endpoint_auth_method": "tls_client_auth"}, "invalid_client_metadata"),
        ]:
            assert (await gateway.oauth.register(**wrong))["error"] == error
        await gateway.oauth.register()
        assert (await gateway.oauth.token('"好"'))["error"] == "unsupported_grant_type"
        posts = ["/oauth/register", "/oauth/token", "/oauth/revoke", "/oauth/authorize", "/signin"]
        for path in posts:
            assert (await http.post(url + path, data=b"x" * 70_000)).status == 413, path
            for junk in (b"", b"\xff=\0&a", b'{"a":' + b"[" * 60_000):
                basic = {"Authorization": "Basic /w=="}
                response = await http.post(url + path, data=junk, headers=basic)
                assert response.status in (400, 401, 403), (path, junk[:9])

        monkeypatch.setattr(throttle, "REQUESTS_PER_MINUTE", 2)
        monkeypatch.setattr(throttle, "REGISTRATIONS_PER_MINUTE", 2)
        gets = ["/?state=mcp.1", "/signin/address", "/.well-known/oauth-authorization-server"]
        for method, path in [
            *(("POST", each) for each in posts),
            *(("GET", each) for each in gets),
        ]:
            statuses = [
                (await http.request(method, url + path, headers={"X-Forwarded-For": each})).status
                for each in ("2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8:1::1")
            ]
            assert [each == 429 for each in statuses] == [False, False, True, False], path


async def test_an_identity_assertion_from_the_issuer_gives_one_access_token(
    issuer, serve, monkeypatch
):
    monkeypatch.setattr(signins, "MAX_PENDING", 0)  # strangers have taken all the room
    clients = [{"clientId": "desk", "clientSecret": "desk-secret", "name": "Desk"}]
    async with serve(issuer, clients=clients) as gateway:

        def assertion(audience=gateway.url, kind="oauth-id-jag+jwt", **changes):
            claims = {"client_id": "desk", "resource": f"{gateway.url}/mcp"} | changes
            return issuer.token(
                BOB, audience, headers={"typ": kind}, jti=secrets.token_hex(), **claims
            )

        def exchange(it, secret="desk-secret"):
            return gateway.oauth.token(
                JWT_BEARER, client_id="desk", client_secret=secret, assertion=it
            )

        await gateway.oauth.register()
        async with Browser(BOB) as browser:
            assert (await browser.follow(gateway.oauth.authorization_url())).status == 503
        good = assertion()
        assert await gateway.me(good) == 401
        assert (await exchange(good, "wrong"))["error"] == "invalid_client"
        tokens = await exchange(good)
        assert "refresh_token" not in tokens
        assert (await gateway.me(tokens["access_token"]))["groups"] == ["staff"]
        for wrong in [
            good,
            good[:-8] + "AAAAAAAA",
            "junk",
            assertion(kind="JWT"),
            assertion("https://other.example"),
            assertion(resource="https://other.example/mcp"),
            assertion(resource=None),
            assertion(client_id="other"),
            assertion(iss="https://other.example"),
            assertion(seconds=-300),
            assertion(seconds=86400),
            assertion(sub="user"),
        ]:
            assert (await exchange(wrong))["error"] == "invalid_grant", wrong


@pytest.mark.parametrize("auth", [{"broker": False}, {"clientId": None, "clientSecret": None}])
async def test_without_a_broker_clients_are_sent_to_the_issuer(issuer, serve, auth):
    async with serve(issuer, **auth) as gateway:
        resource = await gateway.api("GET", "/.well-known/oauth-protected-resource/mcp", "")
        assert resource["authorization_servers"] == [issuer.url]
        assert await gateway.api("GET", "/.well-known/oauth-authorization-server", "") == 404
        assert await gateway.api("POST", "/oauth/register", "") == 404
