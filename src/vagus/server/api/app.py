"""The API's ASGI app: it admits each request, calls its endpoint, and writes any error."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Content, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from vagus.errors import VagusError
from vagus.host import Host
from vagus.hub.accounts import CALLBACK_PATH
from vagus.protocol.result import Json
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
from vagus.server.api.console import console_routes
from vagus.server.api.endpoints import Cause, Endpoint, Endpoints, Failure, json_response
from vagus.server.api.openapi import api_document
from vagus.server.api.request import ApiRequest, ApiState
from vagus.server.api.signin import ConsoleSignIn
from vagus.server.api.statuses import as_http_error
from vagus.server.auth import Authenticator
from vagus.server.http import HttpError
from vagus.server.upkeep import Upkeep
from vagus.store.revocations import RevocationScope, Revoked
from vagus.version import VERSION

_CALLER = "vagus.caller"  # in the scope of a request that has been authenticated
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
            *console_routes(),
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
        refusal = as_http_error(error)
        status, message = refusal.status, self._api.host.config.secrets.mask(str(refusal))
        caller = request.scope.get(_CALLER)
        await self._authenticator.audit_refusal(HttpError(status, message), request.scope, caller)
        kind = HTTPStatus(status).name.lower()
        found = coded(message) or Coded(kind, {})
        response = json_response(Failure(Cause(message, kind, found.code, found.params)), status)
        response.headers.update(refusal.headers)
        return response


async def _until_revoked(
    chunks: AsyncIterator[Content], scope: Callable[[], RevocationScope]
) -> AsyncIterator[Content]:
    with suppress(Revoked, StopAsyncIteration):
        while True:
            with scope():
                chunk = await anext(chunks)
            yield chunk
