"""Starts the runs of the store's schedules when they are due. `vagus serve` runs it.

A time fires once: a single write moves the schedule's due time on and names the run for it. If the
process dies after that, the next one carries on with that run from its journal. A lock on each
schedule keeps the other replicas away meanwhile.
"""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from vagus.background import BackgroundTasks
from vagus.errors import ConfigError, VagusError
from vagus.events import RunFinished
from vagus.runs.schedules.job import ScheduledJob, tell_owner
from vagus.runs.schedules.times import Timetable
from vagus.runs.service import RunService
from vagus.runs.turns import TurnRequest
from vagus.store.database import StoreError
from vagus.store.journal import RunNotFound
from vagus.store.schedules import ScheduleRecord

# The store and the wall clock are read this often, so a new schedule or a changed clock counts.
POLL_SECONDS = 0.5
RETRY_SECONDS = 5  # after an error

_log = logging.getLogger("vagus")


class Scheduler:
    """Gives each schedule that is due, or whose run is unfinished, a task that sees to it."""

    def __init__(self, runs: RunService) -> None:
        self._runs = runs
        self._store = runs.dependencies.store
        self._tasks = BackgroundTasks()
        self._tended: set[str] = set()

    async def run(self) -> None:
        """Work until cancelled. A run that is under way then is left to the run service."""
        try:
            while True:
                await asyncio.sleep(POLL_SECONDS)
                with suppress(StoreError):  # the gateway reports a store that is down
                    await self.start_due(datetime.now(UTC))
        finally:
            await self._tasks.close()

    async def start_due(self, now: datetime) -> list[asyncio.Task[None]]:
        """Start a task for each schedule that needs one at this moment, and return them."""
        cluster = self._runs.dependencies.config().cluster
        if cluster.temporal:
            return []
        names = set(await self._store.schedules.needing_work(cluster.name, now)) - self._tended
        self._tended |= names
        return [self._tasks.start(self._tend(cluster.name, name, now)) for name in names]

    async def _tend(self, cluster: str, name: str, now: datetime) -> None:
        database, lock = self._store.database, f"schedule {cluster}/{name}"
        try:
            if await database.lock(lock):
                try:
                    await self._advance(cluster, name, now)
                finally:
                    await database.unlock(lock)
        except (VagusError, msgspec.ValidationError) as error:
            _log.warning('Schedule "%s" will be tried again: %s', name, error)
            await asyncio.sleep(RETRY_SECONDS)
        finally:
            self._tended.discard(name)

    async def _advance(self, cluster: str, name: str, now: datetime) -> None:
        """Fire the schedule if it is due, and see its run to an end or a question."""
        schedules = self._store.schedules
        schedule = await schedules.get(cluster, name)
        if schedule and not schedule.fired:
            await self._fire(schedule, now)
            schedule = await schedules.get(cluster, name)
        if not (schedule and schedule.fired):
            return

        async def conclude(*_: object) -> None:
            await schedules.conclude(schedule)

        if ending := await self._carry_out(schedule, schedule.fired):
            # Concluded just as the notice leaves: until then, the next process would give it.
            await tell_owner(self._runs.dependencies, name, ending, before_send=conclude)
        await conclude()

    async def _fire(self, schedule: ScheduleRecord, now: datetime) -> None:
        if not schedule.due or schedule.due > now or await self._is_running(schedule.run):
            return  # a person may have resumed its last run, and runs do not overlap
        job = msgspec.convert(schedule.job, ScheduledJob)
        timetable = Timetable(schedule.cron, job.zone)
        fired = timetable.latest(schedule.due, now)
        following = timetable.after(fired)
        if following <= now:
            following = timetable.after(now)
        try:
            run_id = await self._runs.start(job.at(fired).spec())
        except ConfigError as error:
            if await self._store.schedules.skip(schedule, following, str(error)):
                failure = RunFinished("", "failed", reason=str(error), cause="config")
                await tell_owner(self._runs.dependencies, schedule.name, failure)
        else:
            await self._store.schedules.fire(schedule, fired, following, run_id)

    async def _carry_out(self, schedule: ScheduleRecord, fired: datetime) -> RunFinished | None:
        """Begin the schedule's run, or go on with it if a process left it unfinished."""
        try:
            ending = await self._wait_for(schedule.run)
        except RunNotFound:  # it has been deleted
            return None
        if ending and ending.cause != "interrupt":
            return ending
        begun = (await self._runs.state(schedule.run)).turns > 0
        message = None if begun else msgspec.convert(schedule.job, ScheduledJob).at(fired).message
        await self._runs.send(schedule.run, TurnRequest(message=message))
        if ending := await self._wait_for(schedule.run):
            return ending
        raise VagusError(f"Run {schedule.run} broke off.")

    async def _wait_for(self, run_id: str) -> RunFinished | None:
        """Wait until no process works on a run. Return how its turn ended, if it did."""
        journal = self._store.journal
        async for _ in self._runs.follow(run_id, (await journal.find(run_id)).length):
            pass
        return await self._runs.ending(await journal.find(run_id))

    async def _is_running(self, run_id: str) -> bool:
        try:
            return await self._runs.status(await self._store.journal.find(run_id)) == "running"
        except RunNotFound:
            return False
