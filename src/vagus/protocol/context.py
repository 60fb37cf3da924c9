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
    # Whose request this is. A handshake-era server's question names no call, so it is refused
    # while the calls in flight have different owners.
    owner: str = ""
    # The caller's own `_meta`, passed on beside the keys that the connection sets.
    meta: Json | None = None
    # What the caller can be asked, as MCP client capabilities.
    capabilities: Json | None = None
    log_level: str | None = None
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
    capabilities: Json  # what a server may ask, unless a request's exchange says otherwise
    roots: Sequence[Path]
    idle_seconds: float  # seconds for a call without progress
    limit: float  # seconds for a call in all
    on_notification: Callable[
        [str, Json], None
    ]  # takes the notifications that belong to no request
    log: Callable[[str], None]

    def declared(self, capabilities: Json | None = None) -> Json:
        """The capabilities to tell a server, with the one that needs nobody to be asked."""
        if capabilities is None:
            capabilities = {key: each for key, each in self.capabilities.items() if key != "roots"}
        return capabilities | {"roots": {}} if self.roots else capabilities

    def list_roots(self) -> Json:
        roots = [root.absolute() for root in self.roots]
        return {"roots": [{"uri": root.as_uri(), "name": root.name} for root in roots]}

    def sort_requests(self, requests: Json) -> tuple[tuple[str, ...], Json]:
        """The keys of the input requests that our roots answer, and the other requests."""
        ours = tuple(
            key
            for key in requests
            if self.roots and object_at(requests, key).get("method") == "roots/list"
        )
        return ours, {key: each for key, each in requests.items() if key not in ours}
