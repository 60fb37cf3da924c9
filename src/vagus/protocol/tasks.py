"""The tasks extension: follows a long call's task, so that its caller sees one ordinary call."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from vagus.background import wait_first
from vagus.protocol.connection import PeerLink, Send, report_progress
from vagus.protocol.context import RequestContext
from vagus.protocol.input_required import Continuation
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import object_at
from vagus.protocol.wire.errors import (
    NotSent,
    OutcomeUnknown,
    TimedOut,
    TotalTimeExceeded,
    after_acceptance,
)
from vagus.protocol.wire.messages import RpcMessage

_MIN_POLL_SECONDS, _DEFAULT_POLL_SECONDS, _MAX_POLL_SECONDS = 0.05, 1.0, 30.0
_MAX_MISSED_POLLS = 3


class TaskFollower:
    """Polls one task on behalf of a caller, until it ends or needs input."""

    def __init__(self, link: PeerLink, send: Send, context: RequestContext) -> None:
        self._link = link
        self._send = send
        self._context = context
        self._answered: set[str] = set()  # a poll may still show requests that we have answered
        self._began = time.monotonic()

    async def resume(self, task_id: str, responses: Json) -> Result:
        """Send a task the input that it asked for, and go on following it."""
        with after_acceptance():
            await self._update(task_id, responses)
        return await self.follow({"taskId": task_id, "pollIntervalMs": 0})

    async def follow(self, task: Json) -> Result:
        """Poll a task, and return its result or its request for input."""
        task_id = task.get("taskId")
        if not isinstance(task_id, str):
            raise OutcomeUnknown("its answer could not be read: the task has no id.")
        try:
            with after_acceptance():
                while True:
                    await wait_first(self._link.closed, seconds=poll_seconds(task))
                    task = await self._poll(task_id)
                    if result := await self._result_of(task_id, task):
                        return result
        except (asyncio.CancelledError, TimedOut):
            self._cancel(task_id)
            raise

    def _cancel(self, task_id: str) -> None:
        with suppress(NotSent):
            self._send("tasks/cancel", {"taskId": task_id}, self._context, _MAX_POLL_SECONDS)

    async def _result_of(self, task_id: str, task: Json) -> Result | None:
        """Return what a polled task has for the caller, or None if it is still working."""
        status, message = task.get("status"), task.get("statusMessage")
        if status == "completed":
            return Result.of(object_at(task, "result"))
        if status == "failed":
            raise RpcMessage(error=task.get("error") or message).failure()
        if status == "cancelled":
            raise OutcomeUnknown("it cancelled the call's task.")

        elapsed = time.monotonic() - self._began
        if elapsed > self._link.client.max_seconds:
            raise TotalTimeExceeded(self._link.client.max_seconds)
        if isinstance(message, str):
            report_progress(self._context, {"progress": elapsed, "message": message})
        requests = object_at(task, "inputRequests")
        roots, others = self._link.client.split_root_requests(
            {key: each for key, each in requests.items() if key not in self._answered}
        )
        if others:
            input_required = Continuation(task=task_id, roots=roots).to_result(others)
            return replace(input_required, withdraw=partial(self._cancel, task_id))
        if roots:
            await self._update(task_id, dict.fromkeys(roots, self._link.client.list_roots()))
        return None

    async def _poll(self, task_id: str) -> Json:
        """Fetch a task's state. Retry after a broken connection, which a task outlives."""
        for _ in range(_MAX_MISSED_POLLS):
            try:
                return await self._request("tasks/get", {"taskId": task_id})
            except TimedOut:
                raise
            except (NotSent, OutcomeUnknown):
                await wait_first(self._link.closed, seconds=_DEFAULT_POLL_SECONDS)
        return await self._request("tasks/get", {"taskId": task_id})

    async def _update(self, task_id: str, responses: Json) -> None:
        await self._request("tasks/update", {"taskId": task_id, "inputResponses": responses})
        self._answered |= set(responses)

    async def _request(self, method: str, params: Json) -> Json:
        call = self._send(method, params, self._context, self._link.client.idle_seconds)
        return Result.received(await self._link.peer.wait(call)).json()


def poll_seconds(task: Json) -> float:
    """Return how long to wait before asking for a task's state again."""
    if task.get("status") not in (None, "working", "input_required"):
        return 0
    wanted = task.get("pollIntervalMs")
    if not isinstance(wanted, int | float):
        return _DEFAULT_POLL_SECONDS
    return min(max(wanted / 1000, _MIN_POLL_SECONDS), _MAX_POLL_SECONDS)
