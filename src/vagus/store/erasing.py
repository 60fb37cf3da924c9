"""Finds and deletes the rows that belong to a run or to a person."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from vagus.store import clock
from vagus.store.calls import decode_context
from vagus.store.database import Database, Transaction, execute, storable
from vagus.store.removing import UNERASABLE

_FAMILY = (
    "WITH RECURSIVE family (id) AS (SELECT id FROM runs WHERE id = ?"
    " UNION SELECT runs.id FROM runs JOIN family ON runs.parent = family.id) SELECT id FROM family"
)


class FoundRecords(Struct):
    """The audit records that hold a run's or a person's data."""

    erasable: list[int] = []
    of_format_1: int = 0
    accounting: int = 0  # they say who pruned or erased others
    as_approver: int = 0  # other people's calls, which this person approved or denied


class Eraser:
    """The queries behind deleting runs and erasing people, across the store's tables."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def family(self, run_id: str) -> list[str]:
        """Return a run's id and those of the records below it, such as its plan's steps."""
        return [row[0] for row in await execute(self._database, "scan", _FAMILY, storable(run_id))]

    async def runs_of(self, caller: str) -> list[str]:
        statement = "SELECT id FROM runs WHERE caller = ? AND parent IS NULL"
        return [
            row[0] for row in await execute(self._database, "scan", statement, storable(caller))
        ]

    async def runs_idle_since(self, moment: datetime) -> list[str]:
        statement = "SELECT id FROM runs WHERE parent IS NULL AND updated < ?"
        rows = await execute(self._database, "scan", statement, clock.to_stored(moment))
        return [row[0] for row in rows]

    async def is_attached_elsewhere(self, upload_id: str, caller: str, run_id: str) -> bool:
        """Tell whether a message in another of the caller's runs has this upload."""
        statement = (
            "SELECT 1 FROM runs JOIN events ON events.run = runs.id WHERE runs.caller = ?"
            " AND runs.parent IS NULL AND runs.id <> ? AND events.event LIKE ? LIMIT 1"
        )
        values = (caller, run_id, f'%"upload":"{upload_id}"%')
        return bool(await execute(self._database, "scan", statement, *values))

    async def had_accounts(self, caller: str) -> bool:
        statement = "SELECT 1 FROM accounts WHERE caller = ? LIMIT 1"
        return bool(await execute(self._database, "look", statement, storable(caller)))

    async def delete_runs(self, ids: Sequence[str]) -> None:
        def delete(transaction: Transaction) -> None:
            rows = [(each,) for each in ids]
            transaction.execute_many("DELETE FROM orders WHERE run = ?", rows)
            transaction.execute_many("DELETE FROM events WHERE run = ?", rows)
            transaction.execute_many("DELETE FROM runs WHERE id = ?", rows)
            forget = "UPDATE schedules SET run = '', fired = NULL WHERE run = ?"
            transaction.execute_many(forget, rows)

        await self._database.run("sync", delete)

    async def delete_approvals(self, caller: str) -> None:
        statement = "DELETE FROM approvals WHERE caller = ?"
        await execute(self._database, "sync", statement, storable(caller))

    async def records_of_runs(self, ids: Sequence[str]) -> FoundRecords:
        found = FoundRecords()
        statement = "SELECT seq, context IS NULL FROM audit WHERE run = ? AND seal IS NULL"
        for run_id in ids:
            for seq, is_old in await execute(self._database, "scan", statement, storable(run_id)):
                if is_old:
                    found.of_format_1 += 1
                else:
                    found.erasable.append(seq)
        return found

    async def records_of_person(self, person: str) -> FoundRecords:
        """Find the records that a person made, and the events that are about them."""
        found, name = FoundRecords(), storable(person)
        statement = (
            "SELECT seq, caller, kind, approved_by, context FROM audit WHERE caller = ?"
            " OR approved_by = ? OR context LIKE ? OR context LIKE ?"
        )
        patterns = ('%"about":%', '%"denied_by":%')
        rows = await execute(self._database, "scan", statement, name, name, *patterns)
        for seq, caller, kind, approved_by, stored_context in rows:
            context = decode_context(stored_context)
            if caller != name and context.about != person:
                found.as_approver += approved_by == name or context.denied_by == person
            elif kind in UNERASABLE:
                found.accounting += 1
            elif stored_context is None:
                found.of_format_1 += 1
            else:
                found.erasable.append(seq)
        return found
