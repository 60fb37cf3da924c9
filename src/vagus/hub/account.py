"""One caller's account at one server: what kind it is, where it may be used, and its link."""

import hashlib
from typing import Literal
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from vagus.config.servers import (
    KEY_PLACE,
    Builtin,
    Command,
    Credentials,
    Functions,
    OpenApi,
    Remote,
    ServerConfig,
)
from vagus.sources.login.bearer import takes_login
from vagus.store.accounts import AccountRecord
from vagus.store.store import Store

AccountKind = Literal["oauth", "key"]


class Account(Struct, frozen=True):
    """A caller's account at a server, whether or not it is linked."""

    store: Store
    caller: str
    server: ServerConfig
    kind: AccountKind
    base_url: str | None  # of the gateway, if this process knows it

    @property
    def remote(self) -> Remote:
        assert isinstance(self.server.endpoint, Remote)
        return self.server.endpoint

    @property
    def target(self) -> str:
        """A digest of where the credential goes. One that was linked for elsewhere is not sent."""
        place: list[str | None] = []
        match self.server.endpoint:
            case Remote(url=url, oauth=oauth):
                place = [url, oauth.client_id if oauth else None]
            case OpenApi(document=document, base_url=base_url):
                place = [base_url or document]
            case Command(command=name) | Builtin(name=name):
                place = [name]
        return hashlib.sha256(msgspec.json.encode([self.kind, *place])).hexdigest()[:32]

    @property
    def address(self) -> str:
        """The host that gets the credential, or else the server's name."""
        match self.server.endpoint:
            case Remote(url=url) | OpenApi(base_url=str(url)):
                return urlsplit(url).netloc.rpartition("@")[2]
        return self.server.name

    @property
    def key_name(self) -> str:
        """The vault's name for the caller's own key."""
        return f"accounts/key/{_digest(self.caller, self.server.name)}"

    @property
    def advice(self) -> str:
        """The sentence that gives a client the link."""
        if self.base_url is None:
            return "Link your account in the gateway's console, and then try again."
        link = f"{self.base_url}/#/accounts/{quote(self.server.name, safe='')}/{self.addressee}"
        return f"Open this link in a browser to link your account, and then try again: {link}"

    @property
    def addressee(self) -> str:
        """The part of the link that says whom it is for. It is no secret, and lets nobody in."""
        return _digest(self.caller)[:16]

    async def record(self) -> AccountRecord | None:
        return await self.store.accounts.get(self.caller, self.server.name)

    def is_linked(self, record: AccountRecord | None) -> bool:
        return record is not None and record.linked is not None and record.target == self.target


def account_kind(server: ServerConfig) -> AccountKind | None:
    """Return what each caller may link to a server, or None if its entry serves them all."""
    if server.own_key:
        return "key"
    remote = server.endpoint
    if server.shared_login or server.shared or not takes_login(server):
        return None
    assert isinstance(remote, Remote)
    return None if remote.oauth and remote.oauth.is_unattended else "oauth"


def with_credentials(server: ServerConfig, given: Credentials) -> ServerConfig:
    """Return a server's config with one caller's headers or environment merged in."""
    endpoint = server.endpoint
    if isinstance(endpoint, Remote | OpenApi):
        replaced = set(map(str.lower, given.headers))
        kept = {k: each for k, each in endpoint.headers.items() if k.lower() not in replaced}
        endpoint = replace(endpoint, headers=kept | given.headers)
    elif not isinstance(endpoint, Functions):
        endpoint = replace(endpoint, env=endpoint.env | given.env)
    return replace(server, endpoint=endpoint, credentials={}, own_key=None, shared=False)


def with_own_key(server: ServerConfig, key: str) -> ServerConfig:
    """Return a server's config with a caller's key in the places that its `ownKey` names."""
    places, endpoint = server.own_key, server.endpoint
    assert places
    headers = places.headers
    if isinstance(endpoint, OpenApi) and not headers:
        auth = replace(endpoint.auth, api_key=key, bearer=None, username=None)
        server = replace(server, endpoint=replace(endpoint, auth=auth))
    elif not headers:
        headers = {"Authorization": f"Bearer {KEY_PLACE}"}
    given = Credentials(
        headers={name: each.replace(KEY_PLACE, key) for name, each in headers.items()},
        env={name: each.replace(KEY_PLACE, key) for name, each in places.env.items()},
    )
    return with_credentials(server, given)


def _digest(*names: str) -> str:
    return hashlib.sha256("\0".join(names).encode(errors="backslashreplace")).hexdigest()
