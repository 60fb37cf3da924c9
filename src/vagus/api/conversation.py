"""A run as a program sees it: messages in, and results or events out."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar, cast

from vagus.api.callbacks import Approve, Callbacks, Elicit
from vagus.errors import VagusError
from vagus.events import Event, RunFinished, Usage
from vagus.protocol.result import Json
from vagus.wire.chores import Chores

if TYPE_CHECKING:
    from vagus.agent.run import Run

Output = TypeVar("Output")


class RunOptions(TypedDict, total=False):
    """The same as the flags of `vagus run`."""

    pins: Sequence[str]
    allow: Sequence[str]
    yes: bool
    plan: bool
    max_steps: int | None
    profile: str | None


@dataclass(frozen=True)
class RunResult(Generic[Output]):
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
        run: "Run",
        output: type[Output] | None,
        approve: Approve | None,
        elicit: Elicit | None,
        chores: Chores,
    ) -> None:
        self._run = run
        self._output = output
        self._approve = approve
        self._elicit = elicit
        self._chores = chores  # the host's, so that a stream left open ends with it
        self._turn_lock = asyncio.Lock()

    @property
    def run_id(self) -> str:
        return self._run.id

    async def run(self, message: str | None = None) -> RunResult[Output]:
        """Take one turn. With no message, go on from where the run paused or was stopped."""
        finished = await self._turn(message, None)
        if finished.status == "failed":
            raise RunFailed(finished.reason, finished.run_id)
        return RunResult(
            answer=finished.answer,
            output=cast(Output, self._parsed(finished)),
            status=finished.status,
            reason=finished.reason,
            run_id=finished.run_id,
            usage=finished.usage,
        )

    async def stream(self, message: str | None = None) -> AsyncGenerator[Event, None]:
        """One turn's events as they happen, ending with `run_finished`. Leaving cancels it."""
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        turn = self._chores.begin(self._turn(message, queue.put_nowait))
        turn.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while (event := await queue.get()) is not None:
                yield event
            await turn
        finally:
            turn.cancel()
            await asyncio.wait([turn])

    async def _turn(
        self, message: str | None, on_event: Callable[[Event], None] | None
    ) -> RunFinished:
        async with self._turn_lock:
            return await self._run.turn(message, Callbacks(self._approve, self._elicit, on_event))

    def _parsed(self, finished: RunFinished) -> Output | None:
        if self._output is None or finished.status != "done":
            return None
        from pydantic import TypeAdapter, ValidationError

        try:
            return TypeAdapter(self._output).validate_json(finished.answer)
        except ValidationError as error:
            raise RunFailed(f"The answer has the wrong shape: {error}", finished.run_id) from error


def schema_of(output: type[Any] | None) -> Json | None:
    if output is None:
        return None
    from pydantic import TypeAdapter

    return TypeAdapter(output).json_schema()
