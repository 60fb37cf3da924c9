"""A run as its front end holds it. It is claimed, so nobody else can run it, until it is closed."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Self

from msgspec.structs import replace

from vagus import events
from vagus.agent.agent import Agent
from vagus.agent.calls import abandon_calls, call_once, undo_calls
from vagus.agent.context.pins import PinnedResources
from vagus.agent.context.rendering import result_text
from vagus.agent.frontend import Frontend
from vagus.agent.loop import json_answer, run_loop
from vagus.agent.mcp_prompts import open_with_prompt
from vagus.agent.plan_executor import record_id
from vagus.agent.run_context import AgentFailed, Delegate, Paused, RunContext, RunDependencies
from vagus.agent.spec import StoredRunSpec
from vagus.agent.state import BY_APPROVE
from vagus.errors import ConfigError, VagusError
from vagus.events import Answer, ApprovalRequired, Attachment, Event, RunFinished
from vagus.guard.caller import Caller
from vagus.protocol.result import Json
from vagus.store.database import StoreError
from vagus.store.journal import RunBusy


class Run:
    def __init__(
        self, services: RunDependencies, run_id: str, stored: StoredRunSpec, caller: Caller
    ) -> None:
        self.id = run_id
        self.spec = stored.spec
        self._journal = services.journal
        self._context = context = RunContext(services, run_id, stored.spec)
        self.state = context.state
        context.taint.user_said("\n".join(context.instructions_for(caller)))
        self._pins = PinnedResources(context, caller)
        self._agent = Agent(context, self._pins, caller, answer_schema=self.spec.answer_schema)
        self._config_changed = stored.digest != context.config.digest
        self._busy = False
        self._supervised = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def replay(self, earlier: Iterable[Event]) -> None:
        for event in earlier:
            self._context.apply(event)

    async def turn(
        self, message: str | None, frontend: Frontend, attachments: Sequence[Attachment] = ()
    ) -> RunFinished:
        """Answer a message, or with None go on from the journal. Cancelling it pauses the run."""
        if message is not None:
            self.require_conversation()

        async def work() -> str:
            if message is None:
                await self._confirm_config()
            else:
                self._begin()
                text = message.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
                self._agent.post(events.UserMessage(text, tuple(attachments)))
            return await self._work()

        return await self._attend(frontend, work)

    async def use_prompt(self, name: str, arguments: Json, frontend: Frontend) -> RunFinished:
        """A turn whose message is a server's prompt."""
        self.require_conversation()

        async def work() -> str:
            self._begin()
            await open_with_prompt(self._agent, name, arguments)
            return await self._work()

        return await self._attend(frontend, work)

    async def undo(self, frontend: Frontend) -> RunFinished:
        """Take back its calls, last first. The answer lists what was undone and what was not."""

        async def work() -> str:
            abandon_calls(self._agent)
            self._agent.post(events.UndoBegun())
            return await self._undo()

        return await self._attend(frontend, work)

    def require_conversation(self) -> None:
        """A run that is one call has no model, so it could only repeat its first answer."""
        if self.spec.call and self.state.turns:
            raise ConfigError(
                f"Run {self.id} is one call of {self.spec.call.tool}, and takes no messages."
            )

    def delegate(self, delegate: Delegate) -> None:
        """From now on, hand each step of a plan to another process."""
        self._context.delegate = delegate

    def supervise(self, *, yes: bool) -> None:
        """A worker has it, under the worker's config, and another takes over if it breaks off.

        So a store that is down, or being cancelled, raises and leaves the turn open.
        """
        self._supervised, self._config_changed = True, False
        self.spec = self._context.spec = replace(self.spec, yes=self.spec.yes or yes)

    async def work_on(self, step: str) -> None:
        """See `Agent.work_on`."""
        from vagus.agent.plan_executor import PlanExecutor
        from vagus.agent.planner import run_step

        self._context.recorder.claim = record_id(self.id, step)
        try:
            with suppress(Paused):
                await PlanExecutor(self._agent, run_step).work_alone(step)
            await self._context.recorder.flush()
        finally:
            await self._context.recorder.close()
            await self._pins.close()

    @property
    def questions(self) -> list[ApprovalRequired]:
        """Those that were shown and still wait for an answer."""
        return list(self.state.questions.values())

    async def answer(self, question_id: str, answer: Answer) -> None:
        """Answer a question of a paused run. `turn(None, ...)` then acts on it."""
        if question_id not in self.state.questions:
            raise VagusError(f'Run {self.id} is not waiting for an answer to "{question_id}".')
        step = self.state.questions[question_id].step
        self._context.recorder.post(events.ApprovalAnswered(question_id, answer), step)
        await self._context.recorder.flush()

    async def answer_all(self, *, approved: bool) -> None:
        """Answer what the run stopped at: the questions that it showed, or its calls in doubt.

        A yes to shown questions covers no other. Nor does the same command, given again after it
        was itself cut short, send its own calls a second time.
        """
        answer = Answer(approved, by=BY_APPROVE if approved else "--deny")
        if not (approved and (self.questions or self.state.approving)):
            doubts = (call for call in self.state.open.values() if call.in_doubt)
            self._context.foreseen = {call.id: answer for call in doubts}
        for question in self.questions:
            await self.answer(question.id, answer)

    @property
    def pins(self) -> list[str]:
        return list(self.state.pins)

    async def pin(self, target: str) -> None:
        """Keep a file, or a resource by its URI, in view."""
        await self._pins.add(target, self._agent.caller)
        await self._context.recorder.flush()

    async def unpin(self, target: str) -> None:
        await self._pins.remove(target)
        await self._context.recorder.flush()

    async def switch_model(self, name: str) -> None:
        """If that model cannot be opened, this raises and the old one stays."""
        await self._agent.model(name)
        self._agent.post(events.ModelSwitched(name))
        await self._context.recorder.flush()

    @property
    def model_name(self) -> str:
        return self._agent.model_config().name

    async def context(self) -> dict[str, int]:
        """Estimated tokens of the next request: instructions, tools, pinned, history; and limit."""
        return await self._agent.builder.sizes(self._agent.model())

    async def rest(self) -> None:
        """End the journal as the last turn did. After a pin, say, it would seem to have crashed."""
        between_turns = self.state.ending or not self.state.turns
        if between_turns and (await self._journal.find(self.id)).status == "running":
            await self._finish(self.state.ending or RunFinished(self.id, "done"))

    async def close(self) -> None:
        try:
            await self._context.recorder.close()
            await self._pins.close()
        finally:
            await self._journal.release(self.id)

    def _begin(self) -> None:
        abandon_calls(self._agent)
        self._pins.begin_turn()
        self._config_changed = False  # a new message is sent under the config as it is now

    async def _work(self) -> str:
        agent, spec = self._agent, self.spec
        if self.state.undoing:
            return await self._undo()
        if not agent.thread.history:
            raise VagusError(f"Run {self.id} ended before it had a task. Start a new one.")
        for target in () if self.state.usage.requests else spec.pins:
            await self._pins.add(target, agent.caller)
        async with self._context.in_time():
            if spec.call:
                result = await call_once(agent, spec.call.id, spec.call.tool, spec.call.arguments)
                text = result_text(result, self._context.scratchpad, text_is_whole=True)
                if result.is_error:
                    raise AgentFailed(text)
                return text
            check = partial(json_answer, spec.answer_schema) if spec.answer_schema else str
            if spec.kind == "research":
                from vagus.agent.research.loop import research

                return await research(agent)
            if spec.plan:
                from vagus.agent.planner import run_plan

                return await run_plan(agent, check)
            return await run_loop(agent, check)

    async def _undo(self) -> str:
        user = Agent(self._context, self._pins, replace(self._agent.caller, route="direct"))
        report = await undo_calls(user, self.state.sent)
        if report.failed:
            raise VagusError(str(report))
        return str(report)

    async def _confirm_config(self) -> None:
        config = self._context.config
        if not self._config_changed or self.state.ended == "done":
            return
        shown = {"config": str(config.explicit or config.folder), "digest": config.digest[:12]}
        reason = "The config has changed since this run began. Approving goes on with the new one."
        question = ApprovalRequired("config", "config", shown, reason, firm=True)
        if not (await self._context.insist(question)).approved:
            raise VagusError("The run was not resumed, as its config has changed.")

    async def _attend(self, frontend: Frontend, work: Callable[[], Awaitable[str]]) -> RunFinished:
        if self._busy:
            raise VagusError(f"Run {self.id} is in the middle of a turn.")
        context = self._context
        self._busy, context.frontend, context.recorder.show = True, frontend, frontend.show
        end = partial(RunFinished, self.id)
        try:
            context.recorder.post(events.RunStarted(self.id))
            try:
                finished = end("done", await work())
            except Paused:
                finished = end("paused", reason=_waiting(self.questions), cause="question")
            except ConfigError as error:
                finished = end("failed", reason=str(error), cause="config")
            except VagusError as error:
                if self._supervised and isinstance(error, StoreError | RunBusy):
                    raise
                finished = end("failed", reason=str(error), cause="error")
            except asyncio.CancelledError:
                if not self._supervised:
                    await self._finish(end("paused", reason="Interrupted.", cause="interrupt"))
                raise
            except Exception as error:
                if not self._supervised:
                    reason = f"{type(error).__name__}: {error}"
                    await self._finish(end("failed", reason=reason, cause="error"))
                raise
            return await self._finish(finished)
        finally:
            self._busy, context.frontend = False, Frontend()
            context.recorder.show = context.frontend.show

    async def _finish(self, finished: RunFinished) -> RunFinished:
        finished = self._context.recorder.post(replace(finished, usage=self.state.usage))
        try:
            await self._context.recorder.flush()
        except VagusError as error:  # the journal cannot be written, but the user must hear
            if self._supervised:
                raise
            finished = replace(finished, status="failed", reason=str(error), cause="error")
            self._context.frontend.show(finished)
        return finished


def _waiting(questions: list[ApprovalRequired]) -> str:
    return "\n".join(f"{each.tool} needs approval: {each.reason}" for each in questions)
