"""Servers' questions to a person (elicitation). Each waits in memory, while its call stays open."""

import asyncio
import secrets

from msgspec import Struct

from vagus.agent.frontend import Frontend
from vagus.protocol.result import Json

FORM_SECONDS = 600


class Form(Struct, frozen=True):
    id: str
    run_id: str
    caller: str
    server: str
    request: Json  # the parameters of MCP's `elicitation/create`


class Forms(dict[str, tuple[Form, asyncio.Future[Json]]]):
    def waiting_for(self, caller: str) -> list[Form]:
        return [form for form, reply in self.values() if form.caller == caller and not reply.done()]


class FormTaker(Frontend):
    def __init__(self, forms: Forms, run_id: str, caller: str) -> None:
        self._forms = forms
        self._run_id = run_id
        self._caller = caller

    async def elicit(self, server: str, request: Json) -> Json:
        form = Form(secrets.token_hex(8), self._run_id, self._caller, server, request)
        reply: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._forms[form.id] = form, reply
        try:
            return await asyncio.wait_for(reply, FORM_SECONDS)
        except TimeoutError:
            return {"action": "cancel"}
        finally:
            del self._forms[form.id]
