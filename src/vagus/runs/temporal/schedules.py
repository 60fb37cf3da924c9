"""Macros on Temporal schedules. Each time that one is due, it becomes an ordinary run."""

from contextlib import suppress
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct
from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    SchedulePolicy,
    ScheduleSpec,
)
from temporalio.service import RPCError, RPCStatusCode

from vagus.agent.spec import RunSpec
from vagus.errors import ConfigError
from vagus.guard.caller import Caller
from vagus.macros.files import read_macro
from vagus.protocol.result import Json
from vagus.runs.temporal.client import TemporalClient
from vagus.runs.temporal.workflows import MacroWorkflow

MAX_ARGUMENT_BYTES = 64 * 1024
CATCH_UP_WINDOW = timedelta(minutes=10)  # a run that is overdue by more than this is skipped


class ScheduledMacro(Struct, frozen=True):
    """The macro run that a schedule starts.

    Temporal stores it, so a field is only ever added, and with a default.
    """

    macro: str
    arguments: Json
    allow: tuple[str, ...] = ()
    yes: bool = False

    @property
    def title(self) -> str:
        return " ".join([self.macro, *(f"{key}={each}" for key, each in self.arguments.items())])

    def spec(self) -> RunSpec:
        code = ""
        with suppress(ConfigError):  # then its run fails, where the user can see it
            code = read_macro(self.macro).code
        spec = RunSpec(caller=Caller(route="agent", allow=self.allow), yes=self.yes)
        return spec.for_macro(self.macro, self.arguments, code)


class ScheduleSummary(Struct, frozen=True):
    """One schedule, as `vagus schedule` lists it."""

    name: str
    note: str
    next_time: datetime | None


class Schedules:
    """Adds, lists and removes this cluster's schedules in Temporal."""

    def __init__(self, temporal: TemporalClient) -> None:
        self._temporal = temporal
        self._prefix = f"{temporal.queue}/"

    async def add(self, name: str, cron: str, zone: str, macro: ScheduledMacro) -> datetime | None:
        """Create a schedule, and return when it is first due."""
        if len(msgspec.json.encode(macro)) > MAX_ARGUMENT_BYTES:
            raise ConfigError(f"A schedule's values may have {MAX_ARGUMENT_BYTES // 1024} KiB.")
        action = ScheduleActionStartWorkflow(
            MacroWorkflow.run,
            msgspec.to_builtins(macro),
            id=self._prefix + name,
            task_queue=self._temporal.queue,
        )
        spec = ScheduleSpec(cron_expressions=[cron], time_zone_name=zone)
        schedule = Schedule(action, spec, SchedulePolicy(catchup_window=CATCH_UP_WINDOW))
        schedule.state.note = f"{cron} ({zone}): {macro.title[:200]}"
        async with self._temporal.client() as client:
            try:
                handle = await client.create_schedule(self._prefix + name, schedule)
            except ScheduleAlreadyRunningError:
                raise ConfigError(
                    f'There is a schedule "{name}" already. Remove it, or give another --name.'
                ) from None
            except RPCError as error:
                if error.status == RPCStatusCode.INVALID_ARGUMENT:
                    raise ConfigError(f"Temporal refused the schedule: {error}") from None
                raise
            return next(iter((await handle.describe()).info.next_action_times), None)

    async def summaries(self) -> list[ScheduleSummary]:
        async with self._temporal.client() as client:
            return [
                ScheduleSummary(
                    each.id.removeprefix(self._prefix),
                    (each.schedule and each.schedule.state.note) or "",
                    next(iter(each.info.next_action_times), None) if each.info else None,
                )
                async for each in await client.list_schedules()
                if each.id.startswith(self._prefix)
            ]

    async def remove(self, name: str) -> None:
        async with self._temporal.client() as client:
            try:
                await client.get_schedule_handle(self._prefix + name).delete()
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    raise ConfigError(
                        f'There is no schedule "{name[:80]}". `vagus schedule` lists them.'
                    ) from None
                raise
