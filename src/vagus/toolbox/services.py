"""Requests to a JSON service that the user configured, with limits on time and size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import aiohttp
import msgspec
from mcp.server.mcpserver.exceptions import ToolError

from vagus.net import RouteError, aiohttp_session, read_bounded

Answer = TypeVar("Answer")

MAX_BYTES = 10 << 20
MAX_SECONDS = 30


@dataclass(frozen=True)
class Service:
    """A JSON API that a bundled server calls, such as a search or weather provider."""

    name: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    advice: Mapping[int, str] = field(default_factory=dict)  # by HTTP status

    async def get(self, path: str, query: Mapping[str, str | float], shape: type[Answer]) -> Answer:
        """GET a path and decode the response as `shape`, or raise ToolError."""
        # A message never quotes the request, as its query may hold a key.
        try:
            async with (
                aiohttp_session(total_seconds=MAX_SECONDS) as session,
                session.get(
                    self.url.rstrip("/") + path,
                    params=query,
                    headers={"Accept": "application/json", **self.headers},
                    allow_redirects=False,
                ) as response,
            ):
                body = await read_body(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ToolError(f"{self.name} {describe_failure(error)}.") from None
        except RouteError as error:
            raise ToolError(f"{self.name} cannot be reached: {error}") from None
        if response.status != 200:
            detail = self.advice.get(response.status) or " ".join(
                body[:300].decode(errors="replace").split()
            )
            raise ToolError(f"{self.name} answered HTTP {response.status}: {detail}")
        try:
            return msgspec.json.decode(body, type=shape, strict=False)
        except msgspec.DecodeError as error:
            raise ToolError(
                f"{self.name} gave an unexpected answer ({error}). Check its URL in the options."
            ) from None


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    """Read a response's body, or raise ToolError once it passes MAX_BYTES."""
    body = await read_bounded(response.content.iter_any(), MAX_BYTES)
    if len(body) > MAX_BYTES:
        raise ToolError(f"The answer is over the limit of {MAX_BYTES >> 20} MiB.")
    return body


def describe_failure(error: aiohttp.ClientError | TimeoutError) -> str:
    """Describe a failed request, as a phrase that follows the name of its target."""
    match error:
        case TimeoutError():
            return f"did not answer in {MAX_SECONDS} seconds"
        case aiohttp.ClientConnectorError():
            return f"could not be reached at {error.host}:{error.port} ({error.os_error})"
        case aiohttp.TooManyRedirects():
            return "redirects too many times"
        case aiohttp.InvalidURL() | aiohttp.NonHttpUrlClientError():
            return "is not at a valid http:// or https:// address"
        case _:
            return f"broke off its answer ({type(error).__name__})"
