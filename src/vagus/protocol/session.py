"""The four revisions that begin with `initialize`, made to look like the newest."""

import asyncio
import math
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from vagus.protocol.connection import PeerLink, Request, report_progress, severity
from vagus.protocol.context import RequestContext
from vagus.protocol.input_required import Continuation, ServerRequests
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import (
    CAPABILITIES_KEY,
    CLIENT_KEY,
    LOG_LEVEL_KEY,
    VERSION_KEY,
    object_at,
)
from vagus.protocol.wire.errors import NotSent, OutcomeUnknown, RpcError, after_acceptance

# A server that also speaks the newest revision would take a request with these to be in it.
_NEWEST_KEYS = (VERSION_KEY, CLIENT_KEY, CAPABILITIES_KEY, LOG_LEVEL_KEY)


class SessionConnection:
    """The `Connection` to a server whose session begins with `initialize`."""

    def __init__(
        self,
        link: PeerLink,
        revision: str,
        initialize_result: Json,
        server_requests: ServerRequests,
    ) -> None:
        self.link = link
        self.revision = revision
        self.capabilities = object_at(initialize_result, "capabilities")
        self.instructions = str(initialize_result.get("instructions") or "")
        self._peer = link.peer
        self._client = link.client
        self._server_requests = server_requests
        self._log_severity = math.inf
        self._watched: frozenset[str] = frozenset()
        self._task_tools: set[str] = set()
        self._tasks: dict[str, Request] = {}  # the call that waits for each task's result
        link.abandon_callbacks.append(self._cancel_task)
        link.notification_handlers["notifications/tasks/status"] = self._on_task_status

    async def request(self, method: str, params: Json, context: RequestContext) -> Result:
        if "requestState" in params:
            return await self._resume(params, context)
        if context.log_level and "logging" in self.capabilities:
            await self._lower_log_level(context.log_level)
        if self._task_tools and method == "tools/call" and params["name"] in self._task_tools:
            return await self._run_task(params, context)
        call = self._send(method, params, context, self._client.idle_seconds)
        return self._result(call, await self._peer.wait(call))

    async def own_request(self, method: str, params: Json, idle_seconds: float) -> Json:
        call = self._peer.call(method, params, None, idle_seconds=idle_seconds)
        return Result.received(await self._peer.wait(call)).json()

    def register_tools(self, tools: list[Json]) -> list[Json]:
        self._task_tools = {
            tool["name"]
            for tool in tools
            if object_at(tool, "execution").get("taskSupport") == "required"
        }
        # Running a tool as a task is done here, so no caller needs to know of it.
        return [{key: each for key, each in tool.items() if key != "execution"} for tool in tools]

    async def watch(self, uris: frozenset[str]) -> None:
        before, self._watched = self._watched, uris
        for uri in before - uris:
            with suppress(RpcError):
                await self.own_request(
                    "resources/unsubscribe", {"uri": uri}, self._client.idle_seconds
                )
        for uri in uris - before:
            await self.own_request("resources/subscribe", {"uri": uri}, self._client.idle_seconds)

    def _send(
        self, method: str, params: Json, context: RequestContext, idle_seconds: float
    ) -> Request:
        meta: Json = {"progressToken": self._peer.next_id}
        if context.meta:
            meta = {k: each for k, each in context.meta.items() if k not in _NEWEST_KEYS} | meta
        return self._peer.call(
            method,
            {**params, "_meta": meta},
            context,
            idle_seconds=idle_seconds,
            max_seconds=self._client.max_seconds,
            headers=context.headers,
        )

    def _result(self, call: Request, raw: bytes) -> Result:
        """Wrap a call's result. One that asks for input gets a way to cancel the call."""
        result = Result.received(raw)
        if not result.needs_input:
            return result
        cancel = partial(self._peer.abandon, call, OutcomeUnknown("the call was cancelled."))
        return replace(result, withdraw=cancel)

    async def _resume(self, params: Json, context: RequestContext) -> Result:
        continuation = Continuation.from_state(params["requestState"])
        if not continuation or not continuation.question:
            raise NotSent("the call cannot be continued, as this server never interrupted it.")
        responses = object_at(params, "inputResponses")
        call, answer = self._server_requests.answer(continuation.question, responses, context)
        return self._result(call, await self._peer.wait(call, answer))

    async def _lower_log_level(self, level: str) -> None:
        """Set the session's log level to the lowest that any caller has asked for."""
        if severity(level, math.inf) < self._log_severity:
            self._log_severity = severity(level, math.inf)
            with suppress(RpcError):
                await self.own_request(
                    "logging/setLevel", {"level": level}, self._client.idle_seconds
                )

    # Tasks, as revision 2025-11-25 has them

    async def _run_task(self, params: Json, context: RequestContext) -> Result:
        params = params | {"task": {"ttl": int(self._client.max_seconds * 1000)}}
        call = self._send("tools/call", params, context, self._client.idle_seconds)
        created = Result.received(await self._peer.wait(call))
        task_id = object_at(created.json(), "task").get("taskId")
        if not isinstance(task_id, str):
            return created
        with after_acceptance():
            call = self._send("tasks/result", {"taskId": task_id}, context, math.inf)
            self._tasks = {
                id: each for id, each in self._tasks.items() if each.id in self._peer.calls
            }
            self._tasks[task_id] = call
            return self._result(call, await self._peer.wait(call))

    def _on_task_status(self, params: Json) -> None:
        call = self._tasks.get(str(params.get("taskId")))
        message: Any = params.get("statusMessage")
        if call and call.context and call.id in self._peer.calls and isinstance(message, str):
            report_progress(
                call.context,
                {"progress": asyncio.get_running_loop().time() - call.began, "message": message},
            )

    def _cancel_task(self, abandoned: Request) -> None:
        for task_id in [id for id, call in self._tasks.items() if call is abandoned]:
            with suppress(NotSent):
                params = {"taskId": task_id}
                self._peer.call(
                    "tasks/cancel", params, None, idle_seconds=self._client.idle_seconds
                )
