"""Supplies the bearer token for one server, and keeps its `LoginState` on disk."""

import asyncio
import hashlib
import shlex
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec

from vagus.config.saving import save_text
from vagus.config.secrets import Secrets
from vagus.config.servers import OAuth, Remote, ServerConfig
from vagus.config.stored import USES_LOGIN
from vagus.protocol.wire.errors import NotSent
from vagus.sandbox.folders import home
from vagus.sources.login.state import (
    LoginNeeded,
    LoginState,
    RedirectHandler,
    Rejection,
    TokenOwner,
)

if TYPE_CHECKING:
    from mcp.client.oauth import Tokens

    from vagus.sources.login.flow import OAuthFlow

MASKED_TOKENS = 20


class BearerAuth:
    """The `TokenProvider` for one remote server, and the way to log in to it and out of it."""

    def __init__(
        self,
        name: str,
        remote: Remote,
        secrets: Secrets,
        visit: RedirectHandler | None,
        *,
        restricted: bool = False,
    ) -> None:
        self._name = name
        self._remote = remote
        self._secrets = secrets
        self._redirect_handler = None if restricted else visit
        # Logins are kept by URL. An admin's entry has its own, or it could borrow any of them.
        self._realm = f"added {name}" if restricted else ""
        self.is_unattended = (remote.oauth or OAuth()).is_unattended
        self._owner: TokenOwner | None = None  # None: whoever sits at this machine
        self._anonymous: bool | None = None
        self._tokens: Tokens | None = None
        self._masked: list[str] = []  # oldest first
        self._flow: OAuthFlow | None = None
        self._lock = asyncio.Lock()

    @classmethod
    def of(
        cls, config: ServerConfig, secrets: Secrets, visit: RedirectHandler | None = None
    ) -> Self | None:
        """Return a server's provider, or None if it is local or has an Authorization header."""
        remote = config.endpoint
        if not (isinstance(remote, Remote) and takes_login(config)):
            return None
        return cls(config.name, remote, secrets, visit, restricted=config.restricted)

    async def token(self) -> str | None:
        if self._tokens and not self._tokens.expires_soon:
            return self._tokens.access_token
        if self._anonymous is None:
            self._anonymous = not await self.is_logged_in()
        return None if self._anonymous else await self._obtain(None, None)

    async def is_logged_in(self) -> bool:
        return (await self._load_state()).logged_in

    async def renew(self, rejected: str | None, status: int, challenge: str) -> str:
        return await self._obtain(rejected, Rejection(status, challenge))

    async def log_in(self, visit: RedirectHandler, scopes: Sequence[str] = ()) -> tuple[str, ...]:
        """Log in anew, and return the scopes that were granted."""
        async with self._lock:
            state, flow = await self._load_state(), await self._load_flow()
            await flow.log_in(visit, state, state.rejection, scopes)
            return (await self._fetch_tokens(flow, state, None, None)).scopes

    async def log_out(self) -> bool:
        """Delete the tokens, and revoke them where possible. Return False if there were none."""
        state = await self._load_state()
        if state.logged_in:
            await (await self._load_flow()).log_out(state)
        self._state_path().unlink(missing_ok=True)
        return state.logged_in

    async def _obtain(self, rejected: str | None, rejection: Rejection | None) -> str:
        async with self._lock:
            state = await self._load_state()
            try:
                if not (state.logged_in or self.is_unattended):
                    raise LoginNeeded("it needs a login")
                return (await self._renew(state, rejected, rejection)).access_token
            except LoginNeeded as error:
                self._tokens = None
                self._anonymous = not state.logged_in
                state.rejection = rejection or state.rejection
                raise await self._refuse(error, state) from None

    async def _refuse(self, error: LoginNeeded, state: LoginState) -> NotSent:
        """Save what the next login has to satisfy, and return the error that says how to log in."""
        await self._save_state(state)
        if self._realm:
            return NotSent(f"{error}. {USES_LOGIN}")
        key_advice = "" if state.logged_in else ' Or, if it takes a key, check its "headers".'
        return NotSent(f"{error}. Run `vagus login {shlex.quote(self._name)}`.{key_advice}")

    async def _renew(
        self, state: LoginState, rejected: str | None, rejection: Rejection | None
    ) -> "Tokens":
        """Get tokens, first taking the user to a login if more scopes are needed and can be had."""
        flow = await self._load_flow()
        try:
            return await self._fetch_tokens(flow, state, rejected, rejection)
        except LoginNeeded:
            if not (
                self._redirect_handler and rejection and await flow.needs_new_scopes(rejection)
            ):
                raise
        await flow.log_in(self._redirect_handler, state, rejection, ())
        return await self._fetch_tokens(flow, state, None, None)

    async def _fetch_tokens(
        self,
        flow: "OAuthFlow",
        state: LoginState,
        rejected: str | None,
        rejection: Rejection | None,
    ) -> "Tokens":
        """Get tokens from the flow, mask them in logs, and record that the login works."""
        self._tokens = tokens = await flow.tokens(state, rejected, rejection)
        self._anonymous = False
        self._mask([tokens.access_token, tokens.refresh_token or ""])
        if state.rejection and await flow.has_overcome(state.rejection):
            state.rejection = None
        state.logged_in = True
        await self._save_state(state)
        return tokens

    def _mask(self, tokens: list[str]) -> None:
        """Mask the latest tokens. Keeping them all would slow each call more with every refresh."""
        known = [*(each for each in self._masked if each not in tokens), *tokens]
        self._masked = known[-MASKED_TOKENS:]
        self._secrets.add(tokens, replacing=known[:-MASKED_TOKENS])

    async def _load_flow(self) -> "OAuthFlow":
        """Return the OAuth flow, importing the SDK in a thread on first use."""
        if self._flow is None:
            module = await asyncio.to_thread(import_module, "vagus.sources.login.flow")
            self._flow = await asyncio.to_thread(
                module.OAuthFlow, self._remote, self._owner, self._realm
            )
        return self._flow

    async def _load_state(self) -> LoginState:
        with suppress(OSError, ValueError):
            return msgspec.json.decode(self._state_path().read_bytes(), type=LoginState)
        return LoginState()

    async def _save_state(self, state: LoginState) -> None:
        if state != await self._load_state():
            save_text(self._state_path(), msgspec.json.encode(state).decode())

    def _state_path(self) -> Path:
        client = (self._remote.oauth or OAuth()).client_id
        digest = hashlib.sha256(f"{self._remote.url} {client}{self._realm}".encode()).hexdigest()
        return home() / "logins" / f"{digest[:32]}.json"


def takes_login(server: ServerConfig) -> bool:
    """Tell whether a server is one that OAuth could apply to."""
    remote = server.endpoint
    return isinstance(remote, Remote) and "authorization" not in map(str.lower, remote.headers)
