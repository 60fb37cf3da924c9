"""One API request and its caller, and the state that all requests share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager

from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request

from vagus.background import BackgroundTasks
from vagus.guard.caller import ADMIN, AUDITOR, Caller
from vagus.host import Host
from vagus.hub.hub import Hub
from vagus.server.api.conversations import Conversations
from vagus.server.http import HttpError
from vagus.store.journal import JournalEntry, RunRecord

MAX_READERS = 4  # processes that read uploads and outputs at once


class ApiState:
    """What all API requests share."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.background = BackgroundTasks()
        self.conversations = Conversations(host.store)
        self.readers = asyncio.Semaphore(MAX_READERS)
        self.closing = False  # new requests are refused
        self.closed = False  # event streams end


class ApiRequest(Struct, frozen=True):
    """One API request, with the caller who made it. Every endpoint takes it first."""

    api: ApiState
    caller: Caller
    http: Request

    @property
    def host(self) -> Host:
        return self.api.host

    @property
    def visible_caller(self) -> str | None:
        """The one caller whose records this request may see, or None for everyone's."""
        return None if self.caller.is_admin else self.caller.name

    @property
    def as_agent(self) -> Caller:
        """The caller, for a run in which a model chooses the calls."""
        return replace(self.caller, route="agent")

    def hub(self) -> AbstractAsyncContextManager[Hub]:
        """Give the caller's hub, in `async with`."""
        return self.host.hub_for(self.caller)

    def require_admin(self) -> None:
        if not self.caller.is_admin:
            raise HttpError(403, f'Only the "{ADMIN}" group may do this.')

    def require_auditor(self) -> None:
        if not self.caller.is_auditor:
            raise HttpError(403, f'Only the "{ADMIN}" and "{AUDITOR}" groups may read this.')

    async def find_run(self, run_id: str) -> RunRecord:
        """Return the record of a run that the caller may see, or raise RunNotFound."""
        return await self.host.inbox.find_run(self.caller, run_id)

    def follow(self, run_id: str, after: int) -> AsyncIterator[list[JournalEntry]]:
        """Yield a run's events in batches, until it stops or the server does."""
        return self.host.runs.follow(run_id, after, until=lambda: self.api.closed)
