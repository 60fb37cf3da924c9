"""`input_required` results: how one is answered, and what the `requestState` of ours stands for."""

from collections.abc import Awaitable, Callable
from typing import Self

import msgspec

from vagus.protocol.result import Json, Result
from vagus.wire.failures import INVALID_PARAMS, Lost, RpcError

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


class _InputRequest(msgspec.Struct):
    method: str
    params: Json = {}


class _InputRequired(msgspec.Struct, rename="camel"):
    input_requests: dict[str, _InputRequest] | None = None
    request_state: str | None = None


async def answered(result: Result, supply: Callable[[str, Json], Awaitable[Json]]) -> Json:
    """The parameters that carry the answers to an `input_required` result."""
    try:
        wanted = msgspec.json.decode(result.raw, type=_InputRequired)
    except msgspec.DecodeError as error:
        raise Lost(f"The server's request for input is malformed: {error}.") from None
    if not wanted.input_requests and wanted.request_state is None:
        raise Lost("The server asked for input, and did not say what.")
    params: Json = {}
    try:
        if wanted.input_requests:
            params["inputResponses"] = {
                key: await supply(request.method, request.params)
                for key, request in wanted.input_requests.items()
            }
    except RpcError:
        ours = Continuation.named_by(wanted.request_state)
        if not (ours and ours.question):
            raise
        params["inputResponses"] = {}  # a handshake-era server waits until it hears the refusal
    if wanted.request_state is not None:
        params["requestState"] = wanted.request_state
    return params
