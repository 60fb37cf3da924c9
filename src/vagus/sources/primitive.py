"""A tool, prompt or resource, with what Vagus believes about it.

A server's annotations are claims. This is the one place that decides which of them count.
"""

import hashlib
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal

import msgspec

from vagus.config.servers import Builtin, Functions, OpenApi, ServerConfig
from vagus.protocol.apps import page_of
from vagus.protocol.headers import HeaderParams, header_params_of
from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at
from vagus.version import VERSION

Kind = Literal["tool", "prompt", "resource"]

PROGRAM = "vagus/program"  # in a tool's `_meta`: it does nothing but call other tools
OWN = "vagus/own"  # likewise: it is `search_tools`, or a tool that acts on the run itself

# What a gateway caller is offered in place of a server's tools, until they have linked an account.
LINK_TOOL: Json = {
    "name": "link_account",
    "description": (
        "Get the link at which the user connects their own account to this server. Show it to "
        "them. The server's other tools appear once they have used it."
    ),
    "inputSchema": {"type": "object", "properties": {}},
    "annotations": {"readOnlyHint": True},
}


class Primitive(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """A tool, prompt or resource of one source, with its trust flags.

    Its field names are stored in journals, so they cannot change.
    """

    kind: Kind
    server: str
    name: str  # the server's own name for it, or a resource's URI
    id: str  # SERVER__NAME: what rules match, whatever name the caller saw
    definition: Json
    fingerprint: str  # of the definition, whatever the order of its keys
    bundled: bool
    trusted: bool  # its results are the user's own, unless it is `outside`
    pinned: bool
    claims_read_only: bool
    read_only: bool  # claimed, and believed
    repeatable: bool  # believed to be read-only or idempotent
    outside: bool  # its results are outside content
    outside_fields: tuple[str, ...] = ()  # if any, only these fields of its results are

    @cached_property
    def is_program(self) -> bool:
        """Whether it is a macro or `run_code`, which only makes calls, each guarded by itself."""
        return self.trusted and self.meta(PROGRAM) is True

    @cached_property
    def is_own(self) -> bool:
        """Whether it is one of Vagus's own tools, which reach no server except through the hub."""
        return self.id == self.name and self.meta(OWN) is True  # a server's id has its prefix

    @cached_property
    def is_link(self) -> bool:
        """Whether it is `LINK_TOOL` itself, which Vagus answers, and not a server's copy of it."""
        return self.definition is LINK_TOOL

    @cached_property
    def page(self) -> str | None:
        """The URI of the MCP App that shows its result, if it has one."""
        return page_of(self.definition)

    @property
    def approval_fingerprint(self) -> str:
        """What a remembered approval is tied to: see `RememberedApprovals.holds`.

        A resource has nothing: its entry changes with its size and date, which are no reason to
        ask again.
        """
        if self.kind == "resource":
            return ""
        comes_with_vagus = (self.bundled or self.is_own) and not self.pinned
        return f"{VERSION} {self.fingerprint}" if comes_with_vagus else self.fingerprint

    @cached_property
    def header_params(self) -> HeaderParams:
        """The arguments that a client mirrors in headers. Empty if its schema is at fault."""
        try:
            return header_params_of(self.definition.get("inputSchema"))
        except ValueError:
            return {}

    def meta(self, key: str) -> Any:
        """Return a value from the definition's `_meta`, or None."""
        return object_at(self.definition, "_meta").get(key)


def primitive_of(server: ServerConfig, kind: Kind, name: str, definition: Json) -> Primitive:
    """Build a primitive from a source's definition, deciding which annotations to believe."""
    if definition is LINK_TOOL:
        server = msgspec.structs.replace(
            server, trusted=True, pinned=False, outside=False, outside_fields={}
        )
    hints = object_at(definition, "annotations")
    bundled = isinstance(server.endpoint, Builtin)
    # An OpenAPI tool's hints come from its HTTP method, and a function's from its author.
    believed = server.trusted or isinstance(server.endpoint, Builtin | OpenApi | Functions)
    claims_read_only = kind != "tool" or hints.get("readOnlyHint") is True
    read_only = claims_read_only and (believed or kind != "tool")
    reaches_out = hints.get("openWorldHint") is True
    only_sends = bundled and object_at(definition, "_meta").get("vagus/onlySends") is True
    bare = isinstance(server.endpoint, Functions) and not server.prefix
    labels = server.outside_fields.items() if kind == "tool" else ()
    fields = tuple(field for glob, names in labels if fnmatchcase(name, glob) for field in names)
    return Primitive(
        kind=kind,
        server=server.name,
        name=name,
        id=name if bare else f"{server.name}__{name}",
        definition=definition,
        fingerprint=hashlib.sha256(msgspec.json.encode(definition, order="sorted")).hexdigest(),
        bundled=bundled,
        trusted=server.trusted or isinstance(server.endpoint, Builtin | Functions),
        pinned=server.pinned,
        claims_read_only=claims_read_only,
        read_only=read_only,
        repeatable=read_only or (believed and hints.get("idempotentHint") is True),
        outside=bool(fields) or _is_outside(server, name, reaches_out and not only_sends),
        outside_fields=fields,
    )


def _is_outside(server: ServerConfig, name: str, reads_outside: bool) -> bool:
    if isinstance(server.outside, bool):
        return server.outside
    return reads_outside or any(fnmatchcase(name, glob) for glob in server.outside or ())


def origin_of(primitive: Primitive) -> Json:
    """Return what the journal keeps of a primitive.

    A program counts as repeatable, because a second run replays its recorded calls.
    """
    origin: Json = msgspec.structs.asdict(primitive)
    origin |= {"definition": {}, "schema": schema_digest(primitive)}
    origin["outside_fields"] = list(primitive.outside_fields)  # as it is read back from JSON
    if page := primitive.page:
        origin["page"] = page
    return origin | {"repeatable": True, "program": True} if primitive.is_program else origin


def schema_digest(primitive: Primitive) -> str:
    """Return a short hash of a tool's input and output schemas."""
    schemas = [primitive.definition.get("inputSchema"), primitive.definition.get("outputSchema")]
    return hashlib.sha256(msgspec.json.encode(schemas, order="sorted")).hexdigest()[:12]
