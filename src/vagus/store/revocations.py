"""Who has been revoked, and ending their work in every process.

Each process reads the table twice a second, so a revocation needs nothing but the store to arrive.
A caller whose key has expired counts as revoked.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from types import TracebackType
from typing import Any

from msgspec import Struct

from vagus.errors import ConfigError, VagusError
from vagus.store import clock
from vagus.store.accounts import drop_accounts
from vagus.store.database import Database, StoreError, Transaction, execute, storable
from vagus.store.leased_cache import SharedRead, change

POLL_SECONDS = 0.5
MAX_AGE_SECONDS = 1  # of the list that `is_revoked` answers from
MAX_NAME_LENGTH = 500
KEYS_VERSION = "keys"  # it goes up whenever a token stops working before its time

_ENDED = (
    "SELECT name, revoked, restored FROM revocations"
    " UNION ALL SELECT name, expires, NULL FROM api_keys WHERE expires <= ?"
)


class Revoked(VagusError):
    """The caller has been revoked, or their key has expired."""

    def __init__(self, name: str) -> None:
        super().__init__(f'The access of "{name}" has ended: it was revoked, or has expired.')


class Revocation(Struct, frozen=True):
    """A caller who is shut out."""

    name: str
    since: datetime


class RevocationScope:
    """A `with` block that is cancelled when its caller is revoked, and then raises `Revoked`."""

    __slots__ = ("_cancelled", "_revocations", "_revoked", "name", "task")

    def __init__(self, revocations: "Revocations", name: str) -> None:
        self.name = name
        self._revocations = revocations
        self._revoked = self._cancelled = False

    def __enter__(self) -> None:
        if self.name in self._revocations.names:
            raise Revoked(self.name)
        self.task: asyncio.Task[Any] | None = asyncio.current_task()
        self._revocations.scopes.add(self)

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        self._revocations.scopes.discard(self)
        if self._revoked and self.task:
            others = self.task.uncancel() if self._cancelled else self.task.cancelling()
            if not (others and kind is asyncio.CancelledError):
                raise Revoked(self.name) from None

    def end(self) -> None:
        """Cancel the block soon. Its own task may be the one that has learnt of the revocation."""
        self._revoked = True
        asyncio.get_running_loop().call_soon(self._cancel)

    def _cancel(self) -> None:
        if self.task and not self._cancelled and self in self._revocations.scopes:
            self._cancelled = True
            self.task.cancel()


class Revocations:
    """The table of revocations, and this process's copy of it."""

    def __init__(self, database: Database) -> None:
        self.names: set[str] = set()  # of those who are shut out, as last read
        self.scopes: set[RevocationScope] = set()
        self._database = database
        self._ended_at: dict[str, int] = {}  # also of those who have since been restored
        self._listeners: list[Callable[[Revocation], None]] = []
        self._copy = SharedRead(self._read)

    async def revoke(self, name: str) -> None:
        """Shut a caller out, and delete their key, their linked accounts and their sign-ins."""
        if name in ("", "user", "anonymous") or len(name) > MAX_NAME_LENGTH:
            raise ConfigError(f'"{storable(name[:120])}" is nobody who could be revoked.')
        await self.end(name, shut_out=True)

    async def end(self, name: str, *, shut_out: bool) -> None:
        """End what a caller has begun, and delete their credentials."""

        def write(transaction: Transaction) -> None:
            now = clock.now()
            drop_accounts(self._database, name, None, transaction)
            transaction.execute("DELETE FROM sign_ins WHERE caller = ?", (storable(name),))
            transaction.execute("DELETE FROM api_keys WHERE name = ?", (storable(name),))
            transaction.execute(
                "INSERT INTO revocations (name, revoked, restored) VALUES (?, ?, ?)"
                " ON CONFLICT (name)"
                " DO UPDATE SET revoked = excluded.revoked, restored = excluded.restored",
                (storable(name), now, None if shut_out else now),
            )

        # A caller who revokes their own key still hears that it was done.
        task = asyncio.current_task()
        self.scopes -= {each for each in self.scopes if (each.name, each.task) == (name, task)}
        await change(self._database, KEYS_VERSION, write)
        await self.refresh()

    async def restore(self, name: str) -> bool:
        """Let a caller in again. Return False if they were not revoked."""
        statement = (
            "UPDATE revocations SET restored = ? WHERE name = ? AND restored IS NULL RETURNING 1"
        )
        rows = await execute(self._database, "sync", statement, clock.now(), storable(name))
        await self.refresh()
        return bool(rows)

    async def all(self) -> list[Revocation]:
        statement = "SELECT name, revoked FROM revocations WHERE restored IS NULL ORDER BY name"
        rows = await execute(self._database, "scan", statement)
        return [Revocation(name, clock.to_datetime(since)) for name, since in rows]

    async def is_revoked(self, name: str, issued: float | None = None) -> bool:
        """Tell whether a caller is shut out. For one who is not, this rarely reads the store.

        A token that was `issued` before a revocation stays refused after the caller is restored.
        """
        if name in self.names:
            await self.refresh(max_age=0.05)  # they may just have been restored
        elif time.monotonic() - self._copy.began > MAX_AGE_SECONDS:
            await self.refresh(max_age=MAX_AGE_SECONDS)
        if name in self.names:
            return True
        return issued is not None and issued * 1_000_000 < self._ended_at.get(name, 0)

    def scope(self, name: str) -> RevocationScope:
        """Return a context manager for work that must end when this caller is revoked."""
        return RevocationScope(self, name)

    def listen(self, listener: Callable[[Revocation], None]) -> None:
        """Add a listener for each revocation that this process learns of."""
        self._listeners.append(listener)

    async def watch(self) -> None:
        """Keep the copy current, until cancelled."""
        while True:
            with suppress(StoreError):  # meanwhile no call can be audited, so none is made
                await self.refresh(max_age=POLL_SECONDS / 2)
            await asyncio.sleep(POLL_SECONDS)

    async def refresh(self, max_age: float = 0) -> None:
        """Read the table, unless the copy is younger than `max_age`, and act on what is new."""
        await self._copy.refresh(max_age)

    async def _read(self) -> None:
        rows = await execute(self._database, "look", _ENDED, clock.now())
        self.names.clear()  # hubs hold this set
        self.names.update(name for name, _, restored in rows if restored is None)
        for name, ended, _ in rows:
            if ended > self._ended_at.get(name, 0):
                self._ended_at[name] = ended
                self._end_work(Revocation(name, clock.to_datetime(ended)))

    def _end_work(self, revocation: Revocation) -> None:
        for scope in self.scopes:
            if scope.name == revocation.name:
                scope.end()
        for listener in self._listeners:
            listener(revocation)
