import asyncio
import ssl

import pytest
import trustme
from aiohttp import web

from tests.support.unruly_rig import NEW, OLD, PATHS, WAYS, call, hanging, until
from tests.support.unruly_web import DROP, MESSAGE
from vagus.config.servers import Remote, Tls
from vagus.protocol.context import RequestContext
from vagus.protocol.wire.errors import NotSent, OutcomeUnknown


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def answer(site, when, **response):
    async def intercept(request):
        return web.Response(**response) if when(request) else None

    site.intercept = intercept


def is_call(request):
    return request[MESSAGE].get("method") == "tools/call"


@pytest.mark.parametrize("status", [404, 400])
async def test_an_expired_session_is_renewed_and_each_call_runs_once(rig, status):
    server = await rig.over("http", quirks={"expired": status})
    await server.listing()
    rig.web.sessions.clear()
    assert await asyncio.gather(*(call(server, "echo", text=t) for t in "abc")) == [*"abc"]
    assert (len(rig.heard("initialize")), len(rig.heard("tools/call"))) == (2, 3)


async def test_a_session_that_always_expires_is_not_chased(rig):
    server = await rig.over("http")
    answer(rig.web, is_call, status=404)
    with pytest.raises(NotSent, match="session has expired"):
        await call(server, "echo")
    assert len(rig.heard("initialize")) == 2


async def test_a_session_carries_its_revision_and_is_ended(rig):
    server = await rig.over("http", "2025-06-18")
    await server.listing()
    await server.close()
    later = rig.web.requests[2:]
    assert {request.headers["MCP-Protocol-Version"] for request in later} == {"2025-06-18"}
    assert rig.web.sessions == {}


@pytest.mark.parametrize(
    "response", [{"status": 405}, {"status": 404}, {"status": 500}, {"text": "{}"}]
)
async def test_a_server_without_the_get_stream_is_asked_for_it_once(rig, monkeypatch, response):
    monkeypatch.setattr("vagus.protocol.wire.http_transports._FIRST_PAUSE_SECONDS", 0)
    server = await rig.over("http")
    answer(rig.web, lambda request: request.method == "GET", **response)
    await server.listing()
    await until(lambda: any(request.method == "GET" for request in rig.web.requests))
    assert await call(server, "slow", steps=2, pause=0.02) == "done"
    assert [request.method for request in rig.web.requests].count("GET") == 1
    assert len(rig.heard("initialize")) == 1


@pytest.mark.parametrize("quirks", [{"json": True}, {"chunk": 37}, {"polling": True}])
async def test_every_form_of_response_gives_the_answer_once(rig, quirks):
    server = await rig.over("http", quirks=quirks)
    assert await call(server, "echo", text="中" * 1000) == "中" * 1000
    assert len(rig.heard("tools/call")) == 1


@pytest.mark.parametrize("status", [307, 308])
async def test_a_redirect_within_the_origin_keeps_the_request(rig, status):
    site = await rig.host()
    answer(
        site, lambda request: request.path == "/mcp/", status=status, headers={"Location": "/mcp"}
    )
    server = rig.server(Remote(url=f"{site.url}/mcp/", headers={"X-Key": "k"}))
    assert await call(server, "echo", text="hi") == "hi"
    assert {request.headers["X-Key"] for request in site.requests} == {"k"}


async def test_the_url_is_requested_as_it_was_written(rig):
    site = await rig.host()
    await call(rig.server(Remote(url=f"{site.url}/mcp/?k=a%2Fb%3D&x")), "echo")
    assert {request.raw_path for request in site.requests} == {"/mcp/?k=a%2Fb%3D&x"}


@pytest.mark.parametrize("way", ["http", "websocket", "endpoint"])
async def test_nothing_is_sent_to_another_origin(rig, way):
    other = await rig.host()
    site = await rig.host({"endpoint": f"{other.url}/messages"})
    if way != "endpoint":
        answer(site, lambda _: True, status=307, headers={"Location": other.url + PATHS[way]})
    transport = way.replace("endpoint", "sse")
    server = rig.server(Remote(url=site.url + PATHS[transport], transport=transport))
    with pytest.raises(NotSent, match="another origin"):
        await server.listing()
    assert other.requests == []


@pytest.mark.parametrize(("path", "stated"), [("/sse", "auto"), ("/sse", "http"), ("/mcp", "sse")])
async def test_the_right_transport_is_found_and_remembered(rig, path, stated):
    site = await rig.host()
    endpoint = Remote(url=site.url + path, transport=stated)
    assert await call(rig.server(endpoint), "echo", text="hi") == "hi"
    site.messages.clear(), site.requests.clear()
    await call(rig.server(endpoint), "echo")
    assert site.requests[0].method == ("GET" if path == "/sse" else "POST")


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ({"status": 500, "text": "no database"}, "HTTP 500 Internal Server Error: no database"),
        ({"status": 429, "headers": {"Retry-After": "30"}}, "HTTP 429.*Retry after: 30"),
        ({"status": 401}, "HTTP 401.*Check its credentials"),
        ({"status": 301, "headers": {"Location": "/new"}}, "moved to /new"),
        ({"text": "<html>", "content_type": "text/html"}, "text/html, not with a JSON-RPC"),
    ],
)
async def test_the_real_error_is_shown_and_not_hidden_by_a_fallback(rig, response, cause):
    site = await rig.host()
    answer(site, lambda _: True, **response)
    server = rig.server(
        Remote(url=f"{site.url}/mcp?key=k3y", headers={"Authorization": "Bearer x"})
    )
    with pytest.raises(NotSent, match=cause) as raised:
        await server.listing()
    assert "k3y" not in str(raised.value)
    assert {request.method for request in site.requests} == {"POST"}


@pytest.mark.parametrize(("transport", "revision"), WAYS[2:])
async def test_a_dropped_connection_loses_the_call_and_repeats_nothing(rig, transport, revision):
    server = await rig.over(transport, revision)
    with pytest.raises(OutcomeUnknown, match="connection"):
        await call(server, "raw", latin1=DROP.decode())
    assert len(rig.heard("tools/call")) == 1
    assert await call(server, "echo", text="on") == "on"


async def test_a_repeatable_call_survives_a_dropped_connection(rig):
    server = await rig.over("http", NEW)

    async def drop_once(request):
        if is_call(request):
            rig.web.intercept = None
            request.transport.abort()
            return web.Response()
        return None

    rig.web.intercept = drop_once
    params = {"name": "echo", "arguments": {"text": "again"}}
    assert (
        b"again"
        in (await server.request("tools/call", params, RequestContext(), repeatable=True)).raw
    )


@pytest.mark.parametrize(("transport", "revision"), WAYS[2:])
async def test_a_server_that_goes_away_is_reported_and_found_again(rig, transport, revision):
    server = await rig.over(transport, revision)
    waiting = await hanging(server)
    await rig.web.stop()
    with pytest.raises(OutcomeUnknown):
        await waiting
    with pytest.raises(NotSent, match="nothing listens there"):
        await call(server, "echo")
    await rig.host({"revision": revision}, port=rig.web.port)
    assert await call(server, "echo", text="back") == "back"


async def test_a_callers_headers_go_with_its_request_only(rig):
    server = await rig.over("http", NEW)
    await call(server, "echo", RequestContext(headers={"X-User": "ann"}))
    await call(server, "echo")
    assert [r.headers.get("X-User") for r in rig.web.requests if is_call(r)] == ["ann", None]


@pytest.mark.parametrize(
    ("variables", "own", "proxied"),
    [(["HTTP_PROXY"], False, True), (["HTTP_PROXY", "NO_PROXY"], False, False), ([], True, True)],
)
async def test_requests_take_the_proxy_unless_their_host_is_exempt(
    rig, monkeypatch, variables, own, proxied
):
    proxy, site = await rig.host({"revision": NEW}), await rig.host({"revision": NEW})
    for name in variables:
        monkeypatch.setenv(name, "localhost" if name == "NO_PROXY" else proxy.url)
    endpoint = Remote(url=f"http://localhost:{site.port}/mcp", proxy=proxy.url if own else None)
    await call(rig.server(endpoint), "echo")
    assert (bool(proxy.requests), bool(site.requests)) == (proxied, not proxied)


async def test_a_private_authority_and_a_client_certificate(rig):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    ca, cert = str(rig.folder / "ca.pem"), str(rig.folder / "me.pem")
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("me").private_key_and_cert_chain_pem.write_to_path(cert)
    site = await rig.host({"revision": OLD}, tls=context)
    # As a server behind a TLS proxy does, it redirects to its plain address.
    plain = {"Location": f"http://127.0.0.1:{site.port}/mcp"}
    answer(site, lambda request: request.path == "/mcp/", status=307, headers=plain)

    def server(**tls):
        return rig.server(Remote(url=f"{site.url}/mcp/", tls=Tls(**tls)))

    assert await call(server(ca=ca, cert=cert), "echo", text="in") == "in"
    for tls, cause in [
        ({}, "private authority"),
        ({"ca": ca}, '"cert"'),
        ({"ca": __file__}, "PEM"),
    ]:
        with pytest.raises(NotSent, match=cause):
            await server(**tls).listing()


async def test_a_restart_is_noticed_on_the_get_stream(rig, monkeypatch):
    monkeypatch.setattr("vagus.protocol.wire.http_transports._FIRST_PAUSE_SECONDS", 0.01)
    server = await rig.over("http")
    await server.subscribe("demo://a")
    await call(server, "grow", tool={"name": "new"})
    await until(lambda: len(rig.heard("tools/list")) == 2)  # so the stream is open
    await rig.web.stop()
    await rig.host(port=rig.web.port)
    await until(lambda: rig.heard("resources/subscribe"))
