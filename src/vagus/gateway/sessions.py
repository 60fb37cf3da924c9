"""The sessions of HTTP and WebSocket clients, each bound to the caller who began it."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from vagus.gateway.access import Pass
from vagus.gateway.http import Refusal
from vagus.gateway.outbox import Outbox
from vagus.gateway.service import Service
from vagus.gateway.session import Session
from vagus.gateway.tenants import RESTING_SECONDS
from vagus.wire.chores import Chores
from vagus.wire.waiting import first_of


class Sessions:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._open: dict[str, tuple[Session, tuple[str, str]]] = {}  # with a name and a profile
        service.chores.begin(self._end_idle())

    def begin(self, who: Pass) -> Session:
        """Raise Busy if there is no room, and the caller has no idle session to give way."""
        if self._service.sessions >= self._service.host.config.gateway.max_sessions:
            theirs = (each for each, (name, _) in self._open.values() if name == who.caller.name)
            idlest = max(theirs, key=Session.idle_seconds, default=None)
            if idlest and idlest.idle_seconds() > RESTING_SECONDS:
                self.end(idlest)
        session = Session(self._service, who.caller)
        self._open[session.id] = (session, (who.caller.name, who.profile))
        return session

    def find(self, id: str, who: Pass) -> Session:
        session, owner = self._open.get(id, (None, None))
        if session is None or owner != (who.caller.name, who.profile):
            raise Refusal(404, "There is no such session. Begin a new one with initialize.")
        session.caller = who.caller
        return session

    def end(self, session: Session) -> None:
        self._open.pop(session.id, None)
        session.close()

    async def hold(
        self,
        who: Pass,
        session: Session,
        outbox: Outbox,
        writing: Coroutine[Any, Any, None],
        reading: Coroutine[Any, Any, None],
    ) -> None:
        """Keep a stream open until its client leaves or loses access, or we end it."""
        chores = Chores()
        try:
            written = chores.begin(writing)
            ends = (chores.begin(reading), chores.begin(who.expiry()), session.closed)
            await first_of(written, *ends, self._service.drained)
            outbox.close()
            await first_of(written)
        finally:
            await chores.end()

    async def _end_idle(self) -> None:
        while True:
            seconds = self._service.host.config.gateway.idle_seconds
            await asyncio.sleep(min(seconds / 2, 10))
            for session, _ in list(self._open.values()):
                if session.idle_seconds() > seconds:
                    self.end(session)
