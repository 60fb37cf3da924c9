"""A program's callbacks, as a run's attendant."""

import inspect
from collections.abc import Awaitable, Callable
from typing import TypeVar

from vagus.agent.attendant import Attendant
from vagus.events import Answer, ApprovalRequired, Event
from vagus.protocol.result import Json

_Value = TypeVar("_Value")

# True or False, an `Answer` to say more, or None to pause the run.
Approve = Callable[[ApprovalRequired], bool | Answer | Awaitable[bool | Answer | None] | None]
# Takes the server's name and its request. Returns the form's values, or None to decline.
Elicit = Callable[[str, Json], Json | Awaitable[Json | None] | None]


class Callbacks(Attendant):
    def __init__(
        self,
        approve: Approve | None = None,
        elicit: Elicit | None = None,
        on_event: Callable[[Event], None] | None = None,
    ) -> None:
        self._approve = approve
        self._elicit = elicit
        self._on_event = on_event

    def show(self, event: Event) -> None:
        if self._on_event:
            self._on_event(event)

    async def approve(self, question: ApprovalRequired) -> Answer | None:
        answer = await _settled(self._approve(question)) if self._approve else None
        if answer is None or isinstance(answer, Answer):
            return answer
        if not isinstance(answer, bool):  # "no" is truthy
            raise TypeError(f"approve must return True, False, an Answer or None, not {answer!r}.")
        return Answer(answer)

    async def elicit(self, server: str, request: Json) -> Json:
        if self._elicit is None:
            return await super().elicit(server, request)
        values = await _settled(self._elicit(server, request))
        if values is None:
            return {"action": "decline"}
        if request.get("mode") == "url":
            return {"action": "accept"}
        return {"action": "accept", "content": values}


async def _settled(value: _Value | Awaitable[_Value]) -> _Value:
    return await value if inspect.isawaitable(value) else value
