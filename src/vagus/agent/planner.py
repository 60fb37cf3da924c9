"""The planner: drafts a plan for a goal, has it approved, runs it, and merges the results.

Like the loop, it keeps all of its state in the journal, so a resumed run skips what is done.
"""

import itertools

import msgspec
from msgspec.structs import replace

from vagus.agent import plans
from vagus.agent.agent import NO_TOOLS, Agent
from vagus.agent.calls import undo_calls
from vagus.agent.context.instructions import is_roomy
from vagus.agent.loop import Check, ask_agent, json_answer, run_loop
from vagus.agent.plan_executor import PlanExecutor
from vagus.agent.run_context import AgentFailed, Paused
from vagus.agent.state import UNDO, CallState
from vagus.agent.subagents import read_only_profile
from vagus.agent.tool_specs import SAVE_TOOL
from vagus.events import Answer, ApprovalAnswered, ApprovalRequired, PlanStep, UserMessage
from vagus.hub.filtered import is_hidden
from vagus.macros.tools import RUN_CODE

MAX_VERSIONS = 3  # of a plan, before a failed step fails the run
MAX_LISTED = 50  # tools, and calls already made, in the request for a plan

_DENIED = "The plan was denied."
_REVIEW_REASON = "Approve the plan, edit it, or deny it with a reason to get another."


async def run_plan(agent: Agent, check: Check = str) -> str:
    """Answer the agent's task by way of a plan. If the top-level plan fails, undo its calls."""
    executor = PlanExecutor(agent, run_step)
    try:
        await _plan_and_execute(agent, executor)
    except AgentFailed as failure:
        if agent.step:
            raise  # the parent plan may find another way
        raise AgentFailed(
            f"{failure}\n{await undo_calls(agent, _calls_of(agent, executor))}"
        ) from None

    if len(agent.thread.history) == agent.thread.task + 1:
        results = plans.results_text(executor.plan.steps)
        agent.post(UserMessage(f"{plans.MERGE_PROMPT}\n\n{results}", by="vagus"))
    merger = agent.sub_agent(agent.step, NO_TOOLS, answer_schema=agent.builder.answer_schema)
    return await run_loop(merger, check)


async def run_step(worker: Agent, step: PlanStep) -> str:
    """Run one step of a plan, with a nested plan if it asks for one and depth allows."""
    depth = (worker.step.count("/") + 1) // 2  # a thread's name is PLAN/STEP/PLAN/STEP...
    if step.split and depth < worker.run.config.agent.max_depth:
        return await run_plan(worker)
    return await run_loop(worker)


async def _plan_and_execute(agent: Agent, executor: PlanExecutor) -> None:
    """Draft, review and run plans until one succeeds. Raises `AgentFailed` to give up."""

    def step_prompt(step: PlanStep) -> str:
        needed = plans.results_text([each for each in executor.plan.steps if each.id in step.needs])
        parts = [f"The whole goal: {agent.thread.goal()}", needed, f"Your step: {step.task}"]
        return "\n\n".join(filter(None, parts))

    if not executor.plan.version:
        await _draft(agent, executor)
    while True:
        if await _review(agent, executor):
            await executor.run_steps(step_prompt)
            if not executor.steps_with_status("failed"):
                return
            if (version := executor.plan.version) >= MAX_VERSIONS:
                raise AgentFailed(f"Gave up after {version} plans. {_setbacks(agent, executor)}")
        await _draft(agent, executor)


def _setbacks(agent: Agent, executor: PlanExecutor) -> str:
    """Return why each version of the plan so far has failed or was denied."""
    return "\n".join(agent.run.state.setbacks[executor.id])


async def _draft(agent: Agent, executor: PlanExecutor) -> None:
    """Have the model draft the next version of the plan."""
    inputs = await _plan_inputs(agent, executor)

    def parse_steps(text: str) -> tuple[PlanStep, ...]:
        return plans.parse_steps(msgspec.json.decode(json_answer({"type": "object"}, text)), inputs)

    version = executor.plan.version + 1
    profile, role = NO_TOOLS, plans.PLANNER_PROMPT
    if is_roomy((await agent.model()).capabilities):
        profile, role = await read_only_profile(agent), f"{role} {plans.LOOK_PROMPT}"
    drafter = agent.sub_agent(
        f"{executor.id}.{version}", profile, role=role, answer_schema=plans.SCHEMA
    )
    executor.publish(
        version,
        await ask_agent(drafter, await _planning_prompt(agent, executor), parse_steps),
    )


async def _planning_prompt(agent: Agent, executor: PlanExecutor) -> str:
    hub, goal = agent.run.hub, agent.thread.goal()
    listed = await hub.tools(agent.caller)
    tools = [tool for tool in listed if not is_hidden(tool)]
    if len(tools) > MAX_LISTED:
        tools = await hub.search(agent.caller, goal, MAX_LISTED)
    parts = [f"Goal: {goal}\n\nTools:", *map(plans.tool_line, tools)]
    can_build = {RUN_CODE, SAVE_TOOL.name} <= {tool["name"] for tool in listed}
    if can_build and not (await agent.model()).capabilities.small:
        parts.append(plans.BUILDING_TOOLS)
    if profiles := agent.run.config.profiles:
        parts.append("\nA step may name a `profile`:")
        parts += (f"- {name}: {profile.description}" for name, profile in profiles.items())
    if setbacks := _setbacks(agent, executor):
        parts.append(f"\nThe last plan:\n{plans.todo_list(executor.plan)}")
        parts.append(plans.results_text(executor.steps_with_status("done")))
        parts.append(f"What has gone wrong so far, and must not be planned again:\n{setbacks}")
        if acted := [call for call in _calls_of(agent, executor) if call.has_side_effect]:
            parts.append("These calls were made, and must not be repeated:")
            parts += (f"- {call.tool} {call.arguments}"[:200] for call in acted[-MAX_LISTED:])
        parts.append("Plan only what remains. New steps may need the steps that are done.")
    return "\n".join(parts)


async def _review(agent: Agent, executor: PlanExecutor) -> bool:
    """Let the user approve or edit the plan. Return False if they want another.

    If nobody can be asked, the plan goes ahead, as each of its calls is still guarded.
    """
    run, plan = agent.run, executor.plan
    if executor.has_begun or agent.step:
        return True
    if _was_undone(agent, executor):  # else it would build on steps whose effects are gone
        raise AgentFailed(_DENIED)
    if run.spec.yes:
        return True
    name = f"{plan.id}.{plan.version}"
    approval = ApprovalRequired(
        name, "plan", plans.editable_json(plan), _REVIEW_REASON, firm=True, kind="plan"
    )
    for edit in itertools.count(1):
        async with run.prompt_lock:
            answer = await run.ask(approval)
        if answer is None:
            if run.attended:
                raise Paused
            answer = agent.post(ApprovalAnswered(name, Answer(True, by="nobody"))).answer
        if not answer.approved:
            if not answer.reason:
                raise AgentFailed(_DENIED)
            return False
        try:
            if answer.arguments is not None:
                executor.publish(
                    plan.version,
                    plans.parse_steps(answer.arguments, await _plan_inputs(agent, executor)),
                )
            break
        except ValueError as error:
            approval = replace(approval, reason=f"Edit {edit} was refused. {error}")
    return True


async def _plan_inputs(agent: Agent, executor: PlanExecutor) -> plans.PlanInputs:
    tools = {tool["name"] for tool in await agent.run.hub.tools(agent.caller)}
    return plans.PlanInputs(tools, agent.run.config.profiles, executor.steps_with_status("done"))


def _calls_of(agent: Agent, executor: PlanExecutor) -> list[CallState]:
    return [call for call in agent.run.state.sent if call.step.startswith(f"{executor.id}.")]


def _was_undone(agent: Agent, executor: PlanExecutor) -> bool:
    """Return whether `run_plan` has undone the plan's calls.

    A macro that failed and undid its own calls within one step does not count.
    """
    plan_calls = {call.id for call in _calls_of(agent, executor)}
    leader_calls = (call for call in agent.run.state.sent if call.step == agent.step)
    return any(call.id.partition(UNDO)[0] in plan_calls for call in leader_calls)
