"""One caller's OAuth login to one server, kept in the store so that every replica can use it.

The SDK refreshes under a lock that it takes by compare-and-swap, so of several replicas only one
spends a refresh token.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from vagus.config.secrets import Secrets
from vagus.hub.account import Account
from vagus.protocol.wire.errors import NotSent
from vagus.sources.login.bearer import BearerAuth
from vagus.sources.login.state import LoginNeeded, LoginState, Rejection, TokenOwner
from vagus.store.accounts import topic_of

if TYPE_CHECKING:
    from mcp.client.oauth import StoreKey

_ENDED = Rejection(401, "")  # stands for a login that ended before the server refused anything


class _VaultTokens:
    """The SDK's `OAuthStore`, in the vault."""

    def __init__(self, account: Account) -> None:
        self._vault = account.store.vault
        self._labels: dict[str, Any] = {
            "owner": account.caller,
            "topic": topic_of(account.server.name),
        }

    async def get(self, key: "StoreKey", /) -> str | None:
        return await self._vault.get(f"accounts/oauth/{key}")

    async def compare_and_set(
        self, key: "StoreKey", expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        name = f"accounts/oauth/{key}"
        return await self._vault.swap(name, expected, value, seconds=ttl, **self._labels)


class AccountLogin(BearerAuth):
    """The `TokenProvider` for a caller's own account, and the two halves of linking it."""

    def __init__(self, account: Account, secrets: Secrets) -> None:
        super().__init__(account.server.name, account.remote, secrets, None)
        self.on_login_needed: Callable[[], None] = lambda: None
        self._account = account
        self._owner = TokenOwner(account.caller, account.server.name, _VaultTokens(account))
        self._issuer_name = f"accounts/issuer/{account.target}"

    async def begin(self, callback: str, session: str) -> tuple[str, str]:
        """Return the address of the login page, and the `state` that the browser comes back with.

        Only the browser that has `session` can finish the login.
        """
        state = await self._load_state()
        begun = await (await self._load_flow()).begin(state, callback, session)
        await self._save_issuer(state)
        return begun

    async def finish(self, returned_to: str, session: str) -> None:
        """Exchange the code in the address that the browser came back to, and store the tokens."""
        await (await self._load_flow()).finish(await self._load_state(), returned_to, session)

    async def revoke_tokens(self) -> None:
        """Ask the issuer to revoke the tokens. They are deleted whatever it answers."""
        with suppress(NotSent):
            await (await self._load_flow()).log_out(await self._load_state())

    async def _refuse(self, error: LoginNeeded, state: LoginState) -> NotSent:
        state.rejection = state.rejection or _ENDED
        await self._save_state(state)
        self.on_login_needed()
        cause = error if state.logged_in else "it needs your own account"
        return NotSent(f"{cause}. {self._account.advice}")

    async def _load_state(self) -> LoginState:
        state, record = LoginState(), await self._account.record()
        state.logged_in = self._account.is_linked(record)
        if record and record.rejection:
            state.rejection = msgspec.json.decode(record.rejection, type=Rejection)
        if (oauth := self._remote.oauth) and oauth.client_id and not oauth.issuer:
            state.issuer = await self._account.store.vault.get(self._issuer_name)
        return state

    async def _save_state(self, state: LoginState) -> None:
        """Save the last refusal. Only linking and unlinking change whether there is a login."""
        account, record = self._account, await self._account.record()
        rejection = msgspec.json.encode(state.rejection).decode() if state.rejection else ""
        if rejection != (record.rejection if record else ""):
            await account.store.accounts.note_rejection(
                account.caller, account.server.name, rejection
            )

    async def _save_issuer(self, state: LoginState) -> None:
        """Bind a configured client to the first issuer that any caller has met."""
        if state.issuer:
            vault, topic = self._account.store.vault, topic_of(self._account.server.name)
            await vault.swap(self._issuer_name, None, state.issuer, topic=topic)
