import json

import jsonschema_rs
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vagus.config.servers import OpenApi
from vagus.protocol.wire.errors import NotSent
from vagus.sources.openapi.description import Description
from vagus.sources.openapi.tools import tools_of

YAML = """\
openapi: 3.0.0
paths:
  /宠物:
    get:
      operationId: pets
      parameters:
        - {name: on, in: query, required: true, schema: {enum: [no, 2024-01-01, 12:30, 7]}}
      responses: {200: {description: Fine}}
"""


def posting(schema, **schemas):
    body = {"required": True, "content": {"application/json": {"schema": schema}}}
    return {"paths": {"/": {"post": {"requestBody": body}}}, "components": {"schemas": schemas}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_yaml_is_read_as_version_1_2_however_it_was_saved(api, tmp_path, encoding, newline):
    (tmp_path / "a.yaml").write_text(YAML, encoding=encoding, newline=newline)
    tool = (await api(tmp_path / "a.yaml").tools())["pets"]
    assert tool["description"] == "GET /宠物"
    assert tool["inputSchema"]["required"] == ["on"]
    assert tool["inputSchema"]["properties"] == {"on": {"enum": ["no", "2024-01-01", "12:30", 7]}}


async def test_every_operation_gets_a_legal_name_of_its_own(api):
    same = {"operationId": "pets.list"}
    paths = {
        "/a": {"get": same, "put": same, "parameters": []},
        "/a/": {"put": {}},
        "x-a": {"get": {}},
    }
    assert list(await api({"paths": paths}).tools()) == ["pets_list", "put_a", "put_a_2"]


async def test_openapis_own_keywords_become_json_schema(api):
    fields = {
        "id": {"type": "integer", "readOnly": True},
        "age": {"type": "number", "minimum": 0, "exclusiveMinimum": True},
        "kind": {"type": "string", "enum": ["cat"], "nullable": True},
        "friend": ref("Pet"),
    }
    pet = {"allOf": [ref("Named"), {"properties": fields, "required": ["id"]}]}
    named = {"properties": {"name": {"type": "string"}}, "required": ["name"]}
    schema = (await api(posting(ref("Pet"), Pet=pet, Named=named)).tools())["post"]["inputSchema"]
    check = jsonschema_rs.validator_for(schema, offline=True).is_valid
    assert check({"name": "a", "age": 0.1, "kind": None, "friend": {"name": "b"}})
    for wrong in ({"age": 0}, {"kind": "dog"}, {"id": 1}, {"friend": {}}):
        assert not check({"name": "a"} | wrong)


async def test_a_flaw_in_a_part_that_no_tool_needs_hides_none(api, tmp_path):
    flawed = YAML.replace("{description: Fine}", "{$ref: gone.yaml, description: it\x92s}")
    (tmp_path / "a.yaml").write_text(flawed, encoding="utf-8")
    assert list(await api(tmp_path / "a.yaml").tools()) == ["pets"]


async def test_parameters_keep_the_names_that_the_document_gives_them(api):
    names = ["$top", "page[size]", "城市"]
    paths = {"/": {"get": {"parameters": [{"name": name, "in": "query"} for name in names]}}}
    assert list((await api({"paths": paths}).tools())["get"]["inputSchema"]["properties"]) == names


async def test_references_that_loop_or_dangle_hide_no_tool(api):
    document = posting(ref("A"), A=ref("B"), B={"allOf": [ref("A"), ref("Missing")]})
    document["paths"]["/loop"] = {"$ref": "#/paths/~1loop"}
    document["paths"]["/again"] = {"$ref": "#/paths/~1"}
    assert list(await api(document).tools()) == ["post", "post_again"]


async def test_a_schema_stays_small_where_everything_refers_to_everything(api):
    schemas = {
        f"S{n}": {"description": "x" * 500, "properties": {"a": ref(f"S{n + 1}"), "b": ref("S0")}}
        for n in range(2000)
    }
    tool = (await api(posting(ref("S0"), **schemas)).tools())["post"]
    assert len(json.dumps(tool)) < 40_000
    assert tool["inputSchema"]["$defs"]["S1"]["properties"]["a"] == {"$ref": "#/$defs/S2"}


async def test_files_beside_the_document_are_read_and_others_are_not(api, tmp_path):
    (tmp_path / "api" / "parts").mkdir(parents=True)
    (tmp_path / "api/parts/a.yaml").write_text("A: {$ref: '#/B'}\nB: {description: near}")
    (tmp_path / "private.json").write_text('{"description": "far"}')
    outside = ("../private.json", "%2e%2e/private.json", (tmp_path / "private.json").as_uri())
    fields = {f"f{n}": {"$ref": each} for n, each in enumerate(("parts/a.yaml#/A", *outside))}
    document = {"openapi": "3.1.0"} | posting({"properties": fields})
    (tmp_path / "api/main.json").write_text(json.dumps(document))
    listed = json.dumps(await api(tmp_path / "api/main.json").tools())
    assert "near" in listed and "far" not in listed


async def test_a_manifest_on_disk_uses_the_document_beside_it(api, tmp_path):
    (tmp_path / "openapi.yaml").write_text(YAML, encoding="utf-8")
    manifest = {"api": {"url": "https://placeholder.invalid/.well-known/openapi.yaml"}}
    (tmp_path / "ai-plugin.json").write_text(json.dumps(manifest))
    source = api(tmp_path / "ai-plugin.json")
    assert list(await source.tools()) == ["pets"]
    with pytest.raises(NotSent, match='Set "baseUrl"'):
        await source.call("pets", on="no")


async def test_the_address_comes_from_the_documents_servers(api, shop_url):
    host = shop_url.removeprefix("http://")
    paths = {"/all": {"get": {}}}
    server = {"url": "http://{host}/pets/", "variables": {"host": {"default": host}}}
    swagger = {"swagger": "2.0", "host": host, "basePath": "/pets", "schemes": ["http"]}
    for top in ({"servers": [server]}, swagger):
        assert await api(top | {"paths": paths}).data("get_all") == {"result": ["Rex"]}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"openapi": "3.0.0"\n"paths": {}}', r"a\.yaml:3: not valid JSON"),
        ("openapi: 3.0.0\npaths:\n\t/a: {}", r"a\.yaml:3: not valid YAML"),
        ("<html></html>", "not an OpenAPI document"),
        ("name: x", 'has no "openapi"'),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: &a [*a]", "nested"),
        pytest.param(BOMB, "limit", id="aliases"),
        pytest.param("a: " + "[" * 100_000, "nest", id="deep YAML"),
        pytest.param('{"a":' * 100_000, "nested", id="deep JSON"),
        pytest.param(" " * (33 * 2**20), "32 MiB", id="large"),
    ],
)
async def test_a_bad_document_is_refused_with_its_cause(api, tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    source = api(tmp_path / "a.yaml")
    with pytest.raises(NotSent, match=f'server "api": .*{cause}'):
        await source.listing()
    assert source.health().state == "failed"


WORDS = st.sampled_from(
    [
        "name",
        "in",
        "path",
        "query",
        "header",
        "body",
        "formData",
        "schema",
        "content",
        "application/json",
        "properties",
        "items",
        "allOf",
        "oneOf",
        "required",
        "type",
        "nullable",
        "enum",
        "$ref",
        "url",
        "variables",
        "style",
        "/{a}",
        "x",
    ]
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.sampled_from(["openapi", "swagger"]), JUNK, JUNK)
def test_a_malformed_operation_is_still_a_tool(version, one, other):
    operation = {
        "parameters": [one, {"name": "a", "in": "query", "schema": other}],
        "requestBody": {"content": {"application/json": {"schema": one}}},
        **dict.fromkeys(("servers", "security", "consumes", "summary"), other),
    }
    root = {version: "3", "paths": {"/{a}": {"post": operation}}, "components": one}
    description = Description("file:///a.json", {"file:///a.json": root}, {})
    [tool] = tools_of(description, OpenApi(document="a.json"), trusted=False).values()
    assert (
        "a" in msgspec.json.decode(msgspec.json.encode(tool.definition))["inputSchema"]["required"]
    )
