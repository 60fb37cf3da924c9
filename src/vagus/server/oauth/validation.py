"""authlib's checks of authorization, token and revocation requests.

authlib is synchronous, and the store is not. So each request gets a validator of its own, with the
client and the sign-in that it names already loaded, and whoever asked issues the tokens.
"""

import re
from collections.abc import Mapping
from typing import Any

from authlib.oauth2.drafts.id_jag import IDJAGGrant
from authlib.oauth2.rfc6749 import (
    AuthorizationCodeGrant,
    AuthorizationCodeMixin,
    AuthorizationServer,
    InvalidGrantError,
    InvalidRequestError,
    OAuth2Error,
    OAuth2Request,
    RefreshTokenGrant,
    TokenMixin,
)
from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload
from authlib.oauth2.rfc6749.util import extract_basic_authorization
from authlib.oauth2.rfc7636 import CodeChallenge
from joserfc.jwk import KeySet
from starlette.datastructures import Headers, QueryParams

from vagus.protocol.result import Json
from vagus.server.oauth.clients import AUTH_METHODS, McpClient
from vagus.server.oauth.issuer import IssuerClient
from vagus.store.signins import Consent

JWT_BEARER = IDJAGGrant.GRANT_TYPE
GRANT_TYPES = ["authorization_code", "refresh_token", JWT_BEARER]


class InvalidTargetError(OAuth2Error):
    """A `resource` is not this gateway (RFC 8707)."""

    error = "invalid_target"


class OAuthRequest(OAuth2Request[McpClient, Any]):
    """A request's parameters, from its query or its form."""

    def __init__(self, method: str, base: str, encoded: str, headers: Headers) -> None:
        super().__init__(method, base, headers=headers)
        given = QueryParams(encoded)
        self.resources = [each for each in given.getlist("resource") if each]
        named = [name for name, _ in given.multi_items() if name != "resource"]
        if len(named) != len(set(named)):
            raise InvalidRequestError("A parameter is given more than once.")
        self.payload = BasicOAuth2Payload({name: each for name, each in given.items() if each})

    @property
    def form(self) -> Mapping[str, str]:
        return self.payload.data

    @property
    def client_id(self) -> str:
        """The client that it claims to come from."""
        return extract_basic_authorization(self.headers)[0] or self.payload.client_id or ""


class RequestValidator(AuthorizationServer[McpClient, Any, None]):
    """Checks one request. Each method raises an OAuth2Error if it is not valid."""

    defer_anonymous_errors = False

    def __init__(self, issuer: IssuerClient, client: McpClient | None) -> None:
        super().__init__()
        self.issuer = issuer
        self._client = client
        self.register_grant(_CodeGrant, [_RequiredChallenge()])
        self.register_grant(_RefreshGrant)
        self.register_grant(_AssertionGrant)

    def check_authorization(self, request: OAuthRequest) -> str:
        """Return the redirect URI of a valid authorization request."""
        redirect_uri = self.get_authorization_grant(request).validate_authorization_request()
        self._check_resources(request)
        return redirect_uri

    def check_token_request(self, request: OAuthRequest, consent: Consent | None) -> None:
        """`consent` is that of the sign-in to which the request's code or refresh token belongs."""
        request.credential = consent and _Presented(consent)
        self.get_token_grant(request).validate_token_request()
        self._check_resources(request)

    def check_client(self, request: OAuthRequest) -> McpClient:
        return self.authenticate_client(request, AUTH_METHODS)

    def query_client(self, client_id: str) -> McpClient | None:
        return self._client if self._client and self._client.id == client_id else None

    def send_signal(self, name: str, *args: Any, **kwargs: Any) -> None:
        pass

    def _check_resources(self, request: OAuthRequest) -> None:
        if not all(map(self.issuer.resources.includes, request.resources)):
            raise InvalidTargetError("The resource is not an address of this gateway.")


class _Presented(AuthorizationCodeMixin, TokenMixin):
    """A code or a refresh token, as authlib asks about it."""

    code_challenge_method = "S256"

    def __init__(self, consent: Consent) -> None:
        self.code_challenge = consent.code_challenge
        self._consent = consent

    def get_redirect_uri(self) -> str | None:
        return self._consent.redirect_uri

    def check_client(self, client: McpClient) -> bool:
        return client.id == self._consent.client_id


class _RequiredChallenge(CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]  # noqa: RUF012

    def is_code_challenge_required(self, request: OAuth2Request[Any, Any]) -> bool:
        return True


class _CodeGrant(AuthorizationCodeGrant[McpClient, Any, _Presented]):
    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS

    def query_authorization_code(self, code: str, client: McpClient) -> _Presented | None:
        presented: _Presented | None = self.request.credential
        return presented if presented and presented.check_client(client) else None


class _RefreshGrant(RefreshTokenGrant[McpClient, Any, _Presented]):
    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS

    def authenticate_refresh_token(self, refresh_token: str) -> _Presented | None:
        presented: _Presented | None = self.request.credential
        return presented

    def _validate_token_scope(self, token: _Presented) -> None:
        pass  # a scope gives no rights


class _AssertionGrant(IDJAGGrant[McpClient, Json]):
    """Enterprise-managed authorization. The request's `user` becomes the assertion's claims."""

    TOKEN_ENDPOINT_AUTH_METHODS = AUTH_METHODS
    server: RequestValidator

    def get_audiences(self) -> list[str]:
        base = self.server.issuer.resources.base
        return [base, f"{base}/"]

    def resolve_issuer_key(self, issuer: str, headers: Json) -> KeySet:
        if issuer != self.server.issuer.config.issuer:
            raise InvalidGrantError("The assertion is from another issuer.")
        jwks: Any = self.server.issuer.verifier.jwks
        return KeySet.import_key_set(jwks)

    def resolve_user(self, claims: Json) -> Json:
        return claims

    def check_jti(self, claims: Json, jti: str) -> bool:
        return True  # tokens.py asks the store

    def check_id_jag_permission(
        self, client: McpClient, user: Json, scopes: list[str], claims: Json
    ) -> bool:
        given = claims.get("resource")
        resources = given if isinstance(given, list) else [given]
        return any(self.server.issuer.resources.includes(str(each)) for each in resources)


def error_description(text: str) -> str:
    """Reduce a text to the characters that RFC 6749 allows in an `error_description`."""
    return re.sub(r"[^ !#-\[\]-~]", "?", text.replace('"', "'"))[:500]
