import base64

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.unruly_rig import NEW, call, names
from tests.support.unruly_web import MESSAGE
from vagus.protocol.headers import header_params_of, header_value


def field(name, type="string"):
    return {"type": type, "x-mcp-header": name}


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.text("a =?\r\n\t中", max_size=6), st.sampled_from(["%s", "=?base64?%s?="]))
def test_any_text_survives_as_a_header(text, frame):
    value = header_value(frame % text)
    assert value.isascii() and value.isprintable() and value == value.strip()
    if value.startswith("=?base64?"):
        value = base64.b64decode(value[9:-2]).decode()
    assert value == frame % text


@pytest.mark.parametrize(
    "properties",
    [
        {"a": field("")},
        {"a": field("two words")},
        {"a": field("X"), "b": field("x")},
        {"a": field("X", "number")},
        {"a": field("X", "null")},
        {"a": {"type": "array", "items": field("X")}},
        {"a": {"oneOf": [{"properties": {"b": field("X")}}]}},
    ],
)
def test_annotations_that_break_the_rules_are_refused(properties):
    with pytest.raises(ValueError, match="x-mcp-header"):
        header_params_of({"properties": properties})


def test_the_annotations_name_as_data_is_no_annotation():
    assert header_params_of({"properties": {"x-mcp-header": {"default": field("X")}}}) == {}


async def test_a_changed_schema_is_read_again_when_the_headers_no_longer_match(rig):
    bad = {"name": "bad", "inputSchema": {"properties": {"a": field("")}}}
    tool = {"name": "查询", "inputSchema": {}}
    server = await rig.over("http", NEW, {"tools": [tool, bad]})
    assert "bad" not in names(await server.listing())
    tool["inputSchema"] = {"properties": {"in": {"properties": {"on": field("On", "boolean")}}}}

    async def check(request):
        if request[MESSAGE]["method"] == "tools/call" and "Mcp-Param-On" not in request.headers:
            return web.json_response({"id": None, "error": {"code": -32020}}, status=400)
        return None

    rig.web.intercept = check
    assert await call(server, "查询", text="ok", **{"in": {"on": True}}) == "ok"
    headers = rig.web.requests[-1].headers
    assert (headers["Mcp-Param-On"], headers["Mcp-Name"]) == ("true", "=?base64?5p+l6K+i?=")
