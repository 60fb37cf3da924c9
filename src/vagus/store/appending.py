"""Appends records to the audit log's chains. `postgres_appending` does so for several writers."""

from collections.abc import Sequence
from functools import partial

from vagus.store import chain
from vagus.store.chain import ChainEnd
from vagus.store.database import Database, Row, Transaction, execute

# Binding a NULL is slow in `sqlite3`, so the usual records leave those columns out.
_INSERT = f"INSERT INTO audit ({chain.COLUMNS}, hash) VALUES ({', '.join('?' * 14)})"
_INSERT_INTENT = (
    "INSERT INTO audit (seq, time, caller, kind, tool, arguments, decision, rule, context, hash)"
    f" VALUES ({', '.join('?' * 10)})"
)
_INSERT_OUTCOME = "INSERT INTO audit (seq, time, concludes, outcome, hash) VALUES (?, ?, ?, ?, ?)"


class Appender:
    """Appends to chain 0, which is enough where one writer at a time has the whole database."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._tied: set[ChainEnd] = set()  # the chains' ends that our own records already name

    async def append(self, bodies: Sequence[Row]) -> Sequence[int]:
        """Commit records, given by their bodies, and return their numbers."""
        numbers, ends = await self._commit(bodies)
        self._tied = set(ends)
        return numbers

    def try_append_now(self, body: Row) -> int | None:
        """Commit one record without waiting and return its number, or return None."""
        if written := self.database.try_write_now(partial(self.extend, (body,))):
            self._tied = set(written[1])
            return written[0][0]
        return None

    def extend(
        self, bodies: Sequence[Row], transaction: Transaction
    ) -> tuple[Sequence[int], list[ChainEnd]]:
        """Append in an open transaction. Return the numbers, and the ends of the other chains."""
        own, *rest = transaction.execute("SELECT chain, seq, hash FROM audit_head ORDER BY chain")
        _, last, previous = own
        others, ties = [ChainEnd(*row) for row in rest], None
        if others:  # the store was copied from PostgreSQL
            last, ties = max(last, *(end.seq for end in others)), self._ties(others)
        numbers = range(last + 1, last + 1 + len(bodies))
        records = chain.link(previous, ties, numbers, bodies)
        _insert(transaction, records)
        if ties:
            transaction.execute("UPDATE audit SET ties = ? WHERE seq = ?", (ties, numbers[0]))
        end = (numbers[-1], records[-1][-1])
        transaction.execute("UPDATE audit_head SET seq = ?, hash = ? WHERE chain = 0", end)
        return numbers, others

    async def last_number(self) -> int:
        """Return the highest number in the log. A lower one may still be on its way."""
        [(last,)] = await execute(self.database, "look", "SELECT MAX(seq) FROM audit_head")
        return int(last or 0)

    async def settled_number(self) -> int:
        """Return the highest number in the log, once no lower one can be committed any more."""
        return await self.last_number()

    async def _commit(self, bodies: Sequence[Row]) -> tuple[Sequence[int], list[ChainEnd]]:
        return await self.database.run("write", partial(self.extend, bodies))

    def _ties(self, others: list[ChainEnd]) -> str | None:
        return chain.encode_ties(end for end in others if end.seq and end not in self._tied)


def _insert(transaction: Transaction, records: list[Row]) -> None:
    intents, outcomes, rest = [], [], []
    for record in records:
        seq, time, concludes, *call, approved_by, run, context, outcome, digest = record
        if concludes is not None:
            outcomes.append((seq, time, concludes, outcome, digest))
        elif approved_by is None and run is None and outcome is None:
            intents.append((seq, time, *call, context, digest))
        else:
            rest.append(record)
    if intents:
        transaction.execute_many(_INSERT_INTENT, intents)
    if outcomes:
        transaction.execute_many(_INSERT_OUTCOME, outcomes)
    if rest:
        transaction.execute_many(_INSERT, rest)
