"""The browser's part of a sign-in: the consent page, the trip to the issuer, and the way back.

Vagus is one client at the issuer, which may therefore let a person through without asking. So Vagus
asks first, every time, and accepts the issuer's answer only in the browser that agreed. Otherwise
a link from a stranger would sign the stranger's client in (the "confused deputy" of MCP's spec).
"""

import hmac
import secrets

import msgspec
from authlib.common.urls import add_params_to_uri
from authlib.oauth2.rfc6749 import InvalidRequestError
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from msgspec import Struct
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from vagus.server.http import HttpError
from vagus.server.oauth import pages
from vagus.server.oauth.broker import Broker
from vagus.server.oauth.clients import McpClient
from vagus.server.oauth.credentials import RenewalToken
from vagus.server.oauth.people import NotAdmitted
from vagus.server.oauth.resources import STATE_PREFIX
from vagus.server.oauth.validation import OAuthRequest, RequestValidator, error_description
from vagus.store.signins import Consent

PENDING_SECONDS = 600  # for signing in at the issuer
CODE_SECONDS = 300  # enough to paste the address from a browser on another machine
MAX_QUERY_BYTES = 8192


class _Asked(Struct, frozen=True):
    """A valid authorization request."""

    client_id: str
    client_name: str
    redirect_uri: str
    names_redirect_uri: bool  # a client that has only one may leave it out
    code_challenge: str
    state: str | None


async def ask_consent(broker: Broker, request: Request) -> Response:
    """Show the consent page for an authorization request."""
    client, asked = await _validate(broker, request)
    form_token = _cookie(broker, request, "form") or secrets.token_urlsafe(32)
    response = pages.consent_page(request, client, asked.redirect_uri, broker.issuer, form_token)
    _set_cookie(broker, response, "form", form_token, seconds=None)
    return response


async def take_decision(broker: Broker, request: Request, form: QueryParams) -> Response:
    """Send the browser on to the issuer if the person agreed, and else back to the client."""
    expected = _cookie(broker, request, "form")
    is_ours = expected and hmac.compare_digest(expected.encode(), form.get("token", "").encode())
    origin = request.headers.get("origin")
    if not is_ours or (origin and not f"{broker.base.lower()}/".startswith(f"{origin.lower()}/")):
        raise HttpError(403, pages.NOT_THIS_BROWSER)
    _, asked = await _validate(broker, request)
    if form.get("decision") != "allow":
        return _back_to_client(broker, asked, error="access_denied")

    state, verifier = STATE_PREFIX + secrets.token_hex(16), secrets.token_urlsafe(48)
    url = await broker.issuer.authorization_url(
        redirect_uri=f"{broker.base}/",
        state=state,
        code_challenge=create_s256_code_challenge(verifier),
    )
    body = msgspec.json.encode(asked).decode()
    if not await broker.sign_ins.hold(f"{state} {verifier}", body, PENDING_SECONDS):
        raise HttpError(503, pages.TOO_MANY, {"Retry-After": "60"})
    response = RedirectResponse(url, 303)
    _set_cookie(broker, response, state, verifier, seconds=PENDING_SECONDS)
    return response


async def finish(broker: Broker, request: Request) -> Response:
    """Take the issuer's answer, and send the browser back to the client with a code."""
    answer = request.query_params
    state = answer["state"]
    verifier = _cookie(broker, request, state)
    held = await broker.sign_ins.take(f"{state} {verifier}") if verifier else None
    if held is None:
        raise HttpError(403, pages.NOT_THIS_BROWSER)
    asked = msgspec.json.decode(held, type=_Asked)
    if answer.get("iss", broker.config.issuer) != broker.config.issuer:
        raise NotAdmitted("The answer comes from another issuer.")
    if "code" in answer:
        code = await _sign_in(broker, asked, answer["code"], verifier)
        response = _back_to_client(broker, asked, code=code)
    else:
        cause = answer.get("error_description") or answer.get("error", "")
        description = error_description(f"The issuer refused the sign-in: {cause}")
        response = _back_to_client(
            broker, asked, error="access_denied", error_description=description
        )
    _set_cookie(broker, response, state, "", seconds=0)
    return response


async def _sign_in(broker: Broker, asked: _Asked, issuers_code: str, verifier: str) -> str:
    """Learn from the issuer who signed in, and return the code for the client."""
    identity = await broker.issuer.redeem(issuers_code, verifier, f"{broker.base}/")
    await broker.admit(identity.person)
    named_uri = asked.redirect_uri if asked.names_redirect_uri else None
    consent = Consent(
        identity.person, asked.client_id, asked.client_name, named_uri, asked.code_challenge
    )
    code = RenewalToken.new_code()
    renewal = code.seal(identity.refresh_token)
    await broker.sign_ins.add(code.sign_in_id, consent, CODE_SECONDS, renewal)
    await broker.record("sign_in", consent)
    return str(code)


async def _validate(broker: Broker, request: Request) -> tuple[McpClient, _Asked]:
    """Check the query. An error is shown, as a redirect would go wherever a stranger chose."""
    query: bytes = request.scope["query_string"]
    if len(query) > MAX_QUERY_BYTES:
        raise InvalidRequestError(f"The query is over the limit of {MAX_QUERY_BYTES} bytes.")
    given = OAuthRequest("GET", broker.base, query.decode("latin-1"), request.headers)
    client = await broker.client(given.payload.client_id or "", fetch=True)
    redirect_uri = RequestValidator(broker.issuer, client).check_authorization(given)
    is_named, challenge = "redirect_uri" in given.form, given.form["code_challenge"]
    asked = _Asked(client.id, client.name, redirect_uri, is_named, challenge, given.payload.state)
    return client, asked


def _back_to_client(broker: Broker, asked: _Asked, **parameters: str) -> Response:
    parameters |= {"state": asked.state} if asked.state else {}
    parameters["iss"] = broker.base  # RFC 9207
    return RedirectResponse(add_params_to_uri(asked.redirect_uri, parameters), 303)


def _cookie(broker: Broker, request: Request, name: str) -> str:
    return request.cookies.get(_cookie_name(broker, name), "")


def _set_cookie(
    broker: Broker, response: Response, name: str, value: str, seconds: int | None
) -> None:
    secure = broker.base.startswith("https:")
    response.set_cookie(
        _cookie_name(broker, name), value, seconds, secure=secure, httponly=True, samesite="lax"
    )


def _cookie_name(broker: Broker, name: str) -> str:
    """With `__Host-`, no other host of the company's domain can plant the cookie."""
    return f"{'__Host-' if broker.base.startswith('https:') else ''}vagus-{name}"
