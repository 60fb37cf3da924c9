"""What a connection is told about the side that it speaks for."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from vagus.protocol.result import Json
from vagus.protocol.revisions import section
from vagus.version import VERSION

IDENTITY = {"name": "vagus", "version": VERSION}


class Client(Struct, frozen=True, kw_only=True):
    capabilities: Json  # what a server may ask, unless a request's exchange says otherwise
    roots: Sequence[Path]
    patience: float  # seconds for a call without progress
    limit: float  # seconds for a call in all
    notified: Callable[[str, Json], None]  # takes the notifications that belong to no request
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
            if self.roots and section(requests, key).get("method") == "roots/list"
        )
        return ours, {key: each for key, each in requests.items() if key not in ours}
