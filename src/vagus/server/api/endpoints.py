"""Turns typed functions into endpoints. A signature both parses a request and documents it.

The first parameter is the `ApiRequest`. `body` is the JSON body, a name in the path comes from
there, and the rest come from the query.
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse

from vagus.net import read_bounded
from vagus.protocol.wire.messages import MAX_DEPTH, is_too_deep
from vagus.server.api.codes import Coded
from vagus.server.http import HttpError, Receive, Scope, Transmit

MAX_BODY_BYTES = 32 * 2**20
HEARTBEAT = b": waiting\n\n"
FAILED = 424  # clients send a request again after a 5xx, which could repeat a side effect

Name = Annotated[str, Meta(min_length=1, max_length=2000)]
PageSize = Annotated[int, Meta(ge=1, le=500)]
Position = Annotated[int, Meta(ge=0, le=2**53)]

Function = TypeVar("Function", bound=Callable[..., Awaitable[Any]])
Value = TypeVar("Value")


class Cause(Struct):
    message: str
    type: str  # the status in words, such as not_found
    code: str = ""  # of the message, or else as `type`
    params: dict[str, str | Coded] = {}


class Failure(Struct):
    error: Cause


class EventStream(StreamingResponse):
    """A response of server-sent events. `on_end` is called however it ends."""

    def __init__(
        self, chunks: AsyncIterator[bytes], on_end: Callable[[], None] = lambda: None
    ) -> None:
        headers = {"X-Accel-Buffering": "no"}  # or nginx holds the events back
        super().__init__(chunks, headers=headers, media_type="text/event-stream")
        self._on_end = on_end

    async def __call__(self, scope: Scope, receive: Receive, send: Transmit) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._on_end()  # a generator that is left at a `yield` would not hear of it


class FileDownload(FileResponse):
    """A file's bytes, of a type that no browser opens as a page of the console's origin."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, media_type="application/octet-stream", filename=path.name)


class Endpoint:
    """One route, with the function that serves it."""

    def __init__(
        self,
        method: str,
        path: str,
        function: Callable[..., Awaitable[Any]],
        max_bytes: int = MAX_BODY_BYTES,
    ) -> None:
        self.max_bytes = max_bytes  # of its body
        self.method = method
        self.path = path
        self.function = function
        signature = inspect.signature(function)
        self.returns = signature.return_annotation
        self.parameters = dict(list(signature.parameters.items())[1:])
        self.body = self.parameters.pop("body", None)

    async def arguments(self, request: Request, limit: int = MAX_BODY_BYTES) -> dict[str, Any]:
        """Parse and validate the function's arguments from the path, the query and the body."""
        given = {**request.query_params, **request.path_params}
        arguments = {
            name: convert(name, given.get(name, ""), parameter.annotation)
            for name, parameter in self.parameters.items()
            if name in given or parameter.default is parameter.empty
        }
        if self.body:
            arguments["body"] = await read_body(
                request, self.body.annotation, min(limit, self.max_bytes)
            )
        return arguments


class Endpoints(list[Endpoint]):
    """A module's endpoints. Decorate a function with `add` to register it."""

    def add(
        self, method: str, path: str, *, max_bytes: int = MAX_BODY_BYTES
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.append(Endpoint(method, path, function, max_bytes))
            return function

        return register


def convert(name: str, text: str, shape: Any) -> Any:
    """Convert a parameter's text to its type, or raise a 400."""
    try:
        return msgspec.convert(text, shape, strict=False)
    except msgspec.ValidationError as error:
        raise HttpError(400, f'"{name}" is wrong: {error}.') from None


async def read_body(request: Request, shape: type[Value], limit: int = MAX_BODY_BYTES) -> Value:
    """Decode the JSON body as the given type, within the limits of size and depth."""
    body = await read_bounded(request.stream(), limit)
    if len(body) > limit:
        raise HttpError(413, f"The body is larger than the limit of {limit / 2**20:g} MiB.")
    if is_too_deep(body):
        raise HttpError(400, f"The body is nested deeper than the limit of {MAX_DEPTH} levels.")
    try:
        return msgspec.json.decode(body.decode("utf-8-sig") or "{}", type=shape)
    except ValueError as error:
        raise HttpError(400, f"The body is not the JSON that this takes: {error}.") from None


def json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def server_event(value: object, number: int | None = None) -> bytes:
    """Encode a server-sent event. It has no `event` field, so one handler gets them all."""
    head = b"" if number is None else b"id: %d\n" % number
    return b"%bdata: %b\n\n" % (head, msgspec.json.encode(value))
