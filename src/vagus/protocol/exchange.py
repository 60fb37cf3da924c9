"""What travels with one request besides its parameters."""

from collections.abc import Awaitable, Callable, Mapping

from msgspec import Struct

from vagus.protocol.result import Json, Result

# All that a server may ask of a client. A run can answer all of it.
CAPABILITIES: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}


class Exchange(Struct, frozen=True, kw_only=True):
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
