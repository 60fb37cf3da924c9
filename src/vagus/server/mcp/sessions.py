"""The sessions of HTTP and WebSocket clients, each bound to the caller who began it."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from vagus.background import BackgroundTasks, wait_first
from vagus.hub.tenants import RESTING_SECONDS
from vagus.server.auth import AuthContext
from vagus.server.http import HttpError
from vagus.server.mcp.handler import McpHandler
from vagus.server.mcp.outbox import Outbox
from vagus.server.mcp.session import McpSession


class McpSessions:
    def __init__(self, handler: McpHandler) -> None:
        self._handler = handler
        self._open: dict[str, tuple[McpSession, tuple[str, str]]] = {}  # with a name and a profile
        handler.background.start(self._end_idle())

    def begin(self, who: AuthContext) -> McpSession:
        """Raise Busy if there is no room, and the caller has no idle session to give way."""
        if self._handler.sessions >= self._handler.host.config.gateway.max_sessions:
            theirs = (each for each, (name, _) in self._open.values() if name == who.caller.name)
            idlest = max(theirs, key=McpSession.idle_seconds, default=None)
            if idlest and idlest.idle_seconds() > RESTING_SECONDS:
                self.end(idlest)
        session = McpSession(self._handler, who.caller)
        self._open[session.id] = (session, (who.caller.name, who.profile))
        return session

    def find(self, id: str, who: AuthContext) -> McpSession:
        session, owner = self._open.get(id, (None, None))
        if session is None or owner != (who.caller.name, who.profile):
            raise HttpError(404, "There is no such session. Begin a new one with initialize.")
        session.caller = who.caller
        return session

    def end(self, session: McpSession) -> None:
        self._open.pop(session.id, None)
        session.close()

    async def hold(
        self,
        who: AuthContext,
        session: McpSession,
        outbox: Outbox,
        writing: Coroutine[Any, Any, None],
        reading: Coroutine[Any, Any, None],
    ) -> None:
        """Keep a stream open until its client leaves or loses access, or we end it."""
        background = BackgroundTasks()
        try:
            written = background.start(writing)
            ends = (background.start(reading), background.start(who.expiry()), session.closed)
            await wait_first(written, *ends, self._handler.drained)
            outbox.close()
            await wait_first(written)
        finally:
            await background.close()

    async def _end_idle(self) -> None:
        while True:
            seconds = self._handler.host.config.gateway.idle_seconds
            await asyncio.sleep(min(seconds / 2, 10))
            for session, _ in list(self._open.values()):
                if session.idle_seconds() > seconds:
                    self.end(session)
