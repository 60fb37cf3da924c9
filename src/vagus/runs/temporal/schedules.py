"""Schedules that Temporal keeps. Each time that one is due, it becomes an ordinary run."""

from datetime import datetime, timedelta

import msgspec
from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    SchedulePolicy,
    ScheduleSpec,
)
from temporalio.service import RPCError, RPCStatusCode

from vagus.errors import ConfigError
from vagus.runs.schedules.job import ScheduledJob
from vagus.runs.schedules.times import with_either_day
from vagus.runs.temporal.client import TemporalClient
from vagus.runs.temporal.workflows import MacroWorkflow

CATCH_UP_WINDOW = timedelta(minutes=10)  # a run that is overdue by more than this is skipped


class TemporalSchedules:
    """Adds, lists and removes this cluster's schedules in Temporal."""

    def __init__(self, temporal: TemporalClient) -> None:
        self._temporal = temporal
        self._prefix = f"{temporal.queue}/"

    async def add(self, cron: str, job: ScheduledJob, description: str) -> datetime:
        """Create a schedule, and return when it is first due."""
        schedule_id = self._prefix + job.name
        action = ScheduleActionStartWorkflow(
            MacroWorkflow.run,
            msgspec.to_builtins(job),
            id=schedule_id,
            task_queue=self._temporal.queue,
        )
        spec = ScheduleSpec(cron_expressions=with_either_day(cron), time_zone_name=job.zone)
        schedule = Schedule(action, spec, SchedulePolicy(catchup_window=CATCH_UP_WINDOW))
        schedule.state.note = description
        async with self._temporal.client() as client:
            try:
                handle = await client.create_schedule(schedule_id, schedule)
            except ScheduleAlreadyRunningError:
                raise ConfigError(
                    f'There is a schedule "{job.name}" already. Remove it, or give another --name.'
                ) from None
            except RPCError as error:
                if error.status == RPCStatusCode.INVALID_ARGUMENT:
                    raise ConfigError(f"Temporal refused the schedule: {error}") from None
                raise
            if times := (await handle.describe()).info.next_action_times:
                return times[0]
            await handle.delete()
        raise ConfigError(f'"{cron[:80]}" cannot be a schedule: it is never due.')

    async def listed(self) -> list[tuple[str, str, datetime | None]]:
        """Return each schedule's name, description and next time."""
        async with self._temporal.client() as client:
            return [
                (
                    each.id.removeprefix(self._prefix),
                    (each.schedule and each.schedule.state.note) or "",
                    next(iter(each.info.next_action_times), None) if each.info else None,
                )
                async for each in await client.list_schedules()
                if each.id.startswith(self._prefix)
            ]

    async def remove(self, name: str) -> bool:
        """Delete a schedule. Return False if there is none of that name."""
        async with self._temporal.client() as client:
            try:
                await client.get_schedule_handle(self._prefix + name).delete()
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    return False
                raise
        return True
