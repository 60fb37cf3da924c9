import asyncio
import ssl
import subprocess
import sys
from contextlib import AsyncExitStack, suppress
from ipaddress import ip_network
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit
from urllib.request import Request

import pytest
import trustme
from aiohttp import web
from mcp.server.mcpserver.exceptions import ToolError

from tests.support.scripted_model import ScriptedServer
from vagus import net
from vagus.config.sections import ModelConfig
from vagus.models.embedded.engine import Engine
from vagus.models.model import CompletionRequest
from vagus.models.opening import open_model
from vagus.retrieval.embedding import EndpointEmbedder
from vagus.toolbox.services import Service
from vagus.toolbox.web.pages import fetch

ROOT = Path(__file__).parents[1]
ANSWER = {"data": [{"embedding": [0.0, 2.0]}]}


class Proxy:
    """A forward proxy that tunnels or relays to ports on loopback, whatever host is named."""

    def __init__(self):
        self.heads = []

    async def serve(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        self.heads.append(head.decode())
        method, target, _ = head.decode().split(" ", 2)
        port = urlsplit(f"//{target}" if method == "CONNECT" else target).port
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            far_writer.write(head)
        await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer))


async def relay(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


@pytest.fixture
async def proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    proxy = Proxy()
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0)
    proxy.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    yield proxy
    server.close()


@pytest.fixture
async def site(tmp_path):
    """One server, at `urls["http"]` and `urls["https"]`. `route` trusts its authority."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    site = SimpleNamespace(requests=[], route=net.Route(ca=str(tmp_path / "ca.pem")))

    async def answer(request):
        site.requests.append(request.headers)
        if target := request.query.get("to"):
            return web.Response(status=302, headers={"Location": target})
        return web.json_response(ANSWER)

    runner = web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)
    await runner.setup()
    for tls in (None, context):
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    site.port, secure_port = (address[1] for address in runner.addresses)
    site.urls = {
        "http": f"http://localhost:{site.port}",
        "https": f"https://localhost:{secure_port}",
    }
    yield site
    await runner.cleanup()


async def with_aiohttp(url, route):
    async with net.aiohttp_session(route) as session, session.get(url) as response:
        return response.status


async def with_httpx(url, route):
    async with net.httpx_client_factory(route)() as client:
        return (await client.get(url, follow_redirects=True)).status_code


async def with_urllib(url, route):
    with await asyncio.to_thread(net.urllib_opener(route), Request(url)) as response:
        return response.status


each_client = pytest.mark.parametrize("get", [with_aiohttp, with_httpx, with_urllib])


@each_client
@pytest.mark.parametrize(
    ("scheme", "variable", "no_proxy", "proxied"),
    [
        ("http", "HTTP_PROXY", "", True),
        ("http", "http_proxy", "other.test", True),
        ("http", "HTTPS_PROXY", "", False),
        ("http", "ALL_PROXY", "", True),
        ("http", "HTTP_PROXY", "other.test, localhost", False),
        ("http", "HTTP_PROXY", "localhost:{port}", False),
        ("http", "HTTP_PROXY", "localhost:1", True),
        ("http", "ALL_PROXY", "*", False),
        ("https", "HTTPS_PROXY", "", True),
        ("https", "HTTP_PROXY", "", False),
        ("https", "HTTPS_PROXY", "localhost", False),
    ],
)
async def test_every_client_reads_the_proxy_variables_alike(
    proxy, site, monkeypatch, get, scheme, variable, no_proxy, proxied
):
    monkeypatch.setenv(variable, proxy.url)
    monkeypatch.setenv("NO_PROXY", no_proxy.format(port=site.port))
    assert await get(site.urls[scheme], site.route) == 200
    assert len(proxy.heads) == proxied
    assert [headers["User-Agent"] for headers in site.requests] == [net.USER_AGENT]


@each_client
async def test_the_proxy_is_chosen_again_after_a_redirect(proxy, site, monkeypatch, get):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    assert await get(f"{site.urls['http']}/?to={site.urls['https']}", site.route) == 200
    assert [head.split()[0] for head in proxy.heads] == ["CONNECT"]


@each_client
async def test_a_proxys_password_goes_to_the_proxy_only(proxy, site, monkeypatch, get):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("http://", "me:pw@"))
    assert await get(site.urls["https"], site.route) == 200
    assert "Basic bWU6cHc=" in proxy.heads[0]
    assert "bWU6cHc=" not in str(site.requests)


@each_client
async def test_a_route_overrides_the_environment(proxy, site, monkeypatch, get):
    await get(site.urls["http"], net.Route(proxy=proxy.url))
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    await get(site.urls["http"], net.DIRECT_ROUTE)
    assert (len(proxy.heads), len(site.requests)) == (1, 2)


@each_client
async def test_an_unknown_authority_is_refused(proxy, site, get):
    with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
        await get(site.urls["https"], net.DEFAULT_ROUTE)


@each_client
async def test_a_socks_proxy_is_refused_and_not_bypassed(proxy, site, monkeypatch, get):
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", "socks5"))
    with pytest.raises(net.RouteError, match="Name an HTTP one in HTTP_PROXY"):
        await get(site.urls["http"], net.DEFAULT_ROUTE)
    assert not site.requests


def test_each_scheme_has_its_proxy(proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "secure.test:1")
    monkeypatch.setenv("NO_PROXY", ".inside.test")
    urls = ["https://a.test", "wss://a.test", "http://a.test", "https://a.inside.test"]
    proxies = [net.Route().proxy_for(url) for url in urls]
    assert proxies == [*["http://secure.test:1"] * 2, None, None]


def test_only_a_model_on_loopback_is_reached_directly():
    local = ["LOCALHOST:1", "127.0.0.1", "127.8.0.1", "[::1]:1", "[::ffff:127.0.0.1]"]
    remote = ["localhost.test", "localhost@a.test", "192.0.2.1"]
    direct = [host for host in local + remote if net.model_route(f"http://{host}/v1").direct]
    assert direct == local


async def test_a_configured_service_takes_the_proxy(proxy, site, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    assert await Service("Search", site.urls["http"]).get("/", {}, dict) == ANSWER
    assert len(proxy.heads) == 1
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("http", "socks5"))
    with pytest.raises(ToolError, match="Search cannot be reached: SOCKS"):
        await Service("Search", site.urls["http"]).get("/", {}, dict)


async def test_web_fetch_takes_no_proxy_and_checks_the_address(proxy, site, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setitem(sys.modules, "trafilatura", SimpleNamespace())  # an extra, for HTML only
    url = f"http://127.0.0.1:{site.port}"
    assert "embedding" in (await fetch(url, [ip_network("127.0.0.1/32")])).text
    with pytest.raises(ToolError, match="private address"):
        await fetch(url, [])
    assert (proxy.heads, len(site.requests)) == ([], 1)


async def test_only_an_embedding_endpoint_elsewhere_takes_the_proxy(proxy, site, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    for host in ("localhost", "model.invalid"):
        embedder = EndpointEmbedder("m", f"http://{host}:{site.port}", None)
        [vector] = await asyncio.to_thread(embedder.embed, ["text"])
        assert list(vector) == [0, 1]
    assert [urlsplit(head.split()[1]).hostname for head in proxy.heads] == ["model.invalid"]


@pytest.mark.parametrize("kind", ["openai-chat", "ollama"])
async def test_a_model_on_loopback_takes_no_proxy(proxy, monkeypatch, kind):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    async with AsyncExitStack() as stack:
        server = stack.enter_context(ScriptedServer(["Direct."]))
        model = await open_model(ModelConfig(name=f"{kind}:m", base_url=server.url))
        stack.push_async_callback(model.close)
        assert (await model.reply(CompletionRequest(), print)).text == "Direct."
    assert not proxy.heads


async def test_the_embedded_engine_takes_no_proxy(proxy, site, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", "")
    await process.wait()
    engine = Engine(process, SimpleNamespace(url=site.urls["http"]), "key", "log")
    assert await engine.ask("/tokenize") == ANSWER
    await engine.close()
    assert not proxy.heads


def test_importing_it_loads_no_http_library():
    names = {"aiohttp", "httpx2", "urllib.request", "ssl", "yarl"}
    program = f"import sys, vagus.net; print(sys.modules.keys() & {names})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize(
    "code",
    [
        "import aiohttp\naiohttp.ClientSession()",
        "import httpx2\nhttpx2.AsyncClient()",
        "from urllib.request import urlopen",
    ],
)
def test_the_linter_lets_only_net_build_a_client(code):
    def is_banned(path):
        command = [sys.executable, "-m", "ruff", "check", "--stdin-filename", path]
        result = subprocess.run(command, input=code, capture_output=True, text=True, cwd=ROOT)
        return "Use vagus.net." in result.stdout

    paths = ["src/vagus/hub/new.py", "src/vagus/net.py", "tests/test_new.py"]
    assert list(map(is_banned, paths)) == [True, False, False]
