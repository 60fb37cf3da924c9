"""JWTs, checked against their issuer's keys."""

import asyncio
import math
import time
from urllib.parse import urlsplit

import aiohttp
import jwt

from vagus.config.sections import Issuer
from vagus.errors import VagusError
from vagus.guard.caller import Caller
from vagus.net import aiohttp_session
from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at

KEYS_SECONDS = 300  # after which the issuer's keys are fetched again
REFETCH_SECONDS = 5  # unknown key ids and failures cause a fetch at most this often
FETCH_SECONDS = 10
LEEWAY_SECONDS = 5  # for clocks that differ
MAX_CACHED_TOKENS = 10_000

# A shared secret or "none" would let anyone who knows the public key sign.
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)] + [
    "EdDSA"
]


class JwtVerifier:
    """Verifies one issuer's JWTs, caching its keys and the tokens that passed."""

    def __init__(self, issuer: Issuer) -> None:
        self.issuer = issuer
        self._keys: list[jwt.PyJWK] = []
        self._failure = ""
        self._fetched_at = -math.inf
        self._fetching = asyncio.Lock()
        self._verified: dict[tuple[str, str], tuple[Caller, float]] = {}  # until each expires

    async def identify(self, token: str, audience: str) -> Caller | None:
        """Return the caller whom a valid token identifies, or None.

        Raises VagusError if the issuer's keys cannot be fetched.
        """
        if time.monotonic() - self._fetched_at > KEYS_SECONDS:
            await self._refresh()
        known = self._verified.get((token, audience))
        if known and known[1] > time.time():
            return known[0]
        try:
            claims = await self._verify(token, audience)
        except jwt.PyJWTError:
            return None
        if claims["sub"] in ("", "user"):  # "user" is whoever sits at this machine
            return None
        caller = Caller(name=claims["sub"], groups=self._groups(claims))
        if len(self._verified) >= MAX_CACHED_TOKENS:
            self._verified.clear()
        self._verified[token, audience] = (caller, float(claims["exp"]))
        return caller

    async def _verify(self, token: str, audience: str) -> Json:
        key_id = jwt.get_unverified_header(token).get("kid")
        if not any(key_id in (None, key.key_id) for key in self._keys):
            await self._refresh()  # the issuer may have a new key
        if not self._keys:
            raise VagusError(f"The keys of {self.issuer.issuer} cannot be had: {self._failure}")
        for key in (key for key in self._keys if key_id in (None, key.key_id)):
            try:
                return jwt.decode(
                    token,
                    key.key,
                    _ALGORITHMS,
                    options={"require": ["exp", "sub"]},
                    audience=audience,
                    issuer=self.issuer.issuer,
                    leeway=LEEWAY_SECONDS,
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError, TypeError):
                continue  # it is not this key's, or not even of its kind
        raise jwt.InvalidSignatureError

    def _groups(self, claims: Json) -> tuple[str, ...]:
        """Read the caller's groups from the configured claim, which may be a dotted path."""
        claim = self.issuer.groups_claim
        *parents, last = claim.split(".")
        groups = claims.get(claim, object_at(claims, *parents).get(last))
        if isinstance(groups, str):
            return tuple(groups.split())
        return tuple(map(str, groups)) if isinstance(groups, list) else ()

    async def _refresh(self) -> None:
        """Fetch the issuer's keys again. While the issuer is down, the old ones stay in use."""
        async with self._fetching:
            if time.monotonic() - self._fetched_at < REFETCH_SECONDS:
                return
            try:
                self._keys = jwt.PyJWKSet.from_dict(await self._fetch_jwks()).keys
                self._verified.clear()
            except (aiohttp.ClientError, OSError, ValueError, jwt.PyJWTError) as error:
                self._failure = str(error) or type(error).__name__
            self._fetched_at = time.monotonic()

    async def _fetch_jwks(self) -> Json:
        async with aiohttp_session(total_seconds=FETCH_SECONDS) as session:

            async def get(url: str) -> Json:
                async with session.get(url) as response:
                    return object_at(await response.json(content_type=None)) if response.ok else {}

            url = self.issuer.jwks_url
            for metadata_url in _metadata_urls(self.issuer.issuer):
                url = url or (await get(metadata_url)).get("jwks_uri")
            if not isinstance(url, str):
                raise ValueError('its metadata names none. Give them as "jwksUrl".')
            return await get(url)


def _metadata_urls(issuer: str) -> tuple[str, str]:
    """Return the URLs of an issuer's metadata: OpenID Connect's, and RFC 8414's."""
    parts = urlsplit(issuer.rstrip("/"))
    return (
        f"{parts.geturl()}/.well-known/openid-configuration",
        parts._replace(path=f"/.well-known/oauth-authorization-server{parts.path}").geturl(),
    )
