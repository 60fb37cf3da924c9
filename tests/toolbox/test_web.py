import socket
from ipaddress import ip_network

import aiohttp
import pytest

from tests.support.bundled import Bundled
from tests.support.services import serving
from vagus.net import is_allowed
from vagus.toolbox import services

PRIVATE = """127.0.0.1 127.1 2130706433 0.0.0.0 10.0.0.1 100.64.0.1 169.254.1.1 192.168.0.1 ::1 ::
224.0.0.1 fe80::1 fd00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::a00:1"""
PROSE = "北京分公司的销售额比去年同期增长了百分之十二，上海分公司的销售额持平。" * 8
ARTICLE = f"""<html><head><meta charset="gbk"><title>周报</title><script>track()</script></head>
<body><nav><a href="/">Home</a></nav><article><h1>Sales</h1><p>{PROSE}</p>
<p>See <a href="/more">the details</a> for each shop in both cities.</p></article></body></html>"""


@pytest.fixture
def site():
    def answer(path, query, headers):
        site.visits.append(path)
        return {
            "/": (200, ARTICLE.encode("gbk"), {"Content-Type": "text/html"}),
            "/go": (302, b"", {"Location": query.get("to", "/go")}),
            "/long": (200, b"line\n" * 10_000, {"Content-Type": "text/plain"}),
            "/photo": (200, b"\x89PNG", {"Content-Type": "image/png"}),
        }.get(path, (404, b""))

    class site:
        visits = []  # noqa: RUF012

    with serving(answer) as site.url:
        yield site


@pytest.mark.parametrize("host", PRIVATE.split())
def test_private_addresses_are_known_in_every_spelling(host):
    assert not is_allowed(host, [])


def test_public_and_listed_addresses_are_allowed():
    assert all(is_allowed(host, []) for host in ("93.184.215.14", "2606:2800::1"))
    assert is_allowed("::ffff:10.0.0.1", [ip_network("10.0.0.0/8")])


@pytest.mark.full
async def test_a_page_is_read_as_markdown(site):
    web = Bundled("web", allowPrivate=True)
    page = await web.data("fetch", url=f"{site.url}/go?to=/")
    assert (page["url"], page["title"]) == (f"{site.url}/", "周报")
    assert PROSE in page["text"]
    assert f"[the details]({site.url}/more)" in page["text"]
    assert "track()" not in page["text"]
    assert (await web.data("fetch", url=f"{site.url}/long", page=2))["text"] == "line\n" * 2000


@pytest.mark.full
async def test_what_is_not_a_page_is_explained(site, monkeypatch):
    web = Bundled("web", allowPrivate=True)
    monkeypatch.setattr(services, "MAX_BYTES", 1000)
    for path, said in {
        "x": "404",
        "photo": "image/png",
        "go": "redirects",
        "long": "limit",
    }.items():
        assert said in await web.error("fetch", url=f"{site.url}/{path}")
    assert "valid http" in await web.error("fetch", url="file:///notes.txt")
    assert "valid http" in await web.error("fetch", url=f"{site.url}/go?to=file:///notes.txt")


@pytest.mark.full
async def test_a_private_address_is_refused_by_number_by_name_and_after_a_redirect(
    site, monkeypatch
):
    async def resolve(self, host, port, family):
        address = {"host": "127.0.0.1", "port": port, "family": socket.AF_INET}
        return [{"hostname": host, "proto": 0, "flags": 0, **address}]

    monkeypatch.setattr(aiohttp.connector.DefaultResolver, "resolve", resolve)
    for url in (site.url, site.url.replace("127.0.0.1", "news.test")):
        assert "allowPrivate" in await Bundled("web").error("fetch", url=url)
    assert not site.visits
    neighbour = site.url.replace("127.0.0.1", "127.0.0.2")
    web = Bundled("web", allowPrivate=["127.0.0.1"])
    assert "127.0.0.2 is a private" in await web.error("fetch", url=f"{site.url}/go?to={neighbour}")


def engines(path, query, headers):
    hit = {"title": query["q"], "url": "https://example.com/"}
    if path == "/search" and query["format"] == "json":
        return 200, {"results": [hit | {"content": "a & b"}] * 9}
    if path != "/res/v1/web/search":
        return 403, b"Forbidden"
    if headers["X-Subscription-Token"] != "key":
        return 422, {"type": "ErrorResponse", "error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}
    return 200, {"web": {"results": [hit | {"description": "a &amp; b"}] * int(query["count"])}}


@pytest.mark.full
async def test_both_engines_give_the_same_shape():
    hit = {"title": "北京 & x=1", "url": "https://example.com/", "snippet": "a & b"}
    with serving(engines) as url:
        for options in ({"searxngUrl": url}, {"braveUrl": url, "braveKey": "key"}):
            found = await Bundled("web", **options).data("search", query=hit["title"], limit=2)
            assert found["results"] == [hit, hit]
        closed = Bundled("web", searxngUrl=f"{url}/closed")
        assert "search.formats" in await closed.error("search", query="a")
        wrong = Bundled("web", braveUrl=url, braveKey="other")
        assert "TOKEN_INVALID" in await wrong.error("search", query="a")


@pytest.mark.full
async def test_engines_that_failed_are_not_taken_for_no_results():
    failed = {"results": [], "unresponsive_engines": [["google", "CAPTCHA"]]}
    with serving(lambda *_: (200, failed)) as url:
        assert "google: CAPTCHA" in await Bundled("web", searxngUrl=url).error("search", query="a")


@pytest.mark.full
@pytest.mark.parametrize("kind", ["text/plain; charset=GB2312", "text/plain"])
async def test_chinese_is_read_as_a_browser_reads_it(kind):
    text = "朱镕基参加了今天的会议。"  # 镕 is in GBK, and not in GB 2312
    with serving(lambda *_: (200, text.encode("gbk"), {"Content-Type": kind})) as url:
        page = await Bundled("web", allowPrivate=["127.0.0.1"]).data("fetch", url=url)
    assert page["text"] == text
