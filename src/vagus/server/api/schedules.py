"""`/v1/schedules`. A schedule runs as the local user, so only admins see it."""

from msgspec import Struct

from vagus.runs.schedules.registry import ScheduleRegistry, ScheduleSummary
from vagus.server.api.endpoints import Endpoints
from vagus.server.api.request import ApiRequest

endpoints = Endpoints()


class ScheduleList(Struct):
    schedules: list[ScheduleSummary]


@endpoints.add("GET", "/v1/schedules")
async def list_schedules(request: ApiRequest) -> ScheduleList:
    """List the schedules, with each one's next time and last outcome. For admins."""
    request.require_admin()
    return ScheduleList(await ScheduleRegistry(request.host.runs).summaries())
