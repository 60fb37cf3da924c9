"""A goal as a plan: drafted, approved, carried out by sub-agents, and merged into one answer.

Like the loop, it keeps nothing but in the journal: run again, it passes over what is done.
"""

import asyncio
import glob
import itertools
from contextlib import nullcontext

import msgspec
from msgspec.structs import replace

from vagus.agent import plans
from vagus.agent.actor import Actor
from vagus.agent.answers import json_answer
from vagus.agent.calls import undo_calls
from vagus.agent.delegation import delegated
from vagus.agent.loop import Check, converse
from vagus.agent.programs.tools import RUN_CODE
from vagus.agent.scope import Stuck, side_by_side
from vagus.config.agent import Profile
from vagus.events import Answer, ApprovalAnswered, ApprovalRequired, Plan, PlanStep, UserMessage
from vagus.protocol.result import Json
from vagus.view import is_hidden

MAX_VERSIONS = 3  # of a plan, before a failed step fails the run
MAX_PARALLEL_STEPS = 8
MAX_DESCRIBED_TOOLS = 50

_NO_TOOLS = Profile(servers=())


async def pursue(actor: Actor, check: Check = str, depth: int = 1) -> str:
    planner = _Planner(actor, depth)
    try:
        steps = await planner.see_through()
    except Stuck as failure:
        if depth > 1:
            raise
        own = [call for call in actor.scope.state.sent if call.step.startswith(f"{planner.id}.")]
        raise Stuck(f"{failure}\n{await undo_calls(actor, own)}") from None

    merger = _sub_agent(actor, actor.step, _NO_TOOLS, "", actor.context.answer_schema)
    if len(actor.thread.history) == actor.thread.task + 1:
        merger.post(UserMessage(f"{plans.MERGER}\n\n{plans.results_text(steps)}", by="vagus"))
    return await converse(merger, check)


async def work_alone(actor: Actor, step: str) -> None:
    """One step, for the process that runs the plan. That one reads the outcome in the journal."""
    await _Planner(actor, 1).work_alone(step)


class _Planner:
    def __init__(self, actor: Actor, depth: int) -> None:
        self._actor = actor
        self._scope = scope = actor.scope
        self._depth = depth
        turn = scope.state.turns if scope.state.turns > 1 else ""
        self.id = f"{actor.step}/plan" if actor.step else f"plan{turn}"
        self._goal = actor.thread.goal()

    @property
    def _plan(self) -> Plan:
        return self._scope.state.plans[self.id]

    async def see_through(self) -> tuple[PlanStep, ...]:
        if self.id not in self._scope.state.plans:
            await self._draft(1, "")
        while True:
            setback = await self._objection() or await self._carry_out()
            if not setback:
                return self._plan.steps
            if self._having("failed") and self._plan.version >= MAX_VERSIONS:
                raise Stuck(f"The plan failed {MAX_VERSIONS} times. {setback}")
            await self._draft(self._plan.version + 1, setback)

    async def _draft(self, version: int, setback: str) -> None:
        means = await self._means()
        if version == 1 and self.id == "plan" and self._scope.brief.steps:
            self._show(Plan(self.id, 1, plans.checked({"steps": self._scope.brief.steps}, means)))
            return

        def check(text: str) -> str:
            answer = json_answer({"type": "object"}, text)
            plans.checked(msgspec.json.decode(answer), means)
            return answer

        drafter = _sub_agent(
            self._actor, f"{self.id}.{version}", _NO_TOOLS, plans.PLANNER, plans.SCHEMA
        )
        if not drafter.thread.history:
            drafter.post(UserMessage(await self._assignment(setback), by="vagus"))
        draft = msgspec.json.decode(await converse(drafter, check))
        self._show(Plan(self.id, version, plans.checked(draft, means)))

    async def _assignment(self, setback: str) -> str:
        hub, caller = self._scope.hub, self._actor.caller
        tools = [tool for tool in await hub.tools(caller) if not is_hidden(tool)]
        if len(tools) > MAX_DESCRIBED_TOOLS:
            tools = await hub.search(caller, self._goal, MAX_DESCRIBED_TOOLS)
        parts = [f"Goal: {self._goal}\n\nTools:"]
        for tool in tools:
            parts.append(
                f"- {tool['name']}: {' '.join(str(tool.get('description') or '').split())[:160]}"
            )
        if profiles := self._scope.config.profiles:
            parts.append("\nA step may name a `profile`:")
            parts += (f"- {name}: {profile.description}" for name, profile in profiles.items())
        if setback:
            parts.append(f"\nThe last plan:\n{plans.todo_list(self._plan)}")
            parts.append(f"{plans.results_text(self._having('done'))}\n{setback}")
            parts.append("Plan only what remains. New steps may need the steps that are done.")
        return "\n".join(parts)

    async def _objection(self) -> str:
        """Let the user approve or edit it. With nobody there it goes on: its calls are guarded."""
        scope, plan = self._scope, self._plan
        begun = any(scope.state.threads[self._thread_of(step)].history for step in plan.steps)
        if begun or scope.brief.yes or self._depth > 1:
            return ""
        reason = "Approve the plan, edit it, or deny it with a reason to get another."
        question = ApprovalRequired(
            f"{self.id}.{plan.version}", "plan", plans.editable(plan), reason, firm=True
        )
        edits = itertools.count(1)
        while True:
            async with scope.asking:
                answer = await scope.ask(question)
            if answer is None:
                scope.recorder.post(ApprovalAnswered(question.id, Answer(True, by="nobody")))
                return ""
            if not answer.approved:
                if not answer.reason:
                    raise Stuck("The plan was denied.")
                return f"The user denied that plan: {answer.reason}"
            if answer.arguments is None:
                return ""
            try:
                steps = plans.checked(answer.arguments, await self._means())
            except ValueError as error:
                question = replace(question, reason=f"Edit {next(edits)} was refused. {error}")
            else:
                self._show(replace(plan, steps=steps))
                return ""

    async def _carry_out(self) -> str:
        """Each step begins when those that it needs have ended. Returns what failed, if any."""
        ended = {step.id: asyncio.Event() for step in self._plan.steps}
        room = asyncio.Semaphore(MAX_PARALLEL_STEPS)

        async def attend(step: PlanStep) -> None:
            try:
                for need in step.needs:
                    await ended[need].wait()
                async with room:
                    done = {each.id for each in self._having("done")}
                    ready = done.issuperset(step.needs) and not self._having("failed")
                    if step.status == "running" or (step.status == "waiting" and ready):
                        await self._work_on(step)
            finally:
                ended[step.id].set()

        await side_by_side(map(attend, self._plan.steps))
        return "\n".join(f"Step {step.id} failed: {step.result}" for step in self._having("failed"))

    async def _work_on(self, step: PlanStep) -> None:
        worker = await self._worker_for(step)
        if not worker.thread.history:
            needed = [each for each in self._plan.steps if each.id in step.needs]
            parts = [
                f"The whole goal: {self._goal}",
                plans.results_text(needed),
                f"Your step: {step.task}",
            ]
            worker.post(UserMessage("\n\n".join(filter(None, parts)), by="vagus"))
            self._mark(replace(step, status="running"))
        async with delegated(self._scope, worker.step) if self._depth == 1 else nullcontext():
            result = await self._result_of(step, worker)
        if (said := result.lstrip("*# \n")).startswith(plans.FAILED):
            self._mark(
                replace(step, status="failed", result=said[len(plans.FAILED) :].lstrip("* "))
            )
        else:
            self._mark(replace(step, status="done", result=result))

    async def work_alone(self, name: str) -> None:
        running = self._having("running") if self.id in self._scope.state.plans else []
        for step in running:
            if self._thread_of(step) == name:
                await self._result_of(step, await self._worker_for(step))

    async def _result_of(self, step: PlanStep, worker: Actor) -> str:
        try:
            if step.split and self._depth < self._scope.config.agent.max_depth:
                return await pursue(worker, str, self._depth + 1)
            return await converse(worker)
        except Stuck as failure:
            return f"{plans.FAILED} {failure}"

    async def _worker_for(self, step: PlanStep) -> Actor:
        profile = (
            self._scope.config.profiles.get(step.profile, _NO_TOOLS) if step.profile else Profile()
        )
        worker = _sub_agent(self._actor, self._thread_of(step), profile, plans.WORKER)
        if step.tools is None:
            return worker
        index = await self._scope.hub.catalog.load(())
        ids = [index.tools[name].offer.id for name in step.tools if name in index.tools]
        chosen = Profile(tools=(*map(glob.escape, ids), RUN_CODE))
        return _sub_agent(worker, worker.step, chosen, plans.WORKER)

    async def _means(self) -> plans.Means:
        tools = {tool["name"] for tool in await self._scope.hub.tools(self._actor.caller)}
        done = self._having("done") if self.id in self._scope.state.plans else []
        return plans.Means(tools, self._scope.config.profiles, done)

    def _having(self, *statuses: str) -> list[PlanStep]:
        return [step for step in self._plan.steps if step.status in statuses]

    def _thread_of(self, step: PlanStep) -> str:
        return f"{self.id}.{self._plan.version}/{step.id}"

    def _mark(self, changed: PlanStep) -> None:
        steps = tuple(changed if step.id == changed.id else step for step in self._plan.steps)
        self._show(replace(self._plan, steps=steps))

    def _show(self, plan: Plan) -> None:
        self._actor.post(plan)
        lists = map(plans.todo_list, self._scope.state.plans.values())
        self._scope.workspace.write("todo.md", ("\n\n".join(lists) + "\n").encode())


def _sub_agent(
    parent: Actor, step: str, profile: Profile, role: str, answer_schema: Json | None = None
) -> Actor:
    """It must fit its parent's profiles as well as its own, so it never has more rights."""
    caller = replace(parent.caller, profiles=(*parent.caller.profiles, profile))
    return Actor(parent.scope, parent.pins, caller, step, role=role, answer_schema=answer_schema)
