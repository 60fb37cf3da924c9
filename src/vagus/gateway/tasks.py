"""Tasks, for a client that follows them itself. Each id is sealed to its caller."""

from msgspec import Struct

from vagus.gateway.request import Request
from vagus.gateway.seals import seal, unseal
from vagus.hub import Hub
from vagus.protocol.exchange import Exchange
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import MISSING_CAPABILITY, TASKS_EXTENSION, section
from vagus.store.tickets import Tickets
from vagus.wire.failures import INVALID_PARAMS, RpcError

METHODS = ("tasks/get", "tasks/update", "tasks/cancel")
KEPT_SECONDS = 7 * 24 * 3600


class _Task(Struct, frozen=True, array_like=True):
    server: str
    id: str


async def handed_over(tickets: Tickets, request: Request, server: str, created: Result) -> Result:
    handle = created.json()
    task = _Task(server, str(handle.get("taskId")))
    sealed = await seal(tickets, task, (request.caller.name, "task"), KEPT_SECONDS)
    return Result.of(handle | {"taskId": sealed})


async def relay(tickets: Tickets, hub: Hub, request: Request) -> Result:
    if TASKS_EXTENSION not in section(request.capabilities, "extensions"):
        required: Json = {"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}}
        raise RpcError(MISSING_CAPABILITY, f"{request.method} needs the tasks extension.", required)
    sealed, caller = request.text("taskId"), request.caller.name
    task = await unseal(tickets, sealed, (caller, "task"), _Task, once=False)
    if task is None or task.server not in hub.catalog.sources:
        raise RpcError(INVALID_PARAMS, "There is no such task.")

    result = await hub.catalog.sources[task.server].request(
        request.method,
        request.params | {"taskId": task.id},
        Exchange(owner=caller, meta=request.meta, capabilities=request.capabilities),
        repeatable=request.method == "tasks/get",
    )
    answer = result.json()
    return Result.of(answer | {"taskId": sealed}) if "taskId" in answer else result
