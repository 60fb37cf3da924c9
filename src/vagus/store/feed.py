"""Follows the audit log from a cursor, record by record, in the order of their commits."""

import asyncio
import re
import time
from datetime import datetime
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from vagus.errors import ConfigError
from vagus.store import chain, clock
from vagus.store.calls import decode_context
from vagus.store.cursors import Cursor
from vagus.store.database import Database, Row, StoreError, Transaction, execute

MAX_PAGE_BYTES = 2**20  # of arguments; a page ends with the record that passes it

_POLL_SECONDS = 0.2
_ROWS_AT_ONCE = 100
_SELECT = f"SELECT {chain.COLUMNS}, seal, hash FROM audit WHERE seq > ? ORDER BY seq LIMIT ?"


class AuditRecord(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One record of the chain. An outcome's has the `seq` of its call in `concludes`."""

    seq: int
    time: datetime
    kind: str  # tool, resource, prompt, outcome, auth, admin, prune or erase
    concludes: int | None = None
    caller: str | None = None
    display: str = ""
    groups: tuple[str, ...] = ()
    address: str = ""
    server: str = ""
    tool: str | None = None
    arguments: Any = None
    decision: str | None = None
    rule: str | None = None
    approved_by: str | None = None
    denied_by: str = ""
    answerer: str = ""
    reason: str = ""
    run: str | None = None
    outcome: str | None = None
    erased: bool = False
    hash: str


class RecordPage(Struct, frozen=True):
    records: list[AuditRecord]
    cursor: str  # gives the records after these
    missed: int  # records that were pruned before they were read


class AuditFeed:
    """Reads the records after a cursor. Writers commit in order, so a reader skips none."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.delivered = Cursor(database, "collector")  # the last that the collector has taken

    async def head(self) -> chain.Head:
        [row] = await execute(self._database, "look", "SELECT seq, hash FROM audit_head")
        return chain.Head(*row)

    async def read(self, cursor: str = "", limit: int = 500, wait: float = 0) -> RecordPage:
        """Return the next records, waiting up to `wait` seconds for one. "" is the log's start."""
        if not re.fullmatch(r"[0-9]{0,18}", cursor):
            raise ConfigError("That is not a cursor. Give the one that came with the last page.")
        after, deadline = int(cursor or 0), time.monotonic() + wait
        while (last := (await self.head()).seq) == after and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        if after > last:
            raise ConfigError(
                f"The cursor is at record {after}, and the log ends at {last}. It is another "
                "store's, or this one was restored from a backup. Begin again with no cursor."
            )
        records = await self._database.run("scan", partial(_read_page, after, limit))
        if not records:
            return RecordPage([], str(after), 0)
        missed = records[0].seq - after - 1 if cursor else 0
        return RecordPage(records, str(records[-1].seq), missed)


def _read_page(after: int, limit: int, transaction: Transaction) -> list[AuditRecord]:
    records: list[AuditRecord] = []
    size = 0
    while rows := transaction.execute(_SELECT, (after, min(_ROWS_AT_ONCE, limit - len(records)))):
        for row in rows:
            records.append(_decode(row))
            size += len(row[6] or "")
            if size > MAX_PAGE_BYTES:
                return records
        after = rows[-1][0]
    return records


def _decode(row: Row) -> AuditRecord:
    seq, at, concludes, caller, kind, tool, arguments, decision, rule, *rest = row
    approved_by, run, stored_context, outcome, seal, digest = rest
    try:
        context = decode_context(stored_context)
        moment, decoded = clock.to_datetime(at), msgspec.json.decode(arguments or "null")
    except (ValueError, TypeError, OverflowError) as error:
        raise StoreError(f"Audit record {seq} is damaged. Run `vagus audit verify`.") from error
    return AuditRecord(
        seq=seq,
        time=moment,
        kind=kind or "outcome",
        concludes=concludes,
        caller=caller,
        display=context.display,
        groups=context.groups,
        address=context.address,
        server=context.server,
        tool=tool,
        arguments=decoded,
        decision=decision,
        rule=rule,
        approved_by=approved_by,
        denied_by=context.denied_by,
        answerer=context.answerer,
        reason=context.reason,
        run=run,
        outcome=outcome,
        erased=bool(seal),
        hash=digest,
    )
