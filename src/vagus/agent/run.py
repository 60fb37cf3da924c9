"""A run as its front end holds it. It is claimed, so nobody else can run it, until it is closed."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Self

from msgspec.structs import replace

from vagus import events
from vagus.agent.actor import Actor
from vagus.agent.answers import json_answer
from vagus.agent.attendant import Attendant
from vagus.agent.brief import Setting
from vagus.agent.calls import abandon_calls, call_once, undo_calls
from vagus.agent.context.pins import Pins
from vagus.agent.context.rendering import result_text
from vagus.agent.delegation import record_id
from vagus.agent.loop import converse
from vagus.agent.prompts import open_with_prompt
from vagus.agent.scope import Delegate, Paused, Scope, Services, Stuck
from vagus.agent.state import BY_APPROVE
from vagus.errors import ConfigError, VagusError
from vagus.events import Answer, ApprovalRequired, Attachment, Event, RunFinished
from vagus.guard.caller import Caller
from vagus.protocol.result import Json
from vagus.store.database import StoreError
from vagus.store.journal import RunBusy


class Run:
    def __init__(self, services: Services, run_id: str, setting: Setting, caller: Caller) -> None:
        self.id = run_id
        self.brief = setting.brief
        self._journal = services.journal
        self._scope = scope = Scope(services, run_id, setting.brief)
        self.state = scope.state
        scope.trail.user_said("\n".join(scope.instructions_for(caller)))
        self._pins = Pins(scope, caller)
        self._actor = Actor(scope, self._pins, caller, answer_schema=self.brief.answer_schema)
        self._config_changed = setting.digest != scope.config.digest
        self._busy = False
        self._supervised = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def replay(self, earlier: Iterable[Event]) -> None:
        for event in earlier:
            self._scope.apply(event)

    async def turn(
        self, message: str | None, attendant: Attendant, attachments: Sequence[Attachment] = ()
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
                self._actor.post(events.UserMessage(text, tuple(attachments)))
            return await self._work()

        return await self._attend(attendant, work)

    async def use_prompt(self, name: str, arguments: Json, attendant: Attendant) -> RunFinished:
        """A turn whose message is a server's prompt."""
        self.require_conversation()

        async def work() -> str:
            self._begin()
            await open_with_prompt(self._actor, name, arguments)
            return await self._work()

        return await self._attend(attendant, work)

    async def undo(self, attendant: Attendant) -> RunFinished:
        """Take back its calls, last first. The answer lists what was undone and what was not."""

        async def work() -> str:
            abandon_calls(self._actor)
            self._actor.post(events.UndoBegun())
            return await self._undo()

        return await self._attend(attendant, work)

    def require_conversation(self) -> None:
        """A run that is one call has no model, so it could only repeat its first answer."""
        if self.brief.call and self.state.turns:
            raise ConfigError(
                f"Run {self.id} is one call of {self.brief.call.tool}, and takes no messages."
            )

    def delegate(self, delegate: Delegate) -> None:
        """From now on, hand each step of a plan to another process."""
        self._scope.delegate = delegate

    def supervise(self, *, yes: bool) -> None:
        """A worker has it, under the worker's config, and another takes over if it breaks off.

        So a store that is down, or being cancelled, raises and leaves the turn open.
        """
        self._supervised, self._config_changed = True, False
        self.brief = self._scope.brief = replace(self.brief, yes=self.brief.yes or yes)

    async def work_on(self, step: str) -> None:
        """See `Agent.work_on`."""
        from vagus.agent.planner import work_on
        from vagus.agent.team import Team

        self._scope.recorder.claim = record_id(self.id, step)
        try:
            with suppress(Paused):
                await Team(self._actor, work_on).work_alone(step)
            await self._scope.recorder.flush()
        finally:
            await self._scope.recorder.close()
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
        self._scope.recorder.post(events.ApprovalAnswered(question_id, answer), step)
        await self._scope.recorder.flush()

    async def answer_all(self, *, approved: bool) -> None:
        """Answer what the run stopped at: the questions that it showed, or its calls in doubt.

        A yes to shown questions covers no other. Nor does the same command, given again after it
        was itself cut short, send its own calls a second time.
        """
        answer = Answer(approved, by=BY_APPROVE if approved else "--deny")
        if not (approved and (self.questions or self.state.approving)):
            doubts = (call for call in self.state.open.values() if call.in_doubt)
            self._scope.foreseen = {call.id: answer for call in doubts}
        for question in self.questions:
            await self.answer(question.id, answer)

    @property
    def pins(self) -> list[str]:
        return list(self.state.pins)

    async def pin(self, target: str) -> None:
        """Keep a file, or a resource by its URI, in view."""
        await self._pins.add(target, self._actor.caller)
        await self._scope.recorder.flush()

    async def unpin(self, target: str) -> None:
        await self._pins.remove(target)
        await self._scope.recorder.flush()

    async def switch_model(self, name: str) -> None:
        """If that model cannot be opened, this raises and the old one stays."""
        await self._actor.model(name)
        self._actor.post(events.ModelSwitched(name))
        await self._scope.recorder.flush()

    @property
    def model_name(self) -> str:
        return self._actor.model_config().name

    async def context(self) -> dict[str, int]:
        """Estimated tokens of the next request: instructions, tools, pinned, history; and limit."""
        return await self._actor.context.sizes(self._actor.model())

    async def rest(self) -> None:
        """End the journal as the last turn did. After a pin, say, it would seem to have crashed."""
        between_turns = self.state.ending or not self.state.turns
        if between_turns and (await self._journal.find(self.id)).status == "running":
            await self._finish(self.state.ending or RunFinished(self.id, "done"))

    async def close(self) -> None:
        try:
            await self._scope.recorder.close()
            await self._pins.close()
        finally:
            await self._journal.release(self.id)

    def _begin(self) -> None:
        abandon_calls(self._actor)
        self._pins.begin_turn()
        self._config_changed = False  # a new message is sent under the config as it is now

    async def _work(self) -> str:
        actor, brief = self._actor, self.brief
        if self.state.undoing:
            return await self._undo()
        if not actor.thread.history:
            raise VagusError(f"Run {self.id} ended before it had a task. Start a new one.")
        for target in () if self.state.usage.requests else brief.pins:
            await self._pins.add(target, actor.caller)
        async with self._scope.in_time():
            if brief.call:
                result = await call_once(
                    actor, brief.call.id, brief.call.tool, brief.call.arguments
                )
                text = result_text(result, self._scope.workspace, text_is_whole=True)
                if result.is_error:
                    raise Stuck(text)
                return text
            check = partial(json_answer, brief.answer_schema) if brief.answer_schema else str
            if brief.kind == "research":
                from vagus.agent.research.inquiry import research

                return await research(actor)
            if brief.plan:
                from vagus.agent.planner import pursue

                return await pursue(actor, check)
            return await converse(actor, check)

    async def _undo(self) -> str:
        user = Actor(self._scope, self._pins, replace(self._actor.caller, route="direct"))
        report = await undo_calls(user, self.state.sent)
        if report.failed:
            raise VagusError(str(report))
        return str(report)

    async def _confirm_config(self) -> None:
        config = self._scope.config
        if not self._config_changed or self.state.ended == "done":
            return
        shown = {"config": str(config.explicit or config.folder), "digest": config.digest[:12]}
        reason = "The config has changed since this run began. Approving goes on with the new one."
        question = ApprovalRequired("config", "config", shown, reason, firm=True)
        if not (await self._scope.insist(question)).approved:
            raise VagusError("The run was not resumed, as its config has changed.")

    async def _attend(
        self, attendant: Attendant, work: Callable[[], Awaitable[str]]
    ) -> RunFinished:
        if self._busy:
            raise VagusError(f"Run {self.id} is in the middle of a turn.")
        scope = self._scope
        self._busy, scope.attendant, scope.recorder.show = True, attendant, attendant.show
        end = partial(RunFinished, self.id)
        try:
            scope.recorder.post(events.RunStarted(self.id))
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
            self._busy, scope.attendant = False, Attendant()
            scope.recorder.show = scope.attendant.show

    async def _finish(self, finished: RunFinished) -> RunFinished:
        finished = self._scope.recorder.post(replace(finished, usage=self.state.usage))
        try:
            await self._scope.recorder.flush()
        except VagusError as error:  # the journal cannot be written, but the user must hear
            if self._supervised:
                raise
            finished = replace(finished, status="failed", reason=str(error), cause="error")
            self._scope.attendant.show(finished)
        return finished


def _waiting(questions: list[ApprovalRequired]) -> str:
    return "\n".join(f"{each.tool} needs approval: {each.reason}" for each in questions)
