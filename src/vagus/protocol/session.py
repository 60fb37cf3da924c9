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
    section,
)
from vagus.protocol.wire.errors import NotSent, OutcomeUnknown, RpcError, taken_on

# A server of both eras would take a request with these for one of the newest revision.
_NEWEST_KEYS = (VERSION_KEY, CLIENT_KEY, CAPABILITIES_KEY, LOG_LEVEL_KEY)


class SessionConnection:
    def __init__(
        self, link: PeerLink, revision: str, greeting: Json, questions: ServerRequests
    ) -> None:
        self.link = link
        self.revision = revision
        self.capabilities = section(greeting, "capabilities")
        self.instructions = str(greeting.get("instructions") or "")
        self._peer = link.peer
        self._client = link.client
        self._questions = questions
        self._log_severity = math.inf
        self._watched: frozenset[str] = frozenset()
        self._task_tools: set[str] = set()
        self._tasks: dict[str, Request] = {}  # the call that waits for each task's result
        link.on_abandon.append(self._cancel_task)
        link.notifications["notifications/tasks/status"] = self._task_changed

    async def request(self, method: str, params: Json, context: RequestContext) -> Result:
        if "requestState" in params:
            return await self._resume(params, context)
        if context.log_level:
            await self._lower_log_level(context.log_level)
        if self._task_tools and method == "tools/call" and params["name"] in self._task_tools:
            return await self._run_task(params, context)
        call = self._send(method, params, context, self._client.patience)
        return self._result(call, await self._peer.wait(call))

    async def ask(self, method: str, params: Json, patience: float) -> Json:
        call = self._peer.call(method, params, None, patience=patience)
        return Result.received(await self._peer.wait(call)).json()

    def learn(self, tools: list[Json]) -> list[Json]:
        self._task_tools = {
            tool["name"]
            for tool in tools
            if section(tool, "execution").get("taskSupport") == "required"
        }
        # Running a tool as a task is done here, so no caller needs to know of it.
        return [{key: each for key, each in tool.items() if key != "execution"} for tool in tools]

    async def watch(self, uris: frozenset[str]) -> None:
        before, self._watched = self._watched, uris
        for uri in before - uris:
            with suppress(RpcError):
                await self.ask("resources/unsubscribe", {"uri": uri}, self._client.patience)
        for uri in uris - before:
            await self.ask("resources/subscribe", {"uri": uri}, self._client.patience)

    def _send(self, method: str, params: Json, context: RequestContext, patience: float) -> Request:
        meta: Json = {"progressToken": self._peer.next_id}
        if context.meta:
            meta = {k: each for k, each in context.meta.items() if k not in _NEWEST_KEYS} | meta
        return self._peer.call(
            method,
            {**params, "_meta": meta},
            context,
            patience=patience,
            limit=self._client.limit,
            headers=context.headers,
        )

    def _result(self, call: Request, raw: bytes) -> Result:
        result = Result.received(raw)
        if not result.needs_input:
            return result
        cancel = partial(self._peer.abandon, call, OutcomeUnknown("the call was cancelled."))
        return replace(result, withdraw=cancel)

    async def _resume(self, params: Json, context: RequestContext) -> Result:
        continuation = Continuation.named_by(params["requestState"])
        if not continuation or not continuation.question:
            raise NotSent("the call cannot be continued, as this server never interrupted it.")
        responses = section(params, "inputResponses")
        call, answer = self._questions.answer(continuation.question, responses, context)
        return self._result(call, await self._peer.wait(call, answer))

    async def _lower_log_level(self, level: str) -> None:
        """The level belongs to the whole session, so it is the lowest that any caller wants."""
        if "logging" in self.capabilities and severity(level, math.inf) < self._log_severity:
            self._log_severity = severity(level, math.inf)
            with suppress(RpcError):
                await self.ask("logging/setLevel", {"level": level}, self._client.patience)

    # Tasks, as revision 2025-11-25 has them

    async def _run_task(self, params: Json, context: RequestContext) -> Result:
        params = params | {"task": {"ttl": int(self._client.limit * 1000)}}
        call = self._send("tools/call", params, context, self._client.patience)
        created = Result.received(await self._peer.wait(call))
        task_id = section(created.json(), "task").get("taskId")
        if not isinstance(task_id, str):
            return created
        with taken_on():
            call = self._send("tasks/result", {"taskId": task_id}, context, math.inf)
            self._tasks = {
                id: each for id, each in self._tasks.items() if each.id in self._peer.calls
            }
            self._tasks[task_id] = call
            return self._result(call, await self._peer.wait(call))

    def _task_changed(self, params: Json) -> None:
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
                self._peer.call("tasks/cancel", params, None, patience=self._client.patience)
