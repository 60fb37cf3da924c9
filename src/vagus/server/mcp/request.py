"""One request from a client of any revision, in the newest revision's terms."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from vagus.guard.caller import Caller
from vagus.hub.approvals import UntilLeft
from vagus.protocol.result import Json
from vagus.protocol.wire import messages
from vagus.protocol.wire.errors import INVALID_PARAMS, RpcError
from vagus.server.http import Headers

# Queues one message for the client, and never waits.
Send = Callable[[bytes], None]
# Puts a question to the client. It raises RpcError if no answer comes.
Ask = Callable[[str, Json], Awaitable[Json]]


class McpRequest(Struct, gc=False):
    """A client's request, with its caller and the ways to send messages back."""

    caller: Caller
    method: str
    params: Json
    meta: Json
    capabilities: Json
    log_level: str | None
    owner: str | None  # its session. None: it has none
    send: Send
    headers: Headers | None = None
    ask: Ask | None = None  # None: questions go back as `input_required` results
    until_left: UntilLeft | None = None  # None: a client that leaves cancels the request

    def text(self, key: str) -> str:
        """Return a required string parameter, or raise RpcError."""
        value = self.params.get(key)
        if not isinstance(value, str):
            raise RpcError(INVALID_PARAMS, f'{self.method} needs "{key}", as a string.')
        return value

    def notify(self, method: str, params: Json) -> None:
        """Send the client a notification. Progress is sent only if it was asked for."""
        if method != "notifications/progress" or "progressToken" in self.meta:
            self.send(messages.notification(method, params))


def can_answer(capabilities: Json, method: str, params: Json) -> bool:
    """Return whether a client's capabilities cover a request from a server."""
    declared = capabilities.get(method.partition("/")[0])
    if not isinstance(declared, dict):
        return False
    if method != "elicitation/create":
        return True
    if params.get("mode") == "url":
        return "url" in declared
    return "form" in declared or "url" not in declared
