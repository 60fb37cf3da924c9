"""`/v1/schedules`. A schedule runs as the local user, so only that user adds one."""

from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import asdict

from vagus.macros.files import read_macro
from vagus.protocol.arguments import ArgumentValidator
from vagus.protocol.result import Json
from vagus.runs.schedules.job import ScheduledJob
from vagus.runs.schedules.registry import ScheduleRegistry, ScheduleSummary
from vagus.server.api.codes import Coded, coded
from vagus.server.api.endpoints import Endpoints, Name
from vagus.server.api.request import ApiRequest
from vagus.server.http import HttpError

endpoints = Endpoints()


class ListedSchedule(ScheduleSummary, frozen=True):
    coded: Coded | None = None  # the reason of its last run


class ScheduleList(Struct):
    schedules: list[ListedSchedule]
    may_add: bool = False


class NewSchedule(Struct, kw_only=True, forbid_unknown_fields=True):
    name: Name
    cron: Name  # such as "0 9 * * MON" or "@every 15m"
    zone: Name = "UTC"
    macro: str = ""
    arguments: Json = field(default_factory=dict)  # a text may hold a date, such as {yesterday}
    task: str = ""  # in place of a macro
    allow: Annotated[tuple[Name, ...], Meta(max_length=100)] = ()  # tools that need no approval

    def __post_init__(self) -> None:
        if bool(self.task.strip()) == bool(self.macro):
            raise ValueError('Give either "task" or "macro"')


class Scheduled(Struct):
    next_time: datetime


@endpoints.add("GET", "/v1/schedules")
async def list_schedules(request: ApiRequest) -> ScheduleList:
    """List the schedules, with each one's next time and last outcome. For admins and auditors."""
    request.require_auditor()
    listed = [
        ListedSchedule(**asdict(each), coded=coded(each.last_run.reason if each.last_run else None))
        for each in await ScheduleRegistry(request.host.runs).summaries()
    ]
    return ScheduleList(listed, may_add=request.caller.is_local)


@endpoints.add("POST", "/v1/schedules")
async def add_schedule(request: ApiRequest, body: NewSchedule) -> Scheduled:
    """Run a macro or a task at set times. For the console's own token."""
    request.require_admin()
    if not request.caller.is_local:
        raise HttpError(403, "A schedule runs as this machine's user, so only they can add one.")
    job = ScheduledJob(
        body.macro, body.arguments, body.allow, task=body.task, name=body.name, zone=body.zone
    )
    if body.macro:
        validator = ArgumentValidator(read_macro(body.macro).parameters)
        validator.check(job.at(datetime.now(UTC)).arguments, coerce=False)
    return Scheduled(await ScheduleRegistry(request.host.runs).add(body.cron, job))


@endpoints.add("DELETE", "/v1/schedules/{name:path}")
async def remove_schedule(request: ApiRequest, name: Name) -> Json:
    """Delete a schedule. A run that it has begun goes on. For admins."""
    request.require_admin()
    await ScheduleRegistry(request.host.runs).remove(name)
    return {}
