"""Executes a plan: one sub-agent for each step, in parallel as far as dependencies allow."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from vagus.agent import plans
from vagus.agent.agent import NO_TOOLS, Agent
from vagus.agent.run_context import AgentFailed, gather_all
from vagus.agent.subagents import profile_of_tools
from vagus.agent.tool_specs import SAVE_TOOL
from vagus.events import Plan, PlanStep, UserMessage
from vagus.macros.files import MACRO_SERVER

MAX_PARALLEL_STEPS = 8


class PlanExecutor:
    """Runs the steps of `leader`'s plan, and records their progress in the journal.

    `work` is called with a step and its sub-agent, and returns the step's result.
    """

    def __init__(self, leader: Agent, work: Callable[[Agent, PlanStep], Awaitable[str]]) -> None:
        self._leader = leader
        self._run = run = leader.run
        self._work = work
        turn = run.state.turns if run.state.turns > 1 else ""
        self.id = f"{leader.step}/plan" if leader.step else f"plan{turn}"

    @property
    def plan(self) -> Plan:
        """The current plan. Until one is published, it has version 0 and no steps."""
        return self._run.state.plans.get(self.id) or Plan(self.id, 0, ())

    @property
    def has_begun(self) -> bool:
        threads = self._run.state.threads
        return any(threads[self._thread_of(step)].history for step in self.plan.steps)

    def steps_with_status(self, status: str) -> list[PlanStep]:
        return [step for step in self.plan.steps if step.status == status]

    def publish(self, version: int, steps: tuple[PlanStep, ...]) -> None:
        """Record the plan as an event, and write it to `todo.md` in the scratchpad."""
        self._leader.post(Plan(self.id, version, steps))
        lists = map(plans.todo_list, self._run.state.plans.values())
        self._run.scratchpad.write("todo.md", ("\n\n".join(lists) + "\n").encode())

    async def run_steps(self, prompt_for: Callable[[PlanStep], str]) -> None:
        """Run each unfinished step as soon as the steps that it needs are done.

        `prompt_for` gives a step's first message. Once a step has failed, the running steps finish
        and no other begins.
        """
        ended = {step.id: asyncio.Event() for step in self.plan.steps}
        slots = asyncio.Semaphore(MAX_PARALLEL_STEPS)

        async def run_when_ready(step: PlanStep) -> None:
            try:
                for need in step.needs:
                    await ended[need].wait()
                async with slots:
                    done = {each.id for each in self.steps_with_status("done")}
                    ready = done.issuperset(step.needs) and not self.steps_with_status("failed")
                    if step.status == "waiting" and ready:
                        self._begin(step, prompt_for(step))
                    elif step.status != "running":
                        return
                    await self._complete(step)
            finally:
                ended[step.id].set()

        await gather_all(map(run_when_ready, self.plan.steps))

    async def run_delegated_step(self, thread: str) -> None:
        """Run one step on behalf of another process, which reads the outcome from the journal."""
        for step in self.steps_with_status("running"):
            if self._thread_of(step) == thread:
                await self._run_sub_agent(step)

    def _begin(self, step: PlanStep, prompt: str) -> None:
        self._run.recorder.post(UserMessage(prompt, by="vagus"), self._thread_of(step))
        self._update_step(replace(step, status="running"))

    async def _complete(self, step: PlanStep) -> None:
        """Bring a running step to its end, and mark it as done or failed."""
        if self._leader.step:  # the steps of a nested plan are never delegated
            result = await self._run_sub_agent(step)
        else:
            async with self._run.around_step(self._thread_of(step)):
                result = await self._run_sub_agent(step)
        before, failed, cause = result.partition(plans.FAILED)
        if failed and not before.strip("*# \n"):
            self._update_step(replace(step, status="failed", result=cause.lstrip("* ")))
        else:
            self._update_step(replace(step, status="done", result=result))

    async def _run_sub_agent(self, step: PlanStep) -> str:
        """Run a step's sub-agent with only the step's tools, and return its answer."""
        profiles = []
        if step.profile:
            profiles.append(self._run.config.profiles.get(step.profile, NO_TOOLS))
        if step.tools is not None:
            names = [*step.tools, *self._saved_tools()]
            profiles.append(await profile_of_tools(self._leader, names))
        worker = self._leader.sub_agent(self._thread_of(step), *profiles, role=plans.WORKER_PROMPT)
        try:
            return await self._work(worker, step)
        except AgentFailed as failure:
            return f"{plans.FAILED} {failure}"

    def _saved_tools(self) -> list[str]:
        """Return the tools that steps have saved, whose names the plan could not know."""
        return [
            f"{MACRO_SERVER}__{call.arguments.get('name')}"
            for call in self._run.state.calls.values()
            if call.tool == SAVE_TOOL.name and call.result and not call.result.is_error
        ]

    def _thread_of(self, step: PlanStep) -> str:
        return f"{self.id}.{self.plan.version}/{step.id}"

    def _update_step(self, changed: PlanStep) -> None:
        steps = tuple(changed if step.id == changed.id else step for step in self.plan.steps)
        self.publish(self.plan.version, steps)
