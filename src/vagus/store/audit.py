"""The audit log: who called what, on whose word, and how it ended.

Nothing in it is ever changed. A call that leaves makes two records, its intent and then its
outcome, and a refused call makes one. The records of calls that overlap are committed together.
"""

import asyncio
import hashlib
from datetime import datetime
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from vagus.config.secrets import Secrets
from vagus.store import chain, clock
from vagus.store.calls import CallLog
from vagus.store.database import Database, Row, StoreError, storable

MAX_ARGUMENT_BYTES = 256 * 1024  # of longer arguments, the start, the size and a hash are kept

_LARGE_GROUP = 64  # a commit of this many records waits for no more
_encode = msgspec.json.Encoder(enc_hook=repr).encode


class Intent(Struct, frozen=True):
    caller: str
    kind: str
    tool: str
    arguments: dict[str, Any]
    decision: str
    rule: str
    approved_by: str | None = None
    run: str | None = None


class AuditLog(CallLog):
    """Each method that writes returns once its record is committed, or raises StoreError."""

    def __init__(self, database: Database, secrets: Secrets) -> None:
        super().__init__(database)
        self._mask = secrets.mask
        self._waiting: list[tuple[Row, asyncio.Future[int]]] = []
        self._writer: asyncio.Task[None] | None = None
        self._under_way = 0  # calls, from their intent to their outcome
        self._crowded = False  # whether the last group held several records

    async def intend(self, intent: Intent) -> int:
        """Returns the ticket for `conclude`."""
        body = self._body(intent, None)
        self._under_way += 1
        if self._under_way == 1 and (ticket := self._add_at_once(body)):
            return ticket
        committed = self._add(body)
        try:
            return await committed
        except BaseException:
            self._under_way -= 1
            if not committed.cancelled() and committed.exception() is None:
                self._add_cancellation(committed.result())
            raise

    async def conclude(self, ticket: int, outcome: str) -> None:
        body = chain.conclusion(ticket, outcome)
        self._under_way -= 1
        if self._under_way or not self._add_at_once(body):
            await self._add(body)

    async def refuse(self, intent: Intent, outcome: str) -> None:
        await self._add(self._body(intent, outcome))

    async def verify(self, kept: chain.Head | None = None) -> chain.Verification:
        return await self._database.run("scan", partial(chain.verify, kept=kept))

    async def prune(self, before: datetime, caller: str) -> int:
        """Delete older records, and return how many. A broken chain is evidence, and is kept."""
        if flaw := (await self.verify()).flaw:
            raise StoreError(f"Nothing was pruned, as the audit log is not sound. {flaw}")
        lock, cutoff = self._database.for_update, clock.to_stored(before)
        return await self._database.run("sync", lambda to: chain.prune(to, lock, cutoff, caller))

    async def drain(self) -> None:
        if self._writer:
            await asyncio.shield(self._writer)

    def _add_at_once(self, body: Row) -> int | None:
        """A call that is alone has no others to wait for."""
        if self._writer or self._crowded:
            return None
        database = self._database
        return database.write_at_once(partial(chain.extend, database.for_update, [body]))

    def _add_cancellation(self, ticket: int) -> None:
        """Its caller never got the ticket, so nobody else will conclude it."""
        self._add(chain.conclusion(ticket, "cancelled")).cancel()

    def _add(self, body: Row) -> asyncio.Future[int]:
        loop = asyncio.get_running_loop()
        committed = loop.create_future()
        self._waiting.append((body, committed))
        if self._writer is None:
            self._writer = loop.create_task(self._write())
        return committed

    async def _write(self) -> None:
        try:
            while self._waiting:
                await self._gather()
                group, self._waiting = self._waiting, []
                self._crowded = len(group) > 1
                await self._commit(group)
        finally:
            self._writer = None

    async def _gather(self) -> None:
        """A commit costs as much as ten records, so wait while each turn of the loop adds some."""
        seen = 0
        while seen < len(self._waiting) < min(self._under_way, _LARGE_GROUP):
            seen = len(self._waiting)
            await asyncio.sleep(0)

    async def _commit(self, group: list[tuple[Row, asyncio.Future[int]]]) -> None:
        """A record is written even if its caller was cancelled meanwhile."""
        lock, bodies = self._database.for_update, [body for body, _ in group]
        try:
            first = await self._database.run("write", partial(chain.extend, lock, bodies))
        except Exception as error:
            for _, committed in group:
                if not committed.done():
                    committed.set_exception(error)
        else:
            for seq, (body, committed) in enumerate(group, first):
                if not committed.done():
                    committed.set_result(seq)
                elif body[-1] is None:  # an intent, which has no outcome yet
                    self._add_cancellation(seq)

    def _body(self, intent: Intent, outcome: str | None) -> Row:
        # Made storable here, as one record that the engine refused would fail its whole group.
        return (
            None,
            storable(intent.caller),
            intent.kind,
            storable(self._mask(intent.tool)),
            self._arguments(intent.arguments),
            intent.decision,
            storable(self._mask(intent.rule)),
            intent.approved_by and storable(intent.approved_by),
            intent.run,
            outcome,
        )

    def _arguments(self, arguments: dict[str, Any]) -> str:
        try:
            encoded = _encode(self._mask(arguments))
        except (UnicodeError, TypeError, RecursionError) as error:
            encoded = _encode({"vagus/unreadable": type(error).__name__})
        if len(encoded) > MAX_ARGUMENT_BYTES:
            cut = {
                "vagus/start": encoded[:MAX_ARGUMENT_BYTES].decode(errors="ignore"),
                "bytes": len(encoded),
                "sha256": hashlib.sha256(encoded).hexdigest(),
            }
            encoded = _encode(cut)
        return encoded.decode()
