"""The API's ASGI app: its routes, its error responses, and the console's files."""

import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Content, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from vagus.errors import VagusError
from vagus.guard.limits import LimitExceeded
from vagus.host import Host
from vagus.hub.accounts import CALLBACK_PATH
from vagus.protocol.result import Json
from vagus.runs.inbox import GroupsChanged, NotApprover, NotWaiting
from vagus.runs.uploads import UploadNotFound
from vagus.server.api import (
    accounts,
    admin,
    approvals,
    apps,
    audit,
    chats,
    completions,
    files,
    idempotency,
    macros,
    markdown,
    runs,
    schedules,
    servers,
    signin,
    tools,
)
from vagus.server.api.admin import gate
from vagus.server.api.codes import Coded, coded
from vagus.server.api.endpoints import Cause, Endpoint, Endpoints, Failure, json_response
from vagus.server.api.openapi import api_document
from vagus.server.api.request import ApiRequest, ApiState
from vagus.server.api.signin import ConsoleSignIn
from vagus.server.auth import Authenticator
from vagus.server.http import HttpError
from vagus.server.upkeep import Upkeep
from vagus.store.database import StoreError
from vagus.store.journal import RunBusy, RunNotFound
from vagus.store.keys import NameTaken, NoSuchKey
from vagus.store.revocations import RevocationScope, Revoked
from vagus.version import VERSION

CONSOLE = Path(__file__).parents[1] / "console"

_CALLER = "vagus.caller"  # in the scope of a request that has been authenticated
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": "application/json",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self' data:; media-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'; "
        "frame-src 'self' http://*.localhost:*"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

endpoints = Endpoints()
for module in (runs, approvals, completions, tools, apps, servers, macros, schedules, audit, admin):
    endpoints += module.endpoints
endpoints += [*signin.endpoints, *accounts.endpoints]
endpoints += [*chats.endpoints, *files.endpoints, *markdown.endpoints]


@endpoints.add("GET", "/v1/me")
async def describe_caller(request: ApiRequest) -> Json:
    """Say whose token this is."""
    config = request.host.config
    return {
        "name": request.caller.name,
        "display": request.caller.label,
        "groups": request.caller.groups,
        "admin": request.caller.is_admin,
        "auditor": request.caller.is_auditor,
        "model": config.model.name,
        "models": runs.configured_models(config),
        "any_model": request.caller.is_local,
        "profiles": list(config.profiles),
        "version": VERSION,
    }


@endpoints.add("GET", "/v1/openapi.json")
async def describe_api(request: ApiRequest) -> Json:
    """Give this document."""
    return api_document(endpoints)


class ApiApp:
    """Serves the API's endpoints and the console's files."""

    def __init__(
        self, host: Host, authenticator: Authenticator, console_token: str, upkeep: Upkeep
    ) -> None:
        self._api = ApiState(host, upkeep)
        self._authenticator = authenticator
        self._console_token = console_token
        self._sign_in = ConsoleSignIn(host, authenticator)
        routes = [
            *(Route(e.path, partial(self._serve, e), methods=[e.method]) for e in endpoints),
            *self._sign_in.routes,
            Route(f"{gate.PREFIX}{{rest:path}}", self._no_admin_route, methods=gate.METHODS),
            Route(CALLBACK_PATH + "/{server:path}", self._finish_account_login),
            Route("/", partial(_file, CONSOLE / "index.html")),
            *(
                Route(f"/console/{path.relative_to(CONSOLE).as_posix()}", partial(_file, path))
                for path in CONSOLE.rglob("*.*")
            ),
        ]
        failures = dict.fromkeys(
            [VagusError, HttpError, HTTPException, ClientDisconnect], self._refuse
        )
        self._app = Starlette(routes=routes, exception_handlers=failures)
        self._app.router.redirect_slashes = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if apps_url := self._api.host.config.gateway.apps_url:
                    headers["Content-Security-Policy"] += f" {apps_url}"
            await send(message)

        await self._app(scope, receive, with_headers)

    async def close(self) -> None:
        """Pause the runs that take place here, and end the streams."""
        self._api.closing = True
        await self._api.host.runs.close()
        await self._api.background.close()
        await self._sign_in.close()
        await self._api.rates.close()
        self._api.closed = True

    async def _serve(self, endpoint: Endpoint, request: Request) -> Response:
        admitted = await self._admit(request, endpoint.path)
        scope = partial(self._authenticator.revocation_scope, admitted.caller)
        try:
            with scope():
                response = await self._respond(endpoint, admitted)
        except Revoked as error:
            raise HttpError(401, str(error), {"WWW-Authenticate": 'Bearer realm="vagus"'}) from None
        if isinstance(response, StreamingResponse):
            response.body_iterator = _until_revoked(aiter(response.body_iterator), scope)
        return response

    async def _finish_account_login(self, request: Request) -> Response:
        address = self._authenticator.client_address(request.scope, dict(request.scope["headers"]))
        return await accounts.finish_account_login(self._api, address, request)

    async def _respond(self, endpoint: Endpoint, admitted: ApiRequest) -> Response:
        request, caller = admitted.http, admitted.caller
        arguments = await endpoint.arguments(request, gate.body_limit(endpoint.path))
        if self._api.closing:
            raise HttpError(503, "Vagus is stopping.")
        act = partial(self._act, endpoint, admitted, arguments)
        key = request.headers.get(idempotency.HEADER)
        if key is None or endpoint.method == "GET":
            return await act()
        asked = [endpoint.method, endpoint.path, arguments]
        return await idempotency.respond_once(
            self._api.host.store.replies, caller.name, key, asked, act
        )

    async def _admit(self, request: Request, route: str) -> ApiRequest:
        caller = await self._authenticator.admit_to_api(request.scope, self._console_token)
        request.scope[_CALLER] = caller
        self._api.upkeep.seen[caller.name] = (caller, time.time())
        admitted = ApiRequest(self._api, caller, request)
        await gate.admit(admitted, request.method, route)
        return admitted

    async def _no_admin_route(self, request: Request) -> Response:
        await self._admit(request, gate.PREFIX)
        raise HTTPException(404)

    async def _act(self, endpoint: Endpoint, request: ApiRequest, arguments: Json) -> Response:
        try:
            result = await endpoint.function(request, **arguments)
        except (VagusError, HttpError) as error:
            await request.record_admin_use(endpoint.function.__name__, "error")
            return await self._refuse(request.http, error)
        await request.record_admin_use(endpoint.function.__name__, "ok")
        response = result if isinstance(result, Response) else json_response(result)
        response.raw_headers += request.cookies
        return response

    async def _refuse(self, request: Request, error: Exception) -> Response:
        """Convert an exception to a JSON error response with the fitting status."""
        status, message, headers = 400, str(error), None
        match error:
            case HttpError():
                status, headers = error.status, dict(error.headers)
            case HTTPException():
                status, headers = error.status_code, dict(error.headers or {})
                message = f"{error.detail}. /v1/openapi.json describes the API."
            case NotApprover() | Revoked():
                status = 403
            case NotWaiting() | RunNotFound() | UploadNotFound() | NoSuchKey():
                status = 404
            case RunBusy() | GroupsChanged() | NameTaken():
                status = 409
            case LimitExceeded():
                status, headers = 429, {"Retry-After": str(math.ceil(error.retry_after))}
            case StoreError():
                status = 503
        message, kind = self._api.host.config.secrets.mask(message), HTTPStatus(status).name.lower()
        refusal = HttpError(status, message)
        await self._authenticator.audit_refusal(refusal, request.scope, request.scope.get(_CALLER))
        found = coded(message) or Coded(kind, {})
        cause = Cause(message, kind, found.code, found.params)
        response = json_response(Failure(cause), status)
        response.headers.update(headers or {})
        return response


async def _until_revoked(
    chunks: AsyncIterator[Content], scope: Callable[[], RevocationScope]
) -> AsyncIterator[Content]:
    with suppress(Revoked, StopAsyncIteration):
        while True:
            with scope():
                chunk = await anext(chunks)
            yield chunk


def _file(path: Path, request: Request) -> Response:
    return Response(path.read_bytes(), media_type=_MEDIA_TYPES.get(path.suffix))
