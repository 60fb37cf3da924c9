"""Builds the HTTP request for a tool's arguments. No I/O."""

import base64
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

import msgspec
from msgspec import Struct

from vagus.config.servers import OpenApi
from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at
from vagus.protocol.wire.errors import NotSent
from vagus.sources.openapi.operations import FORM, MULTIPART, PLACEHOLDER, Body, Operation, is_json
from vagus.sources.openapi.tools import OperationTool

_SEPARATORS = {"spaceDelimited": "%20", "pipeDelimited": "%7C", "tabDelimited": "%09"}

Escape = Callable[[str], str]

_DATA_URL = re.compile(r"data:([\w.+/-]*+)((?:;[\w-]++=[^;,]*+)*+);base64,(.*)", re.DOTALL)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _percent_encode(text: str) -> str:
    return quote(text, safe="")


def _serialize_pairs(name: str, value: Any, style: str, explode: bool) -> list[str]:
    """Serialize a parameter as the `NAME=VALUE` items of a query, a form or a cookie."""
    if style == "deepObject":
        return [
            f"{_percent_encode(key)}={_percent_encode(_as_text(item))}"
            for key, item in _leaves(name, value)
        ]
    if style == "json":
        value = msgspec.json.encode(value).decode()
    if explode and isinstance(value, dict):
        return _serialize_items(value, _percent_encode, explode=True)
    words = _serialize_items(value, _percent_encode, explode=False)
    if words and not explode:
        words = [_SEPARATORS.get(style, ",").join(words)]
    return [f"{_percent_encode(name)}={word}" for word in words]


def serialize_value(
    name: str, value: Any, style: str, explode: bool, escape: Escape = _percent_encode
) -> str:
    """Serialize a parameter for a path or a header."""
    if style == "matrix":
        return "".join(f";{pair}" for pair in _serialize_pairs(name, value, "form", explode))
    if style == "json":
        value = msgspec.json.encode(value).decode()
    words = _serialize_items(value, escape, explode=explode)
    if style == "label":
        return "." + ("." if explode else ",").join(words)
    return _SEPARATORS.get(style, ",").join(words)


def _serialize_items(value: Any, escape: Escape, *, explode: bool) -> list[str]:
    if not isinstance(value, dict):
        return [escape(_as_text(item)) for item in (value if isinstance(value, list) else [value])]
    separator = "=" if explode else ","
    given = ((key, item) for key, item in value.items() if item is not None)
    return [f"{escape(key)}{separator}{escape(_as_text(item))}" for key, item in given]


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{name}[{key}]", item)
    elif value is not None:
        yield name, value


class Routes:
    """A service's path templates, filled in so that no argument reaches another operation."""

    def __init__(self, operations: Iterable[Operation], *, slashes: bool) -> None:
        self._slashes = slashes
        self._paths: dict[tuple[str, int], list[str]] = defaultdict(list)
        for operation in operations:
            self._paths[operation.method, operation.path.count("/")].append(operation.path)

    def fill(self, operation: Operation, values: Mapping[str, str]) -> str:
        """Return an operation's path with these percent-encoded values, or raise NotSent."""
        for name in PLACEHOLDER.findall(operation.path):
            self._check(name, unquote(values.get(name, "")))
        parts = PLACEHOLDER.split(operation.path)
        path = "".join(
            values[part] if index % 2 else quote(part, safe="/:@!$&'()*+,;=%?")
            for index, part in enumerate(parts)
        )
        for other in self._paths[operation.method, operation.path.count("/")]:
            if _is_narrower(other, operation.path) and _matches_template(other, unquote(path)):
                raise NotSent(
                    f"These arguments make the path of another operation, {operation.method} "
                    f"{other}. Call its own tool."
                )
        return path

    def _check(self, name: str, value: str) -> None:
        # Many servers decode a path before they route it, and some proxies decode it twice.
        segments = re.split(r"[/\\]", unquote(value))
        if any(segment.partition(";")[0] in (".", "..") or not segment for segment in segments):
            raise NotSent(f'The path argument "{name}" cannot be empty, "." or "..".')
        if len(segments) > 1 and not self._slashes:
            raise NotSent(
                f'The path argument "{name}" cannot hold a slash, which could change the route. '
                'If this service needs one, set "pathSlashes": true in its entry.'
            )


def _is_narrower(template: str, than: str) -> bool:
    return len(PLACEHOLDER.sub("", template)) > len(PLACEHOLDER.sub("", than))


def _matches_template(template: str, path: str) -> bool:
    """Return whether a path has a template's literal parts in order, with text between them."""
    first, *rest = PLACEHOLDER.split(template.lower())[::2]
    path = path.lower()
    if not rest:
        return path == first
    position = len(first)
    for part in rest[:-1]:
        if (found := path.find(part, position + 1)) < 0:
            return False
        position = found + len(part)
    return (
        path.startswith(first) and path.endswith(rest[-1]) and position + len(rest[-1]) < len(path)
    )


class HttpRequest(Struct, frozen=True):
    """An HTTP request that is ready to send."""

    method: str
    url: str  # percent-encoded
    headers: dict[str, str]
    content: bytes | None = None


def request_for(
    tool: OperationTool, arguments: Json, endpoint: OpenApi, routes: Routes
) -> HttpRequest:
    """Build the request for a call of a tool, with the service's credentials."""
    operation = tool.operation
    path: dict[str, str] = {}
    headers = {"Accept": "application/json, */*;q=0.8"}
    listed: dict[str, list[str]] = {"query": [], "cookie": []}
    for argument, each in tool.parameters.items():
        if (value := arguments.get(argument)) is None:
            continue
        if each.place == "path":
            path[each.name] = serialize_value(each.name, value, each.style, each.explode)
        elif each.place == "header":
            headers[each.name] = serialize_value(each.name, value, each.style, each.explode, str)
        else:
            listed[each.place] += _serialize_pairs(each.name, value, each.style, each.explode)

    content = None
    if operation.body and (body := _body_value(tool, operation.body, arguments)) is not None:
        headers["Content-Type"], content = _encode_body(body, operation.body, tool.files)
    headers |= auth_headers(endpoint)
    if key := endpoint.auth.api_key:
        place, name = operation.key or ("header", "Authorization")
        if place == "header":
            headers[name] = key if operation.key else f"Bearer {key}"
        else:
            listed[place].append(
                f"{_percent_encode(name)}={_percent_encode(key) if place == 'query' else key}"
            )
    if listed["cookie"]:
        given = [headers.pop(name) for name in list(headers) if name.lower() == "cookie"]
        headers["Cookie"] = "; ".join(listed["cookie"] + given)
    if wrong := [name for name, value in headers.items() if _CONTROL.search(name + value)]:
        raise NotSent(f'The header "{wrong[0]}" must be one line of text.')

    base, _, base_query = service_url(endpoint, tool).partition("?")
    route, _, route_query = routes.fill(operation, path).partition("?")
    query = "&".join(filter(None, (base_query, route_query, *listed["query"])))
    url = base.rstrip("/") + route + (f"?{query}" if query else "")
    return HttpRequest(operation.method, url, headers, content)


def auth_headers(endpoint: OpenApi) -> dict[str, str]:
    """Return the configured headers and credentials that need no document to place them."""
    auth, headers = endpoint.auth, {}
    if auth.bearer:
        headers["Authorization"] = f"Bearer {auth.bearer}"
    elif auth.username is not None:
        pair = f"{auth.username}:{auth.password}".encode()
        headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
    return headers | endpoint.headers


def service_url(endpoint: OpenApi, tool: OperationTool) -> str:
    url = endpoint.base_url or tool.operation.server
    if not re.match(r"https?://[^/{}]+(/[^{}]*)?$", url, re.IGNORECASE):
        raise NotSent('The document gives no full address for the service. Set "baseUrl".')
    return url


def _body_value(tool: OperationTool, body: Body, arguments: Json) -> Any:
    if tool.body_argument:
        return arguments.get(tool.body_argument)
    fields = {name: value for name, value in arguments.items() if name not in tool.parameters}
    return fields if fields or body.required else None


def _encode_body(value: Any, body: Body, files: frozenset[str]) -> tuple[str, bytes]:
    if is_json(body.media_type):
        return body.media_type.replace("*+", ""), msgspec.json.encode(value)
    if body.media_type.startswith(MULTIPART):
        return _multipart(_fields(value), files)
    if body.media_type.startswith(FORM):
        return FORM, _form(_fields(value), body.encoding).encode()
    _, media_type, content = _parse_file(_as_text(value))
    return media_type if "*" in body.media_type else body.media_type, content


def _fields(value: Any) -> Json:
    if not isinstance(value, dict):
        raise NotSent("The body of a form must be an object.")
    return {name: item for name, item in value.items() if item is not None}


def _form(fields: Json, encoding: Json) -> str:
    encoded = []
    for name, value in fields.items():
        options = object_at(encoding, name)
        style = str(
            options.get("style", "form" if options or not isinstance(value, dict) else "json")
        )
        encoded += _serialize_pairs(
            name, value, style, options.get("explode", style == "form") is True
        )
    return "&".join(encoded)


def _multipart(fields: Json, files: frozenset[str]) -> tuple[str, bytes]:
    """Encode a multipart body as bytes, so that it can be sent again after a redirect."""
    boundary = secrets.token_hex(16)
    parts = []
    for name, value in fields.items():
        for item in value if isinstance(value, list) else [value]:
            head = f'--{boundary}\r\nContent-Disposition: form-data; name="{_escape_name(name)}"'
            content = _as_text(item).encode()
            if name in files:
                filename, media_type, content = _parse_file(_as_text(item))
                head += (
                    f'; filename="{_escape_name(filename or name)}"\r\nContent-Type: {media_type}'
                )
            elif isinstance(item, dict | list):
                head += "\r\nContent-Type: application/json"
            parts += [head.encode(), b"\r\n\r\n", content, b"\r\n"]
    return f"{MULTIPART}; boundary={boundary}", b"".join([*parts, f"--{boundary}--\r\n".encode()])


def _escape_name(name: str) -> str:
    return re.sub(r'["\\\r\n]', lambda found: _percent_encode(found[0]), name)


def _parse_file(text: str) -> tuple[str, str, bytes]:
    """Return the name, type and bytes of a data URL or of plain text. No local file is read."""
    if not (data := _DATA_URL.fullmatch(text)):
        return "", "text/plain; charset=utf-8", text.encode()
    attributes = dict(pair.split("=", 1) for pair in data[2].split(";")[1:])
    try:
        content = base64.b64decode("".join(data[3].split()), validate=True)
    except ValueError as error:
        raise NotSent(f"A file's data URL is not valid base64: {error}.") from error
    return unquote(attributes.get("name", "")), data[1] or "application/octet-stream", content
