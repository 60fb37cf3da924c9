"""The operations of a document, in one shape for OpenAPI 3 and Swagger 2."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

from msgspec import Struct, field

from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at
from vagus.sources.openapi.description import Description
from vagus.sources.openapi.parsing import InvalidDocument, items

MAX_OPERATIONS = 20_000

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"

_STYLES = {"path": "simple", "header": "simple", "query": "form", "cookie": "form"}
_COLLECTIONS = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
_NOT_SCHEMA = ("name", "in", "required", "collectionFormat", "allowEmptyValue")


class Parameter(Struct, frozen=True, kw_only=True):
    """A parameter of an operation: where it goes, and how it is serialized."""

    name: str
    place: str  # path, query, header or cookie
    style: str  # `json` where the document gives a media type in place of a style
    explode: bool = False
    required: bool = False
    schema: Json = field(default_factory=dict)


class Body(Struct, frozen=True, kw_only=True):
    """An operation's request body, in the one media type that Vagus sends."""

    media_type: str
    schema: Json
    required: bool = False
    encoding: Json = field(default_factory=dict)  # of a form's fields


class Operation(Struct, frozen=True, kw_only=True):
    """One method on one path, with all that it inherits from the path and the document."""

    method: str
    path: str
    server: str  # its base URL, which a document may leave relative or empty
    parameters: tuple[Parameter, ...]
    body: Body | None
    key: tuple[str, str] | None  # the place and the name of an API key
    raw: Json  # its object in the document
    # The headers that it declares, in lower case, by status: such as 201, 2XX or DEFAULT.
    response_headers: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def headers_of(self, status: int) -> tuple[str, ...]:
        """Return the headers that are declared for a response with this status."""
        declared = self.response_headers
        keys = (str(status), f"{status // 100}XX", "DEFAULT")
        return next((declared[key] for key in keys if key in declared), ())


def operations(description: Description) -> list[Operation]:
    """Return all the operations of a document."""
    found = []
    for path, raw in object_at(description.root, "paths").items():
        shared = {} if path.startswith("x-") else description.follow(raw)
        for method, own in shared.items():
            if method.lower() in METHODS and isinstance(own, dict):
                found.append(_operation(description, method.upper(), path, shared, own))
        if len(found) > MAX_OPERATIONS:
            raise InvalidDocument(f"it has more than the limit of {MAX_OPERATIONS:,} operations.")
    return found


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().lower().endswith(("/json", "+json"))


def _operation(
    description: Description, method: str, path: str, shared: Json, own: Json
) -> Operation:
    root, own = description.root, description.follow(own)
    listed = map(description.follow, items(shared.get("parameters")) + items(own.get("parameters")))
    declared = {
        (str(each.get("in")).lower(), str(each["name"])): each for each in listed if "name" in each
    }
    path = "/" + path.partition("#")[0].removeprefix("/")
    placeholders = PLACEHOLDER.findall(path)
    for name in placeholders:
        declared.setdefault(("path", name), {"schema": {"type": "string"}})
    is_swagger = "openapi" not in root
    parameters = tuple(
        _parameter(place, name, each, is_swagger)
        for (place, name), each in declared.items()
        if place in _STYLES and (place != "path" or name in placeholders)
    )
    if is_swagger:
        body = _swagger_body(declared, items(own.get("consumes") or root.get("consumes")))
    else:
        body = _body(description.follow(own.get("requestBody")))
    servers = own.get("servers") or shared.get("servers") or root.get("servers")
    return Operation(
        method=method,
        path=path,
        server=_swagger_server(description) if is_swagger else _server(description, servers),
        parameters=parameters,
        body=body,
        key=_api_key_location(description, own),
        raw=own,
        response_headers={
            str(status).upper(): tuple(
                str(name).lower() for name in object_at(description.follow(each), "headers")
            )
            for status, each in object_at(own, "responses").items()
        },
    )


def _parameter(place: str, name: str, raw: Json, is_swagger: bool) -> Parameter:
    schema = object_at(raw, "schema")
    style = str(raw.get("style", _STYLES[place]))
    explode = raw.get("explode", style == "form") is True
    if is_swagger:
        schema = schema or _own_schema(raw)
        style, explode = _swagger_style(raw, style)
    for media_type, media in object_at(raw, "content").items():
        schema = object_at(media, "schema")
        style = "json" if is_json(media_type) else style
    if isinstance(raw.get("description"), str):
        schema = schema | {"description": raw["description"]}
    required = place == "path" or raw.get("required") is True
    return Parameter(
        name=name, place=place, style=style, explode=explode, required=required, schema=schema
    )


def _body(raw: Json) -> Body | None:
    content = object_at(raw, "content")
    if not content:
        return None
    media_type = _preferred_media_type(list(content))
    media = object_at(content[media_type])
    return Body(
        media_type="application/json" if media_type == "*/*" else media_type,
        schema=object_at(media, "schema"),
        required=raw.get("required") is True,
        encoding=object_at(media, "encoding"),
    )


def _preferred_media_type(media_types: list[str]) -> str:
    return min(
        media_types,
        key=lambda each: (
            each != "application/json",
            not is_json(each),
            each not in (FORM, MULTIPART),
        ),
    )


def _server(description: Description, servers: Any) -> str:
    server = object_at(next(iter(items(servers)), None))
    variables = object_at(server, "variables")
    url = PLACEHOLDER.sub(
        lambda name: str(object_at(variables, name[1]).get("default", name[0])),
        str(server.get("url") or "/"),
    )
    with suppress(ValueError):
        return urljoin(description.url, url)
    return url


def _api_key_location(description: Description, own: Json) -> tuple[str, str] | None:
    """Return the place and name of the operation's API key, or else of the document's first."""
    root = description.root
    schemes = object_at(root, "components").get("securitySchemes")
    schemes = object_at(schemes or root.get("securityDefinitions"))
    wanted = [
        name for way in items(own.get("security", root.get("security"))) for name in object_at(way)
    ]
    for name in (*wanted, *schemes):
        scheme = description.follow(schemes.get(name))
        if scheme.get("type") == "apiKey" and scheme.get("in") in ("header", "query", "cookie"):
            return scheme["in"], str(scheme.get("name"))
    return None


# Swagger 2


def _own_schema(parameter: Json) -> Json:
    return {key: value for key, value in parameter.items() if key not in _NOT_SCHEMA}


def _swagger_style(parameter: Json, usual: str) -> tuple[str, bool]:
    collection = str(parameter.get("collectionFormat"))
    return _COLLECTIONS.get(collection, usual), collection == "multi"


def _swagger_body(declared: dict[tuple[str, str], Json], consumes: list[Any]) -> Body | None:
    for (place, _), each in declared.items():
        if place == "body":
            content = dict.fromkeys(map(str, consumes or ["application/json"]), each)
            return _body({"content": content, "required": each.get("required")})
    fields = {name: each for (place, name), each in declared.items() if place == "formdata"}
    if not fields:
        return None
    has_file = any(each.get("type") == "file" for each in fields.values())
    required = [name for name, each in fields.items() if each.get("required") is True]
    properties = {name: _own_schema(each) for name, each in fields.items()}
    styles = {name: _swagger_style(each, "form") for name, each in fields.items()}
    return Body(
        media_type=MULTIPART if has_file or consumes == [MULTIPART] else FORM,
        schema={"type": "object", "properties": properties, "required": required},
        required=bool(required),
        encoding={name: {"style": way[0], "explode": way[1]} for name, way in styles.items()},
    )


def _swagger_server(description: Description) -> str:
    root, source = description.root, urlsplit(description.url)
    usual = "https" if source.scheme == "file" else source.scheme
    schemes = items(root.get("schemes")) or [usual]
    scheme = "https" if "https" in schemes else schemes[0]
    return f"{scheme}://{root.get('host') or source.netloc}{root.get('basePath') or ''}"
