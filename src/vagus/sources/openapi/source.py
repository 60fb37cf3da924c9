"""The `Source` for an OpenAPI service. It has no process and no session to keep alive."""

import asyncio
import time
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from vagus.config.secrets import Secrets, find_secrets
from vagus.config.servers import OpenApi, ServerConfig
from vagus.errors import VagusError
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import object_at
from vagus.protocol.wire.errors import NotSent, OutcomeUnknown
from vagus.sources.openapi.description import Description, load
from vagus.sources.openapi.parsing import MAX_BYTES, InvalidDocument
from vagus.sources.openapi.requests import (
    HttpRequest,
    Routes,
    auth_headers,
    request_for,
    service_url,
)
from vagus.sources.openapi.responses import HttpResponse, failure_text, result_of, with_headers
from vagus.sources.openapi.tools import OperationTool, tools_of
from vagus.sources.source import Health, Listener, Listing

if TYPE_CHECKING:
    from vagus.sources.openapi.service import HttpService

MAX_RESPONSE_BYTES = 32 * 2**20
MAX_INSTRUCTIONS = 8000


class OpenApiSource:
    """Offers each operation of an OpenAPI document as a tool, and calls it over HTTP."""

    def __init__(self, config: ServerConfig, *, secrets: Secrets) -> None:
        assert isinstance(config.endpoint, OpenApi)
        self.config = config
        self._endpoint = config.endpoint
        self._secrets = secrets
        secrets.add(find_secrets(auth_headers(self._endpoint)))  # basic auth is encoded
        self._service: HttpService | None = None
        self._loading = asyncio.Lock()
        self._listing: Listing | None = None
        self._tools: dict[str, OperationTool] = {}
        self._routes = Routes((), slashes=False)
        self._health = Health(state="idle")

    async def listing(self, *, fresh: bool = False) -> Listing:
        if self._listing is None or fresh:
            async with self._loading:
                if self._listing is None or fresh:
                    self._listing = await self._load()
        return self._listing

    async def request(
        self, method: str, params: Json, context: RequestContext, *, repeatable: bool = False
    ) -> Result:
        await self.listing()
        try:
            tool = self._tools.get(params.get("name", "")) if method == "tools/call" else None
            if tool is None:
                raise NotSent(f'it does not offer "{params.get("name", method)}".')
            request = request_for(tool, params.get("arguments") or {}, self._endpoint, self._routes)
            request.headers.update(context.headers or {})
            response = await self._send(request, self.config.timeout_seconds, MAX_RESPONSE_BYTES)
            if response.status in (502, 504) and not repeatable:  # from a proxy that lost track
                raise OutcomeUnknown(failure_text(response))
        except (NotSent, OutcomeUnknown) as error:
            raise type(error)(self._format_failure(error)) from None
        if response.succeeded:
            result = result_of(response)
        else:
            result = Result.text(self._secrets.mask(failure_text(response)), is_error=True)
        return with_headers(result, response, tool.operation)

    async def reach_service(self) -> None:
        """Raise a VagusError unless the service answers. Its document may be a local file."""
        await self.listing()
        try:
            if tool := next(iter(self._tools.values()), None):
                request = HttpRequest("HEAD", service_url(self._endpoint, tool), {})
                response = await self._send(request, self.config.timeout_seconds, MAX_BYTES)
                if response.status in (502, 503, 504):
                    raise NotSent(f"it answered with {response.status_line()}")
        except (NotSent, OutcomeUnknown) as error:
            raise NotSent(self._format_failure(error)) from None

    def listen(self, listener: Listener) -> None:
        pass  # a service announces no changes

    async def subscribe(self, uri: str) -> bool:
        return False

    async def unsubscribe(self, uri: str) -> None:
        pass

    def health(self) -> Health:
        return self._health

    async def close(self) -> None:
        if self._service:
            await self._service.close()

    async def _load(self) -> Listing:
        began = time.monotonic()
        try:
            description = await load(self._endpoint.document, self._download)
            tools = await asyncio.to_thread(
                tools_of, description, self._endpoint, trusted=self.config.trusted
            )
        except VagusError as error:
            self._health = Health(state="failed", failure=self._format_failure(error))
            raise NotSent(self._health.failure) from None
        self._tools = tools
        operations = (tool.operation for tool in tools.values())
        self._routes = Routes(operations, slashes=self._endpoint.path_slashes)
        root = description.root
        revision = f"OpenAPI {root.get('openapi') or root.get('swagger')}"
        seconds = time.monotonic() - began
        self._health = Health(state="ready", revision=revision, start_seconds=seconds)
        listing = Listing(
            tools=tuple(tool.definition for tool in tools.values()),
            capabilities={"tools": {}},
            instructions=_instructions(description),
        )
        return self._listing if self._listing == listing else listing

    async def _download(self, url: str) -> bytes:
        """Download a document, with the service's credentials only if it has the same origin."""
        service = self._endpoint.base_url or self._endpoint.document
        is_own = urlsplit(url)[:2] == urlsplit(service)[:2]
        request = HttpRequest("GET", url, auth_headers(self._endpoint) if is_own else {})
        response = await self._send(request, self.config.start_timeout_seconds, MAX_BYTES)
        if not response.succeeded:
            raise InvalidDocument(f"{response.url} answered with {response.status_line()}")
        return response.content

    async def _send(self, request: HttpRequest, seconds: float, max_bytes: int) -> HttpResponse:
        if self._service is None:
            from vagus.sources.openapi.service import HttpService

            self._service = HttpService(self._endpoint)
        return await self._service.send(request, seconds, max_bytes)

    def _format_failure(self, error: VagusError) -> str:
        return self._secrets.mask(f'server "{self.config.name}": {error}')


def _instructions(description: Description) -> str:
    """Return a manifest's text for the model, or else the document's summary.

    The document's description is not used, as it is a manual for people.
    """
    stated = description.manifest.get("description_for_model")
    summary = object_at(description.root, "info").get("summary")
    return str(stated or summary or "")[:MAX_INSTRUCTIONS]
