"""The gateway as a protected resource: its metadata, the issuer's tokens, and who holds them."""

import asyncio
import re
import time

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.gateway import eventually, upstream
from tests.support.issuer import ANN, BOB, CAT, Browser, challenge_of
from tests.support.scripted_model import ScriptedServer
from vagus.config.sections import GatewayConfig, Issuer
from vagus.server.oauth.issuer import MAX_REPLY_BYTES, IssuerClient, IssuerDown
from vagus.server.oauth.people import NotAdmitted, caller_for, person_in
from vagus.server.oauth.resources import Resources

DIRECT = {"clientId": None, "clientSecret": None}


async def test_every_address_names_itself_and_its_scopes_and_takes_its_own_tokens(issuer, serve):
    config, named = {"profiles": {"small": {}}}, {"allowedHosts": ["mcp.corp.example"]}
    async with serve(
        issuer, config, named, scope="openid groups offline_access", **DIRECT
    ) as gateway:
        port = gateway.url.rpartition(":")[2]
        for name in ("127.0.0.1", "localhost", "mcp.corp.example"):
            host = {"Host": f"{name}:{port}"}
            for path in ("/mcp", "/mcp/", "/sse", "/ws", "/mcp/small", "/sse/small"):
                refused = await gateway.http.get(gateway.url + path, headers=host)
                challenge = dict(re.findall(r'(\w+)="(.*?)"', refused.headers["WWW-Authenticate"]))
                place = f"/.well-known/oauth-protected-resource{path}"
                assert challenge["resource_metadata"] == f"http://{name}:{port}{place}"
                assert challenge["scope"] == "openid groups"
                metadata = await (await gateway.http.get(gateway.url + place, headers=host)).json()
                assert metadata["resource"] == f"http://{name}:{port}{path}"
                assert metadata["scopes_supported"] == ["openid", "groups"]
                client = await gateway.client(key=issuer.token(BOB, metadata["resource"]))
                assert await client.names() == ["hello"]
        assert await gateway.api("GET", "/.well-known/oauth-protected-resource/other", "") == 404


def test_a_requests_host_cannot_add_an_audience():
    config = GatewayConfig(public_url="https://example.com/tools/mcp")
    resources = Resources(config, "http://127.0.0.1:8765")
    assert resources.url("other.example", "/sse") == "https://example.com/tools/sse"
    assert resources.url("example.com", "/tools/mcp") == "https://example.com/tools/mcp"
    for url in ("http://127.0.0.1:8765", "https://localhost/tools", "https://example.com"):
        assert not resources.includes(f"{url}/mcp")
    assert not resources.includes("https://example.com/tools2/mcp")


async def test_an_opaque_token_has_the_checks_of_a_jwt_at_every_door(issuer, serve):
    async with serve(issuer) as gateway:
        good = {"active": True, "sub": ANN, "aud": f"{gateway.url}/mcp", **issuer.people[ANN]}
        issuer.opaque["a.good.one"] = good | {"exp": time.time() + 600}
        assert await (await gateway.client(key="a.good.one")).text("hello") == "Hello"
        assert (await gateway.me("a.good.one"))["admin"]
        key = await gateway.host.store.keys.add("robot")
        assert [await gateway.me(each) != 401 for each in (key, f"{key}x")] == [True, False]
        assert issuer.introspected == ["a.good.one"]

        wrongs = [
            {"active": False},
            {"active": "false"},
            {"aud": "https://other.example"},
            {"aud": None},
            {"exp": time.time() - 1},
            {"iss": "https://other.example"},
            {"token_type": "refresh_token"},
            {"cnf": {"jkt": "thumbprint"}},
            {"sub": "user"},
        ]
        for number, wrong in enumerate(wrongs):
            issuer.opaque[str(number)] = good | wrong
            assert await gateway.me(str(number)) == 401, wrong
        issuer.is_down = True
        assert await gateway.me("new") == 503


@pytest.mark.parametrize("audience", [None, "vagus", ["api://tools", "vagus"]])
async def test_the_console_and_mcp_clients_sign_in_with_one_config(issuer, serve, audience):
    async with serve(issuer, audience=audience) as gateway, Browser(ANN) as browser:
        home, verifier = f"{gateway.url}/", "v" * 50
        address = (await gateway.api("GET", "/signin/address", ""))["address"]
        query = f"&state=s&code_challenge={challenge_of(verifier)}&redirect_uri={home}"
        code = (await browser.follow(address + query, until=home)).url.query["code"]
        grant = {"code": code, "code_verifier": verifier, "redirect_uri": home}
        token = (await (await gateway.http.post(f"{home}signin", json=grant)).json())["token"]
        assert (await gateway.me(token))["display"] == "ann"
        assert (await gateway.http.post(f"{home}signin", json=grant)).status == 403

        for named, is_valid in [
            (f"{gateway.url}/mcp", True),
            ("vagus", bool(audience)),
            (["other", "api://tools"], isinstance(audience, list)),
            ("vag", False),
        ]:
            assert (await gateway.me(issuer.token(BOB, named)) != 401) == is_valid, named
        assert await gateway.api("DELETE", "/signin", token) == {}
        assert await gateway.me(token) == 401


async def test_roles_come_from_the_groups_that_the_config_names(issuer, serve):
    async with serve(issuer, userGroups=["staff"]) as gateway:
        ann, bob, cat = (issuer.token(each, gateway.url) for each in (ANN, BOB, CAT))
        dan = issuer.token("dan", gateway.url, groups=["admin", "auditor", "staff"])
        guest = issuer.token("guest", gateway.url, groups=["admin"])
        await (await gateway.client(key=bob)).call("hello")
        statuses = [
            [
                reply if isinstance(reply := await gateway.api(*request, token), int) else 200
                for token in (ann, cat, bob, dan, guest, "")
            ]
            for request in [
                ("POST", "/v1/servers/reload"),
                ("GET", f"/v1/audit?caller={ANN}"),
                ("GET", "/v1/tools"),
            ]
        ]
        assert statuses == [
            [200, 403, 403, 403, 403, 401],
            [200, 200, 403, 403, 403, 401],
            [200, 200, 200, 200, 403, 401],
        ]
        for token, count in [(cat, 1), (dan, 0)]:
            assert len((await gateway.api("GET", "/v1/audit?tool=hello", token))["calls"]) == count


@pytest.mark.parametrize(
    ("claims", "settings", "expected"),
    [
        ({"email": "a@x.example"}, {}, ("a@x.example", ("id",))),
        ({"preferred_username": "ann"}, {}, ("ann", ("id",))),
        ({"email": "a@x.example"}, {"name_claim": "email"}, ("a@x.example", ("id", "a@x.example"))),
        ({"email": "a@x", "email_verified": False}, {"name_claim": "email"}, ("id", ("id",))),
        ({"a": {"b": "安 娜"}}, {"name_claim": "a.b"}, ("安 娜", ("id", "安 娜"))),
        ({"name": "user"}, {"name_claim": "name"}, ("id", ("id",))),
        ({"name": "a\x1b[2J"}, {}, ("id", ("id",))),
        ({"oid": "stable"}, {"subject_claim": "oid"}, ("stable", ("stable",))),
    ],
)
def test_a_name_is_matched_only_from_a_claim_that_the_config_names(claims, settings, expected):
    config = Issuer(issuer="", **settings)
    caller = caller_for(person_in({"sub": "id"} | claims, config), config)
    assert (caller.label, caller.names) == expected


def test_groups_that_did_not_fit_the_token_are_not_taken_for_none():
    with pytest.raises(NotAdmitted, match="more groups"):
        person_in({"sub": "id", "_claim_names": {"groups": "src1"}}, Issuer(issuer=""))


async def test_peoples_names_work_in_rules_credentials_approvals_and_runs(issuer, serve):
    held = {"tool": "hello", "who": ["user:bob"], "action": "ask", "approver": "admin"}
    servers = {"crm": upstream(credentials={"bob": {"env": {"TEAM": "sales"}}})}
    with ScriptedServer(["Done."]) as model:
        config = {"policy": {"rules": [held]}, "mcpServers": servers, "model": model.config}
        async with serve(issuer, config) as gateway:
            ann, bob = issuer.token(ANN, gateway.url), issuer.token(BOB, gateway.url)
            assert await (await gateway.client(key=ann)).names() == ["hello"]
            client = await gateway.client(key=bob)
            assert await client.text("crm__echo", text="Hi")

            call = asyncio.create_task(client.call("hello"))
            await eventually(gateway.host.pending_approvals.waiting)
            [approval] = (await gateway.api("GET", "/v1/approvals", ann))["approvals"]
            assert (approval["caller"], approval["display"]) == (BOB, "bob")
            await gateway.api("POST", f"/v1/approvals/{approval['id']}", ann, approved=True)
            assert (await call)["content"][0]["text"] == "Hello"
            [record] = (await gateway.api("GET", "/v1/audit?tool=hello", ann))["calls"]
            assert (record["display"], record["approved_by"], record["answerer"]) == (
                "bob",
                ANN,
                "ann",
            )

            run = f"/v1/runs/{(await gateway.api('POST', '/v1/runs', bob, task='Go'))['run_id']}"
            assert (await gateway.api("GET", run, ann))["display"] == "bob"
            namesake = issuer.token("other", gateway.url, preferred_username="bob")
            assert await gateway.api("GET", run, namesake) == 404


async def test_the_limit_on_callers_counts_only_those_with_servers_and_no_admin(issuer, serve):
    own = {name: {} for name in ("ann", "bob", "cat")}
    servers = {"shop": upstream(shared=True), "crm": upstream(credentials=own)}
    async with serve(issuer, {"mcpServers": servers}, {"maxCallers": 1}) as gateway:

        async def status(subject):
            client = await gateway.client(key=issuer.token(subject, gateway.url))
            await client.send("tools/list")
            return client.response.status

        subjects = ["first", BOB, CAT, "second", "third", ANN]
        assert [await status(each) for each in subjects] == [200, 200, 503, 200, 200, 200]
        assert "servers" in await gateway.api("GET", "/v1/servers", "console")


@pytest.mark.parametrize(
    ("body", "cause"),
    [(b" " * (MAX_REPLY_BYTES + 1), "limit of 4 MiB"), (b"[" * 200_000, "does not describe")],
    ids=["long", "deep"],
)
async def test_an_issuers_endless_reply_is_a_clear_error(body, cause):
    async def answer(_):
        return web.Response(body=body)

    async with RawTestServer(answer) as server:
        client = IssuerClient(
            Issuer(issuer=str(server.make_url(""))), Resources(GatewayConfig(), None)
        )
        with pytest.raises(IssuerDown, match=cause):
            await client.metadata()
