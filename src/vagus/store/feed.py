"""Follows the audit log from a cursor, record by record, in the order of their numbers."""

import asyncio
import re
import time
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from vagus.errors import ConfigError
from vagus.store import chain, clock
from vagus.store.appending import Appender
from vagus.store.calls import decode_context
from vagus.store.cursors import Cursor
from vagus.store.database import Row, StoreError, Transaction
from vagus.store.removing import last_pruning

MAX_PAGE_BYTES = 2**20  # of arguments; a page ends with the record that passes it

_POLL_SECONDS = 0.2
_ROWS_AT_ONCE = 100
_EARLIER = "SELECT seq FROM audit WHERE seq <= ? ORDER BY seq LIMIT 1"
_SELECT = (
    f"SELECT {chain.COLUMNS}, seal, hash FROM audit WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
)


class AuditRecord(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One record of the log. An outcome's has the `seq` of its call in `concludes`."""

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
    """Reads the records after a cursor. It waits for writers with lower numbers, to skip none."""

    def __init__(self, appender: Appender) -> None:
        self.last_number = appender.last_number
        self.delivered = Cursor(appender.database, "collector")  # the last that it has taken
        self._appender = appender

    async def read(self, cursor: str = "", limit: int = 500, wait: float = 0) -> RecordPage:
        """Return the next records, waiting up to `wait` seconds for one. "" is the log's start."""
        if not re.fullmatch(r"[0-9]{0,18}", cursor):
            raise ConfigError("That is not a cursor. Give the one that came with the last page.")
        after, deadline = int(cursor or 0), time.monotonic() + wait
        while (last := await self.last_number()) == after and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        if after > last:
            raise ConfigError(
                f"The cursor is at record {after}, and the log ends at {last}. It is another "
                "store's, or this one was restored from a backup. Begin again with no cursor."
            )
        if after == last:
            return RecordPage([], str(after), 0)
        work = partial(_read_page, after, await self._appender.settled_number(), limit)
        page = await self._appender.database.run("scan", work)
        return page if cursor else replace(page, missed=0)


def _read_page(after: int, settled: int, limit: int, transaction: Transaction) -> RecordPage:
    records = list(islice(_records(transaction, after, settled, min(limit, _ROWS_AT_ONCE)), limit))
    if not records:
        return RecordPage([], str(after), 0)
    missed = 0
    if records[0].seq > after + 1 and not transaction.execute(_EARLIER, (after,)):
        missed = max(last_pruning(transaction).seq - after, 0)
    return RecordPage(records, str(records[-1].seq), missed)


def _records(
    transaction: Transaction, after: int, settled: int, at_once: int
) -> Iterator[AuditRecord]:
    size = 0
    while rows := transaction.execute(_SELECT, (after, settled, at_once)):
        for row in rows:
            yield _decode(row)
            size += len(row[6] or "")
            if size > MAX_PAGE_BYTES:
                return
        after = rows[-1][0]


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
