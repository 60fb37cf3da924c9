"""The sessions of HTTP and WebSocket clients, each bound to the caller who began it."""

import asyncio
from collections import Counter
from collections.abc import Coroutine
from typing import Any

from vagus.background import BackgroundTasks, wait_first
from vagus.hub.tenants import EVICTABLE_AFTER_SECONDS
from vagus.server.auth import AuthContext
from vagus.server.http import HttpError
from vagus.server.mcp.handler import McpHandler
from vagus.server.mcp.outbox import Outbox
from vagus.server.mcp.session import McpSession
from vagus.store.revocations import Revocation

_LAST_WORDS_SECONDS = 0.5


class McpSessions:
    """The open sessions by id. Idle ones are ended."""

    def __init__(self, handler: McpHandler) -> None:
        self._handler = handler
        self._open: dict[str, tuple[McpSession, tuple[str, str]]] = {}  # with a name and a profile
        handler.background.start(self._end_idle())
        handler.host.store.revocations.listen(self._end_revoked)

    def begin(self, auth: AuthContext) -> McpSession:
        """Open a session. At the limit, evict an idle one of the same caller, or raise Busy."""
        if self._handler.sessions >= self._handler.host.config.gateway.max_sessions:
            callers_sessions = (
                each for each, (name, _) in self._open.values() if name == auth.caller.name
            )
            idlest = max(callers_sessions, key=McpSession.idle_seconds, default=None)
            if idlest and idlest.idle_seconds() > EVICTABLE_AFTER_SECONDS:
                self.end(idlest)
        session = McpSession(self._handler, auth.caller)
        self._open[session.id] = (session, (auth.caller.name, auth.profile))
        return session

    def find(self, id: str, auth: AuthContext) -> McpSession:
        """Return a session of this caller and profile, or raise a 404."""
        session, owner = self._open.get(id, (None, None))
        if session is None or owner != (auth.caller.name, auth.profile):
            raise HttpError(404, "There is no such session. Begin a new one with initialize.")
        session.caller = auth.caller
        return session

    def count_by_caller(self) -> Counter[str]:
        return Counter(name for _, (name, _) in self._open.values())

    def end(self, session: McpSession) -> None:
        self._open.pop(session.id, None)
        session.close()

    async def hold(
        self,
        auth: AuthContext,
        session: McpSession,
        outbox: Outbox,
        writing: Coroutine[Any, Any, None],
        reading: Coroutine[Any, Any, None],
    ) -> None:
        """Keep a stream open until its client leaves or loses access, or we end it."""
        background = BackgroundTasks()
        try:
            written = background.start(writing)
            ends = (
                background.start(reading),
                background.start(auth.wait_until_invalid()),
                session.closed,
            )
            await wait_first(written, *ends, self._handler.drained)
            outbox.close()
            await wait_first(written)
        finally:
            await background.close()

    def _end_revoked(self, revocation: Revocation) -> None:
        """End a revoked caller's sessions, once their requests have been told why they failed."""
        for session, (name, _) in self._open.values():
            if name == revocation.name:
                asyncio.get_running_loop().call_later(_LAST_WORDS_SECONDS, self.end, session)

    async def _end_idle(self) -> None:
        while True:
            seconds = self._handler.host.config.gateway.idle_seconds
            await asyncio.sleep(min(seconds / 2, 10))
            for session, _ in list(self._open.values()):
                if session.idle_seconds() > seconds:
                    self.end(session)
