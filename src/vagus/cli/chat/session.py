"""The state of one `vagus chat`: its run, its screen, and the files that messages mention."""

import asyncio
import os.path
import re
import sys
from collections.abc import Coroutine
from contextlib import suppress
from itertools import islice
from typing import Any

from msgspec.structs import replace

from vagus.agent.agent import model_for
from vagus.agent.context.pins import is_uri
from vagus.agent.spec import RunSpec
from vagus.cli.chat import slash
from vagus.cli.frontend import TerminalFrontend, exit_status
from vagus.cli.output import note, warn
from vagus.cli.run import MAX_TASK_CHARACTERS
from vagus.cli.signals import on_interrupt
from vagus.cli.user_input import can_ask, piped_lines
from vagus.errors import VagusError
from vagus.events import RunFinished, UserMessage
from vagus.guard.caller import Caller
from vagus.host import Host
from vagus.runs.run import Run

MAX_NAME_CHARACTERS = 1000

# Chinese has no space before it; an address has a letter there.
_MENTION = re.compile(
    r'(?<![A-Za-z0-9._%+-])@(?:"([^"\n]+)"|((?:[^\s，。；！？、）@]|(?<=[!-~])@)+))'
)
_BEFORE_CHINESE = re.compile(r"[A-Za-z0-9](?=[^\x00-\x7f])")
_CLOSING = ".,;:!?)"

RECALLED_MESSAGES = 3


async def targets(session: "ChatSession", message: str) -> list[str]:
    """Those that are a resource or a file. Any other word after an @ is just a word."""
    found: list[str] = []
    for quoted, bare in _MENTION.findall(message):
        names = [quoted] if quoted else _readings(bare)
        if is_uri(names[0]):
            index = await session.host.catalog.load()
            listed = [name for name in names if name in index.resources]
            found += listed[:1] or (names[:1] if index.holders(names[0]) else [])
        else:
            files = (name for name in names if os.path.isfile(os.path.expanduser(name)))  # noqa: PTH111, PTH113 (these never raise)
            found += islice(files, 1)
    return list(dict.fromkeys(found))


def _readings(word: str) -> list[str]:
    """Longest first. Chinese has no space after a name either: @plan.md的内容."""
    ends = [found.end() for found in _BEFORE_CHINESE.finditer(word[:MAX_NAME_CHARACTERS])]
    return [word.rstrip(_CLOSING), *(word[:end] for end in reversed(ends))]


class ChatSession:
    def __init__(self, host: Host, spec: RunSpec) -> None:
        self.host = host
        self.ended = False
        self._spec = spec  # for each new conversation
        self._run: Run | None = None
        self._last: RunFinished | None = None
        self._interactive = can_ask() and sys.stdout.isatty()
        if self._interactive:
            from vagus.cli.chat.screen import ChatScreen

            self.screen: TerminalFrontend = ChatScreen()
        else:
            self.screen = TerminalFrontend()

    async def run(self) -> Run:
        """The conversation. It is begun on first need, so that a look around leaves no record."""
        self._run = self._run or await self.host.runs.start(self._spec)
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

    async def take_up(self, run: Run) -> None:
        """Go on with an earlier run. After `/new`, its rights and its model still hold."""
        self._run, kept = run, run.spec
        run.require_conversation()
        if self._spec.model:
            await run.switch_model(self._spec.model)
        self._spec = RunSpec(
            caller=kept.caller,
            kind="chat",
            profile=kept.profile,
            model=run.state.model or kept.model,
            max_steps=kept.max_steps,
            yes=kept.yes,
        )
        events = [entry.event for entry in await self.host.store.journal.read(run.id)]
        said = [each for each in events if isinstance(each, UserMessage) and each.by != "vagus"]
        note(f"Continuing {run.id}. `vagus show {run.id}` has all of it.")
        for message in said[-RECALLED_MESSAGES:]:
            note(f"> {message.text[:300]}")
        if run.state.turns and run.state.ended != "done":
            note("Its last turn did not finish. /retry goes on with it.", "yellow")

    async def converse(self) -> int:
        if not self._interactive:
            return await self._follow_stdin()
        from vagus.cli.chat.editor import LineEditor

        prompt = LineEditor(self)
        note(f"Vagus on {self.model_name}. /help lists the commands; Ctrl-D leaves.")
        warming = asyncio.create_task(self.host.hub.tools(self.caller))
        try:
            while not self.ended and (line := await prompt.read()) is not None:
                await self._until_interrupted(self._take(line))
        finally:
            warming.cancel()
            await asyncio.gather(warming, return_exceptions=True)
        if self._run and self.has_turns:
            note(f"To continue: vagus chat {self._run.id}")
        return 0

    async def turn(self, message: str | None) -> None:
        self._last = await (await self.run()).turn(message, self.screen)

    async def use_prompt(self, name: str, arguments: dict[str, str]) -> None:
        self._last = await (await self.run()).use_prompt(name, arguments, self.screen)

    async def close(self) -> None:
        run, self._run = self._run, None
        if run:
            async with run:
                await run.rest()

    async def _follow_stdin(self) -> int:
        """A message to a line. A question ends it, as the next line is no answer to that."""
        async for line in piped_lines(MAX_TASK_CHARACTERS):
            await self._take(line)
            if self.ended or (self._last and self._last.status == "paused"):
                break
        return exit_status(self._last) if self._last else 0

    async def _take(self, line: str) -> None:
        try:
            if slash.is_command(line):
                await slash.perform(self, line.strip())
            elif line.strip():
                for target in await targets(self, line):
                    await self._pin_mentioned(target)
                await self.turn(line)
        except VagusError as error:
            warn(str(error))

    async def _pin_mentioned(self, target: str) -> None:
        """A tool may well read what cannot be pinned, such as a spreadsheet."""
        try:
            await (await self.run()).pin(target)
        except VagusError as error:
            warn(f"{error} The model gets only its name.")
        else:
            note(f"Pinned {target}")

    async def _until_interrupted(self, work: Coroutine[Any, Any, None]) -> None:
        """Ctrl-C cancels this work alone, and the conversation stays."""
        task = asyncio.create_task(work)
        with on_interrupt(task.cancel):
            try:
                await asyncio.wait([task])
            finally:
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task
