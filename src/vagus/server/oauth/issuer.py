"""Vagus as the issuer's client: its metadata, the checks of its tokens, and signing in at it."""

import asyncio
import base64
import json
import math
import time
from urllib.parse import quote, urlsplit

import aiohttp
from msgspec import Struct
from yarl import URL

from vagus.config.sections import Issuer
from vagus.errors import VagusError
from vagus.net import aiohttp_session, read_bounded
from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at
from vagus.server.jwt import KEYS_SECONDS, REFETCH_SECONDS, JwtVerifier, header_of
from vagus.server.oauth.people import NotAdmitted, claim, display_name, person_in
from vagus.server.oauth.resources import Resources
from vagus.store.signins import Person

FETCH_SECONDS = 10
MAX_FETCHES = 50  # at once, as anyone can cause one
MAX_INTROSPECTIONS = 25  # of those, so that made-up tokens leave room for signing in
INTROSPECTION_SECONDS = 30  # for which the issuer's word on an opaque token is believed
MAX_CACHED_TOKENS = 10_000
MAX_OPAQUE_LENGTH = 8192
MAX_REPLY_BYTES = 4 << 20
ID_JAG_TYPE = "oauth-id-jag+jwt"


class IssuerDown(VagusError):
    """The issuer gave no usable answer. It may later."""


class IssuerRefused(NotAdmitted):
    """The issuer refused a code or a refresh token."""

    def __init__(self, reply: Json) -> None:
        self.error = str(reply["error"])
        cause = str(reply.get("error_description") or self.error)[:500]
        if self.error == "invalid_client":
            cause += '. Check "clientId" and "clientSecret" in "gateway.auth".'
        super().__init__(f"The issuer refused the sign-in: {cause}")


class VerifiedIdentity(Struct, frozen=True):
    """The issuer's answer to a code or a refresh token."""

    person: Person
    seconds: float  # for which its word holds
    refresh_token: str


class IssuerClient:
    """All requests to one issuer. Each method raises IssuerDown if it cannot be asked."""

    def __init__(self, config: Issuer, resources: Resources) -> None:
        self.config = config
        self.resources = resources
        self.verifier = JwtVerifier(config.issuer, self._fetch_jwks)
        self._metadata: Json = {}
        self._metadata_failure = ""
        self._metadata_until = -math.inf
        self._discovering = asyncio.Lock()
        self._fetching = asyncio.Semaphore(MAX_FETCHES)
        self._introspecting = asyncio.Semaphore(MAX_INTROSPECTIONS)
        self._checked: dict[str, tuple[Person, float]] = {}  # by token, and until when

    async def holder_of(self, token: str) -> Person | None:
        """Return the holder of an access token that the issuer made for this gateway, or None."""
        known = self._checked.get(token)
        if known and known[1] > time.time():
            return known[0]
        if (header := header_of(token)) is None:
            claims, seconds = await self._introspect(token), INTROSPECTION_SECONDS
        elif ID_JAG_TYPE in str(header.get("typ")).lower():
            return None  # it is for one client to exchange once, and has the same audience
        else:
            claims, seconds = await self.verifier.claims(token), KEYS_SECONDS
        if not (claims and self._is_for_gateway(claims)):
            return None
        if (person := person_in(claims, self.config)) is None:
            return None
        if len(self._checked) >= MAX_CACHED_TOKENS:
            self._checked.clear()
        until = min(time.time() + seconds, float(claims.get("exp", math.inf)))
        self._checked[token] = (person, until)
        return person

    async def is_brokered(self) -> bool:
        """Return whether MCP clients sign in at Vagus, and not at the issuer itself."""
        if not self.config.client_id or self.config.broker is not None:
            return bool(self.config.broker)
        return "registration_endpoint" not in await self.metadata()

    async def authorization_servers(self) -> list[str]:
        """Return where clients can sign in. They take the first, unless they know another."""
        if not await self.is_brokered():
            return [self.config.issuer]
        return [self.resources.base] + ([] if self.config.broker else [self.config.issuer])

    @property
    def resource_scopes(self) -> list[str]:
        """The scopes that clients are told to ask for. MCP leaves `offline_access` to them."""
        return [each for each in (self.config.scope or "").split() if each != "offline_access"]

    async def authorization_url(self, **parameters: str) -> str:
        """Return where to send a browser. It has no `resource`, which some issuers refuse."""
        url = URL(await self._endpoint("authorization_endpoint"))
        url = url.update_query(self.config.authorization_query).update_query(
            response_type="code",
            client_id=str(self.config.client_id),
            scope=self.scope,
            code_challenge_method="S256",
            **parameters,
        )
        return str(url)

    @property
    def scope(self) -> str:
        """The scopes that Vagus asks for. It needs `openid` to learn who signed in."""
        return " ".join(dict.fromkeys(["openid", *(self.config.scope or "").split()]))

    async def redeem(self, code: str, code_verifier: str, redirect_uri: str) -> VerifiedIdentity:
        """Exchange an authorization code, or raise NotAdmitted."""
        grant = {"code": code, "code_verifier": code_verifier, "redirect_uri": redirect_uri}
        return await self.identity_in(await self.request_tokens("authorization_code", **grant))

    async def request_tokens(self, grant_type: str, **grant: str) -> Json:
        """Return the token endpoint's reply, or raise IssuerRefused."""
        url = await self._endpoint("token_endpoint")
        reply = await self._post_as_client(url, {"grant_type": grant_type, **grant})
        if "error" in reply:
            raise IssuerRefused(reply)
        if not (reply.get("access_token") or reply.get("id_token")):
            raise IssuerDown(f"The issuer gave no token at {url}.")
        return reply

    async def identity_in(self, reply: Json) -> VerifiedIdentity:
        """Read the person from a token endpoint's reply, or raise NotAdmitted.

        Issuers put groups in the ID token, the access token or the user info, so all are read.
        """
        access_token = str(reply.get("access_token", ""))
        claims = await self.verifier.claims(access_token) or {}
        if "id_token" in reply:
            identity = await self.verifier.claims(str(reply["id_token"]))
            if identity is None or self.config.client_id not in _audiences(identity):
                raise NotAdmitted(
                    'The issuer\'s ID token is not valid. "gateway.auth.issuer" must be exactly '
                    'its "iss", and this machine\'s clock must be right.'
                )
            # Where the access token is for the gateway, it is the same caller by either route.
            claims = identity | claims if self._is_for_gateway(claims) else claims | identity
        lacks_groups = claim(claims, self.config.groups_claim) is None
        if lacks_groups or not display_name(claims, self.config):
            info = await self._user_info(access_token)
            if info.get("sub") == claims.get("sub", info.get("sub")):
                claims = info | claims
        if (person := person_in(claims, self.config)) is None:
            raise NotAdmitted(f'The issuer gave no usable "{self.config.subject_claim}" claim.')
        seconds = float(claims["exp"]) - time.time() if "exp" in claims else math.inf
        return VerifiedIdentity(person, seconds, str(reply.get("refresh_token") or ""))

    async def metadata(self) -> Json:
        """Return the issuer's metadata. While it is down, what it said before stays in use."""
        async with self._discovering:
            if time.monotonic() >= self._metadata_until:
                try:
                    self._metadata, seconds = await self._discover(), KEYS_SECONDS
                except IssuerDown as error:
                    self._metadata_failure, seconds = str(error), REFETCH_SECONDS
                self._metadata_until = time.monotonic() + seconds
        if not self._metadata:
            raise IssuerDown(self._metadata_failure)
        return self._metadata

    def _is_for_gateway(self, claims: Json) -> bool:
        named = _audiences({"aud": self.config.audience})
        return any(each in named or self.resources.includes(each) for each in _audiences(claims))

    async def _introspect(self, token: str) -> Json | None:
        """Ask the issuer about an opaque token (RFC 7662). Return None if it is not valid."""
        if not 0 < len(token) <= MAX_OPAQUE_LENGTH:
            return None
        try:
            url = (await self.metadata()).get("introspection_endpoint")
        except IssuerDown:
            if self.config.jwks_url:  # then it need not have metadata at all
                return None
            raise
        if not isinstance(url, str):
            return None
        form = {"token": token, "token_type_hint": "access_token"}
        try:
            async with asyncio.timeout(FETCH_SECONDS), self._introspecting:
                reply = await self._post_as_client(url, form)
        except TimeoutError:
            raise IssuerDown(f"The issuer does not answer in time at {url}.") from None
        if "active" not in reply and not self.config.client_secret:
            return None  # most issuers answer only a client that has a secret
        if "active" not in reply:
            raise IssuerDown(f'{url} refuses to describe tokens. Check "clientSecret".')
        expires = reply.get("exp", math.inf)
        is_valid = (
            reply["active"] is True
            and isinstance(expires, int | float)
            and expires > time.time()
            and reply.get("iss", self.config.issuer) == self.config.issuer
            and str(reply.get("token_type", "bearer")).lower() in ("bearer", "access_token")
            and "cnf" not in reply  # it is bound to a key, of which no proof was asked
        )
        return reply if is_valid else None

    async def _user_info(self, access_token: str) -> Json:
        url = (await self.metadata()).get("userinfo_endpoint")
        if not (isinstance(url, str) and access_token):
            return {}
        return await self._fetch(url, headers={"Authorization": f"Bearer {access_token}"})

    async def _discover(self) -> Json:
        parts = urlsplit(self.config.issuer.rstrip("/"))
        rfc_8414 = parts._replace(path=f"/.well-known/oauth-authorization-server{parts.path}")
        for url in (f"{parts.geturl()}/.well-known/openid-configuration", rfc_8414.geturl()):
            found = await self._fetch(url)
            if found.keys() & {"issuer", "jwks_uri"}:
                return found
        raise IssuerDown(f"{self.config.issuer} does not describe itself as an issuer.")

    async def _endpoint(self, name: str) -> str:
        metadata = await self.metadata()
        if metadata.get("issuer") != self.config.issuer:
            own = metadata.get("issuer")
            raise IssuerDown(f'The issuer calls itself "{own}". Set "gateway.auth.issuer" to that.')
        if not (url := str(metadata.get(name))).startswith(("https://", "http://")):
            raise IssuerDown(f'The metadata of {self.config.issuer} has no "{name}".')
        return url

    async def _fetch_jwks(self) -> Json:
        url = self.config.jwks_url or (await self.metadata()).get("jwks_uri")
        if not isinstance(url, str):
            raise IssuerDown('its metadata names none. Give them as "jwksUrl".')
        return await self._fetch(url)

    async def _post_as_client(self, url: str, form: dict[str, str]) -> Json:
        name, secret = self.config.client_id, self.config.client_secret
        if not (name and secret):
            return await self._fetch(url, form | ({"client_id": name} if name else {}))
        methods = (await self.metadata()).get("token_endpoint_auth_methods_supported") or ()
        if "client_secret_post" in methods and "client_secret_basic" not in methods:
            return await self._fetch(url, form | {"client_id": name, "client_secret": secret})
        pair = base64.b64encode(f"{quote(name, safe='')}:{quote(secret, safe='')}".encode())
        return await self._fetch(url, form, {"Authorization": f"Basic {pair.decode()}"})

    async def _fetch(
        self, url: str, form: dict[str, str] | None = None, headers: dict[str, str] | None = None
    ) -> Json:
        """Return the JSON object in a response, or an empty one if a refusal holds none."""
        try:
            async with (
                asyncio.timeout(FETCH_SECONDS),
                self._fetching,
                aiohttp_session(headers=headers) as session,
                session.request("POST" if form else "GET", url, data=form) as response,
            ):
                if response.status >= 500 or response.status == 429:
                    raise IssuerDown(f"The issuer answered HTTP {response.status} at {url}.")
                body = await read_bounded(response.content.iter_any(), MAX_REPLY_BYTES)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = str(error) or type(error).__name__
            raise IssuerDown(f"The issuer does not answer at {url}: {cause}") from None
        if len(body) > MAX_REPLY_BYTES:
            raise IssuerDown(f"{url} sent more than the limit of {MAX_REPLY_BYTES >> 20} MiB.")
        try:
            return object_at(json.loads(body))
        except (ValueError, RecursionError):
            return {}


def _audiences(claims: Json) -> list[str]:
    given = claims.get("aud")
    listed = given if isinstance(given, list | tuple) else [given]
    return [each for each in listed if isinstance(each, str)]
