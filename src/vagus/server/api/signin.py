"""Signing in to the console by OpenID Connect, and listing and ending a person's sign-ins.

The page keeps the state and the PKCE verifier, so any replica can finish a sign-in. It may reach
only its own origin, so the requests to the issuer are made here. It gets a token of Vagus's own,
which spares the issuer's tokens from having to name the gateway as their audience.
"""

import secrets
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from vagus.config.sections import Issuer
from vagus.errors import VagusError
from vagus.host import Host
from vagus.protocol.result import Json
from vagus.server.api.endpoints import Endpoints, Name, PageSize, json_response, read_body
from vagus.server.api.request import ApiRequest
from vagus.server.auth import Authenticator, bearer_token
from vagus.server.http import HttpError
from vagus.server.oauth.audit import record_sign_in
from vagus.server.oauth.credentials import issue_access_token
from vagus.server.oauth.issuer import IssuerClient
from vagus.server.oauth.throttle import Throttle
from vagus.store.signins import Consent, SignIn

MAX_GRANT_BYTES = 2**16
CONSOLE_CLIENT = "vagus:console"

endpoints = Endpoints()


class TokenRequest(Struct):
    """The authorization code that the page received, with its PKCE verifier."""

    code: str
    code_verifier: str
    redirect_uri: str


class ListedSignIn(Struct):
    id: str
    caller: str
    display: str
    client: str  # the name that the client goes by
    redirect_uri: str | None
    created: datetime
    expires: datetime


class SignInList(Struct):
    sign_ins: list[ListedSignIn]


@endpoints.add("GET", "/v1/sign-ins")
async def list_sign_ins(
    request: ApiRequest, caller: Name | None = None, limit: PageSize = 100
) -> SignInList:
    """List the clients that are signed in as you. An admin or an auditor may name a `caller`."""
    if caller not in (None, request.caller.name):
        request.require_auditor()
    found = await request.host.store.sign_ins.listed(caller or request.caller.name, limit)
    return SignInList([_listed(each) for each in found])


@endpoints.add("DELETE", "/v1/sign-ins/{sign_in_id}")
async def end_sign_in(request: ApiRequest, sign_in_id: Name) -> Json:
    """Sign one client out. An admin may do so for anyone."""
    store, caller = request.host.store, request.caller
    found = await store.sign_ins.find(sign_in_id)
    if not found or request.visible_caller not in (None, found[0].consent.person.name):
        raise HttpError(404, "There is no such sign-in.")
    await store.sign_ins.end(sign_in_id)
    await record_sign_in(store.audit, "sign_out", found[0].consent, caller.address, by=caller.name)
    return {}


def _listed(sign_in: SignIn) -> ListedSignIn:
    consent = sign_in.consent
    return ListedSignIn(
        id=sign_in.id,
        caller=consent.person.name,
        display=consent.person.display,
        client=consent.client_name,
        redirect_uri=consent.redirect_uri,
        created=sign_in.created,
        expires=sign_in.expires,
    )


class ConsoleSignIn:
    """The `/signin` routes, which need no token."""

    def __init__(self, host: Host, authenticator: Authenticator) -> None:
        self._host = host
        self._authenticator = authenticator
        self._throttle = Throttle()
        self.routes = [
            Route("/signin", self._describe_issuer),
            Route("/signin", partial(self._serve, self._exchange_code), methods=["POST"]),
            Route("/signin", partial(self._serve, self._sign_out), methods=["DELETE"]),
            Route("/signin/address", partial(self._serve, self._authorization_url)),
        ]

    async def close(self) -> None:
        await self._throttle.close()

    async def _describe_issuer(self, _: Request) -> Response:
        """Tell the page which issuer it can sign in with, if any."""
        auth = self._host.config.gateway.auth
        offered = auth.issuer if isinstance(auth, Issuer) and auth.client_id else None
        return json_response({"issuer": offered})

    async def _serve(
        self, step: Callable[[Request, str], Awaitable[Json]], request: Request
    ) -> Response:
        address = self._authenticator.client_address(request.scope, dict(request.scope["headers"]))
        await self._throttle.admit(address, f"{request.method} /signin")
        try:
            return json_response(await step(request, address))
        except VagusError as error:
            raise HttpError(503, str(error)) from None

    async def _authorization_url(self, request: Request, address: str) -> Json:
        """Give the page the authorization URL, to which it adds its own parameters."""
        return {"address": await self._issuer().authorization_url()}

    async def _exchange_code(self, request: Request, address: str) -> Json:
        """Exchange an authorization code for a token that lasts as long as the issuer's word."""
        issuer, store = self._issuer(), self._host.store
        grant = await read_body(request, TokenRequest, MAX_GRANT_BYTES)
        identity = await issuer.redeem(grant.code, grant.code_verifier, grant.redirect_uri)
        await self._authenticator.admit_person(identity.person)
        sign_in_id = secrets.token_hex(16)
        consent = Consent(identity.person, CONSOLE_CLIENT, "Vagus console")
        seconds = min(identity.seconds, issuer.config.sign_in_seconds)
        await store.sign_ins.add(sign_in_id, consent, seconds)
        await record_sign_in(store.audit, "sign_in", consent, address)
        return {"token": await issue_access_token(store.sign_ins, sign_in_id, seconds)}

    async def _sign_out(self, request: Request, address: str) -> Json:
        """End the sign-in of the request's token. A key or an issuer's own token has none."""
        store, token = self._host.store, bearer_token(dict(request.scope["headers"]))
        if sign_in := await store.sign_ins.of_token(token or ""):
            await store.sign_ins.end(sign_in.id)
            await record_sign_in(store.audit, "sign_out", sign_in.consent, address)
        return {}

    def _issuer(self) -> IssuerClient:
        issuer = self._authenticator.issuer()
        if not (issuer and issuer.config.client_id):
            raise HttpError(404, 'To sign in, "gateway.auth" needs an "issuer" and a "clientId".')
        return issuer
