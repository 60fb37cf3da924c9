"""The codes and tokens that Vagus gives to clients."""

import base64
import hmac
import secrets
from typing import Self

from cryptography.fernet import Fernet
from msgspec import Struct

from vagus.server.oauth.resources import ACCESS_TOKEN_PREFIX
from vagus.store.database import digest
from vagus.store.signins import Renewal, SignIns

CODE = "vagus_code"
REFRESH_TOKEN = "vagus_refresh"


class RenewalToken(Struct, frozen=True):
    """An authorization code or a refresh token. Each is good for one renewal of its sign-in.

    All those of one sign-in share a secret `family`. So one that was used before is recognized
    with no record of it, and only someone who once held a real one can present it.
    """

    kind: str
    family: str
    secret: str

    @classmethod
    def new_code(cls) -> Self:
        return cls(CODE, secrets.token_hex(16), secrets.token_hex(32))

    @classmethod
    def parse(cls, text: str) -> Self | None:
        parts = text.rsplit("_", 2)
        return cls(*parts) if len(parts) == 3 and parts[0] in (CODE, REFRESH_TOKEN) else None

    def __str__(self) -> str:
        return f"{self.kind}_{self.family}_{self.secret}"

    @property
    def sign_in_id(self) -> str:
        return digest(self.family)[:32]

    def following(self) -> "RenewalToken":
        return RenewalToken(REFRESH_TOKEN, self.family, secrets.token_hex(32))

    def is_current(self, renewal: Renewal) -> bool:
        return hmac.compare_digest(digest(str(self)), renewal.digest)

    def seal(self, issuers_token: str) -> Renewal:
        """Return what the store keeps. The key to the issuer's token stays with the client."""
        sealed = self._cipher().encrypt(issuers_token.encode()).decode() if issuers_token else ""
        return Renewal(digest(str(self)), sealed)

    def unseal(self, renewal: Renewal) -> str:
        return self._cipher().decrypt(renewal.sealed).decode() if renewal.sealed else ""

    def _cipher(self) -> Fernet:
        return Fernet(
            base64.urlsafe_b64encode(hmac.digest(self.secret.encode(), b"seal", "sha256"))
        )


async def issue_access_token(sign_ins: SignIns, sign_in_id: str, seconds: float) -> str:
    token = f"{ACCESS_TOKEN_PREFIX}{sign_in_id}_{secrets.token_hex(32)}"
    await sign_ins.add_token(sign_in_id, token, seconds)
    return token
