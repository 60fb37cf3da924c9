"""One API request and its caller, and the state that all requests share."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Any

import msgspec
from limits import RateLimitItemPerMinute
from msgspec import Struct, field
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from vagus.background import BackgroundTasks
from vagus.guard.caller import ADMIN, AUDITOR, Caller
from vagus.guard.limits import LimitExceeded
from vagus.guard.rates import Rates
from vagus.host import Host
from vagus.hub.hub import Hub
from vagus.protocol.result import Json
from vagus.runs.standing import Standings
from vagus.server.api.conversations import Conversations
from vagus.server.http import HttpError
from vagus.server.upkeep import Upkeep
from vagus.store.journal import JournalEntry, RunRecord

MAX_READERS = 4  # processes that read uploads and outputs at once


class ApiState:
    """What all API requests share."""

    def __init__(self, host: Host, upkeep: Upkeep) -> None:
        self.host = host
        self.upkeep = upkeep
        self.background = BackgroundTasks()
        self.conversations = Conversations(host.store)
        self.readers = asyncio.Semaphore(MAX_READERS)
        self.standings = Standings(host.store.journal, host.runs.status)
        self.closing = False  # new requests are refused
        self.closed = False  # event streams end
        self.rates = Rates(None)  # of this replica, so that the API does not depend on Valkey

    async def limit_rate(self, what: str, who: str, per_minute: int) -> None:
        """Count a request of one kind by a caller or from an address, or raise LimitExceeded."""
        if exceeded := await self.rates.hit(who, [(RateLimitItemPerMinute(per_minute), what)]):
            cause = f"You are over the limit of {exceeded.cause}. Try again in {exceeded.wait} s."
            raise LimitExceeded(cause, exceeded.wait)


class AdminUse(Struct):
    """Whether a request has used an admin's rights. If it is a change, it is then audited."""

    used: bool = False
    recorded: bool = False  # by the endpoint itself
    about: str = ""
    details: Json = {}


class ApiRequest(Struct, frozen=True):
    """One API request, with the caller who made it. Every endpoint takes it first."""

    api: ApiState
    caller: Caller
    http: Request
    admin_use: AdminUse = field(default_factory=AdminUse)
    cookies: list[tuple[bytes, bytes]] = []  # the reply's `Set-Cookie` headers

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

    def set_cookie(self, name: str, value: str, **attributes: Any) -> None:
        """Have the reply set a cookie, with the attributes that Starlette's `set_cookie` takes."""
        (carrier := Response()).set_cookie(name, value, **attributes)
        self.cookies.append(carrier.raw_headers[-1])

    def require_admin(self) -> None:
        if not self.caller.is_admin:
            raise HttpError(403, f'Only the "{ADMIN}" group may do this.')
        self.admin_use.used = True

    def acts_on(self, owner: str, **details: object) -> None:
        """Note whose run or call the request concerns. Only an admin gets at another's."""
        if owner != self.caller.name:
            self.admin_use.used, self.admin_use.about = True, owner
            self.admin_use.details |= details

    def recording(
        self, action: str, details: object, *, about: str = ""
    ) -> AbstractAsyncContextManager[None]:
        """Audit a change before the block makes it, in `async with`."""
        self.admin_use.recorded = True
        return self.host.store.audit.recording(
            action,
            msgspec.to_builtins(details),
            caller=self.caller.name,
            display=self.caller.display,
            address=self.caller.address,
            about=about,
        )

    async def record_admin_use(self, action: str, outcome: str) -> None:
        """Audit a change that needed an admin's rights, unless its endpoint has."""
        use = self.admin_use
        if use.used and not use.recorded and self.http.method not in ("GET", "HEAD"):
            await self.host.store.audit.record_event(
                "admin",
                action,
                caller=self.caller.name,
                display=self.caller.display,
                address=self.caller.address,
                details=self.http.path_params | use.details,
                outcome=outcome,
                about=use.about,
            )

    def require_auditor(self) -> None:
        if not self.caller.is_auditor:
            raise HttpError(403, f'Only the "{ADMIN}" and "{AUDITOR}" groups may read this.')

    async def find_run(self, run_id: str) -> RunRecord:
        """Return the record of a run that the caller may see, or raise RunNotFound."""
        record = await self.host.inbox.find_run(self.caller, run_id)
        self.acts_on(record.caller, run_id=record.id)
        return record

    def follow(self, run_id: str, after: int) -> AsyncIterator[list[JournalEntry]]:
        """Yield a run's events in batches, until it stops or the server does."""
        return self.host.runs.follow(run_id, after, until=lambda: self.api.closed)
