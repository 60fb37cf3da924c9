"""An open run, which carries out turns. It is claimed, so no other process can run it meanwhile."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from msgspec.structs import replace

from vagus import events
from vagus.agent.agent import Agent
from vagus.agent.calls import abandon_calls, call_once, undo_calls
from vagus.agent.context.pins import PinnedResources
from vagus.agent.context.rendering import result_text
from vagus.agent.frontend import Frontend
from vagus.agent.loop import Check, json_answer, run_loop
from vagus.agent.mcp_prompts import open_with_prompt
from vagus.agent.run_context import AgentFailed, Paused, RunContext
from vagus.agent.spec import RunDependencies, StoredRunSpec
from vagus.config.sections import profile_named
from vagus.errors import ConfigError, VagusError
from vagus.events import Answer, ApprovalRequired, Event, RunFinished
from vagus.extras import missing_library
from vagus.hub.hub import Hub
from vagus.models.loose_json import fix_surrogates
from vagus.runs.delegation import Delegate, delegated, step_record_id
from vagus.runs.jobs import end_jobs
from vagus.runs.rewind import require_turn
from vagus.runs.turns import TurnRequest, approval_key, audit_withdrawn
from vagus.store.database import StoreError
from vagus.store.journal import RunBusy

MAX_OBJECTIONS = 5  # of `beforeAnswer` hooks, in one turn


@asynccontextmanager
async def open_run(
    dependencies: RunDependencies, run_id: str, stored: StoredRunSpec, step: str | None = None
) -> AsyncIterator["Run"]:
    """Claim a run and replay its journal, on its caller's own hub. Raises RunBusy if it is open.

    With `step`, only that step of its plan is claimed, for `Run.carry_out_step`.
    """
    journal = dependencies.store.journal
    claim = run_id if step is None else step_record_id(run_id, step)
    async with AsyncExitStack() as exits:
        hub = await exits.enter_async_context(dependencies.hub_for(stored.spec.caller))
        await exits.enter_async_context(journal.claimed(claim))
        run = Run(dependencies, hub, run_id, stored)
        exits.push_async_callback(run.close)
        run.replay(entry.event for entry in await journal.read(run_id))
        yield run


class Run:
    """A run's state and its main agent. Get one from `open_run`."""

    def __init__(
        self, dependencies: RunDependencies, hub: Hub, run_id: str, stored: StoredRunSpec
    ) -> None:
        self.id = run_id
        self.spec = spec = stored.spec
        self._context = context = RunContext(dependencies, hub, run_id, spec)
        self.state = context.state
        context.around_step = partial(delegated, context, None)  # a worker may have begun one
        caller = spec.caller
        if spec.profile is not None:
            profile = profile_named(spec.profile, context.config.profiles)
            caller = replace(caller, profiles=(*caller.profiles, profile))
        context.taint.user_said("\n".join(context.instructions_for(caller)))
        self._pins = PinnedResources(context, caller)
        self._agent = Agent(context, self._pins, caller, answer_schema=spec.answer_schema)
        self._config_changed = stored.digest != context.config.digest
        self._revocation_scope = partial(dependencies.store.revocations.scope, caller.name)
        self._on_worker = False
        self._working = False  # a turn is under way, and will read a message that is queued now

    def replay(self, earlier: Iterable[Event]) -> None:
        """Apply events that are in the journal already."""
        for event in earlier:
            self._context.apply(event)

    async def close(self) -> None:
        await self._context.recorder.close()
        await self._pins.close()
        await end_jobs(self._context.hub.catalog, self.id, self.state)

    # Turns

    async def carry_out(
        self, request: TurnRequest, frontend: Frontend, on_begun: Callable[[], None] = lambda: None
    ) -> RunFinished:
        """Take one turn, and return its last event. Cancelling this pauses the run.

        What is wrong with the request itself is raised before `on_begun` is called.
        """
        if request.message is not None or request.prompt:
            self.require_conversation()
        if request.rewind is not None:
            self.require_conversation()
            require_turn(self.state, request.rewind)
        self.apply_yes(request.yes)
        try:
            await self.answer(request.answers)
            if request.model and request.model != self.model_name:
                await self.switch_model(request.model)
            for target in request.pin:
                await self._pin_for_message(target)
            for target in request.unpin:
                await self.unpin(target)
        except (VagusError, asyncio.CancelledError):
            if (self.state.ending or not self.state.turns) and not self._on_worker:
                await self.mark_idle()
            raise
        context = self._context
        context.resend, context.attended = dict(request.resend), request.attended

        async def work() -> str:
            self._working = True
            try:
                await self._begin(request)
                answer = await self._work()
                while self.state.queued and not self.state.undoing:  # they came too late for it
                    self._agent.read_queued_messages()
                    answer = await self._checked(await run_loop(self._agent, self._check))
                return answer
            finally:
                self._working = False

        return await self._recorded(frontend, work, on_begun)

    async def steer(self, request: TurnRequest) -> bool:
        """Queue a message for the model's next request. Return False if no turn is under way."""
        outside = await self._outside_attachments(request)
        if not self._working or self.state.undoing or request.message is None:
            return False
        self.require_conversation()
        for each in outside:
            self._agent.post(each)
        text = fix_surrogates(request.message)
        self._agent.post(events.MessageQueued(text, request.attachments, request.documents))
        await self._context.recorder.flush()
        return True

    async def answer(self, answers: Mapping[str, Answer]) -> None:
        """Record answers to waiting approvals, each by its `approval_key`."""
        for key, answer in answers.items():
            asked = [each for each in self.state.approvals.values() if approval_key(each) == key]
            if not asked:
                raise VagusError("That approval has been answered already.")
            self._context.recorder.post(events.ApprovalAnswered(asked[0].id, answer), asked[0].step)
            await self._context.recorder.flush()

    def apply_yes(self, yes: bool) -> None:
        """Add `--yes`, for as long as the run stays open."""
        self.spec = self._context.spec = replace(self.spec, yes=self.spec.yes or yes)

    def require_conversation(self) -> None:
        """Raise if the run is a single call: it has no model, and could only repeat its answer."""
        if self.spec.call and self.state.turns:
            raise ConfigError(
                f"Run {self.id} is one call of {self.spec.call.tool}, and takes no messages."
            )

    # On a worker

    def work_for_cluster(
        self, delegate: Delegate, fetch_messages: Callable[[], Awaitable[None]]
    ) -> None:
        """Run under the worker's config, and hand each step of a plan to `delegate`.

        Another worker takes over if this one breaks off. So a store that is down, or being
        cancelled, raises and leaves the turn open.
        """
        self._on_worker, self._config_changed = True, False
        self._context.around_step = partial(delegated, self._context, delegate)
        self._context.fetch_messages = fetch_messages

    async def carry_out_step(self, step: str) -> None:
        """Carry out a step that another process delegated, until it ends or needs a person."""
        from vagus.agent.plan_executor import PlanExecutor
        from vagus.agent.planner import run_step

        self._context.recorder.claim = step_record_id(self.id, step)
        with suppress(Paused), self._revocation_scope():
            await PlanExecutor(self._agent, run_step).run_delegated_step(step)
        await self._context.recorder.flush()

    # Between turns

    @property
    def pins(self) -> list[str]:
        return list(self.state.pins)

    async def pin(self, target: str) -> None:
        """Keep a file, or a resource by its URI, in the model's context."""
        await self._pins.add(target, self._agent.caller)
        await self._context.recorder.flush()

    async def unpin(self, target: str) -> None:
        await self._pins.remove(target)
        await self._context.recorder.flush()

    @property
    def model_name(self) -> str:
        return self._agent.model_config().name

    async def switch_model(self, name: str) -> None:
        """Use another model from now on. If it cannot be opened, this raises and the old stays."""
        await self._agent.model(name)
        self._agent.post(events.ModelSwitched(name))
        await self._context.recorder.flush()

    async def context_sizes(self) -> dict[str, int]:
        """Estimate the next request's tokens: instructions, tools, pinned, history, and limit."""
        return await self._agent.builder.sizes(self._agent.model())

    async def compact(self, focus: str = "") -> bool:
        """Replace the conversation by a summary. Return False if there is too little of it."""
        compacted = await self._agent.builder.compact(self._agent.model(), focus)
        await self._context.recorder.flush()
        return compacted

    async def mark_idle(self) -> None:
        """End the journal as the last turn did. After a pin, say, it would seem to have crashed."""
        await self._context.recorder.close()  # the record must show what was posted
        between_turns = self.state.ending or not self.state.turns
        if between_turns and (await self._context.journal.find(self.id)).status == "running":
            await self._finish(self.state.ending or RunFinished(self.id, "done"))

    async def _pin_for_message(self, target: str) -> None:
        try:
            await self.pin(target)
        except StoreError:
            raise
        except VagusError as error:
            raise ConfigError(
                f'Nothing was sent, as "{target}" cannot be pinned: {error}'
            ) from error

    async def _begin(self, request: TurnRequest) -> None:
        """Record what the turn begins with: an undo, a prompt, a message or nothing."""
        if not (request.undo or request.rewind or request.prompt) and request.message is None:
            await self._confirm_config()
            if failed := self.state.failed_prompt:
                attached = failed.attachments, failed.documents
                await open_with_prompt(self._agent, failed.name, failed.arguments, *attached)
            return
        await audit_withdrawn(self._context.hub.audit, self.id, self.spec.caller, self.state)
        abandon_calls(self._agent)
        if request.rewind:
            self._agent.post(events.Rewound(request.rewind))
            return
        if request.undo:
            self._agent.post(events.UndoBegun())
            return
        self._agent.read_queued_messages()  # the last turn stopped before it could
        self._pins.begin_turn()
        self._config_changed = False  # a new message is sent under the config as it is now
        for each in await self._outside_attachments(request):
            self._agent.post(each)
        if prompt := request.prompt:
            attached = request.attachments, request.documents
            await open_with_prompt(self._agent, prompt.name, dict(prompt.arguments), *attached)
        elif request.message is not None:
            text, documents = fix_surrogates(request.message), request.documents
            self._agent.hear(events.UserMessage(text, request.attachments, documents=documents))

    async def _outside_attachments(self, request: TurnRequest) -> list[events.OutsideText]:
        """Return an event for each attached file that holds outside content."""
        if not self._agent.caller.is_local:
            return []  # its files are not on this machine
        texts = {each.path: "" for each in request.attachments}
        texts |= {each.path: each.text for each in request.documents}
        files, taint = self._context.hub.guard.outside_files, self._context.taint
        paths = await files.among(filter(None, texts), taint)
        outside = [events.OutsideText(source=path, text=texts[path]) for path in paths]
        for each in request.documents:
            is_page = each.name.lower().startswith(("http://", "https://"))
            if not each.path and (is_page or await files.quoted_in(each.text)):
                outside.append(events.OutsideText(source=each.name, text=each.text))
        return outside

    async def _work(self) -> str:
        """Go on from the journal until there is an answer."""
        agent, spec = self._agent, self.spec
        if self.state.undoing:
            return await self._undo()
        if not agent.thread.history:
            raise VagusError(f"Run {self.id} ended before it had a task. Start a new one.")
        for target in () if self.state.usage.requests else spec.pins:
            await self._pins.add(target, agent.caller)
        async with self._context.time_limit():
            if spec.call:
                result = await call_once(agent, spec.call.id, spec.call.tool, spec.call.arguments)
                text = result_text(result, self._context.scratchpad, text_is_whole=True)
                if result.is_error:
                    raise AgentFailed(text)
                return text
            if spec.kind == "research":
                if problem := missing_library("tantivy", "rjieba"):
                    raise AgentFailed(problem)
                from vagus.agent.research.loop import research

                return await research(agent)
            if spec.plan:
                from vagus.agent.planner import run_plan

                return await self._checked(await run_plan(agent, self._check))
            return await self._checked(await run_loop(agent, self._check))

    @property
    def _check(self) -> Check:
        schema = self.spec.answer_schema
        return str if schema is None else partial(json_answer, schema)

    async def _checked(self, answer: str) -> str:
        """Send the agent back to work until no `beforeAnswer` hook objects to its answer."""
        if not self._context.config.hooks.before_answer or self.state.ended == "done":
            return answer
        for attempt in range(1, MAX_OBJECTIONS + 1):
            if not (objection := await self._objection_to(answer, attempt)):
                return answer
            self._agent.post(events.Notice(f"A hook did not accept the answer: {objection}"))
            feedback = f"The user's check did not accept your answer. Put this right:\n{objection}"
            self._agent.post(events.UserMessage(feedback, by="vagus"))
            if attempt < MAX_OBJECTIONS:
                answer = await run_loop(self._agent, self._check)
        raise AgentFailed(f"Stopped, as a beforeAnswer hook objected {MAX_OBJECTIONS} times.")

    async def _objection_to(self, answer: str, attempt: int) -> str | None:
        from vagus.runs.hooks import HookFailed, run_hook

        config = self._context.config
        subject = {"event": "beforeAnswer", "answer": answer, "attempt": attempt, "run_id": self.id}
        for hook in config.hooks.before_answer:
            try:
                if objection := await run_hook(hook, subject, config):
                    return objection
            except HookFailed as failure:
                self._agent.post(events.Notice(f"{failure} It has not checked the answer."))
        return None

    async def _undo(self) -> str:
        user = Agent(self._context, self._pins, replace(self._agent.caller, route="direct"))
        start = self.state.rewound_to
        report = await undo_calls(user, self.state.sent[start.sent if start else 0 :])
        if start:
            return f"Rewound to before turn {len(self.state.turn_starts) + 1}.\n{report}"
        if report.failed:
            raise VagusError(str(report))
        return str(report)

    async def _confirm_config(self) -> None:
        config = self._context.config
        if not self._config_changed or self.state.ended == "done":
            return
        shown = {"config": str(config.explicit or config.folder), "digest": config.digest[:12]}
        reason = "The config has changed since this run began. Approving goes on with the new one."
        approval = ApprovalRequired("config", "config", shown, reason, firm=True, kind="config")
        if not (await self._context.require_answer(approval)).approved:
            raise VagusError("The run was not resumed, as its config has changed.")

    async def _recorded(
        self, frontend: Frontend, work: Callable[[], Awaitable[str]], on_begun: Callable[[], None]
    ) -> RunFinished:
        """Do the work between a `run_started` event and a `run_finished`, however it ends."""
        context = self._context

        def show(event: Event) -> None:
            if isinstance(event, events.RunStarted):
                on_begun()
            frontend.show(event)

        context.frontend, context.recorder.show = frontend, show
        end = partial(RunFinished, self.id)
        try:
            context.recorder.post(events.RunStarted(self.id))
            try:
                with self._revocation_scope():
                    answer = await work()
                finished = end("done", answer)
            except Paused:
                reason = _waiting_for(self.state.approvals.values())
                finished = end("paused", reason=reason, cause="question")
            except ConfigError as error:
                finished = end("failed", reason=str(error), cause="config")
            except VagusError as error:
                if self._on_worker and isinstance(error, StoreError | RunBusy):
                    raise
                finished = end("failed", reason=str(error), cause="error")
            except asyncio.CancelledError:
                if not self._on_worker:
                    await self._finish(end("paused", reason="Interrupted.", cause="interrupt"))
                raise
            except Exception as error:
                if not self._on_worker:
                    reason = f"{type(error).__name__}: {error}"
                    await self._finish(end("failed", reason=reason, cause="error"))
                raise
            return await self._finish(finished)
        finally:
            context.frontend = Frontend()
            context.recorder.show = context.frontend.show

    async def _finish(self, finished: RunFinished) -> RunFinished:
        with suppress(StoreError):  # it is reported below
            await self._context.account_for_outside_content(done=finished.status != "paused")
        finished = self._context.recorder.post(replace(finished, usage=self.state.usage))
        try:
            await self._context.recorder.flush()
        except VagusError as error:  # the journal cannot be written, but the user must hear
            if self._on_worker:
                raise
            finished = replace(finished, status="failed", reason=str(error), cause="error")
            self._context.frontend.show(finished)
        return finished


def _waiting_for(approvals: Iterable[ApprovalRequired]) -> str:
    return "\n".join(f"{each.tool} needs approval: {each.reason}" for each in approvals)
