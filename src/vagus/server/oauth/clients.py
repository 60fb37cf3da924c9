"""The MCP clients that may ask for a sign-in, and where a code may be sent for each.

A client is named in the config, registers itself (RFC 7591), or has a metadata document. Anyone may
register, so a registration is not stored: the client's id is its metadata. It then holds at every
replica, never expires, and cannot fill the store. Making up an id gains nothing over registering.
"""

import base64
import hmac
import re
import secrets
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import msgspec
from authlib.oauth2.rfc6749 import ClientMixin
from authlib.oauth2.rfc7591 import InvalidClientMetadataError, InvalidRedirectURIError
from msgspec import Struct

from vagus.config.sections import Issuer, SignInClient
from vagus.net import is_loopback_host
from vagus.store.database import digest

AUTH_METHODS = ["client_secret_basic", "client_secret_post", "none"]
MAX_ID_LENGTH = 2000
MAX_NAME_LENGTH = 80

_REGISTERED = "mcp-"
_URI = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:/[!$-\[\]-~]*")  # no space, quote, # or backslash
_BROWSER_SCHEMES = ("javascript", "vbscript", "data", "blob", "file", "about", "ftp", "ws", "wss")


class ClientMetadata(Struct):
    """What Vagus reads of a registration request or a metadata document."""

    redirect_uris: list[str] | None = None
    client_id: str | None = None
    client_name: str | None = None
    token_endpoint_auth_method: str | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    grant_types: list[str] | None = None


class _Registration(Struct, array_like=True):
    nonce: str
    name: str
    redirect_uris: tuple[str, ...]
    secret_digest: str


@dataclass(frozen=True)
class McpClient(ClientMixin):
    """A client, as authlib asks about it."""

    id: str
    name: str
    redirect_uris: tuple[str, ...]
    secret_digest: str = ""  # empty for a public client
    is_configured: bool = False

    @property
    def publisher(self) -> str | None:
        """The host that serves its metadata document, if it has one."""
        return urlsplit(self.id).hostname if self.id.startswith("https://") else None

    def get_client_id(self) -> str:
        return self.id

    def get_default_redirect_uri(self) -> str | None:
        return self.redirect_uris[0] if len(self.redirect_uris) == 1 else None

    def get_allowed_scope(self, scope: str | None) -> str:
        return ""  # rights come from the person and the rules, so any scope may be asked for

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        """Match exactly, but for a loopback port, which a program learns late (RFC 8252)."""
        return _without_loopback_port(redirect_uri) in map(
            _without_loopback_port, self.redirect_uris
        )

    def check_client_secret(self, client_secret: str) -> bool:
        return hmac.compare_digest(digest(client_secret).encode(), self.secret_digest.encode())

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return (method != "none") == bool(self.secret_digest)

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_grant_type(self, grant_type: str) -> bool:
        return True


def register(metadata: ClientMetadata, config: Issuer, grant_types: list[str]) -> dict[str, object]:
    """Return the reply to a registration request, or raise an OAuth2Error."""
    method = metadata.token_endpoint_auth_method or "client_secret_basic"
    if method not in AUTH_METHODS:
        raise InvalidClientMetadataError(
            f"token_endpoint_auth_method must be one of: {', '.join(AUTH_METHODS)}."
        )
    uris = tuple(metadata.redirect_uris or ())
    if not uris and "authorization_code" in (metadata.grant_types or ["authorization_code"]):
        raise InvalidRedirectURIError("redirect_uris is missing.")
    if not all(is_redirect_allowed(each, config) for each in uris):
        raise InvalidRedirectURIError(
            "A redirect URI must use HTTPS, loopback or an application's own scheme, have no "
            "fragment or user name, and be within gateway.auth.redirectHosts if that is set."
        )
    name = shown_name(metadata.client_name)
    secret = "" if method == "none" else secrets.token_urlsafe(32)
    packed = msgspec.json.encode(
        _Registration(secrets.token_urlsafe(6), name, uris, secret and digest(secret))
    )
    client_id = _REGISTERED + base64.urlsafe_b64encode(packed).decode().rstrip("=")
    if len(client_id) > MAX_ID_LENGTH:
        raise InvalidRedirectURIError("The redirect URIs are over the limit of 1,000 characters.")
    return {
        "client_id": client_id,
        "client_id_issued_at": int(time.time()),
        **({"client_secret": secret, "client_secret_expires_at": 0} if secret else {}),
        **({"client_name": name} if name else {}),
        "redirect_uris": uris,
        "token_endpoint_auth_method": method,
        "grant_types": grant_types,
        "response_types": ["code"],
    }


def known_client(client_id: str, config: Issuer) -> McpClient | None:
    """Return a client that is in the config or has registered itself, or None."""
    if configured := next((each for each in config.clients if each.client_id == client_id), None):
        return _configured(configured)
    if not client_id.startswith(_REGISTERED) or len(client_id) > MAX_ID_LENGTH:
        return None
    try:
        packed = base64.urlsafe_b64decode(client_id.removeprefix(_REGISTERED) + "==")
        found = msgspec.json.decode(packed, type=_Registration)
    except ValueError:
        return None
    if not all(is_redirect_allowed(each, config) for each in found.redirect_uris):
        return None
    return McpClient(client_id, shown_name(found.name), found.redirect_uris, found.secret_digest)


def is_redirect_allowed(uri: str, config: Issuer) -> bool:
    """Return whether a client that no admin has named may have codes sent to this URI."""
    try:
        parts = urlsplit(uri)
    except ValueError:
        return False
    if not _URI.fullmatch(uri) or parts.scheme in _BROWSER_SCHEMES or "@" in parts.netloc:
        return False
    place = destination(uri)
    if not place or (parts.scheme == "http" and place != "localhost"):
        return False
    return config.redirect_hosts is None or place in map(str.lower, config.redirect_hosts)


def destination(uri: str) -> str:
    """Return who gets a redirect: a host, "localhost", or an application's scheme as "cursor:"."""
    parts = urlsplit(uri)
    if parts.scheme not in ("http", "https"):
        return f"{parts.scheme}:"
    return "localhost" if is_loopback_host(parts.hostname or "") else parts.hostname or ""


def shown_name(name: str | None) -> str:
    """Return the name that a client gave itself, short and with nothing invisible in it."""
    return "".join(filter(str.isprintable, " ".join((name or "").split())))[:MAX_NAME_LENGTH]


def _configured(client: SignInClient) -> McpClient:
    secret = digest(client.client_secret) if client.client_secret else ""
    name = client.name or client.client_id
    return McpClient(client.client_id, name, client.redirect_uris, secret, is_configured=True)


def _without_loopback_port(uri: str) -> str:
    return re.sub(r"^(http://(?:localhost|127\.0\.0\.1|\[::1\])):[0-9]{1,5}(?=[/?]|\Z)", r"\1", uri)
