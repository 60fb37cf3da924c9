"""Authentication: checks a request's Host, Origin and credentials, and identifies its caller."""

import asyncio
import hashlib
import hmac
import ipaddress
import logging
import socket
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from vagus.config.sections import GatewayConfig, Issuer
from vagus.errors import VagusError
from vagus.guard.caller import ADMIN, Caller
from vagus.host import Host
from vagus.net import is_loopback_host
from vagus.protocol.result import Json
from vagus.server.http import Headers, HttpError, Scope
from vagus.server.oauth.people import NotAdmitted, caller_for
from vagus.server.oauth.resources import ACCESS_TOKEN_PREFIX, resources_of
from vagus.server.refusals import Refusals
from vagus.store.revocations import RevocationScope, Revoked
from vagus.store.signins import Person, SignIn

if TYPE_CHECKING:
    from vagus.server.oauth.issuer import IssuerClient

RECHECK_SECONDS = 2  # an open stream ends within this long of its token's end
CERTIFICATE = "vagus.certificate"  # in a connection's ASGI state

_log = logging.getLogger("vagus")


class AuthContext(Struct, gc=False):
    """An authenticated request or connection, with its caller."""

    authenticator: "Authenticator"
    scope: Scope
    headers: Headers
    profile: str  # empty if there is none
    caller: Caller

    async def renew(self) -> bool:
        """Check the credentials again, and return whether they still identify the same caller."""
        try:
            renewed = await self.authenticator.admit(self.scope, self.headers, self.profile)
        except HttpError as error:
            return error.status == 401 and await self.authenticator.outlasts_token(self)
        same = renewed.caller.name == self.caller.name
        self.caller = renewed.caller
        return same

    async def wait_until_invalid(self) -> None:
        """Wait until the credentials expire or are revoked."""
        with suppress(Revoked), self.authenticator.revocation_scope(self.caller):
            while True:
                await asyncio.sleep(RECHECK_SECONDS)
                if not await self.renew():
                    return


class Authenticator:
    """Identifies callers by API key, token or client certificate, as `gateway.auth` says."""

    def __init__(self, host: Host, address: str | None = None) -> None:
        self._address = address  # the URL that the server listens at, if that is known
        self._host = host
        self.is_console_token_logged = False
        self._issuer: IssuerClient | None = None
        self.refusals = Refusals(host)

    def check_host_and_origin(self, headers: Headers) -> bool:
        """Refuse a Host or Origin that is not allowed, and return whether the request needs CORS.

        This stops DNS rebinding, and requests from web pages on other sites.
        """
        verdict = _check_host_and_origin(
            self._host.config.gateway, headers.get(b"host"), headers.get(b"origin")
        )
        if isinstance(verdict, str):
            raise HttpError(403, verdict)
        return verdict

    async def admit(self, scope: Scope, headers: Headers, profile: str) -> AuthContext:
        """Authenticate an MCP request and apply its profile, or raise HttpError."""
        config = self._host.config
        address = self.client_address(scope, headers)
        if config.gateway.auth == "none":
            if is_remote(scope):
                raise HttpError(403, 'With "gateway.auth" at "none", only this machine is served.')
            caller = Caller(name="anonymous", route="open", address=address)
        elif config.gateway.auth == "certificates":
            caller = replace(await self._certified_caller(scope), address=address)
        else:
            token = bearer_token(headers)
            if token is None or (holder := await self.authenticate(token, address)) is None:
                raise self._challenge(scope, headers, has_token=token is not None)
            caller = holder
        if profile:
            if profile not in config.profiles:
                raise HttpError(404, f'There is no profile "{profile[:100]}".')
            caller = replace(caller, profiles=(config.profiles[profile],))
        return AuthContext(self, scope, headers, profile, caller)

    async def admit_to_api(self, scope: Scope, console_token: str) -> Caller:
        """Return an API request's caller. It needs a bearer token, whatever `gateway.auth` is."""
        headers: Headers = dict(scope["headers"])
        address = self.client_address(scope, headers)
        if token := bearer_token(headers):
            is_void = self.is_console_token_logged and self._host.config.gateway.auth != "none"
            if hmac.compare_digest(token.encode(), console_token.encode()) and not is_void:
                return Caller(groups=(ADMIN,), address=address)
            if caller := await self.authenticate(token, address):
                return caller
        advice = "Send a valid key, JWT or console token, as: Authorization: Bearer TOKEN"
        raise HttpError(401, advice, {"WWW-Authenticate": 'Bearer realm="vagus"'})

    async def affinity(self, scope: Scope, headers: Headers) -> bytes:
        """Return what a load balancer is to hash: the same for all of a caller's tokens.

        It lets nobody in, so a refusal is left to the request itself.
        """
        name = token = bearer_token(headers)
        with suppress(HttpError):
            if token and (caller := await self.authenticate(token, "")):
                name = caller.name
        # Few enough values that none shows whether a token is valid, as that would go unaudited.
        return b"%d" % hashlib.sha256(name.encode(errors="replace")).digest()[0] if name else b""

    async def audit_refusal(
        self, error: HttpError, scope: Scope, caller: Caller | None = None
    ) -> None:
        """Audit a 403, or a 401 that refused a credential. Asking how to sign in is no refusal."""
        headers: Headers = dict(scope["headers"])
        if error.status == 403 or (error.status == 401 and b"authorization" in headers):
            request = f"{scope.get('method', 'GET')} {scope['path']}"
            address = self.client_address(scope, headers)
            await self.refusals.record(address, request, str(error), caller)

    def client_address(self, scope: Scope, headers: Headers) -> str:
        """Return the client's IP address, or "" if it is not known.

        Each proxy appends its peer to `X-Forwarded-For`, so the list is read from its end, for as
        long as the hops are in `gateway.trustedProxies`. What comes before is the client's word.
        """
        address: str = (scope.get("client") or ("",))[0]
        if b"x-forwarded-for" not in headers:
            return address
        proxies = self._host.config.gateway.trusted_proxies
        lines = [value for name, value in scope["headers"] if name == b"x-forwarded-for"]
        for hop in reversed(b",".join(lines).decode("latin-1").split(",")):
            if not _is_within(address, proxies) or not (previous := _address_in(hop)):
                break
            address = previous
        return address

    def revocation_scope(self, caller: Caller) -> RevocationScope:
        """Return a context manager whose block ends with `Revoked` if the caller is revoked."""
        return self._host.store.revocations.scope(caller.name)

    async def authenticate(self, token: str, address: str) -> Caller | None:
        """Return the caller whom an API key or an access token identifies, or None.

        Raises a 503 if the store or the issuer is down.
        """
        store = self._host.store
        try:
            if token.startswith(ACCESS_TOKEN_PREFIX):
                caller = await self._caller_of(await store.sign_ins.of_token(token))
            elif not token.startswith("vagus_") and (issuer := self.issuer()):  # it sees no key
                person = await issuer.holder_of(token)
                caller = caller_for(person, issuer.config) if person else None
            else:
                key = await store.keys.find(token)
                caller = Caller(name=key.name, groups=key.groups) if key else None
            if caller is None or await store.revocations.is_revoked(caller.name):
                return None
        except VagusError as error:
            raise _unavailable(error) from None
        return replace(caller, address=address)

    async def admit_person(self, person: Person, issued: float | None = None) -> Caller:
        """Return the caller for someone who signs in or renews a sign-in, or raise NotAdmitted."""
        issuer = self.issuer()
        if not issuer or person.issuer != issuer.config.issuer:
            raise NotAdmitted("The gateway has another issuer now. Sign in again.")
        if await self._host.store.revocations.is_revoked(person.name, issued):
            raise NotAdmitted(f"The access of {person.display or person.name} has been revoked.")
        return caller_for(person, issuer.config)

    async def outlasts_token(self, auth: AuthContext) -> bool:
        """Return whether an open HTTP stream may go on, though its token is no longer accepted.

        It may if Vagus gave that token, and the sign-in lasts. Otherwise a client of `/sse` would
        lose its session at every renewal. Each message that it sends needs a valid token.
        """
        token, issuer = bearer_token(auth.headers) or "", self.issuer()
        if not (issuer and auth.scope["type"] == "http" and token.startswith(ACCESS_TOKEN_PREFIX)):
            return False
        sign_in_id = token.removeprefix(ACCESS_TOKEN_PREFIX).partition("_")[0]
        try:
            sign_in = await self._host.store.sign_ins.active(
                sign_in_id, issuer.config.sign_in_seconds
            )
            return bool(await self._caller_of(sign_in))
        except VagusError:
            return False

    def issuer(self) -> "IssuerClient | None":
        """Return the client of the issuer that the config names now, if it names one."""
        config = self._host.config.gateway
        if not isinstance(config.auth, Issuer):
            return None
        resources = resources_of(config, self._address)
        if self._issuer is None or self._issuer.resources is not resources:
            from vagus.server.oauth.issuer import IssuerClient

            self._issuer = IssuerClient(config.auth, resources)
        return self._issuer

    async def metadata(self, headers: Headers, path: str) -> Json:
        """Return the protected resource metadata (RFC 9728) of the endpoint at a path."""
        issuer = self.issuer()
        if not issuer or not (resource := issuer.resources.url(_host_in(headers), path)):
            raise HttpError(404, "There is nothing here. MCP is served at /mcp.")
        try:
            servers = await issuer.authorization_servers()
        except VagusError as error:
            raise _unavailable(error) from None
        return {
            "resource": resource,
            "authorization_servers": servers,
            **({"scopes_supported": issuer.resource_scopes} if issuer.resource_scopes else {}),
            "bearer_methods_supported": ["header"],
        }

    async def _caller_of(self, sign_in: SignIn | None) -> Caller | None:
        if sign_in is None:
            return None
        try:
            return await self.admit_person(sign_in.consent.person, sign_in.created.timestamp())
        except NotAdmitted:
            return None

    async def _certified_caller(self, scope: Scope) -> Caller:
        caller = _certificate_caller(scope.get("state", {}).get(CERTIFICATE))
        if caller is None:
            raise HttpError(403, "A client certificate with a common name is needed.")
        if await self._host.store.revocations.is_revoked(caller.name):
            raise HttpError(403, str(Revoked(caller.name)))
        return caller

    def _challenge(self, scope: Scope, headers: Headers, *, has_token: bool) -> HttpError:
        """Return the 401 that tells a client how to authenticate."""
        challenge = ['realm="vagus"', *(['error="invalid_token"'] if has_token else [])]
        if issuer := self.issuer():
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            place = issuer.resources.metadata_url(_host_in(headers), path)
            if scopes := " ".join(issuer.resource_scopes):
                challenge.append(f'scope="{scopes}"')
            challenge.append(f'resource_metadata="{place}"')
        cause = "The token is not valid." if has_token else "Send: Authorization: Bearer TOKEN"
        return HttpError(401, cause, {"WWW-Authenticate": f"Bearer {', '.join(challenge)}"})


def _unavailable(error: VagusError) -> HttpError:
    _log.warning("%s", error)
    cause = "Credentials cannot be checked now, as the store or the issuer is down."
    return HttpError(503, cause, {"Retry-After": "2"})


def _host_in(headers: Headers) -> str:
    return headers.get(b"host", b"").decode("latin-1")


def bearer_token(headers: Headers) -> str | None:
    scheme, _, token = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def is_remote(scope: Scope) -> bool:
    """Return whether the client's IP address is known, and is not a loopback address."""
    client = scope.get("client")
    return client is not None and _is_remote_address(client[0])


@lru_cache(1024)
def _is_remote_address(name: str) -> bool:
    return _is_ip_address(name) and not is_loopback_host(name)


@lru_cache(1024)
def _is_within(address: str, networks: tuple[str, ...]) -> bool:
    if not _is_ip_address(address):
        return False
    parsed = ipaddress.ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    return any(parsed in ipaddress.ip_network(each, strict=False) for each in networks)


def _address_in(hop: str) -> str:
    """Return the IP address in one hop of `X-Forwarded-For`, to which some proxies add a port."""
    hop = hop.strip().partition("%")[0]
    return next(filter(_is_ip_address, (hop, _hostname(f"//{hop}"))), "")


def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


@lru_cache(64)
def _check_host_and_origin(
    config: GatewayConfig, host: bytes | None, origin: bytes | None
) -> bool | str:
    """Return why a Host or Origin is refused, or else whether the request needs CORS."""
    authority = (host or b"localhost").decode("latin-1").lower()
    name = _hostname(f"//{authority}")
    named = {_hostname(f"//{each}") for each in config.allowed_hosts}
    named.add(_hostname(config.public_url or "//localhost"))
    known = is_loopback_host(name) or name in named
    if not known and config.auth != "none":  # no page can rebind an address, as it can a name
        known = _is_ip_address(name) or name == socket.gethostname().lower()
    if not name or not known:
        return f'The Host "{authority[:100]}" is not in "gateway.allowedHosts".'
    if origin is None:
        return False

    page = origin.decode("latin-1").lower()
    if page in (each.lower().rstrip("/") for each in config.allowed_origins):
        return True
    own = page.partition("://")[2] == authority or f"{config.public_url}/".startswith(f"{page}/")
    if own or is_loopback_host(_hostname(page)):
        return False
    return f'The Origin "{page[:100]}" is not in "gateway.allowedOrigins".'


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _certificate_caller(certificate: Json | None) -> Caller | None:
    """Return a certificate's caller: its common name, with its organizational units as groups."""
    fields = [field for part in (certificate or {}).get("subject", ()) for field in part]
    name = dict(fields).get("commonName")
    groups = tuple(value for key, value in fields if key == "organizationalUnitName")
    return Caller(name=name, groups=groups) if name and name != "user" else None
