"""What the hub needs of anything that offers tools: an MCP server, an OpenAPI service, functions.

Every source speaks the newest revision. One that wants input returns an `input_required` result,
and gets the request again with `inputResponses` and `requestState` among its parameters.
"""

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
    state: Literal["idle", "starting", "ready", "failed"]
    revision: str | None = None
    start_seconds: float | None = None
    failure: str | None = None


class Source(Protocol):
    @property
    def config(self) -> ServerConfig: ...

    async def listing(self, *, fresh: bool = False) -> Listing:
        """What it offers, or a VagusError that says why it cannot tell.

        Unless `fresh`, a remembered list will do, and nothing is started for it.
        """

    async def request(
        self, method: str, params: Json, context: RequestContext, *, repeatable: bool = False
    ) -> Result:
        """Send one request, or raise RpcError, NotSent or Lost. Cancelling it cancels it there.

        A request that may have left is sent again only if it is `repeatable`.
        """

    def listen(self, listener: Listener) -> None:
        """Report `list_changed` (once `listing` has the new list), resource updates and logs."""

    async def subscribe(self, uri: str) -> bool:
        """Ask for a resource's updates, also after restarts. False if there will be none."""

    async def unsubscribe(self, uri: str) -> None:
        """Take back one `subscribe`."""

    def health(self) -> Health: ...

    async def close(self) -> None:
        """End it and all that it started. Calls in flight are lost."""
