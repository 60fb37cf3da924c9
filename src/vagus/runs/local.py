"""The runner that carries out turns in this process."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from weakref import WeakValueDictionary

from vagus.agent.frontend import Frontend
from vagus.agent.spec import RunDependencies, StoredRunSpec
from vagus.background import wait_first
from vagus.errors import VagusError
from vagus.events import RunFinished
from vagus.guard.limits import LimitExceeded
from vagus.runs.elicitations import PendingElicitations
from vagus.runs.run import Run, open_run
from vagus.runs.turns import TurnRequest
from vagus.store.journal import RunBusy

MAX_TURNS = 100  # in the background at once, for each caller
_CLOSING_SECONDS = 1  # a turn's last event can be read a moment before its run is free

_log = logging.getLogger("vagus")


class LocalTurn:
    """A turn that a task of this process carries out."""

    task: asyncio.Task[RunFinished | None]  # None: it broke off, with `error`

    def __init__(self, run: Run, *, in_background: bool) -> None:
        self.run = run
        self.in_background = in_background
        self.begun: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.error: Exception | None = None
        self.answered = False  # an answer came while its other calls were still under way
        self.ending = False

    async def wait(self) -> RunFinished:
        try:
            await asyncio.wait([self.task])
        except asyncio.CancelledError:
            await self.interrupt()
            raise
        if self.error:
            raise self.error
        finished = self.run.state.ending if self.task.cancelled() else self.task.result()
        if finished is None or (self.task.cancelled() and not self.begun.done()):
            raise VagusError(f"Run {self.run.id} was interrupted before its turn began.")
        return finished

    async def interrupt(self) -> None:
        # Let the task start first. Cancelled before that, it would never release the run.
        asyncio.get_running_loop().call_soon(self._cancel)
        await asyncio.wait([self.task])

    def _cancel(self) -> None:
        if not self.ending:
            self.ending = True
            self.task.cancel()


class LocalRunner:
    """Gives each turn a task. An approval pauses its run, so waiting for a person costs nothing."""

    def __init__(self, dependencies: RunDependencies, elicitations: PendingElicitations) -> None:
        self._dependencies = dependencies
        self._elicitations = elicitations
        self._turns: dict[str, LocalTurn] = {}
        self._held: dict[str, Run] = {}
        self._answer_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def send(
        self, run_id: str, stored: StoredRunSpec, request: TurnRequest, frontend: Frontend | None
    ) -> LocalTurn:
        if not request.answers:
            return await self._send(run_id, stored, request, frontend)
        # Of answers that arrive together, the first reopens the run and the rest join its turn.
        async with self._answer_locks.setdefault(run_id, asyncio.Lock()):
            return await self._send(run_id, stored, request, frontend)

    async def _send(
        self, run_id: str, stored: StoredRunSpec, request: TurnRequest, frontend: Frontend | None
    ) -> LocalTurn:
        if turn := self._turns.get(run_id):
            if request.steer and await self.steer(run_id, request):
                return turn
            if request.answers and turn.in_background and not turn.ending:
                turn.answered = True
                await turn.run.answer(request.answers)
                return turn
            await asyncio.wait([turn.task], timeout=_CLOSING_SECONDS)
        caller = stored.spec.caller.name
        async with AsyncExitStack() as exits:
            # A held run takes turns only from whoever holds it, who has a front end.
            run = self._held.get(run_id) if frontend else None
            run = run or await exits.enter_async_context(
                open_run(self._dependencies, run_id, stored)
            )
            if run_id in self._turns:
                raise RunBusy(f"Run {run_id} is in the middle of a turn.")
            turn = LocalTurn(run, in_background=frontend is None)
            if frontend is None:
                self._check_turn_limit(caller)
                attended = request.attended
                frontend = self._elicitations.frontend(run_id, caller) if attended else Frontend()
            self._turns[run_id] = turn
            turn.task = asyncio.create_task(
                self._run_turn(turn, request, frontend, exits.pop_all())
            )
        try:
            await wait_first(turn.task, turn.begun)
        except asyncio.CancelledError:
            await turn.interrupt()
            raise
        if turn.error and not turn.begun.done():
            raise turn.error
        return turn

    async def steer(self, run_id: str, request: TurnRequest) -> bool:
        """Queue a message for the run's turn. Return False if it has none that could read it."""
        if not (turn := self._turns.get(run_id)):
            return False
        await wait_first(turn.task, turn.begun)
        return not turn.ending and await turn.run.steer(request)

    @asynccontextmanager
    async def hold(self, run_id: str, stored: StoredRunSpec) -> AsyncIterator[Run]:
        """Keep a run open, so that its turns need not each read the journal again."""
        async with open_run(self._dependencies, run_id, stored) as run:
            self._held[run_id] = run
            try:
                yield run
            finally:
                del self._held[run_id]
                await self.interrupt(run_id)

    def held(self, run_id: str) -> Run | None:
        return self._held.get(run_id)

    def has_open(self, run_id: str) -> bool:
        return run_id in self._held or run_id in self._turns

    async def interrupt(self, run_id: str) -> None:
        if turn := self._turns.get(run_id):
            await turn.interrupt()

    async def is_alive(self, run_id: str) -> bool:
        return await self._dependencies.store.journal.is_claimed(run_id)

    async def close(self) -> None:
        await asyncio.gather(*map(self._wind_down, list(self._turns.values())))

    def _check_turn_limit(self, caller: str) -> None:
        running = [each.run.spec.caller.name for each in self._turns.values() if each.in_background]
        if running.count(caller) >= MAX_TURNS:
            raise LimitExceeded(f"You have {MAX_TURNS} runs under way. Wait for one to end.", 5)

    async def _wind_down(self, turn: LocalTurn) -> None:
        """Interrupt a turn, after giving a background one some time to finish its calls.

        A call that is cut short has an unknown outcome.
        """
        seconds = self._dependencies.config().gateway.drain_seconds if turn.in_background else 0
        calls = turn.run.state.open
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not turn.ending and any(call.in_doubt for call in calls.values()):
                    await asyncio.sleep(0.02)
        await turn.interrupt()

    async def _run_turn(
        self, turn: LocalTurn, request: TurnRequest, frontend: Frontend, exits: AsyncExitStack
    ) -> RunFinished | None:
        run = turn.run
        try:
            finished = await run.carry_out(request, frontend, lambda: turn.begun.set_result(None))
            while turn.answered and finished.cause == "question":
                turn.answered = False
                finished = await run.carry_out(TurnRequest(attended=request.attended), frontend)
            return finished
        except Exception as error:
            turn.error = error
            if turn.in_background and turn.begun.done():
                _log.exception("Run %s broke off.", run.id)
            return None
        finally:
            turn.ending = True
            try:
                await exits.aclose()
            finally:
                del self._turns[run.id]
