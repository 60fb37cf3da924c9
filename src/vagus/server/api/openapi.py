"""The two OpenAPI documents: of the API, from its endpoints' types, and of a caller's tools."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from types import UnionType
from typing import Any, get_args
from urllib.parse import quote

import msgspec

from vagus.events import Event
from vagus.protocol.result import Json
from vagus.server.api import idempotency
from vagus.server.api.endpoints import Endpoint, EventStream, Failure, FileDownload
from vagus.version import VERSION

_NOT_JSON = {EventStream: "text/event-stream", FileDownload: "application/octet-stream"}
_SCHEMAS = "#/components/schemas/"
_IDEMPOTENCY_KEY = {
    "name": idempotency.HEADER,
    "in": "header",
    "description": "A random value. A request that repeats it gets the first reply again.",
    "schema": {"type": "string", "minLength": 1, "maxLength": idempotency.MAX_KEY_CHARACTERS},
}


def api_document(endpoints: Sequence[Endpoint]) -> Json:
    """Describe the API, from its endpoints' signatures and docstrings."""
    schemas: Json = {}

    def schema(shape: Any) -> Json:
        (found,), parts = msgspec.json.schema_components([shape], ref_template=_SCHEMAS + "{name}")
        schemas.update(parts)
        return found

    schemas["Event"] = schema(Event)
    paths: defaultdict[str, Json] = defaultdict(dict)
    for endpoint in endpoints:
        path, function = endpoint.path.replace(":path}", "}"), endpoint.function
        content: Json = {}
        is_union = isinstance(endpoint.returns, UnionType)
        for shape in get_args(endpoint.returns) if is_union else [endpoint.returns]:
            content |= {_NOT_JSON[shape]: {}} if shape in _NOT_JSON else _json(schema(shape))
        operation: Json = {
            "operationId": function.__name__,
            "summary": function.__doc__,
            "tags": [function.__module__.rpartition(".")[2]],
            "parameters": [
                {
                    "name": name,
                    "in": "path" if f"{{{name}}}" in path else "query",
                    "required": parameter.default is parameter.empty,
                    "schema": _never_null(schema(parameter.annotation)),
                }
                for name, parameter in endpoint.parameters.items()
            ],
            "responses": {
                "200": {"description": "Done", "content": content},
                "default": {"description": "Refused", "content": _json(schema(Failure))},
            },
        }
        if endpoint.method != "GET":
            operation["parameters"] = [*operation["parameters"], _IDEMPOTENCY_KEY]
        if endpoint.body:
            operation["requestBody"] = {"content": _json(schema(endpoint.body.annotation))}
        paths[path][endpoint.method.lower()] = operation
    return _document("Vagus", "/", paths, schemas)


def tools_document(tools: Iterable[Json]) -> Json:
    """Describe MCP tools as an OpenAPI service, with one POST operation for each."""
    paths: Json = {}
    schemas: Json = {}
    for number, tool in enumerate(tools):
        schema = tool.get("inputSchema", {})
        if (moved := _rebase_refs(schema, f"{_SCHEMAS}tool{number}")) != schema:
            schema = schemas[f"tool{number}"] = moved
        operation = {
            "operationId": tool["name"],
            "description": str(tool.get("description") or ""),
            "requestBody": {"required": True, "content": _json(schema)},
            "responses": {"200": {"description": "An MCP result", "content": _json({})}},
        }
        paths[f"/{quote(tool['name'])}"] = {"post": operation}
    return _document("Vagus tools", "/v1/tools", paths, schemas)


def _document(title: str, base: str, paths: Json, schemas: Json) -> Json:
    bearer = {"bearer": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": title, "version": VERSION},
        "servers": [{"url": base}],
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": bearer},
    }


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


def _never_null(schema: Json) -> Json:
    """Drop null from a query parameter's schema, as a query leaves the parameter out instead."""
    choices: list[Json] = schema.get("anyOf", [schema])
    return next(each for each in choices if each != {"type": "null"})


def _rebase_refs(value: Any, root: str) -> Any:
    """Rewrite a schema's references to its own parts, for a schema that is placed at `root`."""
    match value:
        case {"$ref": str(target)} if target.startswith("#"):
            rest = {key: each for key, each in value.items() if key != "$ref"}
            return _rebase_refs(rest, root) | {"$ref": root + target[1:]}
        case dict():
            return {key: _rebase_refs(each, root) for key, each in value.items()}
        case list():
            return [_rebase_refs(each, root) for each in value]
    return value
