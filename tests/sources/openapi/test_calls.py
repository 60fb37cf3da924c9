"""Calls against a real FastAPI app, by its own document and by hand-written ones."""

import asyncio
import socket
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vagus import Host
from vagus.protocol.wire.errors import NotSent, OutcomeUnknown, TimedOut
from vagus.sources.openapi.operations import Operation
from vagus.sources.openapi.requests import Routes, serialize_value


@pytest.fixture
def shop(api, shop_url):
    return api(f"{shop_url}/openapi.json")


@pytest.fixture
def echo(api, shop_url):
    def one_operation(path, method="get", top=None, **operation):
        paths = {path: {method: {"operationId": "it", **operation}}}
        return api({"paths": paths, **(top or {})}, baseUrl=f"{shop_url}/echo")

    return one_operation


async def test_parameters_arrive_in_the_path_query_header_and_cookie(shop):
    arguments = {"name": "旺财 ?#%&", "tag": ["a&b", "c"], "old": True, "session": "s1"}
    assert await shop.data("get_pet", **arguments, **{"x-trace": "t"}) == arguments | {"trace": "t"}


async def test_a_json_body_is_spread_unless_a_name_would_clash(shop):
    pet = {"name": "Rex", "tags": [], "friend": {"name": "Tom", "tags": ["cat"], "friend": None}}
    assert await shop.data("add_pet", **pet) == pet
    renamed = await shop.data("rename_pet", name="Rex", body={"name": "Max"})
    assert renamed == {"from": "Rex", "to": "Max"}


async def test_headers_that_carry_the_answer_are_in_the_result_and_credentials_never(api, shop_url):
    secret = ["Set-Cookie", "Authorization", "X-Auth-Token", "X-Api-Key", "X-Session-Id", "X-Pass"]
    sent = dict.fromkeys(secret, "hush") | {"X-Next-Page-Token": "p2", "X-Other": "noise"}
    sent |= {"Location": "/tickets/4711", "Link": '</tickets?page=2>; rel="next"'}
    operation = {
        "operationId": "it",
        "parameters": [{"name": name, "in": "query"} for name in (*sent, "status", "body")],
        "responses": {"2XX": {"$ref": "#/components/responses/ok"}},
    }
    components = {
        "responses": {"ok": {"headers": {name: {} for name in (*secret, "X-Next-Page-Token")}}},
        "securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Pass"}},
    }
    document = {"paths": {"/headed": {"get": operation}}, "components": components}
    service = api(document, baseUrl=shop_url)
    shown = {name.lower(): sent[name] for name in ("Location", "Link", "X-Next-Page-Token")}

    assert await service.data("it", status=201, **sent) == {"headers": shown}
    listed = await service.call("it", status=200, body='[{"id":1}]', **sent)
    assert listed["structuredContent"] == {"result": [{"id": 1}]}
    assert listed["_meta"] == {"vagus/headers": shown}
    assert listed["content"][1]["text"].splitlines()[1:] == [
        f"{name.title()}: {value}" for name, value in shown.items()
    ]
    conflict = await service.call("it", status=409, **sent)
    assert conflict["isError"]
    assert list(conflict["_meta"]["vagus/headers"]) == ["location", "link"]


async def test_a_form_is_sent(shop):
    form = {"user": "李 =&+", "roles": ["a", "b"]}
    assert await shop.data("login", **form) == form


async def test_files_are_sent_as_multipart(shop):
    photos = ["data:image/png;name=a%22.png;base64,AAH/", "/a"]
    assert await shop.data("upload", photos=photos, note="猫") == {
        "note": "猫",
        "files": [
            ["a%22.png", "image/png", [0, 1, 255]],
            ["photos", "text/plain; charset=utf-8", list(b"/a")],
        ],
    }


@pytest.mark.parametrize(
    ("tool", "auth", "expected"),
    [
        ("by_header", {"apiKey": "k/1+2"}, "k/1+2"),
        ("by_query", {"apiKey": "k/1+2"}, "k/1+2"),
        ("by_bearer", {"bearer": "t-1"}, "t-1"),
        ("by_basic", {"username": "ann", "password": "p:w"}, "ann p:w"),
    ],
)
async def test_credentials_go_where_the_document_says(api, shop_url, shop, tool, auth, expected):
    assert await api(f"{shop_url}/openapi.json", auth=auth).data(tool) == {"got": expected}
    refused = await shop.call(tool)
    assert refused["isError"] and 'Check "auth"' in refused["content"][0]["text"]


async def test_only_reading_methods_are_read_only(shop):
    hints = {name: tool["annotations"] for name, tool in (await shop.tools()).items()}
    assert hints["get_pet"]["readOnlyHint"]
    assert not any(any(hints[name].values()) for name in ("add_pet", "rename_pet", "delete_pet"))


@pytest.mark.parametrize(
    "name", ["", ".", "..", "../login", "Rex/owner", "Rex%2Fowner", "..\\x", "%2e%2e", "..;", "all"]
)
async def test_a_path_argument_cannot_change_the_route(shop, name):
    with pytest.raises(NotSent, match="path"):
        await shop.call("get_pet", name=name)


async def test_slashes_can_be_let_through_but_dot_segments_cannot(api, shop_url):
    paths = {"/p/{id}": {"get": {"operationId": "it"}}}
    source = api({"paths": paths}, baseUrl=f"{shop_url}/echo", pathSlashes=True)
    assert (await source.data("it", id="a/b"))["target"] == "/p/a%2Fb"
    with pytest.raises(NotSent):
        await source.call("it", id="a/../../b")


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    st.text("./\\%2eEfF?#; a") | st.lists(st.text("./a")),
    st.sampled_from(["simple", "label", "matrix"]),
)
def test_a_filled_path_keeps_its_segments_however_it_is_decoded(value, style):
    route = Operation(
        method="GET", path="/a/{x}/b", server="", parameters=(), body=None, key=None, raw={}
    )
    try:
        path = Routes([route], slashes=False).fill(
            route, {"x": serialize_value("x", value, style, True)}
        )
    except NotSent:
        return
    assert not set(path) & set("?#")
    for decoded in (path, unquote(path), unquote(unquote(path))):
        _, first, middle, last = decoded.split("/")
        assert (first, last) == ("a", "b") and middle not in ("", ".", "..")


LIST, MAP = ["x", "y"], {"R": 1, "G": 2}


@pytest.mark.parametrize(
    ("place", "style", "explode", "value", "expected"),
    [
        ("path", "simple", False, MAP, "/R,1,G,2"),
        ("path", "simple", True, MAP, "/R=1,G=2"),
        ("path", "label", False, LIST, "/.x,y"),
        ("path", "label", True, LIST, "/.x.y"),
        ("path", "matrix", False, LIST, "/;c=x,y"),
        ("path", "matrix", True, LIST, "/;c=x;c=y"),
        ("path", "matrix", True, MAP, "/;R=1;G=2"),
        ("query", "form", False, ["x,", "y"], "/?c=x%2C,y"),
        ("query", "form", True, MAP, "/?R=1&G=2"),
        ("query", "spaceDelimited", False, LIST, "/?c=x%20y"),
        ("query", "pipeDelimited", False, LIST, "/?c=x%7Cy"),
        ("query", "deepObject", True, MAP, "/?c%5BR%5D=1&c%5BG%5D=2"),
    ],
)
async def test_each_style_is_spelled_as_the_spec_has_it(
    echo, place, style, explode, value, expected
):
    parameter = {"name": "c", "in": place, "style": style, "explode": explode}
    source = echo("/{c}" if place == "path" else "/", parameters=[parameter])
    assert (await source.data("it", c=value))["target"] == expected


async def test_swagger_2_has_its_own_lists_and_bodies(echo):
    def array(name, place, **more):
        return {"name": name, "in": place, "type": "array", "items": {"type": "string"}, **more}

    parameters = [array("a", "query"), array("b", "query", collectionFormat="multi")]
    form = echo("/", "post", {"swagger": "2.0"}, parameters=[*parameters, array("c", "formData")])
    sent = await form.data("it", a=LIST, b=LIST, c=LIST)
    assert (sent["target"], sent["body"]) == ("/?a=x,y&b=x&b=y", "c=x,y")
    body = {"name": "b", "in": "body", "schema": {"type": "array"}}
    listed = echo("/", "post", {"swagger": "2.0"}, parameters=[body])
    assert (await listed.data("it", body=[1]))["body"] == "[1]"


async def test_a_body_of_another_type_is_sent_as_it_is(echo):
    source = echo("/", "post", requestBody={"content": {"text/csv": {}}})
    sent = await source.data("it", body="a,b")
    assert (sent["headers"]["content-type"], sent["body"]) == ("text/csv", "a,b")


async def test_an_argument_cannot_add_a_header_or_replace_a_configured_one(api, shop_url):
    parameters = [{"name": name, "in": "header"} for name in ("X-Tenant", "Host", "X-Note")]
    paths = {"/": {"get": {"operationId": "it", "parameters": parameters}}}
    source = api({"paths": paths}, baseUrl=f"{shop_url}/echo", headers={"x-tenant": "mine"})
    assert list((await source.tools())["it"]["inputSchema"]["properties"]) == ["X-Note"]
    with pytest.raises(NotSent, match="one line"):
        await source.call("it", **{"X-Note": "a\r\nX-Tenant: theirs"})


@pytest.mark.parametrize(
    ("kind", "content", "expected"),
    [
        ("image/png", b"\x89PNG", {"type": "image", "data": "iVBORw==", "mimeType": "image/png"}),
        ("text/plain; charset=gbk", "北京".encode("gbk"), {"type": "text", "text": "北京"}),
        ("application/json", b"{broken", {"type": "text", "text": "{broken"}),
        ("text/plain", b"", {"type": "text", "text": "HTTP 200 OK."}),
    ],
)
async def test_a_response_becomes_content_of_its_kind(shop, kind, content, expected):
    assert (await shop.call("reply", kind=kind, content=content.hex()))["content"] == [expected]


async def test_an_error_status_is_an_error_result_with_no_secret_in_it(api, shop_url):
    source = api(f"{shop_url}/openapi.json", auth={"bearer": "t0p-s3cret"})
    result = await source.call(
        "reply", kind="text/plain", content=b"no t0p-s3cret".hex(), status=409
    )
    assert result["isError"] and result["content"][0]["text"] == "HTTP 409 Conflict.\nno [secret]"


async def test_a_response_past_the_limit_is_refused_and_the_next_call_works(shop):
    with pytest.raises(OutcomeUnknown, match="32 MiB"):
        await shop.call("large")
    assert await shop.data("all_pets") == {"result": ["Rex"]}


async def test_redirects_stay_on_the_origin(shop, shop_url):
    assert await shop.data("away", to="/pets/all") == {"result": ["Rex"]}
    other = shop_url.replace("127.0.0.1", "localhost")
    result = await shop.call("away", to=f"{other}/pets/all")
    assert result["isError"] and "not followed" in result["content"][0]["text"]


async def test_a_post_follows_the_redirect_that_adds_a_slash(api, shop_url):
    operation = {"operationId": "it", "requestBody": {"content": {"application/json": {}}}}
    source = api({"paths": {"/pets": {"post": operation}}}, baseUrl=shop_url)
    assert (await source.data("it", body={"name": "Rex"}))["name"] == "Rex"


async def test_a_plugins_manifest_leads_to_its_document(api, shop_url):
    source = api(f"{shop_url}/.well-known/ai-plugin.json")
    assert (await source.listing()).instructions == "Ask about pets."
    assert await source.data("all_pets") == {"result": ["Rex"]}


@pytest.mark.parametrize("method", ["put", "delete", "post"])
async def test_a_call_that_acts_is_sent_once_when_the_connection_breaks(api, method):
    heard = []

    async def hang_up(reader, writer):
        heard.append(await reader.readuntil(b"\r\n\r\n"))
        writer.close()

    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(OutcomeUnknown):
            await api({"paths": {"/": {method: {}}}}, baseUrl=url).call(method)
    assert len(heard) == 1


async def test_a_closed_port_is_not_sent_and_silence_is_a_timeout(api):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{port.getsockname()[1]}"
        with pytest.raises(NotSent, match="cannot be reached"):
            await api({"paths": {"/": {"post": {}}}}, baseUrl=url).call("post")
        port.listen()
        with pytest.raises(TimedOut):
            await api({"paths": {"/": {"post": {}}}}, baseUrl=url, timeoutSeconds=0.1).call("post")


async def test_calls_pass_the_hubs_checks_and_rules(shop_url):
    config = {
        "mcpServers": {"shop": {"openapi": f"{shop_url}/openapi.json"}},
        "policy": {"rules": [{"tool": "shop__delete_*", "action": "deny"}]},
    }
    async with Host.from_config(config) as host:
        added = await host.call("shop__add_pet", {"name": "Rex"})
        invalid = await host.call("shop__add_pet", {"name": "Rex", "friend": {"tags": []}})
        denied = await host.call("shop__delete_pet", {"name": "Rex"})
    assert added["structuredContent"]["name"] == "Rex"
    assert "Invalid arguments" in invalid["content"][0]["text"]
    assert "denied" in denied["content"][0]["text"]


async def test_an_address_may_be_typed_with_spaces_and_chinese(api, shop_url):
    paths = {"/{id}": {"get": {"operationId": "it"}}}
    typed = api({"paths": paths}, baseUrl=f"{shop_url}/echo/a b?组=%2F")
    assert (await typed.data("it", id="%"))["target"] == "/a%20b/%25?%E7%BB%84=%2F"
    assert "get_pet" in await api(f"{shop_url}/openapi.json?group=用户 接口").tools()
