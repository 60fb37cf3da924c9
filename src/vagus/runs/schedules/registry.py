"""Adds, lists and removes schedules, in the store or, if the config names one, in Temporal."""

import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from vagus.errors import ConfigError
from vagus.runs.schedules.job import ScheduledJob
from vagus.runs.schedules.times import EXAMPLES, Timetable, time_zone
from vagus.runs.service import LiveStatus, RunService
from vagus.store.journal import RunNotFound
from vagus.store.schedules import ScheduleRecord

if TYPE_CHECKING:
    from vagus.runs.temporal.schedules import TemporalSchedules

MAX_JOB_BYTES = 64 * 1024
MAX_SCHEDULES = 1000  # in the store, for each `cluster.name`

_NAME = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,200}")


class LastRun(Struct, frozen=True):
    """The run that a schedule started last, as it stands now."""

    run_id: str
    status: LiveStatus
    started: datetime
    reason: str  # why it failed or paused


class ScheduleSummary(Struct, frozen=True):
    """One schedule, with its next time and its last outcome."""

    name: str
    description: str  # its cron expression and zone, and its macro or task
    next_time: datetime | None
    last_run: LastRun | None = None
    problem: str = ""  # why its last run could not start, or its owner could not be told


class ScheduleRegistry:
    """The schedules of one deployment, which is all the processes with one `cluster.name`."""

    def __init__(self, runs: RunService) -> None:
        self._runs = runs
        self._config = runs.dependencies.config()
        self._cluster = self._config.cluster.name
        self._store = runs.dependencies.store
        self.is_on_temporal = bool(self._config.cluster.temporal)

    async def add(self, cron: str, job: ScheduledJob) -> datetime:
        """Check a schedule and create it. Return when it is first due."""
        job = msgspec.structs.replace(job, zone=time_zone(job.zone).key)
        self._check(cron, job)
        if temporal := self._temporal():
            return await temporal.add(cron, job, _describe(cron, job))
        due = Timetable(cron, job.zone).after(datetime.now(UTC))
        if len(await self._store.schedules.all(self._cluster)) >= MAX_SCHEDULES:
            raise ConfigError(f"There are {MAX_SCHEDULES} schedules, the limit. Remove one.")
        body = msgspec.to_builtins(job)
        if not await self._store.schedules.add(self._cluster, job.name, cron, body, due):
            raise ConfigError(
                f'There is a schedule "{job.name}" already. Remove it, or give another --name.'
            )
        return due

    async def summaries(self) -> list[ScheduleSummary]:
        records = {each.name: each for each in await self._store.schedules.all(self._cluster)}
        if temporal := self._temporal():
            listed = await temporal.listed()
        else:
            listed = [
                (name, _describe(each.cron, msgspec.convert(each.job, ScheduledJob)), each.due)
                for name, each in records.items()
                if each.due
            ]
        summaries = []
        for name, description, due in listed:
            record = records.get(name)
            last_run = await self._last_run(record) if record else None
            problem = record.problem if record else ""
            summaries.append(ScheduleSummary(name, description, due, last_run, problem))
        return summaries

    async def remove(self, name: str) -> None:
        temporal = self._temporal()
        in_temporal = temporal is not None and await temporal.remove(name)
        if not (await self._store.schedules.remove(self._cluster, name) or in_temporal):
            raise ConfigError(f'There is no schedule "{name[:80]}". `vagus schedule` lists them.')

    def _check(self, cron: str, job: ScheduledJob) -> None:
        if not cron.strip():
            raise ConfigError(f"Say when, such as {EXAMPLES}.")
        if not (job.name.strip() and _NAME.fullmatch(job.name)):
            raise ConfigError("A schedule's name is one line of 1 to 200 characters.")
        if len(msgspec.json.encode(job)) > MAX_JOB_BYTES:
            raise ConfigError(f"A schedule's values may have {MAX_JOB_BYTES // 1024} KiB.")
        job.at(datetime.now(UTC))  # a mistyped date raises
        if self._config.secrets.mask(job.message) != job.message:
            raise ConfigError("A schedule is stored, so it cannot hold a secret of your config.")

    async def _last_run(self, schedule: ScheduleRecord) -> LastRun | None:
        try:
            record = await self._store.journal.find(schedule.run)
        except RunNotFound:  # it has had none, or that has been deleted
            return None
        ending = await self._runs.ending(record)
        status = await self._runs.status(record)
        return LastRun(record.id, status, record.created, ending.reason if ending else "")

    def _temporal(self) -> "TemporalSchedules | None":
        if not self.is_on_temporal:
            return None
        from vagus.runs.temporal.client import TemporalClient
        from vagus.runs.temporal.schedules import TemporalSchedules

        return TemporalSchedules(TemporalClient(self._config.cluster))


def _describe(cron: str, job: ScheduledJob) -> str:
    return f"{cron} ({job.zone}): {job.message[:200]}"
