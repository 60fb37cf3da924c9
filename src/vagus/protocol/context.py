"""The metadata of one request to a server, and the client's settings for a connection."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import object_at
from vagus.version import VERSION

# All that a server may ask of a client. A run can answer all of it.
CAPABILITIES: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}

IDENTITY = {"name": "vagus", "version": VERSION}


class RequestContext(Struct, frozen=True, kw_only=True):
    """What accompanies one request to a source: whose it is, its metadata and its callbacks."""

    # Whose request this is. Before 2026-07-28, a server's request names no call, so it is refused
    # while the calls in flight have different owners.
    owner: str = ""
    # The caller's own `_meta`, passed on beside the keys that the connection sets.
    meta: Json | None = None
    # What the caller can be asked, as MCP client capabilities.
    capabilities: Json | None = None
    log_level: str | None = None
    follow_tasks: bool = True  # False: a server is offered tasks only if `capabilities` has them
    # Takes the method and parameters of each progress or log notification of this request.
    notify: Callable[[str, Json], None] | None = None
    # Added to the HTTP request, where the server's entry asks for them to be forwarded.
    headers: Mapping[str, str] | None = None
    # How a macro or a program calls a tool as the same caller, in the same run. The first
    # argument tells apart the calls inside this one, and is the same when they are replayed.
    nested: Callable[[str, str, Json], Awaitable[Result]] | None = None
    # Carries out one of Vagus's own tools, by name, for the caller and run of this request.
    own_tool: Callable[[str, Json], Awaitable[Result]] | None = None


class ClientSettings(Struct, frozen=True, kw_only=True):
    """The client's side of a connection: its capabilities, roots, timeouts and callbacks."""

    capabilities: Json  # what a server may ask, unless a request's context says otherwise
    roots: Sequence[Path]
    idle_seconds: float  # for a call without progress
    max_seconds: float  # for a call in all
    # Takes the notifications that belong to no request.
    on_notification: Callable[[str, Json], None]
    log: Callable[[str], None]

    def declared_capabilities(self, capabilities: Json | None = None) -> Json:
        """Return the capabilities to declare to a server, with `roots` if there are any.

        Every request has the extensions for which the server's tools were listed.
        """
        if capabilities is None:
            capabilities = {key: each for key, each in self.capabilities.items() if key != "roots"}
        elif extensions := self.capabilities.get("extensions"):
            given = object_at(capabilities, "extensions")
            capabilities = capabilities | {"extensions": extensions | given}
        return capabilities | {"roots": {}} if self.roots else capabilities

    def list_roots(self) -> Json:
        """Return the result of `roots/list`."""
        roots = [root.absolute() for root in self.roots]
        return {"roots": [{"uri": root.as_uri(), "name": root.name} for root in roots]}

    def split_root_requests(self, requests: Json) -> tuple[tuple[str, ...], Json]:
        """Split a server's input requests into the keys that our roots answer, and the rest."""
        root_keys = tuple(
            key
            for key in requests
            if self.roots and object_at(requests, key).get("method") == "roots/list"
        )
        return root_keys, {key: each for key, each in requests.items() if key not in root_keys}
