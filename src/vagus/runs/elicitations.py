"""Servers' elicitations that wait for a person. Each waits in memory, while its call is open."""

import asyncio
import secrets
import time

from msgspec import Struct

from vagus.agent.frontend import Frontend
from vagus.background import wait_first
from vagus.events import Answer, ApprovalAnswered, ApprovalRequired, Event
from vagus.protocol.result import Json

FORM_SECONDS = 600


class Form(Struct, frozen=True):
    """An elicitation that waits for the response of a run's caller."""

    id: str
    run_id: str
    caller: str
    server: str
    request: Json  # the parameters of MCP's `elicitation/create`


class PendingElicitations:
    """The elicitations of the turns that run in the background. The inbox answers them."""

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[Form, asyncio.Future[Json]]] = {}

    def waiting(self) -> list[Form]:
        return [form for form, response in self._waiting.values() if not response.done()]

    def answer(self, form: Form, response: Json) -> None:
        self._waiting[form.id][1].set_result(response)

    def frontend(self, run_id: str, caller: str) -> Frontend:
        """Return a front end that leaves a run's elicitations here."""
        return _Forwarding(self, run_id, caller)

    async def wait_for(self, form: Form) -> Json:
        """Return the person's response, or a cancellation if none comes in time."""
        response: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._waiting[form.id] = form, response
        try:
            return await asyncio.wait_for(response, FORM_SECONDS)
        except TimeoutError:
            return {"action": "cancel"}
        finally:
            del self._waiting[form.id]


class _Forwarding(Frontend):
    """The front end of a background turn whose user watches the inbox."""

    def __init__(self, pending: PendingElicitations, run_id: str, caller: str) -> None:
        self._pending = pending
        self._run_id = run_id
        self._caller = caller
        self._answers: dict[str, asyncio.Future[Answer]] = {}

    def show(self, event: Event) -> None:
        if isinstance(event, ApprovalAnswered) and (waiting := self._answers.pop(event.id, None)):
            waiting.set_result(event.answer)

    async def approve(self, approval: ApprovalRequired) -> Answer | None:
        """Wait for the inbox's answer if the approval expires. Any other pauses the run."""
        if approval.expires is None:
            return None
        waiting = self._answers[approval.id] = asyncio.get_running_loop().create_future()
        try:
            await wait_first(waiting, seconds=approval.expires - time.time())
        finally:
            self._answers.pop(approval.id, None)
        return waiting.result() if waiting.done() else None

    async def elicit(self, server: str, request: Json) -> Json:
        form = Form(secrets.token_hex(8), self._run_id, self._caller, server, request)
        return await self._pending.wait_for(form)
