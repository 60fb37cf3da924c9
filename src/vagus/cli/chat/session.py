"""The state of one `vagus chat`: its conversation and its screen."""

import asyncio
import re
import sys
from collections import deque
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from msgspec.structs import replace

from vagus.agent.agent import model_for
from vagus.agent.spec import RunSpec
from vagus.cli.chat.mentions import apply_mentions
from vagus.cli.frontend import TerminalFrontend
from vagus.cli.output import note, warn
from vagus.cli.user_input import can_ask
from vagus.errors import ConfigError, VagusError
from vagus.events import AttachedText, Notice, RunFinished, UserMessage
from vagus.guard.caller import Caller
from vagus.host import Host
from vagus.runs.attachments import MAX_ATTACHMENTS, Attached, message_with
from vagus.runs.run import Run
from vagus.runs.turns import TurnRequest

RECAP_MESSAGES = 3
MAX_OUTPUTS = 5  # of `!command`s that go with one message: the latest


def is_command(line: str) -> bool:
    """Return whether a line is a slash command, and not a message that starts with a path."""
    return re.match(r"\s*/[^\s/]+(\s|$)", line) is not None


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
        self.screen = TerminalFrontend()
        self.backlog: deque[str] = deque()  # typed during a turn, to be handled after it
        self._attached: list[Attached] = []  # for the next message
        self._outputs: deque[AttachedText] = deque(maxlen=MAX_OUTPUTS)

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

    def attach(self, attached: Attached) -> None:
        """Add an attachment to the next message."""
        if len(self._attached) + len(self._outputs) >= MAX_ATTACHMENTS:
            raise ConfigError(f"A message can have at most {MAX_ATTACHMENTS} attachments.")
        self._attached.append(attached)

    def add_output(self, output: AttachedText) -> None:
        """Add a command's output to the next message."""
        self._outputs.append(output)

    async def say(self, line: str) -> None:
        """Take a turn that begins with this message."""
        mentioned = await apply_mentions(self.host.catalog, await self.run(), line)
        attached = [*self._outputs, *self._attached, *mentioned]
        self._outputs.clear()
        self._attached.clear()
        await self.send(message_with(line, attached))

    async def send(self, request: TurnRequest) -> None:
        """Take one turn, draw it as it happens, and let what the user types steer it."""
        run = await self.run()
        typed: asyncio.Queue[str | None] = asyncio.Queue()
        steering = asyncio.create_task(self._steer(run, typed))
        try:
            async with self.screen.listening(typed.put_nowait):
                turn = await self.host.runs.send(run.id, request, self.screen)
                self.last_turn = await turn.wait()
        finally:
            typed.put_nowait(None)
            await steering

    async def _steer(self, run: Run, typed: asyncio.Queue[str | None]) -> None:
        """Pass each typed message to the turn. Commands, and what comes too late, wait for it."""
        while (line := await typed.get()) is not None:
            if is_command(line) or line.startswith("!"):
                self.backlog.append(line)
                self.screen.show(Notice(f"{line} runs after this turn. Esc stops the turn."))
                continue
            try:
                request = message_with(line, await apply_mentions(self.host.catalog, run, line))
                if not await self.host.runs.steer(run.id, request):
                    self.backlog.append(line)
            except VagusError as error:
                warn(str(error))

    async def close(self) -> None:
        """Release the run. The next message starts a new one."""
        run, self._run = self._run, None
        async with self._exit_stack:
            if run:
                await run.mark_idle()

    async def _hold(self, held_run: AbstractAsyncContextManager[Run]) -> Run:
        self._run = await self._exit_stack.enter_async_context(held_run)
        return self._run
