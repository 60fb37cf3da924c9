"""The HTTP headers in which the newest revision mirrors parts of a request."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from vagus.protocol.result import Json
from vagus.protocol.revisions import NEWEST, object_at

# From a header's name to the path of the argument that it mirrors.
HeaderParams = dict[str, tuple[str, ...]]

_ANNOTATION = "x-mcp-header"
_TOKEN = re.compile(r"[!#$%&'*+\-.^_`|~0-9A-Za-z]+")
_PLAIN = re.compile(r"(?:[!-~](?:[ -~]*[!-~])?)?")
# The parameter of each method that the `Mcp-Name` header repeats.
NAME_PARAMS = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}
_INSTANCE_KEYWORDS = ("const", "default", "enum", "examples")
_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def request_headers(
    method: str, params: Json, mirrors: HeaderParams | None = None
) -> dict[str, str]:
    """Return the headers that repeat a request's method, name and mirrored arguments."""
    headers = {"MCP-Protocol-Version": NEWEST, "Mcp-Method": method}
    if method in NAME_PARAMS and (name := params.get(NAME_PARAMS[method])) is not None:
        headers["Mcp-Name"] = header_value(name)
    for header, (*parents, last) in (mirrors or {}).items():
        value = object_at(params, "arguments", *parents).get(last)
        if isinstance(value, str | int | float):
            headers[f"Mcp-Param-{header}"] = header_value(value)
    return headers


def header_value(value: str | float) -> str:
    """Encode a value for a header: as it is if it is plain ASCII, or else in base64."""
    if isinstance(value, bool):
        return "true" if value else "false"
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    looks_encoded = text.startswith("=?base64?") and text.endswith("?=")
    if _PLAIN.fullmatch(text) and not looks_encoded:
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def header_params_of(schema: Any) -> HeaderParams:
    """Return the arguments that a tool's input schema marks with `x-mcp-header`.

    Raises ValueError, with the reason, if a mark breaks the spec's rules.
    """
    mirrors: HeaderParams = {}
    for path, annotated in _marked_schemas(schema, ()):
        name, types = annotated[_ANNOTATION], annotated.get("type")
        if not isinstance(name, str) or not _TOKEN.fullmatch(name):
            raise ValueError(f"{_ANNOTATION} {name!r} is not a header name")
        if name.lower() in map(str.lower, mirrors):
            raise ValueError(f"{_ANNOTATION} {name!r} is used twice")
        if not path:
            raise ValueError(f"{_ANNOTATION} {name!r} is not on a plain property")
        types = [each for each in types if each != "null"] if isinstance(types, list) else [types]
        if not types or any(each not in ("string", "integer", "boolean") for each in types):
            raise ValueError(f"{_ANNOTATION} {name!r} is not on a string, integer or boolean")
        mirrors[name] = path
    return mirrors


def _marked_schemas(
    schema: Any, path: tuple[str, ...] | None
) -> Iterator[tuple[tuple[str, ...] | None, Json]]:
    """Yield each marked subschema, with its path if only `properties` lead to it."""
    if isinstance(schema, list):
        for item in schema:
            yield from _marked_schemas(item, None)
    for keyword, value in object_at(schema).items():
        if keyword == _ANNOTATION:
            yield path, schema
        elif keyword in _SCHEMA_MAPS:
            for name, inner in object_at(value).items():
                reachable = keyword == "properties" and path is not None
                yield from _marked_schemas(inner, (*(path or ()), name) if reachable else None)
        elif keyword not in _INSTANCE_KEYWORDS:
            yield from _marked_schemas(value, None)
