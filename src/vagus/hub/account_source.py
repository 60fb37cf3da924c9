"""A server as one caller reaches it: with their own account, or else with the link to one."""

import asyncio
import time
from collections.abc import Callable
from typing import NoReturn

from msgspec.structs import replace

from vagus.config.secrets import Secrets, find_secrets
from vagus.config.servers import ServerConfig
from vagus.hub.account import Account, with_own_key
from vagus.hub.account_login import AccountLogin
from vagus.hub.masking import mask_result
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json, Result
from vagus.protocol.wire.errors import NotSent, RpcError
from vagus.sources.login.state import OwnAccount
from vagus.sources.primitive import LINK_TOOL
from vagus.sources.source import Health, Listener, Listing, Source

RETRY_SECONDS = 600  # after which a server that asked for a login is tried again

BuildSource = Callable[[ServerConfig, OwnAccount], Source]

_UNLINKED = Listing(tools=(LINK_TOOL,), capabilities={"tools": {}})


class AccountSource:
    """The `Source` for one caller's account. Until that is linked, it offers `link_account`.

    It masks the caller's credentials by itself. Among the config's secrets, every caller's would
    slow every call, and anyone could hide a word from the rest by linking it as their key.
    """

    def __init__(self, account: Account, secrets: Secrets, build: BuildSource) -> None:
        self.config = account.server
        self._seq: int | None = None  # of the account's record, once that has been read
        self._account = account
        self._shared_secrets = secrets
        self._secrets = Secrets()
        self._build = build
        self._source: Source | None = None
        self._listeners: list[Listener] = []
        self._opening = asyncio.Lock()
        self._wants_link = False
        self._refused_at = 0.0  # when the server last asked for a login
        self._closed = False
        link = f'server "{self.config.name}": it needs your own account. {account.advice}'
        self._unlinked = Health(state="idle", link=link)

    def is_older_than(self, seq: float) -> bool:
        """Tell whether it may have read the account's record before the change of that number."""
        return self._opening.locked() if self._seq is None else self._seq < seq

    async def listing(self, *, fresh: bool = False) -> Listing:
        if (source := await self._open()) is None:
            return _UNLINKED
        try:
            return await source.listing(fresh=fresh)
        except NotSent as error:
            if not _is_recent(self._refused_at):
                self._fail(error)
        self._wants_link = True
        return _UNLINKED

    async def request(
        self, method: str, params: Json, context: RequestContext, *, repeatable: bool = False
    ) -> Result:
        source = self._source if self._source and not self._wants_link else await self._open()
        if source is None:
            if method == "tools/call" and params.get("name") == LINK_TOOL["name"]:
                return Result.text(self._account.advice)
            raise NotSent(self._unlinked.link)
        try:
            result = await source.request(method, params, context, repeatable=repeatable)
        except RpcError as error:
            mask = self._secrets.mask
            raise RpcError(error.code, mask(error.message), mask(error.data)) from None
        except NotSent as error:
            self._fail(error)
        return mask_result(result, self._secrets)

    def listen(self, listener: Listener) -> None:
        self._listeners.append(listener)

    async def subscribe(self, uri: str) -> bool:
        source = await self._open()
        return source is not None and await source.subscribe(uri)

    async def unsubscribe(self, uri: str) -> None:
        if self._source:
            await self._source.unsubscribe(uri)

    def health(self) -> Health:
        if self._wants_link:
            return self._unlinked
        return self._source.health() if self._source else Health(state="idle")

    async def close(self) -> None:
        self._closed = True
        if self._source:
            await self._source.close()

    async def _open(self) -> Source | None:
        """Return the source with the caller's credential, or None if they have to link one."""
        if self._source and not self._wants_link:
            return self._source
        async with self._opening:
            record = await self._account.record()
            seq = record.seq if record else 0
            retry = self._account.kind == "oauth" and not _is_recent(self._refused_at)
            if seq != self._seq or (self._wants_link and retry):
                self._seq, old = seq, self._source
                try:
                    self._source = await self._connect(self._account.is_linked(record))
                except BaseException:
                    self._seq = None
                    raise
                self._wants_link, self._refused_at = self._source is None, 0
                if old:
                    await old.close()
        return None if self._wants_link else self._source

    async def _connect(self, linked: bool) -> Source | None:
        account, server, login = self._account, self.config, None
        self._secrets = Secrets(self._shared_secrets)
        if account.kind == "oauth":
            login = AccountLogin(account, self._secrets)
            login.on_login_needed = self._note_refusal
        elif linked and (key := await account.store.vault.get(account.key_name)):
            self._secrets.add(find_secrets({"key": key}))
            server = with_own_key(server, key)
        else:
            return None
        if self._closed:
            raise NotSent(f'server "{server.name}": it was closed.')
        source = self._build(replace(server, shared=False), OwnAccount(self._secrets, login))
        source.listen(self._notify_listeners)
        return source

    def _note_refusal(self) -> None:
        self._refused_at = time.monotonic()

    def _fail(self, error: NotSent) -> NoReturn:
        """Raise a failure. A key may be its cause, and servers have no one way to say so."""
        if self._account.kind == "key":
            raise NotSent(f"{error}\nIf your key has changed: {self._account.advice}") from None
        raise error

    def _notify_listeners(self, method: str, params: Json) -> None:
        for listener in self._listeners:
            listener(method, self._secrets.mask(params))


def _is_recent(moment: float) -> bool:
    return bool(moment) and time.monotonic() - moment < RETRY_SECONDS
