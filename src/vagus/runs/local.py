"""Runs carried out in this process. A question pauses its run, so waiting costs nothing."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress

from vagus.agent.frontend import Frontend
from vagus.agent.run_context import Paused
from vagus.agent.spec import stored_spec
from vagus.events import ApprovalRequired, Event, RunStarted
from vagus.guard.limits import LimitExceeded
from vagus.host import Host
from vagus.hub.tenants import Tenants
from vagus.protocol.result import Json
from vagus.runs.run import Run
from vagus.runs.service import RunService
from vagus.runs.turns import TurnRequest, carry_out, give_answers

MAX_TURNS = 100  # at once, for each caller

_CLOSING_SECONDS = 1  # a turn's last event can be read a moment before its run is free
_log = logging.getLogger("vagus.web")


class _Turn(Frontend):
    task: asyncio.Task[None]

    def __init__(self, run: Run, frontend: Frontend | None) -> None:
        self.run = run
        self.frontend = frontend
        self.begun: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.answered = False  # an answer came while its other calls were still under way
        self.over = False

    def show(self, event: Event) -> None:
        if isinstance(event, RunStarted) and not self.begun.done():
            self.begun.set_result(None)

    async def approve(self, question: ApprovalRequired) -> None:
        if self.frontend and question.tool == "plan":
            raise Paused  # with no answer, a plan would go on unseen

    async def elicit(self, server: str, request: Json) -> Json:
        return await (self.frontend or Frontend()).elicit(server, request)


class LocalRunner:
    def __init__(self, host: Host, tenants: Tenants) -> None:
        self._host = host
        self._tenants = tenants
        self._turns: dict[str, _Turn] = {}

    async def send(self, run_id: str, order: TurnRequest, frontend: Frontend | None = None) -> None:
        if turn := self._turns.get(run_id):
            if order.answers and not turn.over:
                turn.answered = True
                await give_answers(turn.run, order.answers)
                return
            await asyncio.wait([turn.task], timeout=_CLOSING_SECONDS)

        host, journal = self._host, self._host.store.journal
        caller = stored_spec(await journal.find(run_id)).spec.caller
        async with AsyncExitStack() as exits:
            hub = await exits.enter_async_context(self._tenants.hub_for(caller))
            run = await RunService(hub, journal, lambda: host.config, host.models.get).reopen(
                run_id
            )
            exits.push_async_callback(run.close)
            callers = [each.run.spec.caller.name for each in self._turns.values()]
            if callers.count(caller.name) >= MAX_TURNS:
                raise LimitExceeded(f"You have {MAX_TURNS} runs under way. Wait for one to end.", 5)
            turn = self._turns[run_id] = _Turn(run, frontend)
            turn.task = asyncio.create_task(self._take(turn, order, exits.pop_all()))
        await asyncio.wait([turn.task, turn.begun], return_when=asyncio.FIRST_COMPLETED)
        if turn.begun.done():
            turn.begun.result()

    async def cancel(self, run_id: str) -> None:
        if turn := self._turns.get(run_id):
            if not turn.over:
                turn.over = True
                turn.task.cancel()
            await asyncio.wait([turn.task])

    async def is_alive(self, run_id: str) -> bool:
        return await self._host.store.journal.is_claimed(run_id)

    async def close(self) -> None:
        await asyncio.gather(*map(self._wind_down, list(self._turns.values())))

    async def _wind_down(self, turn: _Turn) -> None:
        """A call that is cut short has an unknown outcome, so it gets some time to finish."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._host.config.gateway.drain_seconds):
                while not turn.over and any(call.in_doubt for call in turn.run.state.open.values()):
                    await asyncio.sleep(0.02)
        await self.cancel(turn.run.id)

    async def _take(self, turn: _Turn, order: TurnRequest, exits: AsyncExitStack) -> None:
        run = turn.run
        try:
            finished = await carry_out(run, order, turn)
            while turn.answered and finished.cause == "question":
                turn.answered = False
                finished = await carry_out(run, TurnRequest(), turn)
        except Exception as error:
            if turn.begun.done():
                _log.exception("Run %s broke off.", run.id)
            else:
                turn.begun.set_exception(error)
        finally:
            turn.over = True
            try:
                await exits.aclose()
            finally:
                del self._turns[run.id]
