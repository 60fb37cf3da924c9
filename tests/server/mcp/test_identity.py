"""JWTs from an issuer, TLS and client certificates."""

import ssl
import time

import aiohttp
import jwt
import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.gateway import running
from vagus.server import jwt as tokens

RULES = {"rules": [{"tool": "hello", "who": ["group:staff"], "action": "allow"}], "default": "deny"}


def hello() -> str:
    """Greet."""
    return "Hello"


@pytest.fixture
async def issuer():
    async def metadata(_):
        return web.json_response({"jwks_uri": str(server.make_url("/keys"))})

    async def published(_):
        public = jwt.algorithms.ECAlgorithm.to_jwk
        keys = [
            public(key.public_key(), as_dict=True) | {"kid": id} for id, key in server.keys.items()
        ]
        return web.json_response({"keys": keys})

    app = web.Application()
    app.router.add_get("/.well-known/oauth-authorization-server/realm", metadata)
    app.router.add_get("/keys", published)
    async with TestServer(app) as server:
        server.keys = {"1": ec.generate_private_key(ec.SECP256R1())}
        server.url = str(server.make_url("/realm"))
        yield server


async def test_a_jwt_is_checked_against_the_issuers_keys_audience_and_expiry(issuer, monkeypatch):
    monkeypatch.setattr(tokens, "REFETCH_SECONDS", 0)
    auth = {"issuer": issuer.url, "groupsClaim": "access.roles"}
    async with running({"gateway": {"auth": auth}, "policy": RULES}, tools=[hello]) as gateway:
        claims = {
            "iss": issuer.url,
            "sub": "ada",
            "aud": f"{gateway.url}/mcp",
            "exp": time.time() + 600,
        }

        async def holder(key=issuer.keys["1"], algorithm="ES256", id="1", **changes):
            given = {name: each for name, each in (claims | changes).items() if each is not None}
            client = await gateway.client(key=jwt.encode(given, key, algorithm, {"kid": id}))
            await client.send("tools/list")
            return client

        assert await (await holder()).names() == []
        assert await (await holder(access={"roles": ["staff"]})).text("hello") == "Hello"
        other = ec.generate_private_key(ec.SECP256R1())
        for wrong in (
            {"aud": "https://other.example"},
            {"aud": None},
            {"iss": "https://other.example"},
            {"exp": time.time() - 60},
            {"exp": None},
            {"sub": "user"},
            {"key": other},
            {"key": None, "algorithm": "none"},
            {"key": "s" * 32, "algorithm": "HS256"},
        ):
            refused = await holder(**wrong)
            assert refused.response.status == 401, wrong

        place = refused.response.headers["WWW-Authenticate"].partition('resource_metadata="')[2]
        metadata = await (await gateway.http.get(place.rstrip('"'))).json()
        assert (metadata["resource"], metadata["authorization_servers"]) == (
            claims["aud"],
            [issuer.url],
        )
        issuer.keys["2"] = other
        assert (await holder(other, id="2")).response.status == 200


async def test_an_issuer_that_is_down_is_not_the_clients_fault(issuer):
    async with running({"gateway": {"auth": {"issuer": f"{issuer.url}/none"}}}) as gateway:
        client = await gateway.client(key=jwt.encode({}, issuer.keys["1"], "ES256"))
        await client.send("tools/list")
        assert client.response.status == 503


async def test_a_client_certificate_names_the_caller_and_their_groups(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "own.pem"
    )
    tls = {"cert": str(tmp_path / "own.pem"), "clientCa": str(tmp_path / "ca.pem")}
    config = {"gateway": {"auth": "certificates", "tls": tls}, "policy": RULES}

    async def names(signer, group):
        context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        if signer:
            certificate = signer.issue_cert(
                "a@b.example", common_name="ada", organization_unit_name=group
            )
            certificate.configure_cert(context)
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=context)) as http:
            gateway.http = http
            return await (await gateway.client()).names()

    async with running(config, tools=[hello]) as gateway:
        assert await names(authority, "staff") == ["hello"]
        assert await names(authority, "guests") == []
        for signer in (None, trustme.CA()):
            with pytest.raises(aiohttp.ClientError):
                await names(signer, "staff")
