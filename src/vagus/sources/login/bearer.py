"""The token for one server, and what is noted about its login outside the vault."""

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
from vagus.protocol.wire.errors import NotSent
from vagus.sandbox.folders import home
from vagus.sources.login.state import LoginNeeded, LoginState, Rejection
from vagus.sources.login.state import RedirectHandler as RedirectHandler

if TYPE_CHECKING:
    from mcp.client.oauth import Tokens

    from vagus.sources.login.flow import OAuthFlow


class BearerAuth:
    def __init__(
        self, name: str, remote: Remote, secrets: Secrets, visit: RedirectHandler | None
    ) -> None:
        self._name = name
        self._remote = remote
        self._secrets = secrets
        self._visit = visit
        self._unattended = (remote.oauth or OAuth()).grant == "client_credentials"
        self._anonymous: bool | None = None
        self._tokens: Tokens | None = None
        self._flow: OAuthFlow | None = None
        self._lock = asyncio.Lock()

    @classmethod
    def of(
        cls, config: ServerConfig, secrets: Secrets, visit: RedirectHandler | None = None
    ) -> Self | None:
        """None for a server that is not remote, or whose entry brings its own credentials."""
        remote = config.endpoint
        if not isinstance(remote, Remote) or "authorization" in map(str.lower, remote.headers):
            return None
        return cls(config.name, remote, secrets, visit)

    async def token(self) -> str | None:
        if self._tokens and not self._tokens.expires_soon:
            return self._tokens.access_token
        if self._anonymous is None:
            self._anonymous = not self._note().logged_in
        return None if self._anonymous else await self._obtain(None, None)

    async def renewed(self, rejected: str | None, status: int, challenge: str) -> str:
        return await self._obtain(rejected, Rejection(status, challenge))

    async def log_in(self, visit: RedirectHandler, scopes: Sequence[str] = ()) -> tuple[str, ...]:
        """Log in anew. Returns the scopes that were granted."""
        async with self._lock:
            note, flow = self._note(), await self._open()
            await flow.log_in(visit, note, note.rejection, scopes)
            return (await self._take(flow, note, None, None)).scopes

    async def log_out(self) -> bool:
        """Delete the tokens, and have them revoked where that is offered. False if it had none."""
        note = self._note()
        if note.logged_in:
            await (await self._open()).log_out(note)
        self._path().unlink(missing_ok=True)
        return note.logged_in

    async def _obtain(self, rejected: str | None, rejection: Rejection | None) -> str:
        async with self._lock:
            note = self._note()
            try:
                if not (note.logged_in or self._unattended):
                    raise LoginNeeded("it needs a login")
                return (await self._renew(note, rejected, rejection)).access_token
            except LoginNeeded as why:
                self._tokens = None
                self._anonymous = not note.logged_in
                note.rejection = rejection or note.rejection
                self._save(note)
                keyed = ' Or, if it takes a key, check its "headers".' if self._anonymous else ""
                raise NotSent(
                    f"{why}. Run `vagus login {shlex.quote(self._name)}`.{keyed}"
                ) from None

    async def _renew(
        self, note: LoginState, rejected: str | None, rejection: Rejection | None
    ) -> "Tokens":
        flow = await self._open()
        try:
            return await self._take(flow, note, rejected, rejection)
        except LoginNeeded:
            if not (self._visit and rejection and await flow.could_widen(rejection)):
                raise
        await flow.log_in(self._visit, note, rejection, ())
        return await self._take(flow, note, None, None)

    async def _take(
        self, flow: "OAuthFlow", note: LoginState, rejected: str | None, rejection: Rejection | None
    ) -> "Tokens":
        self._tokens = tokens = await flow.tokens(note, rejected, rejection)
        self._anonymous = False
        self._secrets.add([tokens.access_token, tokens.refresh_token or ""])
        # A request for more scopes stands until a login has asked for them.
        if note.rejection and not await flow.could_widen(note.rejection):
            note.rejection = None
        note.logged_in = True
        self._save(note)
        return tokens

    async def _open(self) -> "OAuthFlow":
        if self._flow is None:
            module = await asyncio.to_thread(import_module, "vagus.sources.login.flow")
            self._flow = await asyncio.to_thread(module.OAuthFlow, self._remote)
        return self._flow

    def _note(self) -> LoginState:
        with suppress(OSError, ValueError):
            return msgspec.json.decode(self._path().read_bytes(), type=LoginState)
        return LoginState()

    def _save(self, note: LoginState) -> None:
        if note != self._note():
            save_text(self._path(), msgspec.json.encode(note).decode())

    def _path(self) -> Path:
        client = (self._remote.oauth or OAuth()).client_id
        digest = hashlib.sha256(f"{self._remote.url} {client}".encode()).hexdigest()
        return home() / "logins" / f"{digest[:32]}.json"
