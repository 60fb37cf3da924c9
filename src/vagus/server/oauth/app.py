"""The routes of Vagus as an authorization server, with their limits and their errors."""

import logging

import msgspec
from authlib.common.security import is_secure_transport
from authlib.oauth2.rfc6749 import OAuth2Error
from authlib.oauth2.rfc7591 import InvalidClientMetadataError
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from vagus.errors import VagusError
from vagus.net import read_bounded
from vagus.protocol.result import Json
from vagus.server.auth import Authenticator
from vagus.server.http import HttpError, Receive, Scope, Transmit
from vagus.server.oauth import authorization, tokens
from vagus.server.oauth.broker import Broker
from vagus.server.oauth.client_documents import ClientDocuments
from vagus.server.oauth.clients import AUTH_METHODS, ClientMetadata, register
from vagus.server.oauth.pages import failure_page
from vagus.server.oauth.people import NotAdmitted
from vagus.server.oauth.resources import SERVER_METADATA_PATH
from vagus.server.oauth.throttle import Throttle
from vagus.server.oauth.validation import GRANT_TYPES, OAuthRequest, error_description
from vagus.store.store import Store

MAX_BODY_BYTES = 2**16

_METHODS = {
    "/": ("GET",),
    "/oauth/authorize": ("GET", "POST"),
    "/oauth/register": ("POST",),
    "/oauth/token": ("POST",),
    "/oauth/revoke": ("POST",),
    SERVER_METADATA_PATH: ("GET",),
}
_FOR_BROWSERS = ("/", "/oauth/authorize")
_log = logging.getLogger("vagus")


class OAuthApp:
    """Serves `/oauth`, the authorization server's metadata, and a browser's return to `/`."""

    def __init__(self, authenticator: Authenticator, store: Store) -> None:
        self._authenticator = authenticator
        self._store = store
        self._documents = ClientDocuments()
        self._throttle = Throttle()

    async def serve(self, path: str, scope: Scope, receive: Receive, transmit: Transmit) -> None:
        request = Request(scope, receive)
        route = SERVER_METADATA_PATH if path.startswith(SERVER_METADATA_PATH) else path
        address = self._authenticator.client_address(scope, dict(scope["headers"]))
        try:
            response = await self._answer(route, request, address)
        except ClientDisconnect:
            return
        except (OAuth2Error, HttpError, VagusError) as error:
            status, code, cause, headers = _describe(error)
            if status == 403 or code in ("invalid_client", "invalid_grant"):
                await self._authenticator.refusals.record(
                    address, f"{request.method} {route}", cause
                )
            if route in _FOR_BROWSERS:
                response = failure_page(request, 400 if status == 401 else status, cause)
            else:
                body = {"error": code, "error_description": error_description(cause)}
                response = JSONResponse(body, 400 if status == 403 else status)
            if "Retry-After" in headers or route not in _FOR_BROWSERS:
                response.headers.update(headers)
        response.headers["Cache-Control"] = "no-store"
        await response(scope, receive, transmit)

    async def close(self) -> None:
        await self._throttle.close()

    async def _answer(self, route: str, request: Request, address: str) -> Response:
        issuer = self._authenticator.issuer()
        if route not in _METHODS or not (issuer and await issuer.is_brokered()):
            raise HttpError(404, 'This gateway signs in no clients. See "gateway.auth.broker".')
        if request.method not in _METHODS[route]:
            allowed = ", ".join(_METHODS[route])
            raise HttpError(405, f"Use {allowed}.", {"Allow": allowed})
        await self._throttle.admit(address, route)
        if not is_secure_transport(issuer.resources.base):
            raise HttpError(503, 'Signing in needs HTTPS. Give "gateway.publicUrl" an https URL.')
        broker = Broker(issuer, self._authenticator, self._store, self._documents, address)
        body = await read_bounded(request.stream(), MAX_BODY_BYTES)
        if len(body) > MAX_BODY_BYTES:
            raise HttpError(413, f"The body is over the limit of {MAX_BODY_BYTES} bytes.")
        form = body.decode("latin-1")
        match route, request.method:
            case "/oauth/authorize", "GET":
                return await authorization.ask_consent(broker, request)
            case "/oauth/authorize", _:
                return await authorization.take_decision(broker, request, QueryParams(form))
            case "/", _:
                return await authorization.finish(broker, request)
            case "/oauth/register", _:
                return JSONResponse(register(_metadata_in(body), issuer.config, GRANT_TYPES), 201)
            case "/oauth/token", _:
                given = OAuthRequest("POST", broker.base, form, request.headers)
                return JSONResponse(await tokens.answer_token_request(broker, given))
            case "/oauth/revoke", _:
                await tokens.revoke(
                    broker, OAuthRequest("POST", broker.base, form, request.headers)
                )
                return JSONResponse({})
        return JSONResponse(_server_metadata(broker))


def _server_metadata(broker: Broker) -> Json:
    """Return the authorization server metadata (RFC 8414)."""
    return {
        "issuer": broker.base,
        "authorization_endpoint": f"{broker.base}/oauth/authorize",
        "token_endpoint": f"{broker.base}/oauth/token",
        "registration_endpoint": f"{broker.base}/oauth/register",
        "revocation_endpoint": f"{broker.base}/oauth/revoke",
        **({"scopes_supported": broker.config.scope.split()} if broker.config.scope else {}),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "authorization_grant_profiles_supported": ["urn:ietf:params:oauth:grant-profile:id-jag"],
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "code_challenge_methods_supported": ["S256"],
        "client_id_metadata_document_supported": broker.config.client_documents,
        "authorization_response_iss_parameter_supported": True,
    }


def _describe(error: Exception) -> tuple[int, str, str, dict[str, str]]:
    """Return an error's HTTP status, OAuth code, description and headers."""
    match error:
        case OAuth2Error():
            status, code = error.status_code or 400, str(error.error)
            challenge = {"WWW-Authenticate": 'Basic realm="vagus"'} if status == 401 else {}
            return status, code, error.get_error_description() or code, challenge
        case NotAdmitted():
            return 403, "invalid_grant", str(error), {}
        case HttpError():
            code = "temporarily_unavailable" if error.status in (429, 503) else "invalid_request"
            return error.status, code, str(error), dict(error.headers)
    _log.warning("%s", error)
    cause = "The issuer or the store does not answer. The gateway's log has the cause."
    return 503, "temporarily_unavailable", cause, {"Retry-After": "5"}


def _metadata_in(body: bytes) -> ClientMetadata:
    try:
        return msgspec.json.decode(body, type=ClientMetadata)
    except (ValueError, RecursionError) as error:
        cause = error_description(f"The body is not a client's metadata: {error}")
        raise InvalidClientMetadataError(cause) from None
