"""Linking and unlinking callers' own accounts."""

import hashlib
import secrets
from collections.abc import Callable
from urllib.parse import quote

import msgspec

from vagus.config.secrets import Secrets, find_secrets
from vagus.config.servers import ServerConfig
from vagus.config.settings import Config
from vagus.errors import VagusError
from vagus.guard.caller import Caller
from vagus.hub.account import Account, account_kind, with_credentials, with_own_key
from vagus.hub.account_login import AccountLogin
from vagus.hub.pool import source_of
from vagus.sources.login.state import LOGIN_SECONDS, OwnAccount
from vagus.store.accounts import topic_of
from vagus.store.revocations import Revoked
from vagus.store.store import Store

CALLBACK_PATH = "/accounts/callback"


class NoSuchAccount(VagusError):
    """The caller can link nothing to a server of that name."""


class BegunLogin(msgspec.Struct, frozen=True):
    """A login that waits for its browser."""

    url: str  # of the server's login page
    state: str  # which the browser comes back with
    session: str  # which only that browser may have


class Accounts:
    """Every caller's accounts. A change reaches other processes through `Tenants`."""

    def __init__(self, store: Store, config: Callable[[], Config]) -> None:
        self.store = store
        self.address: str | None = None  # at which this process serves the console
        self.on_change: Callable[[str, str], None] = lambda caller, server: None
        self._config = config

    @property
    def base_url(self) -> str | None:
        url = self._config().gateway.public_url or self.address
        return url and url.rstrip("/").removesuffix("/mcp")

    def account(self, caller: str, server: ServerConfig) -> Account | None:
        """Return a caller's account at a server that has been given their `credentials`, if any."""
        kind = account_kind(server)
        return Account(self.store, caller, server, kind, self.base_url) if kind else None

    def of(self, caller: Caller) -> dict[str, Account]:
        """Return the accounts that a caller could link, by server."""
        servers = () if caller.is_local else self._config().servers.values()
        entries = (entry_for(each, caller.names) for each in servers if not each.owner_only)
        accounts = (self.account(caller.name, entry) for entry in entries if entry)
        return {account.server.name: account for account in accounts if account}

    def find(self, caller: Caller, server: str) -> Account:
        if account := self.of(caller).get(server):
            return account
        raise NoSuchAccount(f'There is no server "{server[:100]}" for you to link an account to.')

    async def begin_login(self, account: Account, caller: Caller) -> BegunLogin:
        session = secrets.token_urlsafe(32)
        callback = f"{self.base_url}{CALLBACK_PATH}/{quote(account.server.name, safe='')}"
        url, state = await self._login(account).begin(callback, session)
        await self.store.vault.put(
            _pending_name(session),
            msgspec.json.encode((caller, account.server.name)).decode(),
            owner=caller.name,
            topic=topic_of(account.server.name),
            seconds=LOGIN_SECONDS,
        )
        return BegunLogin(url, state, session)

    async def take_login(self, session: str) -> tuple[Caller, Account] | None:
        """Return whose login a browser has begun, once."""
        if (text := await self.store.vault.take(_pending_name(session))) is None:
            return None
        caller, server = msgspec.json.decode(text, type=tuple[Caller, str])
        return caller, self.find(caller, server)

    async def finish_login(self, account: Account, returned_to: str, session: str) -> None:
        await self._login(account).finish(returned_to, session)
        await self._link(account)

    async def link_key(self, account: Account, key: str) -> None:
        """Store a caller's own key, if the server starts and lists its tools with it."""
        config = self._config()
        own = OwnAccount(Secrets([*config.secrets, *find_secrets({"key": key})]))
        trial = source_of(with_own_key(account.server, key), config, relaying=True, account=own)
        try:
            await trial.listing(fresh=True)
        except VagusError as error:
            raise VagusError(f"The key was not saved: {error}") from None
        finally:
            await trial.close()
        topic = topic_of(account.server.name)
        await self.store.vault.put(account.key_name, key, owner=account.caller, topic=topic)
        await self._link(account)

    async def unlink(self, account: Account) -> None:
        try:
            if account.kind == "oauth" and account.is_linked(await account.record()):
                await self._login(account).revoke_tokens()
        finally:
            await self.store.accounts.drop(caller=account.caller, server=account.server.name)
            self.on_change(account.caller, account.server.name)

    async def _link(self, account: Account) -> None:
        await self.store.accounts.link(account.caller, account.server.name, account.target)
        await self.store.revocations.refresh()
        if account.caller in self.store.revocations.names:  # while the server was being asked
            await self.store.accounts.drop(caller=account.caller)
            raise Revoked(account.caller)
        self.on_change(account.caller, account.server.name)

    def _login(self, account: Account) -> AccountLogin:
        return AccountLogin(account, Secrets(self._config().secrets))


def entry_for(server: ServerConfig, names: tuple[str, ...]) -> ServerConfig | None:
    """Return an entry with a caller's `credentials` in it, or None if it is not for them."""
    given = next((server.credentials[name] for name in names if name in server.credentials), None)
    if given is not None:
        return with_credentials(server, given)
    return None if server.credentials and not server.own_key else server


def _pending_name(session: str) -> str:
    return f"accounts/pending/{hashlib.sha256(session.encode(errors='replace')).hexdigest()}"
