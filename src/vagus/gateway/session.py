"""One client's session, in the four revisions that begin with `initialize`.

Over stdio and WebSocket, a session is also where a client of the newest revision cancels.
"""

import asyncio
import secrets
import time
from functools import partial
from itertools import count
from typing import Any

import msgspec

from vagus.gateway import stateless
from vagus.gateway.older import downgraded
from vagus.gateway.request import Headers, Request, Send, can_answer
from vagus.gateway.service import Service
from vagus.gateway.watching import Watch
from vagus.guard.caller import Caller
from vagus.protocol.client import IDENTITY
from vagus.protocol.link import severity
from vagus.protocol.questions import ANSWER_SECONDS
from vagus.protocol.result import Json, Result
from vagus.protocol.revisions import HANDSHAKE_REVISIONS, LOG_LEVELS, TASKS_EXTENSION, section
from vagus.wire import messages
from vagus.wire.failures import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, RpcError
from vagus.wire.messages import Id, Message

MAX_BATCH = 100
MAX_CAPABILITY_BYTES = 16 * 1024

_OWN_METHODS = frozenset(
    ("initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")
)


class Session:
    def __init__(self, service: Service, caller: Caller) -> None:
        """Raise Busy if there is no room for it."""
        service.open_session()
        self.id = secrets.token_hex(16)
        self.caller = caller  # as of its latest request
        self.revision: str | None = None  # None until `initialize`
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._service = service
        self._capabilities: Json = {}
        self._log_level = "info"
        self._used_at = time.monotonic()
        self._running: dict[asyncio.Task[Any], Id] = {}
        self._questions: dict[Id | None, asyncio.Future[Message]] = {}
        self._question_ids = count(1)
        self._streams: list[Send] = []  # for what belongs to no request; the newest is used
        self._watch: Watch | None = None

    async def take(
        self, incoming: Message | list[Message], send: Send, headers: Headers | None = None
    ) -> bytes | None:
        """The response, if one is due. Cancelling a request cancels the task that runs this."""
        if isinstance(incoming, list):
            return await self._take_batch(incoming, send, headers)
        id = incoming.id
        if id is None or incoming.method is None:
            self._used_at = time.monotonic()
            return self._heard(incoming)

        task = asyncio.current_task()
        assert task is not None
        self._running[task] = id
        try:
            if self.revision is None and stateless.is_stateless(incoming):
                request = stateless.read(incoming, self.caller, send, self.id, headers)
                return await stateless.answer(self._service, id, request)
            request = self._request(incoming, send, headers)
            if self.revision is None or request.method in _OWN_METHODS:
                return messages.response(id, await self._answer_own(request))
            result = await self._service.answer(request)
            return messages.response(id, downgraded(request.method, result, self.revision))
        except asyncio.CancelledError:
            if task in self._running or task.uncancel():  # it was not the client who cancelled
                raise
            return None
        except Exception as error:
            return messages.error_response(id, self._service.failure(error))
        finally:
            self._running.pop(task, None)
            self._used_at = time.monotonic()

    def attach(self, stream: Send) -> None:
        self._streams.append(stream)
        if self.revision:
            self._watching()

    def detach(self, stream: Send) -> None:
        self._streams.remove(stream)
        self._used_at = time.monotonic()
        if self._watch and not self._streams and not self._watch.sources:
            self._service.chores.begin(self._watch.close())
            self._watch = None

    def idle_seconds(self) -> float:
        return 0 if self._running or self._streams else time.monotonic() - self._used_at

    def close(self) -> None:
        if self.closed.done():
            return
        self.closed.set_result(None)
        self._service.sessions -= 1
        self._cancel(list(self._running))
        if self._watch:
            self._service.chores.begin(self._watch.close())
            self._watch = None

    async def _take_batch(
        self, batch: list[Message], send: Send, headers: Headers | None
    ) -> bytes | None:
        if not 0 < len(batch) <= MAX_BATCH:
            refusal = RpcError(INVALID_REQUEST, f"A batch holds 1 to {MAX_BATCH} messages.")
            return messages.error_response(None, refusal)
        responses = await asyncio.gather(*(self.take(each, send, headers) for each in batch))
        return b"[%b]" % b",".join(filter(None, responses)) if any(responses) else None

    def _request(self, message: Message, send: Send, headers: Headers | None) -> Request:
        params = message.params or {}
        return Request(
            self.caller,
            message.method or "",
            params,
            section(params, "_meta"),
            self._capabilities,
            self._log_level,
            self.id,
            send,
            headers,
            partial(self._ask, send),
        )

    async def _answer_own(self, request: Request) -> bytes:
        match request.method:
            case "initialize":
                return await self._initialize(request.params)
            case "ping":
                pass
            case _ if self.revision is None:
                raise RpcError(INVALID_REQUEST, "Begin with initialize, or server/discover.")
            case "logging/setLevel":
                if request.text("level") not in LOG_LEVELS:
                    raise RpcError(INVALID_PARAMS, f"A level is one of: {', '.join(LOG_LEVELS)}.")
                self._log_level = request.params["level"]
            case "resources/subscribe":
                await self._watching().subscribe(request.text("uri"))
            case "resources/unsubscribe":
                await self._watching().unsubscribe(request.text("uri"))
        return b"{}"

    async def _initialize(self, params: Json) -> bytes:
        wanted, capabilities = params.get("protocolVersion"), section(params, "capabilities")
        if not isinstance(wanted, str):
            raise RpcError(INVALID_PARAMS, 'initialize needs "protocolVersion", as a string.')
        if len(msgspec.json.encode(capabilities)) > MAX_CAPABILITY_BYTES:
            raise RpcError(INVALID_PARAMS, f"Capabilities may take {MAX_CAPABILITY_BYTES} bytes.")
        self._service.refuse_loop(capabilities)
        # Set before any wait, as some clients send their next request without waiting.
        self.revision = wanted if wanted in HANDSHAKE_REVISIONS else HANDSHAKE_REVISIONS[0]
        # Tasks are followed for such a client, which sees one ordinary call.
        self._capabilities = {k: each for k, each in capabilities.items() if k != "tasks"}
        self._capabilities["extensions"] = {
            name: each
            for name, each in section(capabilities, "extensions").items()
            if name != TASKS_EXTENSION
        }
        greeting = await self._service.greeting(self.caller)
        if self._streams:
            self._watching()
        return Result.of(greeting | {"protocolVersion": self.revision, "serverInfo": IDENTITY}).raw

    def _heard(self, message: Message) -> bytes | None:
        if message.method == "notifications/cancelled":
            id = section(message.params).get("requestId")
            self._cancel([task for task, running in self._running.items() if running == id])
        elif message.method is None:
            if message.error is None and not message.result:
                refusal = RpcError(INVALID_REQUEST, 'A request needs a "method".')
                return messages.error_response(message.id, refusal)
            if (question := self._questions.get(message.id)) and not question.done():
                question.set_result(message)
        return None

    def _cancel(self, tasks: list[asyncio.Task[Any]]) -> None:
        for task in tasks:
            del self._running[task]
            task.cancel()

    async def _ask(self, send: Send, method: str, params: Json) -> Json:
        if not can_answer(self._capabilities, method, params):
            raise RpcError(
                INVALID_REQUEST, f"The call needs {method[:100]}, which this client lacks."
            )
        id = next(self._question_ids)
        if params.get("mode") == "url":
            params = {"elicitationId": f"{self.id[:8]}-{id}"} | params
        self._questions[id] = asyncio.get_running_loop().create_future()
        send(messages.request(id, method, params))
        try:
            response = await asyncio.wait_for(self._questions[id], ANSWER_SECONDS)
        except BaseException as stop:
            send(messages.notification("notifications/cancelled", {"requestId": id}))
            if isinstance(stop, TimeoutError):
                raise RpcError(INTERNAL_ERROR, f"{method} had no answer in time.") from None
            raise
        finally:
            del self._questions[id]
        if response.error is not None:
            raise response.failure()
        return Result.received(bytes(response.result)).json()

    def _watching(self) -> Watch:
        if self._watch is None:
            self._watch = Watch(self._service.tenants.of(self.caller), self.caller, self._tell)
        return self._watch

    def _tell(self, method: str, params: Json) -> None:
        quiet = severity(params.get("level"), 0) < severity(self._log_level, 0)
        if self._streams and not (method == "notifications/message" and quiet):
            self._streams[-1](messages.notification(method, params))
