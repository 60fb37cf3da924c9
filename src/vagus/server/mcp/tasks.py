"""The tasks extension, for clients that follow a server's task themselves."""

import asyncio
from contextlib import suppress

from msgspec import Struct

from vagus.errors import VagusError
from vagus.hub.hub import Hub
from vagus.hub.masking import mask_result
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import MISSING_CAPABILITY, TASKS_EXTENSION, object_at
from vagus.protocol.tasks import poll_seconds
from vagus.protocol.wire.errors import INVALID_PARAMS, RpcError
from vagus.server.mcp.handles import seal, unseal
from vagus.server.mcp.request import McpRequest
from vagus.sources.source import Listener
from vagus.store.tickets import Tickets

METHODS = ("tasks/get", "tasks/update", "tasks/cancel")
KEPT_SECONDS = 7 * 24 * 3600
MAX_WATCHED = 100  # by one `subscriptions/listen`

_ENDED = ("completed", "failed", "cancelled")


class _Task(Struct, frozen=True, array_like=True):
    server: str
    id: str


async def seal_task(tickets: Tickets, request: McpRequest, server: str, created: Result) -> Result:
    """Replace the id of a server's new task with a handle that only this caller can use."""
    handle = created.json()
    task = _Task(server, str(handle.get("taskId")))
    sealed = await seal(tickets, task, (request.caller.name, "task"), KEPT_SECONDS)
    return Result.of(handle | {"taskId": sealed})


async def relay(tickets: Tickets, hub: Hub, request: McpRequest) -> Result:
    """Forward a `tasks/*` request to the server that has the task."""
    _require_extension(request)
    request.text("taskId")
    return await _forward(tickets, hub, request, request.method, request.params)


async def watchable(tickets: Tickets, request: McpRequest) -> list[str]:
    """Return those of the tasks in a `subscriptions/listen` that are its caller's."""
    ids = object_at(request.params, "notifications").get("taskIds") or []
    if not isinstance(ids, list) or len(ids) > MAX_WATCHED:
        raise RpcError(INVALID_PARAMS, f"taskIds lists up to {MAX_WATCHED} tasks.")
    if ids:
        _require_extension(request)
    return [id for id in dict.fromkeys(map(str, ids)) if await _find(tickets, request, id)]


async def watch(tickets: Tickets, hub: Hub, request: McpRequest, id: str, notify: Listener) -> None:
    """Report a task's state, and each change of it, until it ends.

    The gateway polls, so this works with a server that sends no notifications itself.
    """
    last: Json = {}
    while last.get("status") not in _ENDED:
        with suppress(VagusError):  # a task outlives a broken connection
            try:
                polled = await _forward(tickets, hub, request, "tasks/get", {"taskId": id})
                task = mask_result(polled, hub.guard.secrets).json()
            except RpcError as error:
                if error.code != INVALID_PARAMS:
                    raise
                lost = {"code": error.code, "message": "The server no longer has this task."}
                task = last | {"taskId": id, "status": "failed", "error": lost}
                task.pop("inputRequests", None)
            task.pop("resultType", None)
            if task != last:
                notify("notifications/tasks", task)
            last = task
        await asyncio.sleep(poll_seconds(last))


def _require_extension(request: McpRequest) -> None:
    if TASKS_EXTENSION not in object_at(request.capabilities, "extensions"):
        required: Json = {"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}}
        raise RpcError(MISSING_CAPABILITY, f"{request.method} needs the tasks extension.", required)


async def _find(tickets: Tickets, request: McpRequest, sealed: str) -> _Task | None:
    return await unseal(tickets, sealed, (request.caller.name, "task"), _Task, once=False)


async def _forward(
    tickets: Tickets, hub: Hub, request: McpRequest, method: str, params: Json
) -> Result:
    task = await _find(tickets, request, params["taskId"])
    if task is None or task.server not in hub.catalog.sources:
        raise RpcError(INVALID_PARAMS, "There is no such task.")
    context = RequestContext(
        owner=request.caller.name, meta=request.meta, capabilities=request.capabilities
    )
    result = await hub.catalog.sources[task.server].request(
        method, params | {"taskId": task.id}, context, repeatable=method == "tasks/get"
    )
    answer = result.json()
    return Result.of(answer | {"taskId": params["taskId"]}) if "taskId" in answer else result
