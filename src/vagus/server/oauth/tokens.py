"""The client's part of a sign-in: the token and revocation endpoints."""

import secrets
import time
from datetime import UTC, datetime, timedelta

from authlib.oauth2.rfc6749 import InvalidGrantError, InvalidRequestError
from msgspec.structs import replace

from vagus.errors import VagusError
from vagus.protocol.result import Json
from vagus.server.http import HttpError
from vagus.server.jwt import ALGORITHMS, header_of
from vagus.server.oauth.broker import Broker
from vagus.server.oauth.clients import McpClient
from vagus.server.oauth.credentials import CODE, REFRESH_TOKEN, RenewalToken, issue_access_token
from vagus.server.oauth.issuer import FETCH_SECONDS, IssuerDown, IssuerRefused
from vagus.server.oauth.people import NotAdmitted, person_in
from vagus.server.oauth.validation import JWT_BEARER, OAuthRequest, RequestValidator
from vagus.store.signins import Consent, Renewal, SignIn

IDLE_SECONDS = 30 * 86400  # after which a sign-in that the issuer renews ends, if it is not used
LEASE_SECONDS = 4 * FETCH_SECONDS
MAX_ASSERTION_SECONDS = 3600

_CLOCK_SKEW_SECONDS = 120  # more than authlib allows an assertion


async def answer_token_request(broker: Broker, request: OAuthRequest) -> Json:
    """Exchange a code, a refresh token or an identity assertion for tokens."""
    is_assertion = request.payload.grant_type == JWT_BEARER
    client = await broker.client(request.client_id, fetch=is_assertion)
    if is_assertion:
        return await _exchange_assertion(broker, request, client)
    is_code = request.payload.grant_type == "authorization_code"
    token = RenewalToken.parse(request.form.get("code" if is_code else "refresh_token", ""))
    found = None
    if token and token.kind == (CODE if is_code else REFRESH_TOKEN):
        found = await broker.sign_ins.find(token.sign_in_id)
    consent = found[0].consent if found else None
    RequestValidator(broker.issuer, client).check_token_request(request, consent)
    assert token and found
    sign_in, renewal = found
    if not token.is_current(renewal):
        # Either this request or the earlier one came from a thief, and nothing tells which.
        await broker.sign_ins.end(sign_in.id)
        await broker.record("sign_out", sign_in.consent, "A code or refresh token was used twice.")
        raise InvalidGrantError("It was used before, so the sign-in has ended. Sign in again.")
    if not await broker.sign_ins.lease(sign_in.id, renewal, LEASE_SECONDS):
        raise HttpError(503, "Another request is renewing this sign-in.", {"Retry-After": "1"})
    try:
        return await _renew(broker, sign_in, token, renewal)
    except NotAdmitted as error:
        await broker.sign_ins.end(sign_in.id)
        await broker.record("sign_out", sign_in.consent, str(error))
        raise


async def revoke(broker: Broker, request: OAuthRequest) -> None:
    """End the sign-in of an access or refresh token (RFC 7009). An unknown token is no error."""
    client = await broker.client(request.client_id, fetch=False)
    RequestValidator(broker.issuer, client).check_client(request)
    if not (text := request.form.get("token")):
        raise InvalidRequestError("Missing 'token' in request.")
    if token := RenewalToken.parse(text):
        found = await broker.sign_ins.find(token.sign_in_id)
        sign_in = found[0] if found else None
    else:
        sign_in = await broker.sign_ins.of_token(text)
    if sign_in is None:
        return
    if sign_in.consent.client_id != client.id:
        raise InvalidGrantError("The token is another client's.")
    await broker.sign_ins.end(sign_in.id)
    await broker.record("sign_out", sign_in.consent)


async def _renew(broker: Broker, sign_in: SignIn, token: RenewalToken, renewal: Renewal) -> Json:
    """Rotate a leased sign-in's token, after asking the issuer about the person again."""
    person, issuers_token = sign_in.consent.person, token.unseal(renewal)
    if person.issuer != broker.config.issuer:
        raise NotAdmitted("The gateway has another issuer now. Sign in again.")
    try:
        if issuers_token and token.kind == REFRESH_TOKEN:
            reply = await _refresh_at_issuer(broker, issuers_token)
            issuers_token = str(reply.get("refresh_token") or issuers_token)
            person = (await broker.issuer.identity_in(reply)).person
    except VagusError:
        await broker.sign_ins.release(sign_in.id, token.seal(issuers_token))
        raise
    if person.name != sign_in.consent.person.name:
        raise NotAdmitted("The issuer now names another person. Sign in again.")
    await broker.admit(person, sign_in.created.timestamp())

    now = datetime.now(UTC)
    expires = sign_in.created + timedelta(seconds=broker.config.sign_in_seconds)
    if issuers_token:
        expires = now + timedelta(seconds=IDLE_SECONDS)
    renewed = replace(sign_in, consent=replace(sign_in.consent, person=person), expires=expires)
    seconds = min(broker.config.token_seconds, (expires - now).total_seconds())
    # The rotation comes last, so that a failure before it leaves the client's token usable.
    reply = await _token_reply(broker, sign_in.id, seconds)
    following = token.following()
    is_stored = await broker.sign_ins.renew(renewed, renewal, following.seal(issuers_token))
    if not is_stored or seconds <= 0:
        raise InvalidGrantError("The sign-in has ended. Sign in again.")
    return reply | {"refresh_token": str(following)}


async def _refresh_at_issuer(broker: Broker, issuers_token: str) -> Json:
    try:
        return await broker.issuer.request_tokens("refresh_token", refresh_token=issuers_token)
    except IssuerRefused as error:
        if error.error in ("invalid_client", "temporarily_unavailable", "server_error"):
            raise IssuerDown(str(error)) from None  # it says nothing of the person
        raise


async def _exchange_assertion(broker: Broker, request: OAuthRequest, client: McpClient) -> Json:
    """Give an access token for an identity assertion (ID-JAG) that the issuer made."""
    header = header_of(request.form.get("assertion", "")) or {}
    if header.get("alg") not in ALGORITHMS:
        raise InvalidGrantError("The assertion is not a JWT that is signed with a public key.")
    await broker.issuer.verifier.keys_for(header.get("kid"))
    RequestValidator(broker.issuer, client).check_token_request(request, None)
    claims = request.user
    remaining = float(claims["exp"]) - time.time()
    if remaining > MAX_ASSERTION_SECONDS + _CLOCK_SKEW_SECONDS:
        raise InvalidGrantError("The assertion lasts longer than the limit of one hour.")
    if (person := person_in(claims, broker.config)) is None:
        raise InvalidGrantError("The assertion names nobody.")
    await broker.admit(person, float(claims["iat"]))
    key = f"assertion {claims['jti']}"
    if not await broker.sign_ins.hold(key, "", remaining + _CLOCK_SKEW_SECONDS, bounded=False):
        raise InvalidGrantError("The assertion was used before.")
    sign_in_id, consent = secrets.token_hex(16), Consent(person, client.id, client.name)
    await broker.sign_ins.add(sign_in_id, consent, broker.config.token_seconds)
    await broker.record("sign_in", consent)
    return await _token_reply(broker, sign_in_id, broker.config.token_seconds)


async def _token_reply(broker: Broker, sign_in_id: str, seconds: float) -> Json:
    token = await issue_access_token(broker.sign_ins, sign_in_id, seconds)
    return {"access_token": token, "token_type": "Bearer", "expires_in": max(int(seconds), 1)}
