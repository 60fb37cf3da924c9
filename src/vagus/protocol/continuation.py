"""`input_required` results of our own making, and what their `requestState` stands for."""

from typing import Self

import msgspec

from vagus.protocol.result import Json, Result
from vagus.wire.failures import INVALID_PARAMS, RpcError

_PREFIX = "vagus-client:"


class Continuation(msgspec.Struct, frozen=True, omit_defaults=True):
    question: str | None = None  # a handshake-era server's question, whose call is parked
    task: str | None = None  # a task that waits for input
    roots: tuple[str, ...] = ()  # requests for our roots, which the caller was not shown
    state: str | None = None  # the server's own `requestState`

    def asking(self, requests: Json) -> Result:
        state = _PREFIX + msgspec.json.encode(self).decode()
        return Result.of(
            {"resultType": "input_required", "inputRequests": requests, "requestState": state}
        )

    @classmethod
    def named_by(cls, state: object) -> Self | None:
        """None if the state is a server's own."""
        if not isinstance(state, str) or not state.startswith(_PREFIX):
            return None
        try:
            return msgspec.json.decode(state.removeprefix(_PREFIX), type=cls)
        except msgspec.DecodeError:
            raise RpcError(INVALID_PARAMS, "The requestState is not valid.") from None
