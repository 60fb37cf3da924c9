"""An operation as a tool: its name, its arguments, and where in the request each one goes."""

import re
from collections.abc import Collection, Container

from msgspec import Struct

from vagus.config.servers import OpenApi
from vagus.protocol.result import Json
from vagus.sources.openapi.description import Description
from vagus.sources.openapi.operations import (
    FORM,
    MULTIPART,
    Operation,
    Parameter,
    is_json,
    operations,
)
from vagus.sources.openapi.schemas import Schemas

MAX_NAME = 64
MAX_DESCRIPTION = 2000

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "QUERY")
_IDEMPOTENT_METHODS = ("PUT", "DELETE")
# No argument sets these, whatever a document says: they frame, route or sign the request.
_RESERVED_HEADERS = re.compile(
    r"accept|authorization|connection|content-(length|type)|cookie|host|proxy-.*|te"
    r"|transfer-encoding|upgrade|x-(http-)?method(-override)?"
)


class OperationTool(Struct, frozen=True, kw_only=True):
    """An operation's tool definition, and how the tool's arguments map to the request."""

    definition: Json  # the MCP tool object
    operation: Operation
    parameters: dict[str, Parameter]  # by argument
    body_argument: str | None  # None: the arguments that are not parameters make the body
    files: frozenset[str]  # the fields of a multipart body that are files


def tools_of(
    description: Description, endpoint: OpenApi, *, trusted: bool
) -> dict[str, OperationTool]:
    """Return a tool for each operation of a document, by name."""
    schemas = Schemas(description)
    tools: dict[str, OperationTool] = {}
    for operation in operations(description):
        name = _name(operation, tools)
        parameters = _arguments(operation, endpoint)
        tools[name] = _tool(name, operation, parameters, schemas, trusted)
    return tools


def _tool(
    name: str,
    operation: Operation,
    parameters: dict[str, Parameter],
    schemas: Schemas,
    trusted: bool,
) -> OperationTool:
    properties = {key: schemas.convert(each.schema) for key, each in parameters.items()}
    required = [key for key, each in parameters.items() if each.required]
    body_argument, files = None, frozenset[str]()
    if body := operation.body:
        raw = schemas.merged(body.schema)
        fields = raw.get("properties")
        if isinstance(fields, dict):
            files = frozenset(key for key, each in fields.items() if schemas.holds_file(each))
        is_structured = is_json(body.media_type) or body.media_type.startswith((FORM, MULTIPART))
        schema = schemas.convert(raw)
        if is_structured and _can_spread(schema, parameters):
            properties |= schema["properties"]
            required += schema.get("required", []) if body.required else []
        else:
            body_argument = _unique_name("body", parameters)
            as_text = {"type": "string", "description": f"The content, as {body.media_type}."}
            is_file = schemas.holds_file(body.schema)
            properties[body_argument] = (
                schemas.convert(body.schema) if is_structured or is_file else as_text
            )
            required += [body_argument] if body.required else []
    arguments = {"type": "object", "properties": properties, "additionalProperties": False}
    definition = {
        "name": name,
        "description": _summary(operation),
        "inputSchema": schemas.standalone(arguments | ({"required": required} if required else {})),
        "annotations": {
            "readOnlyHint": operation.method in _SAFE_METHODS,
            # HTTP promises it, but only the user can vouch that this service keeps the promise.
            "idempotentHint": operation.method
            in _SAFE_METHODS + (_IDEMPOTENT_METHODS if trusted else ()),
        },
    }
    return OperationTool(
        definition=definition,
        operation=operation,
        parameters=parameters,
        body_argument=body_argument,
        files=files,
    )


def _can_spread(body: Json, parameters: Collection[str]) -> bool:
    """Return whether a body's fields can stand beside the parameters, which models find easier."""
    fields = body.get("properties", {})
    return (
        bool(fields)
        and fields.keys().isdisjoint(parameters)
        and fields.keys() >= set(body.get("required", ()))
        and body.get("additionalProperties", False) is False
        and body.keys().isdisjoint(("anyOf", "oneOf", "allOf", "$ref"))
    )


def _arguments(operation: Operation, endpoint: OpenApi) -> dict[str, Parameter]:
    """Return the parameters that the config does not fill in, each under a unique name."""
    filled = {("header", name.lower()) for name in endpoint.headers}
    if endpoint.auth.api_key and operation.key:
        filled.add((operation.key[0], operation.key[1].lower()))
    arguments: dict[str, Parameter] = {}
    for each in sorted(operation.parameters, key=lambda each: each.place != "path"):
        is_reserved = each.place == "header" and _RESERVED_HEADERS.fullmatch(each.name.lower())
        if not is_reserved and (each.place, each.name.lower()) not in filled:
            name = f"{each.place}_{each.name}" if each.name in arguments else each.name
            arguments[_unique_name(name, arguments)] = each
    return arguments


def _name(operation: Operation, taken: Container[str]) -> str:
    """Name a tool by its `operationId`, or else its route, which survives a reordering."""
    route = _sanitize_name(f"{operation.method.lower()} {operation.path}")
    stated = _sanitize_name(str(operation.raw.get("operationId") or ""))
    return _unique_name(stated if stated and stated not in taken else route, taken)


def _sanitize_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name, flags=re.ASCII).strip("_")[:MAX_NAME]


def _unique_name(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name[: MAX_NAME - 6]}_{number}"
    return candidate


def _summary(operation: Operation) -> str:
    raw = operation.raw
    prose = (str(raw.get(key) or "").strip() for key in ("summary", "description"))
    route = f"{operation.method} {operation.path}"
    route += " (deprecated)" if raw.get("deprecated") is True else ""
    return "\n".join(
        filter(None, ("\n".join(dict.fromkeys(prose)).strip()[:MAX_DESCRIPTION], route))
    )
