"""The table of schedules: what each runs, when it is next due, and its last run."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from vagus.store import clock
from vagus.store.database import Database, Row, execute, storable, to_json

_SELECT = "SELECT cluster, name, cron, job, due, fired, run, problem FROM schedules"
_ONE = "cluster = ? AND name = ?"


class ScheduleRecord(Struct, frozen=True):
    """A schedule's row in the store."""

    cluster: str
    name: str
    cron: str
    job: dict[str, Any]
    due: datetime | None  # None: Temporal has the schedule, and this is only its last run
    fired: datetime | None  # the time that `run` is for, until that run's first turn has ended
    run: str
    problem: str


class Schedules:
    """Reads and writes schedules. Of two processes that move one on, only the first succeeds."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(
        self, cluster: str, name: str, cron: str, job: dict[str, Any], due: datetime
    ) -> bool:
        """Store a schedule. Return False if its name is taken."""
        statement = (
            "INSERT INTO schedules (cluster, name, cron, job, due) VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT (cluster, name) DO UPDATE"
            " SET cron = excluded.cron, job = excluded.job, due = excluded.due"
            " WHERE schedules.due IS NULL RETURNING 1"
        )
        values = cluster, name, cron, to_json(job), clock.to_stored(due)
        return bool(await execute(self._database, "sync", statement, *values))

    async def all(self, cluster: str) -> list[ScheduleRecord]:
        statement = f"{_SELECT} WHERE cluster = ? ORDER BY name"
        return list(map(_decode, await execute(self._database, "scan", statement, cluster)))

    async def get(self, cluster: str, name: str) -> ScheduleRecord | None:
        rows = await execute(self._database, "look", f"{_SELECT} WHERE {_ONE}", cluster, name)
        return _decode(rows[0]) if rows else None

    async def needing_work(self, cluster: str, now: datetime) -> list[str]:
        """Return the names of those that are due, or whose run has not come to an end."""
        statement = (
            "SELECT name FROM schedules WHERE cluster = ? AND (due <= ? OR fired IS NOT NULL)"
        )
        rows = await execute(self._database, "look", statement, cluster, clock.to_stored(now))
        return [name for (name,) in rows]

    async def remove(self, cluster: str, name: str) -> bool:
        statement = f"DELETE FROM schedules WHERE {_ONE} RETURNING 1"
        return bool(await execute(self._database, "sync", statement, cluster, storable(name)))

    async def fire(
        self, schedule: ScheduleRecord, fired: datetime, following: datetime, run_id: str
    ) -> bool:
        """Give the time `fired` its run, and make the schedule due at the following time."""
        changes = "fired = ?, due = ?, run = ?, problem = ''"
        times = map(clock.to_stored, (fired, following))
        return await self._change(schedule, changes, *times, run_id)

    async def skip(self, schedule: ScheduleRecord, following: datetime, problem: str) -> bool:
        """Pass over a time for which no run could be started."""
        changes = "due = ?, run = '', problem = ?"
        return await self._change(schedule, changes, clock.to_stored(following), storable(problem))

    async def conclude(self, schedule: ScheduleRecord) -> bool:
        """Record that the schedule's run has ended, or waits for a person."""
        return await self._change(schedule, "fired = NULL")

    async def note_run(self, cluster: str, name: str, run_id: str) -> None:
        """Record the last run of a schedule that Temporal has."""
        statement = (
            "INSERT INTO schedules (cluster, name, run) VALUES (?, ?, ?)"
            " ON CONFLICT (cluster, name) DO UPDATE SET run = excluded.run, problem = ''"
        )
        await execute(self._database, "write", statement, cluster, name, run_id)

    async def note_problem(self, cluster: str, name: str, problem: str) -> None:
        statement = f"UPDATE schedules SET problem = ? WHERE {_ONE}"
        await execute(self._database, "write", statement, storable(problem), cluster, name)

    async def _change(self, schedule: ScheduleRecord, changes: str, *values: Any) -> bool:
        """Change a row, unless it has been fired, concluded or replaced since it was read."""
        statement = (
            f"UPDATE schedules SET {changes} WHERE {_ONE} AND due = ?"
            f" AND fired IS {'NOT NULL' if schedule.fired else 'NULL'} RETURNING 1"
        )
        key = schedule.cluster, schedule.name, schedule.due and clock.to_stored(schedule.due)
        return bool(await execute(self._database, "sync", statement, *values, *key))


def _decode(row: Row) -> ScheduleRecord:
    cluster, name, cron, job, due, fired, run, problem = row
    due, fired = (None if each is None else clock.to_datetime(each) for each in (due, fired))
    return ScheduleRecord(cluster, name, cron, msgspec.json.decode(job), due, fired, run, problem)
