"""Clients whose id is the URL of a metadata document. All its hosts are this test's own."""

import ssl

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.issuer import BOB, REDIRECT
from vagus.net import Route
from vagus.server.oauth import client_documents

LOOPBACK = ["127.0.0.1/32"]


@pytest.fixture
async def publisher(tmp_path, monkeypatch):
    """An HTTPS server. `changes` has what differs from a good document, by path."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1", "localhost").configure_cert(context)
    monkeypatch.setattr(
        client_documents, "DIRECT_ROUTE", Route(direct=True, ca=str(tmp_path / "ca.pem"))
    )
    context.sni_callback = lambda *_: server.handshakes.append(None)

    async def document(request):
        server.fetched.append(request.path)
        if request.path == "/moved":
            raise web.HTTPFound("/target")
        good = {"client_id": str(request.url), "client_name": "Desk", "redirect_uris": [REDIRECT]}
        headers = {"Cache-Control": "no-store"} if request.path == "/fresh" else {}
        return web.json_response(good | server.changes.get(request.path, {}), headers=headers)

    app = web.Application()
    app.router.add_get("/{path:.*}", document)
    server = TestServer(app, host="127.0.0.1")
    await server.start_server(ssl=context)
    server.fetched, server.handshakes, server.changes = [], [], {}
    server.url = f"https://127.0.0.1:{server.port}"
    yield server
    await server.close()


async def consent_page(gateway, client_id):
    response = await gateway.http.get(gateway.oauth.authorization_url(client_id=client_id))
    return response.status, await response.text()


async def test_a_client_signs_in_by_its_document_which_is_cached(issuer, serve, publisher):
    async with serve(issuer, documentNetworks=LOOPBACK) as gateway:
        gateway.oauth.id = f"{publisher.url}/client.json"
        assert (
            "published by <b><bdi>127.0.0.1" in (await consent_page(gateway, gateway.oauth.id))[1]
        )
        tokens = await gateway.oauth.refresh(await gateway.oauth.sign_in(BOB))
        assert (await gateway.me(tokens["access_token"]))["name"] == BOB
        for _ in range(2):
            await consent_page(gateway, f"{publisher.url}/fresh")
        assert publisher.fetched == ["/client.json", "/fresh", "/fresh"]


async def test_no_connection_is_made_to_a_private_address(issuer, serve, publisher):
    async with serve(issuer) as gateway:
        hosts = ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]")
        pages = {await consent_page(gateway, f"https://{it}:{publisher.port}/c") for it in hosts}
        [(status, text)] = pages  # the same words, whatever is at that address
        assert status == 400 and "at a public address" in text
    async with serve(issuer, documentNetworks=LOOPBACK, clientDocuments=False) as gateway:
        assert (await consent_page(gateway, f"{publisher.url}/c"))[0] == 400
    assert publisher.handshakes == []


async def test_a_document_that_is_wrong_moved_or_large_is_refused(issuer, serve, publisher):
    publisher.changes = {
        "/other": {"client_id": f"{publisher.url}/c"},
        "/nameless": {"client_name": None},
        "/elsewhere": {"redirect_uris": ["https://app.example/cb"]},
        "/secret": {"token_endpoint_auth_method": "client_secret_basic"},
        "/large": {"padding": "x" * 20_000},
        "/shape": {"redirect_uris": REDIRECT},
    }
    async with serve(issuer, documentNetworks=LOOPBACK) as gateway:
        unfetched = ["", "/", "/a/../c", "/c#part"]
        urls = [publisher.url + path for path in (*publisher.changes, "/moved", *unfetched)]
        urls += [f"{scheme}127.0.0.1:{publisher.port}/c" for scheme in ("http://", "https://a@")]
        for url in urls:
            assert (await consent_page(gateway, url))[0] == 400, url
        assert publisher.fetched == [*publisher.changes, "/moved"]
        assert publisher.handshakes
