"""JWTs, checked against their issuer's keys."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

import jwt

from vagus.errors import VagusError
from vagus.protocol.result import Json

KEYS_SECONDS = 300  # after which the issuer's keys are fetched again
REFETCH_SECONDS = 5  # unknown key ids and failures cause a fetch at most this often
LEEWAY_SECONDS = 5  # for clocks that differ

# A shared secret or "none" would let anyone who knows the public key sign.
ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)] + [
    "EdDSA"
]


def header_of(token: str) -> Json | None:
    """Return the unverified header of a JWT, or None if the token is of another kind."""
    try:
        return jwt.get_unverified_header(token)
    except (jwt.PyJWTError, UnicodeError):
        return None


class JwtVerifier:
    """Verifies the signature, issuer and expiry of one issuer's JWTs, and caches its keys."""

    def __init__(self, issuer: str, fetch_jwks: Callable[[], Awaitable[Json]]) -> None:
        self.jwks: Json = {}
        self._issuer = issuer
        self._fetch_jwks = fetch_jwks
        self._keys: list[jwt.PyJWK] = []
        self._failure = ""
        self._fetched_at = -math.inf
        self._fetching = asyncio.Lock()

    async def claims(self, token: str) -> Json | None:
        """Return a valid token's claims, or None. The audience is for the caller to check.

        Raises VagusError if the issuer's keys cannot be fetched.
        """
        if (header := header_of(token)) is None:
            return None
        for key in await self.keys_for(header.get("kid")):
            try:
                return jwt.decode(
                    token,
                    key.key,
                    ALGORITHMS,
                    options={"require": ["exp", "sub"], "verify_aud": False},
                    issuer=self._issuer,
                    leeway=LEEWAY_SECONDS,
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError, TypeError):
                continue  # it is not this key's, or not even of its kind
            except jwt.PyJWTError:
                break
        return None

    async def keys_for(self, key_id: str | None) -> list[jwt.PyJWK]:
        """Return the keys that a header's `kid` may mean, fetching them if need be."""
        is_known = any(key_id in (None, key.key_id) for key in self._keys)
        if not is_known or time.monotonic() - self._fetched_at > KEYS_SECONDS:
            await self._refresh()
        if not self._keys:
            raise VagusError(f"The keys of {self._issuer} cannot be had: {self._failure}")
        return [key for key in self._keys if key_id in (None, key.key_id)]

    async def _refresh(self) -> None:
        """Fetch the issuer's keys again. While the issuer is down, the old ones stay in use."""
        async with self._fetching:
            if time.monotonic() - self._fetched_at < REFETCH_SECONDS:
                return
            try:
                jwks = await self._fetch_jwks()
                self._keys, self.jwks = jwt.PyJWKSet.from_dict(jwks).keys, jwks
            except (VagusError, jwt.PyJWTError) as error:
                self._failure = str(error)
            self._fetched_at = time.monotonic()
