"""The state and services that the agents of a run share, and the exceptions that stop them."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from vagus.agent.context.instructions import ProjectInstructions, read_project_instructions
from vagus.agent.context.scratchpad import Scratchpad
from vagus.agent.frontend import Frontend
from vagus.agent.metering import MeteredModel, OverBudget
from vagus.agent.provenance import changes_after_outside, track_taint
from vagus.agent.recorder import EventRecorder
from vagus.agent.spec import RunDependencies, RunSpec
from vagus.agent.state import RunState
from vagus.config.sections import ModelConfig
from vagus.config.settings import Config
from vagus.errors import VagusError
from vagus.events import Answer, ApprovalAnswered, ApprovalRequired, Event, Notice
from vagus.guard.caller import Caller
from vagus.guard.taint import TaintTracker
from vagus.hub.hub import Hub
from vagus.models.model import Model

if TYPE_CHECKING:
    from vagus.guard.grants import Grants

Value = TypeVar("Value")


class Paused(Exception):
    """An approval has no answer yet. This unwinds the turn, which can be resumed later."""


class AgentFailed(VagusError):
    """One agent cannot finish its task. A planner may find another way."""


class RunContext:
    """What a run's agents share: the hub, state, recorder, front end and budget."""

    def __init__(self, dependencies: RunDependencies, hub: Hub, run_id: str, spec: RunSpec) -> None:
        self.run_id = run_id
        self.spec = spec
        self.hub = hub
        self.journal = dependencies.store.journal
        self._models = dependencies.models
        self._usage = dependencies.store.usage
        self.state = RunState()
        self.taint = TaintTracker()
        self.scratchpad = Scratchpad(run_id)
        self._config = dependencies.config
        self.recorder = EventRecorder(self.journal, run_id, self.config.secrets, self.apply)
        self._approvals = dependencies.store.approvals
        # Queues the messages that other processes have sent to this turn. Only a worker has any.
        self.fetch_messages: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)
        self.frontend = Frontend()
        self.attended = False  # a person will answer from the inbox
        self.prompt_lock = asyncio.Lock()  # a person is asked one thing at a time
        self.resend: dict[str, Answer] = {}  # by call id: whether to resend an unknown outcome
        self.requests_in_flight = 0
        # Parts of the system prompt, read when the first agent needs them.
        self.environment: str | None = None
        self.memory: str | None = None
        # Wraps each step of a plan, by its thread's name. It may have another process do the step.
        self.around_step: Callable[[str], AbstractAsyncContextManager[None]] = lambda _: (
            nullcontext()
        )
        self.applied: Counter[str] = Counter()  # the number of events applied, by thread
        self._notified: set[str] = set()
        self._deadline: asyncio.Timeout | None = None

    @property
    def config(self) -> Config:
        return self._config()

    @cached_property
    def project(self) -> ProjectInstructions:
        return read_project_instructions(self.config, self.notify_once)

    @cached_property
    def grants(self) -> "Grants":
        from vagus.guard.grants import Grants  # only a run that asks needs it

        return Grants(self._approvals, self._config)

    async def models(self, config: ModelConfig) -> Model:
        """Return a model whose requests count against the caller's usage and budgets."""
        model = await self._models(config)
        return MeteredModel(model, self.spec.caller, self._usage, self._config, self.notify_once)

    def instructions_for(self, caller: Caller) -> list[str]:
        """Return the user's instructions: from the config, the caller's profiles and the run."""
        profiles = [profile.instructions for profile in caller.profiles]
        return [self.config.agent.instructions, *profiles, self.spec.instructions]

    def apply(self, event: Event) -> None:
        """Update the run's state with a new or replayed event."""
        track_taint(self.taint, self.state, event)
        self.state.apply(event)
        self.applied[event.step] += 1

    def notify(self, message: str) -> None:
        """Show the user a notice."""
        self._notified.add(message)
        self.recorder.post(Notice(message))

    def notify_once(self, message: str, subject: str = "") -> None:
        """Show the user a notice, unless it or another with the same `subject` has been shown."""
        if (subject or message) not in self._notified:
            self._notified.add(subject or message)
            self.notify(message)

    async def account_for_outside_content(self, *, done: bool) -> None:
        """At a turn's end, mark the files that servers saved, and list what the run changed."""
        guard = self.hub.guard
        await guard.outside_files.mark_unreported(self.taint)
        if done and (changes := changes_after_outside(self.taint, guard.project)):
            self.notify_once(changes)

    async def ask(self, approval: ApprovalRequired) -> Answer | None:
        """Return the journal's answer to an approval, or else ask the front end.

        Returns None if nobody can be asked. The caller must hold `prompt_lock`.
        """
        if answer := self.state.answer_to(self.recorder.masked(approval)):
            return answer
        shown = self.recorder.post(approval, approval.step)
        await self.recorder.flush()
        if answer := self.resend.pop(approval.id, None):
            again = "It is sent again" if answer.approved else "It is not sent again"
            self.notify_once(f"{approval.tool}: outcome unknown. {again}, as {answer.by} says.")
        with self._time_limit_suspended():
            answer = answer or await self.frontend.approve(shown)
        if answer and approval.id in self.state.approvals:  # the inbox records its own
            self.recorder.post(ApprovalAnswered(approval.id, answer), approval.step)
        return answer

    async def require_answer(self, approval: ApprovalRequired) -> Answer:
        """Take `prompt_lock` and `ask`. Raises `Paused` if nobody can be asked."""
        async with self.prompt_lock:
            answer = await self.ask(approval)
        if answer is None:
            raise Paused
        return answer

    def check_budget(self) -> None:
        """Raise `OverBudget` if the turn is out of steps or tokens. Call before each request."""
        limits, state, spec = self.config.agent, self.state, self.spec
        shared = spec.plan or state.delegated
        steps = spec.max_steps or (limits.max_plan_steps if shared else limits.max_steps)
        if state.steps + self.requests_in_flight >= steps:
            raise OverBudget(f"Stopped at the step limit of {steps}. Raise it with --max-steps.")
        tokens = state.spent.input_tokens + state.spent.output_tokens
        if limits.max_tokens and tokens >= limits.max_tokens:
            raise OverBudget(f"Stopped after {tokens:,} tokens. Raise agent.maxTokens to go on.")

    @asynccontextmanager
    async def time_limit(self) -> AsyncIterator[None]:
        """Limit the block to the seconds that the turn has left, and then raise `OverBudget`."""
        allowed = self.config.agent.max_seconds
        self._deadline = deadline = asyncio.timeout(allowed and allowed - self.state.seconds)
        try:
            async with deadline:
                yield
        except TimeoutError:
            if not deadline.expired():
                raise
            raise OverBudget(f"Stopped after {allowed:g} s. Raise agent.maxSeconds.") from None
        finally:
            self._deadline = None

    @contextmanager
    def _time_limit_suspended(self) -> Iterator[None]:
        """Suspend the time limit, so that waiting for a person does not count against it."""
        deadline, now = self._deadline, asyncio.get_running_loop().time
        if deadline is None or deadline.expired() or (due := deadline.when()) is None:
            yield
            return
        left = due - now()
        deadline.reschedule(None)
        try:
            yield
        finally:
            if deadline is self._deadline:
                deadline.reschedule(now() + left)


async def gather_all(jobs: Iterable[Awaitable[Value]]) -> list[Value]:
    """Await all the jobs, and only then raise the first failure, or else `Paused`.

    No job is cancelled when another fails, as a cancelled call would have an unknown outcome.
    """
    outcomes = await asyncio.gather(*jobs, return_exceptions=True)
    failures = [each for each in outcomes if isinstance(each, BaseException)]
    if failures:
        raise next((each for each in failures if not isinstance(each, Paused)), failures[0])
    return [each for each in outcomes if not isinstance(each, BaseException)]
