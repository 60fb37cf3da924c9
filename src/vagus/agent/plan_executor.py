"""Carries out a plan: one sub-agent for each step, side by side as far as their needs allow."""

import asyncio
import glob
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from vagus.agent import plans
from vagus.agent.agent import NO_TOOLS, Agent
from vagus.agent.run_context import AgentFailed, gather_all
from vagus.config.sections import Profile
from vagus.events import Plan, PlanStep, UserMessage
from vagus.macros.tools import RUN_CODE

MAX_PARALLEL_STEPS = 8


class PlanExecutor:
    """`work` has a step's sub-agent do that step."""

    def __init__(self, leader: Agent, work: Callable[[Agent, PlanStep], Awaitable[str]]) -> None:
        self._leader = leader
        self._run = run = leader.run
        self._work = work
        turn = run.state.turns if run.state.turns > 1 else ""
        self.id = f"{leader.step}/plan" if leader.step else f"plan{turn}"

    @property
    def plan(self) -> Plan:
        """Version 0, with no steps, until one is shown."""
        return self._run.state.plans.get(self.id) or Plan(self.id, 0, ())

    @property
    def has_begun(self) -> bool:
        threads = self._run.state.threads
        return any(threads[self._thread_of(step)].history for step in self.plan.steps)

    def having(self, status: str) -> list[PlanStep]:
        return [step for step in self.plan.steps if step.status == status]

    def show(self, version: int, steps: tuple[PlanStep, ...]) -> None:
        self._leader.post(Plan(self.id, version, steps))
        lists = map(plans.todo_list, self._run.state.plans.values())
        self._run.scratchpad.write("todo.md", ("\n\n".join(lists) + "\n").encode())

    async def carry_out(self, briefing: Callable[[PlanStep], str]) -> None:
        """Once a step has failed, those that are running finish and no other begins."""
        ended = {step.id: asyncio.Event() for step in self.plan.steps}
        room = asyncio.Semaphore(MAX_PARALLEL_STEPS)

        async def attend(step: PlanStep) -> None:
            try:
                for need in step.needs:
                    await ended[need].wait()
                async with room:
                    done = {each.id for each in self.having("done")}
                    ready = done.issuperset(step.needs) and not self.having("failed")
                    if step.status == "waiting" and ready:
                        self._begin(step, briefing(step))
                    elif step.status != "running":
                        return
                    await self._see_to(step)
            finally:
                ended[step.id].set()

        await gather_all(map(attend, self.plan.steps))

    async def work_alone(self, thread: str) -> None:
        """One step, for another process that runs the plan and reads the outcome in the journal."""
        for step in self.having("running"):
            if self._thread_of(step) == thread:
                await self._result_of(step)

    def _begin(self, step: PlanStep, briefing: str) -> None:
        self._run.recorder.post(UserMessage(briefing, by="vagus"), self._thread_of(step))
        self._mark(replace(step, status="running"))

    async def _see_to(self, step: PlanStep) -> None:
        if self._leader.step:  # a plan within a step stays where that step is
            result = await self._result_of(step)
        else:
            async with self._run.around_step(self._thread_of(step)):
                result = await self._result_of(step)
        before, failed, cause = result.partition(plans.FAILED)
        if failed and not before.strip("*# \n"):
            self._mark(replace(step, status="failed", result=cause.lstrip("* ")))
        else:
            self._mark(replace(step, status="done", result=result))

    async def _result_of(self, step: PlanStep) -> str:
        profiles = []
        if step.profile:
            profiles.append(self._run.config.profiles.get(step.profile, NO_TOOLS))
        if step.tools is not None:
            listed = (await self._run.hub.index(self._leader.caller)).tools
            ids = [listed[name].primitive.id for name in step.tools if name in listed]
            profiles.append(Profile(tools=(*map(glob.escape, ids), RUN_CODE)))
        worker = self._leader.sub_agent(self._thread_of(step), *profiles, role=plans.WORKER)
        try:
            return await self._work(worker, step)
        except AgentFailed as failure:
            return f"{plans.FAILED} {failure}"

    def _thread_of(self, step: PlanStep) -> str:
        return f"{self.id}.{self.plan.version}/{step.id}"

    def _mark(self, changed: PlanStep) -> None:
        steps = tuple(changed if step.id == changed.id else step for step in self.plan.steps)
        self.show(self.plan.version, steps)
