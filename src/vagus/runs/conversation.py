"""The front end of the Python API: takes messages and callbacks, and gives results or events."""

import asyncio
import inspect
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypedDict, TypeVar, cast

from vagus.agent.frontend import Frontend
from vagus.background import BackgroundTasks
from vagus.errors import VagusError
from vagus.events import Answer, ApprovalRequired, Event, RunFinished, Usage
from vagus.protocol.result import Json
from vagus.runs.service import RunService
from vagus.runs.turns import TurnRequest

_Value = TypeVar("_Value")

# True or False, an `Answer` to say more, or None to pause the run.
Approve = Callable[[ApprovalRequired], bool | Answer | Awaitable[bool | Answer | None] | None]
# Takes the server's name and its request. Returns the form's values, or None to decline.
Elicit = Callable[[str, Json], Json | Awaitable[Json | None] | None]

File = str | os.PathLike[str]
Files = File | Sequence[File]

Output = TypeVar("Output")


class CallbackFrontend(Frontend):
    """A front end that passes events, approvals and elicitations to a program's callbacks."""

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

    async def approve(self, approval: ApprovalRequired) -> Answer | None:
        answer = await _maybe_await(self._approve(approval)) if self._approve else None
        if answer is None or isinstance(answer, Answer):
            return answer
        if not isinstance(answer, bool):  # "no" is truthy
            raise TypeError(f"approve must return True, False, an Answer or None, not {answer!r}.")
        return Answer(answer)

    async def elicit(self, server: str, request: Json) -> Json:
        if self._elicit is None:
            return await super().elicit(server, request)
        values = await _maybe_await(self._elicit(server, request))
        if values is None:
            return {"action": "decline"}
        if request.get("mode") == "url":
            return {"action": "accept"}
        return {"action": "accept", "content": values}


async def _maybe_await(value: _Value | Awaitable[_Value]) -> _Value:
    return await value if inspect.isawaitable(value) else value


class RunOptions(TypedDict, total=False):
    """The keyword options of a run, which match the flags of `vagus run`."""

    pins: Sequence[str]
    allow: Sequence[str]
    yes: bool
    plan: bool
    max_steps: int | None
    profile: str | None


@dataclass(frozen=True)
class RunResult(Generic[Output]):
    """The result of a turn that finished or paused. `str()` gives its answer."""

    answer: str
    output: Output  # the answer as the type that was asked for; None if none was, or if paused
    status: Literal["done", "paused"]
    reason: str  # what a paused run waits for
    run_id: str
    usage: Usage

    def __str__(self) -> str:
        return self.answer


class RunFailed(VagusError):
    """The run ended with no answer. Its journal is kept under `run_id`."""

    def __init__(self, message: str, run_id: str) -> None:
        super().__init__(message)
        self.run_id = run_id


class Conversation(Generic[Output]):
    """One run of many turns. Each message sees those before it."""

    def __init__(
        self,
        runs: RunService,
        run_id: str,
        output: type[Output] | None,
        approve: Approve | None,
        elicit: Elicit | None,
        background: BackgroundTasks,
    ) -> None:
        self.run_id = run_id
        self._runs = runs
        self._output = output
        self._approve = approve
        self._elicit = elicit
        self._background = background  # the host's, so that a stream left open ends with it
        self._turn_lock = asyncio.Lock()

    async def run(self, message: str | None = None, *, attach: Files = ()) -> RunResult[Output]:
        """Take one turn. With no message, go on from where the run paused or was stopped."""
        finished = await self._turn(await _request(message, attach))
        return _to_run_result(finished, cast(Output, self._parse_output(finished)))

    async def steer(self, message: str, *, attach: Files = ()) -> bool:
        """Add a message to the turn that is under way. The model reads it in its next request.

        Returns False, and sends nothing, if no turn is under way.
        """
        return await self._runs.steer(self.run_id, await _request(message, attach))

    async def undo(self) -> RunResult[None]:
        """Undo the run's calls, last first. The answer says what was undone and what was not."""
        return _to_run_result(await self._turn(TurnRequest(undo=True)), None)

    async def cancel(self) -> None:
        """Pause the turn that is under way, and deny the approvals that the run waits for."""
        await self._runs.cancel(self.run_id)

    async def stream(
        self, message: str | None = None, *, attach: Files = ()
    ) -> AsyncGenerator[Event, None]:
        """Take one turn, and yield its events up to `run_finished`. Leaving early cancels it."""
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        request = await _request(message, attach)
        turn = self._background.start(self._turn(request, queue.put_nowait))
        turn.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while (event := await queue.get()) is not None:
                yield event
            await turn
        finally:
            turn.cancel()
            await asyncio.wait([turn])

    async def _turn(
        self, request: TurnRequest, on_event: Callable[[Event], None] | None = None
    ) -> RunFinished:
        frontend = CallbackFrontend(self._approve, self._elicit, on_event)
        async with self._turn_lock:
            return await (await self._runs.send(self.run_id, request, frontend)).wait()

    def _parse_output(self, finished: RunFinished) -> Output | None:
        if self._output is None or finished.status != "done":
            return None
        from pydantic import TypeAdapter, ValidationError

        try:
            return TypeAdapter(self._output).validate_json(finished.answer)
        except ValidationError as error:
            raise RunFailed(f"The answer has the wrong shape: {error}", finished.run_id) from error


async def _request(message: str | None, attach: Files) -> TurnRequest:
    if not attach:
        return TurnRequest(message=message)
    from vagus.runs.attachments import attach_file, message_with

    files = [attach] if isinstance(attach, str | os.PathLike) else attach
    return message_with(message, [await attach_file(each) for each in files])


def _to_run_result(finished: RunFinished, output: Output) -> RunResult[Output]:
    if finished.status == "failed":
        raise RunFailed(finished.reason, finished.run_id)
    return RunResult(
        answer=finished.answer,
        output=output,
        status=finished.status,
        reason=finished.reason,
        run_id=finished.run_id,
        usage=finished.usage,
    )


def output_schema(output: type[Any] | None) -> Json | None:
    """Return the JSON Schema of an output type, if there is one."""
    if output is None:
        return None
    from pydantic import TypeAdapter

    return TypeAdapter(output).json_schema()
