"""The state of one `vagus chat`: its conversation and its screen."""

import sys
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from msgspec.structs import replace

from vagus.agent.agent import model_for
from vagus.agent.spec import RunSpec
from vagus.cli.frontend import TerminalFrontend
from vagus.cli.output import note
from vagus.cli.user_input import can_ask
from vagus.events import RunFinished, UserMessage
from vagus.guard.caller import Caller
from vagus.host import Host
from vagus.runs.run import Run
from vagus.runs.turns import TurnRequest

RECAP_MESSAGES = 3


class ChatSession:
    """The state that messages and slash commands act on. It holds one run open at a time."""

    def __init__(self, host: Host, spec: RunSpec) -> None:
        self.host = host
        self.ended = False
        self.last_turn: RunFinished | None = None
        self.interactive = can_ask() and sys.stdout.isatty()
        self._spec = spec  # for each new conversation
        self._run: Run | None = None
        self._exit_stack = AsyncExitStack()
        if self.interactive:
            from vagus.cli.chat.screen import ChatScreen

            self._screen: TerminalFrontend = ChatScreen()
        else:
            self._screen = TerminalFrontend()

    async def run(self) -> Run:
        """Return the chat's run. It starts on first use, so only browsing leaves no record."""
        if self._run is None:
            runs = self.host.runs
            return await self._hold(runs.hold(await runs.start(self._spec)))
        return self._run

    @property
    def pins(self) -> list[str]:
        return self._run.pins if self._run else []

    @property
    def caller(self) -> Caller:
        return self.host.caller(self._spec.profile)

    @property
    def has_turns(self) -> bool:
        return bool(self._run and self._run.state.turns)

    @property
    def model_name(self) -> str:
        if self._run:
            return self._run.model_name
        return model_for(self.host.config, self.caller, self._spec.model).name

    async def switch_model(self, name: str) -> None:
        await (await self.run()).switch_model(name)
        self._spec = replace(self._spec, model=name)

    async def continue_run(self, held_run: AbstractAsyncContextManager[Run]) -> None:
        """Continue an earlier run. Its permissions and model also apply after `/new`."""
        run = await self._hold(held_run)
        run.require_conversation()
        if self._spec.model:
            await run.switch_model(self._spec.model)
        self._spec = RunSpec(
            caller=run.spec.caller,
            kind="chat",
            profile=run.spec.profile,
            model=run.state.model or run.spec.model,
            max_steps=run.spec.max_steps,
            yes=run.spec.yes,
        )
        events = [entry.event for entry in await self.host.store.journal.read(run.id)]
        messages = [each for each in events if isinstance(each, UserMessage) and each.by != "vagus"]
        note(f"Continuing {run.id}. `vagus show {run.id}` has all of it.")
        for message in messages[-RECAP_MESSAGES:]:
            note(f"> {message.text[:300]}")
        if run.state.turns and run.state.ended != "done":
            note("Its last turn did not finish. /retry goes on with it.", "yellow")

    async def send(self, request: TurnRequest) -> None:
        """Take one turn, and draw it as it happens."""
        turn = await self.host.runs.send((await self.run()).id, request, self._screen)
        self.last_turn = await turn.wait()

    async def close(self) -> None:
        """Release the run. The next message starts a new one."""
        run, self._run = self._run, None
        async with self._exit_stack:
            if run:
                await run.mark_idle()

    async def _hold(self, held_run: AbstractAsyncContextManager[Run]) -> Run:
        self._run = await self._exit_stack.enter_async_context(held_run)
        return self._run
