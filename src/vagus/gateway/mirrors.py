"""Checks that a request's `Mcp-*` headers say what its body says."""

import base64
from contextlib import suppress

import msgspec

from vagus.errors import VagusError
from vagus.gateway.request import Headers, Request
from vagus.hub import Hub
from vagus.protocol.headers import NAMED_BY, Mirrors, mirrors_of
from vagus.protocol.revisions import HEADER_MISMATCH, VERSION_KEY, section
from vagus.wire.failures import RpcError

_mirrors: dict[str, Mirrors] = {}  # by a tool's fingerprint
_MAX_KNOWN = 10_000


def check_standard(request: Request, headers: Headers) -> None:
    _check(headers, b"mcp-protocol-version", request.meta[VERSION_KEY])
    _check(headers, b"mcp-method", request.method)
    if key := NAMED_BY.get(request.method):
        _check(headers, b"mcp-name", request.text(key))


async def check_arguments(hub: Hub, request: Request, headers: Headers) -> None:
    try:
        offer = (await hub.catalog.tool(request.params["name"])).offer
    except VagusError:
        return  # the hub says why, and records it
    mirrors = _mirrors.get(offer.fingerprint)
    if mirrors is None:
        if len(_mirrors) >= _MAX_KNOWN:
            _mirrors.clear()
        mirrors = _mirrors[offer.fingerprint] = {}
        with suppress(ValueError):  # no client mirrors by a schema that breaks the rules
            mirrors |= mirrors_of(offer.definition.get("inputSchema"))
    for name, (*parents, last) in mirrors.items():
        value = section(request.params, "arguments", *parents).get(last)
        _check(headers, f"mcp-param-{name}".lower().encode(), value)


def _check(headers: Headers, name: bytes, value: object) -> None:
    given = headers.get(name)
    if given is None:
        if value is None:
            return
        raise RpcError(HEADER_MISMATCH, f"The header {name.decode()} is missing.")
    with suppress(ValueError):
        text = given.decode("ascii")
        if text.startswith("=?base64?") and text.endswith("?="):
            text = base64.b64decode(text[9:-2], validate=True).decode()
        if value == (text if isinstance(value, str) else msgspec.json.decode(text)):
            return
    raise RpcError(HEADER_MISMATCH, f"The header {name.decode()} does not match the body.")
