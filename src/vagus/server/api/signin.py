"""Signing in to the console by OpenID Connect: the authorization code flow, with PKCE.

The page keeps the state and the verifier, so any replica can finish a sign-in. It may reach only
its own origin, so the requests to the issuer are made here.
"""

import asyncio
from collections.abc import Awaitable, Callable

import aiohttp
from msgspec import Struct
from msgspec.structs import asdict
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from yarl import URL

from vagus.config.sections import Issuer
from vagus.guard.caller import Caller
from vagus.host import Host
from vagus.net import aiohttp_session
from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at
from vagus.server.api.endpoints import json_response, read_body
from vagus.server.http import HttpError

Authenticate = Callable[[str], Awaitable[Caller | None]]

FETCH_SECONDS = 10
MAX_FETCHES = 50  # at once, as anyone can cause one
MAX_GRANT_BYTES = 2**16


class TokenRequest(Struct):
    """The authorization code that the page received, with its PKCE verifier."""

    code: str
    code_verifier: str
    redirect_uri: str


class SignIn:
    """The `/signin` routes, which need no token."""

    def __init__(self, host: Host, authenticate: Authenticate) -> None:
        self._host = host
        self._authenticate = authenticate
        self._fetching = asyncio.Semaphore(MAX_FETCHES)
        self.routes = [
            Route("/signin", self._describe_issuer),
            Route("/signin", self._exchange_code, methods=["POST"]),
            Route("/signin/address", self._authorization_url),
        ]

    async def _describe_issuer(self, _: Request) -> Response:
        """Tell the page which issuer it can sign in with, if any."""
        auth = self._host.config.gateway.auth
        is_offered = isinstance(auth, Issuer) and auth.client_id
        return json_response({"issuer": self._issuer().issuer if is_offered else None})

    async def _authorization_url(self, _: Request) -> Response:
        """Give the page the authorization URL, to which it adds its own parameters."""
        issuer = self._issuer()
        address = URL(await self._endpoint(issuer, "authorization_endpoint")).update_query(
            response_type="code",
            client_id=str(issuer.client_id),
            scope=issuer.scope,
            code_challenge_method="S256",
        )
        return json_response({"address": str(address)})

    async def _exchange_code(self, request: Request) -> Response:
        """Exchange an authorization code for a token that this server accepts."""
        issuer = self._issuer()
        form = asdict(await read_body(request, TokenRequest, MAX_GRANT_BYTES))
        form |= {"grant_type": "authorization_code", "client_id": issuer.client_id}
        reply = await self._fetch(await self._endpoint(issuer, "token_endpoint"), form)
        if "error" in reply:
            cause = reply.get("error_description") or reply["error"]
            raise HttpError(403, f"The issuer refused the sign-in: {cause}")
        for token in (reply.get("access_token"), reply.get("id_token")):
            if isinstance(token, str) and await self._authenticate(token):
                return json_response({"token": token})
        raise HttpError(403, 'The issuer\'s tokens do not name "gateway.auth.audience".')

    def _issuer(self) -> Issuer:
        auth = self._host.config.gateway.auth
        if not (isinstance(auth, Issuer) and auth.client_id):
            raise HttpError(404, 'To sign in, "gateway.auth" needs an "issuer" and a "clientId".')
        return auth

    async def _endpoint(self, issuer: Issuer, name: str) -> str:
        metadata = await self._fetch(
            f"{issuer.issuer.rstrip('/')}/.well-known/openid-configuration"
        )
        url = str(metadata.get(name))
        if metadata.get("issuer") != issuer.issuer or not url.startswith(("https://", "http://")):
            raise HttpError(503, f"{issuer.issuer} does not describe itself as an OpenID provider.")
        return url

    async def _fetch(self, url: str, form: Json | None = None) -> Json:
        if self._fetching.locked():
            raise HttpError(429, "Too many people are signing in. Try again in a moment.")
        try:
            async with (
                self._fetching,
                aiohttp_session(total_seconds=FETCH_SECONDS) as session,
                session.request("POST" if form else "GET", url, data=form) as response,
            ):
                return object_at(await response.json(content_type=None))
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise HttpError(503, f"The issuer does not answer at {url}: {error!r}") from None
