"""Appends to the audit log in PostgreSQL, where writers do not wait for each other.

A writer locks the first chain that nobody has, and begins a new one if all are taken. So there are
as many chains as there have been writers at one moment, however often they restart. The records'
numbers come from a sequence, and so may be committed out of order.
"""

import asyncio
import random
import time
from collections.abc import Sequence

import msgspec

from vagus.store import chain
from vagus.store.appending import Appender
from vagus.store.chain import ChainEnd
from vagus.store.database import WAIT_SECONDS, Row, StoreError, Transaction, execute

MAX_CHAINS = 256  # further writers wait for one of these

# The numbers are drawn for the locked row, and so after every number that its chain has.
_CLAIM = (
    "SELECT own.chain, own.hash,"
    " ARRAY(SELECT nextval('audit_numbers') FROM generate_series(1, ?) WHERE own.seq >= 0),"
    " (SELECT json_agg(json_build_array(chain, seq, hash))::text FROM audit_head)"
    " FROM (SELECT * FROM audit_head ORDER BY chain LIMIT 1 FOR UPDATE SKIP LOCKED) AS own"
)
_STORE = (
    "WITH moved AS (UPDATE audit_head SET seq = ?, hash = ? WHERE chain = ?)"
    f" INSERT INTO audit ({chain.COLUMNS}, hash, ties, chain)"
    " SELECT (r->0)::bigint, (r->1)::bigint, (r->>2)::bigint,"
    f" {', '.join(f'r->>{index}' for index in range(3, 15))}, ?"
    " FROM jsonb_array_elements(?::jsonb) AS r"
)
# Drawing a number locks the sequence, in a mode that all can share, until the transaction ends.
_WRITERS = (
    "SELECT virtualtransaction FROM pg_locks WHERE relation = 'audit_numbers'::regclass"
    " AND mode = 'RowExclusiveLock'"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_POLL_SECONDS = 0.005
_ENDS = msgspec.json.Decoder(list[ChainEnd])


class PostgresAppender(Appender):
    """Appends each batch to whichever chain is free."""

    def extend(
        self, bodies: Sequence[Row], transaction: Transaction
    ) -> tuple[Sequence[int], list[ChainEnd]]:
        while True:
            claimed = transaction.execute(_CLAIM, (len(bodies),))
            if not claimed:
                _make_room(transaction)
                continue
            [(own, previous, numbers, all_ends)] = claimed
            ends = _ENDS.decode(all_ends)
            if numbers[0] > (last := max(end.seq for end in ends)):
                break
            _catch_up(transaction, last)
        others = [end for end in ends if end.chain != own]
        ties = self._ties(others)
        records = chain.link(previous, ties, numbers, bodies)
        end = (numbers[-1], records[-1][-1], own)
        records[0] = (*records[0], ties)
        transaction.execute(_STORE, (*end, own, msgspec.json.encode(records).decode()))
        return numbers, others

    def try_append_now(self, body: Row) -> int | None:
        return None

    async def settled_number(self) -> int:
        last, deadline = await self.last_number(), time.monotonic() + WAIT_SECONDS
        writers = await self._writers()
        while writers := writers and writers & await self._writers():
            if time.monotonic() > deadline:
                raise StoreError(
                    f"A write to the audit log in {self.database.name} has been open for "
                    f"{WAIT_SECONDS} s. Look for a transaction that holds `audit_numbers`."
                )
            await asyncio.sleep(_POLL_SECONDS)
        return last

    async def _writers(self) -> set[str]:
        return {row[0] for row in await execute(self.database, "look", _WRITERS)}


def _make_room(transaction: Transaction) -> None:
    """Begin a chain or, if there are enough, wait for one."""
    [(last,)] = transaction.execute("SELECT COALESCE(MAX(chain), -1) FROM audit_head")
    if last + 1 < MAX_CHAINS:
        transaction.execute(
            "INSERT INTO audit_head (chain, seq, hash) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            msgspec.structs.astuple(ChainEnd.origin(last + 1)),
        )
    else:
        statement = "SELECT 1 FROM audit_head WHERE chain >= ? ORDER BY chain LIMIT 1 FOR UPDATE"
        transaction.execute(statement, (random.randrange(MAX_CHAINS),))


def _catch_up(transaction: Transaction, last: int) -> None:
    """Move the sequence past records that came by an upgrade, a copy or a restore."""
    transaction.execute("SELECT pg_advisory_xact_lock('audit_numbers'::regclass::oid::bigint)")
    statement = "SELECT setval('audit_numbers', ?) FROM audit_numbers WHERE last_value < ?"
    transaction.execute(statement, (last, last))
