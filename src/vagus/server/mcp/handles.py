"""Handles that a client carries between requests (`requestState`, task ids), bound to their caller.

A sealed text holds its value and a nonce. The store keeps the SHA-256 of that text together with
what it is bound to, which does a signature's work with no key to share or rotate. Any replica can
check it, and deleting the record spends it everywhere.
"""

import base64
import hashlib
import os
from typing import TypeVar

import msgspec
from msgspec import Struct

from vagus.hub.hub import Hub
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import MISSING_CAPABILITY, TASKS_EXTENSION, object_at
from vagus.protocol.wire.errors import INVALID_PARAMS, RpcError
from vagus.server.mcp.request import McpRequest
from vagus.store.tickets import Tickets

_NONCE_BYTES = 16
_Value = TypeVar("_Value")

METHODS = ("tasks/get", "tasks/update", "tasks/cancel")
KEPT_SECONDS = 7 * 24 * 3600


async def seal(tickets: Tickets, value: object, binding: object, seconds: float) -> str:
    """Encode a value as a handle that is valid with the same `binding`, for `seconds`."""
    text = base64.urlsafe_b64encode(os.urandom(_NONCE_BYTES) + msgspec.json.encode(value)).decode()
    await tickets.issue(_digest(text, binding), seconds)
    return text


async def unseal(
    tickets: Tickets, text: object, binding: object, kind: type[_Value], *, once: bool
) -> _Value | None:
    """Return a handle's value, and spend the handle if `once`.

    Returns None if it was changed, has expired, is spent or is bound to something else.
    """
    check = tickets.redeem if once else tickets.holds
    if not isinstance(text, str) or not await check(_digest(text, binding)):
        return None
    return msgspec.json.decode(base64.urlsafe_b64decode(text)[_NONCE_BYTES:], type=kind)


def _digest(text: str, binding: object) -> str:
    return hashlib.sha256(msgspec.json.encode([text, binding], order="sorted")).hexdigest()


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
    if TASKS_EXTENSION not in object_at(request.capabilities, "extensions"):
        required: Json = {"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}}
        raise RpcError(MISSING_CAPABILITY, f"{request.method} needs the tasks extension.", required)
    sealed, caller = request.text("taskId"), request.caller.name
    task = await unseal(tickets, sealed, (caller, "task"), _Task, once=False)
    if task is None or task.server not in hub.catalog.sources:
        raise RpcError(INVALID_PARAMS, "There is no such task.")

    result = await hub.catalog.sources[task.server].request(
        request.method,
        request.params | {"taskId": task.id},
        RequestContext(owner=caller, meta=request.meta, capabilities=request.capabilities),
        repeatable=request.method == "tasks/get",
    )
    answer = result.json()
    return Result.of(answer | {"taskId": sealed}) if "taskId" in answer else result
