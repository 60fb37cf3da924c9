"""A goal as a plan: drafted, approved, carried out by a team, and merged into one answer.

Like the loop, it keeps nothing but in the journal: run again, it passes over what is done.
"""

import itertools

import msgspec
from msgspec.structs import replace

from vagus.agent import plans
from vagus.agent.actor import NO_TOOLS, Actor
from vagus.agent.answers import json_answer
from vagus.agent.calls import undo_calls
from vagus.agent.loop import Check, consult, converse
from vagus.agent.scope import Stuck
from vagus.agent.state import UNDO, Call
from vagus.agent.team import Team
from vagus.events import Answer, ApprovalAnswered, ApprovalRequired, PlanStep, UserMessage
from vagus.view import is_hidden

MAX_VERSIONS = 3  # of a plan, before a failed step fails the run
MAX_LISTED = 50  # tools, and calls already made, in the request for a plan

_DENIED = "The plan was denied."
_REVIEW = "Approve the plan, edit it, or deny it with a reason to get another."


async def pursue(actor: Actor, check: Check = str) -> str:
    team = Team(actor, work_on)
    try:
        await _see_through(actor, team)
    except Stuck as failure:
        if actor.step:
            raise  # the plan above may find another way
        raise Stuck(f"{failure}\n{await undo_calls(actor, _calls_of(actor, team))}") from None

    if len(actor.thread.history) == actor.thread.task + 1:
        results = plans.results_text(team.plan.steps)
        actor.post(UserMessage(f"{plans.MERGER}\n\n{results}", by="vagus"))
    merger = actor.sub_agent(actor.step, NO_TOOLS, answer_schema=actor.context.answer_schema)
    return await converse(merger, check)


async def work_on(worker: Actor, step: PlanStep) -> str:
    depth = (worker.step.count("/") + 1) // 2  # a thread's name is PLAN/STEP/PLAN/STEP...
    if step.split and depth < worker.scope.config.agent.max_depth:
        return await pursue(worker)
    return await converse(worker)


async def _see_through(actor: Actor, team: Team) -> None:
    def briefing(step: PlanStep) -> str:
        needed = plans.results_text([each for each in team.plan.steps if each.id in step.needs])
        parts = [f"The whole goal: {actor.thread.goal()}", needed, f"Your step: {step.task}"]
        return "\n\n".join(filter(None, parts))

    if not team.plan.version:
        await _draft(actor, team, "")
    while True:
        setback = await _objection(actor, team)
        if not setback:
            await team.carry_out(briefing)
            setback = "\n".join(f"Step {s.id} failed: {s.result}" for s in team.having("failed"))
            if not setback:
                return
            if team.plan.version >= MAX_VERSIONS:
                raise Stuck(f"Gave up after {team.plan.version} plans. {setback}")
        await _draft(actor, team, setback)


async def _draft(actor: Actor, team: Team, setback: str) -> None:
    means = await _means(actor, team)

    def steps_in(text: str) -> tuple[PlanStep, ...]:
        return plans.checked(msgspec.json.decode(json_answer({"type": "object"}, text)), means)

    version = team.plan.version + 1
    drafter = actor.sub_agent(
        f"{team.id}.{version}", NO_TOOLS, role=plans.PLANNER, answer_schema=plans.SCHEMA
    )
    team.show(version, await consult(drafter, await _assignment(actor, team, setback), steps_in))


async def _assignment(actor: Actor, team: Team, setback: str) -> str:
    hub, goal = actor.scope.hub, actor.thread.goal()
    tools = [tool for tool in await hub.tools(actor.caller) if not is_hidden(tool)]
    if len(tools) > MAX_LISTED:
        tools = await hub.search(actor.caller, goal, MAX_LISTED)
    parts = [f"Goal: {goal}\n\nTools:", *map(plans.tool_line, tools)]
    if profiles := actor.scope.config.profiles:
        parts.append("\nA step may name a `profile`:")
        parts += (f"- {name}: {profile.description}" for name, profile in profiles.items())
    if setback:
        parts.append(f"\nThe last plan:\n{plans.todo_list(team.plan)}")
        parts.append(f"{plans.results_text(team.having('done'))}\n{setback}")
        if acted := [call for call in _calls_of(actor, team) if call.left_a_mark]:
            parts.append("These calls were made, and must not be repeated:")
            parts += (f"- {call.tool} {call.arguments}"[:200] for call in acted[-MAX_LISTED:])
        parts.append("Plan only what remains. New steps may need the steps that are done.")
    return "\n".join(parts)


async def _objection(actor: Actor, team: Team) -> str:
    """Let the user approve or edit it. With nobody there it goes on, as its calls are guarded."""
    scope, plan = actor.scope, team.plan
    if team.has_begun or actor.step:
        return ""
    if _was_taken_back(actor, team):  # else it would build on steps whose effects are gone
        raise Stuck(_DENIED)
    if scope.brief.yes:
        return ""
    name = f"{plan.id}.{plan.version}"
    question = ApprovalRequired(name, "plan", plans.editable(plan), _REVIEW, firm=True)
    for edit in itertools.count(1):
        async with scope.asking:
            answer = await scope.ask(question)
        if answer is None:
            answer = actor.post(ApprovalAnswered(name, Answer(True, by="nobody"))).answer
        if not answer.approved:
            if not answer.reason:
                raise Stuck(_DENIED)
            return f"The user denied that plan: {answer.reason}"
        try:
            if answer.arguments is not None:
                team.show(plan.version, plans.checked(answer.arguments, await _means(actor, team)))
            break
        except ValueError as error:
            question = replace(question, reason=f"Edit {edit} was refused. {error}")
    return ""


async def _means(actor: Actor, team: Team) -> plans.Means:
    tools = {tool["name"] for tool in await actor.scope.hub.tools(actor.caller)}
    return plans.Means(tools, actor.scope.config.profiles, team.having("done"))


def _calls_of(actor: Actor, team: Team) -> list[Call]:
    return [call for call in actor.scope.state.sent if call.step.startswith(f"{team.id}.")]


def _was_taken_back(actor: Actor, team: Team) -> bool:
    """By `pursue`, and not by a macro that failed within one step."""
    ours = {call.id for call in _calls_of(actor, team)}
    leaders = (call for call in actor.scope.state.sent if call.step == actor.step)
    return any(call.id.partition(UNDO)[0] in ours for call in leaders)
