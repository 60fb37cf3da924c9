"""What the hub needs of anything that offers tools: an MCP server, an OpenAPI service, functions.

Every source speaks the newest revision. One that wants input returns an `input_required` result,
and gets the request again with `inputResponses` and `requestState` among its parameters.
"""

import time
from collections.abc import Callable
from typing import Literal, Protocol

from msgspec import Struct, field

from vagus.config.servers import ServerConfig
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json, Result

# Takes the method and parameters of a notification that belongs to no request.
Listener = Callable[[str, Json], None]


class Listing(Struct, frozen=True, kw_only=True):
    """All that a source offers: MCP objects under its own names, with unknown fields kept."""

    tools: tuple[Json, ...] = ()
    prompts: tuple[Json, ...] = ()
    resources: tuple[Json, ...] = ()
    templates: tuple[Json, ...] = ()
    capabilities: Json = field(default_factory=dict)
    instructions: str = ""


class Health(Struct, frozen=True, kw_only=True):
    """A source's current state, with the cause if it has failed."""

    state: Literal["idle", "starting", "ready", "failed"]
    revision: str | None = None
    start_seconds: float | None = None
    started_at: float = 0  # of its process or connection, in seconds since the epoch
    failure: str | None = None
    at: float = field(default_factory=time.monotonic)  # when it came to this state
    link: str | None = None  # if its caller has to link an account first, the message that says so


class Source(Protocol):
    """A provider of tools, prompts and resources, which takes MCP requests."""

    @property
    def config(self) -> ServerConfig: ...

    async def listing(self, *, fresh: bool = False) -> Listing:
        """Return what the source offers, or raise a VagusError that says why it cannot.

        Unless `fresh`, a cached listing will do, and nothing is started for it.
        """

    async def request(
        self, method: str, params: Json, context: RequestContext, *, repeatable: bool = False
    ) -> Result:
        """Send one request, or raise RpcError, NotSent or OutcomeUnknown.

        Cancelling the call cancels it at the source. A request that may have been sent is retried
        only if it is `repeatable`.
        """

    def listen(self, listener: Listener) -> None:
        """Add a listener for resource updates, logs and list changes.

        A list change is reported once `listing` has the new list.
        """

    async def subscribe(self, uri: str) -> bool:
        """Ask for a resource's updates, also after restarts. Return False if none will come."""

    async def unsubscribe(self, uri: str) -> None:
        """Take back one `subscribe`."""

    def health(self) -> Health: ...

    async def close(self) -> None:
        """End the source and all that it started. Calls in flight are lost."""
