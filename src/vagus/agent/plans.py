"""The JSON Schema, validation, prompts and text forms of plans. This module does no I/O."""

from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter

import msgspec
from msgspec import Struct

from vagus.agent.tool_specs import SAVE_TOOL
from vagus.events import Plan, PlanStep
from vagus.macros.files import MACRO_SERVER
from vagus.protocol.result import Json
from vagus.wording import shortened

MAX_STEPS = 30
TODO_LIST = "todo"  # the id of the plan that a model keeps for itself in an ordinary run
FAILED = "FAILED:"  # begins the answer of a sub-agent that could not do its step

_NAMES: Json = {"type": "array", "items": {"type": "string"}}
_STEP: Json = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "task": {"type": "string"},
        "needs": _NAMES,
        "tools": _NAMES,
        "profile": {"type": ["string", "null"]},
        "split": {"type": "boolean"},
    },
    "required": ["id", "task"],
}
SCHEMA: Json = {
    "type": "object",
    "properties": {"steps": {"type": "array", "items": _STEP}},
    "required": ["steps"],
}

PLANNER_PROMPT = (
    "Split the goal into as few steps as it needs, and answer with that plan as JSON. Each step is "
    "done by a worker who sees only the goal, its own `task`, and the results of the steps that it "
    "`needs` (their ids). Steps that do not need each other run at the same time. Give each an "
    "`id`, and in `tools` the names of the tools that it may use. Set `split` only for a step that "
    "needs a plan of its own. Add no step for the final answer. Write tasks in the goal's language."
)
LOOK_PROMPT = (
    "If the plan depends on what is there, look first with your tools, which only read. Leave the "
    "work itself to the steps, and put what you found into their tasks."
)
BUILDING_TOOLS = (
    "- run_code: Run a short Python program that calls the step's other tools.\n"
    f"- {SAVE_TOOL.name}: Keep such a program as the new tool {MACRO_SERVER}__NAME, if the user "
    "wants it again. A step that needs this step may name that tool."
)
WORKER_PROMPT = (
    "You do one step of a plan, and others do the rest. Answer with your step's result, with every "
    f"fact that later steps need. If you cannot do it, begin your answer with {FAILED} and say why."
)
MERGE_PROMPT = "The steps are finished. Answer the user's request from their results:"

_STATUS_MARKS = {"waiting": " ", "running": "~", "done": "x", "failed": "!"}


class _Draft(Struct):
    steps: list[PlanStep]


class PlanInputs(Struct, frozen=True):
    """The tools, profiles and finished steps that a plan may refer to."""

    tools: Collection[str]
    profiles: Collection[str]
    done: Sequence[PlanStep] = ()


def parse_steps(draft: Json, inputs: PlanInputs) -> tuple[PlanStep, ...]:
    """Validate a drafted plan, and return the finished steps followed by the new ones.

    Raises ValueError with a message for the model or the user who wrote the draft.
    """
    try:
        drafted = msgspec.convert(draft, _Draft).steps
    except msgspec.ValidationError as error:
        raise ValueError(f"The plan is malformed: {error}.") from None
    done = {(step.id, step.task) for step in inputs.done}
    new = [
        PlanStep(step.id, step.task, step.needs, step.tools, step.profile or None, step.split)
        for step in drafted
        if (step.id, step.task) not in done
    ]
    if not 0 < len(new) <= MAX_STEPS:
        raise ValueError(f"A plan has 1 to {MAX_STEPS} steps that are still to do.")
    steps = (*inputs.done, *new)
    ids = [step.id for step in steps]
    for step in new:
        _validate_step(step, ids, inputs)
    try:
        order = list(TopologicalSorter({step.id: step.needs for step in steps}).static_order())
    except CycleError as cycle:
        raise ValueError(f"The steps wait in a cycle: {' -> '.join(cycle.args[1])}.") from None
    builders: set[str] = set()  # the steps that may save a tool, and those that come after one
    for step in sorted(steps, key=lambda step: order.index(step.id)):
        if step.tools is None or SAVE_TOOL.name in step.tools or builders.intersection(step.needs):
            builders.add(step.id)
        if step in new:
            _validate_tools(step, inputs.tools, may_be_built=step.id in builders)
    return steps


def editable_json(plan: Plan) -> Json:
    """Return the unfinished steps as JSON for the user to review and edit."""
    keys = ("id", "task", "needs", "tools", "profile", "split")
    steps = msgspec.json.decode(msgspec.json.encode(plan.steps))
    return {
        "steps": [
            {key: step[key] for key in keys if step[key] not in (None, False)}
            for step in steps
            if step["status"] != "done"
        ]
    }


def todo_list(plan: Plan) -> str:
    """Format a plan as a Markdown checklist."""

    def line(step: PlanStep) -> str:
        after = f" (after {', '.join(step.needs)})" if step.needs else ""
        return f"- [{_STATUS_MARKS[step.status]}] {step.id}: {' '.join(step.task.split())}{after}"

    return "\n".join(map(line, plan.steps))


def tool_line(tool: Json) -> str:
    """Format an MCP tool as one line of the planner's prompt."""
    description = " ".join(str(tool.get("description") or "").split())
    return f"- {tool['name']}: {shortened(description, 200)}"


def results_text(steps: Sequence[PlanStep]) -> str:
    """Format steps and their results for a model to read."""
    return "\n\n".join(f"Step {s.id} ({s.status}): {s.task}\nResult: {s.result}" for s in steps)


def _validate_step(step: PlanStep, ids: list[str], inputs: PlanInputs) -> None:
    name = f'Step "{step.id[:40]}"'
    if not 0 < len(step.id) <= 40 or "/" in step.id or ids.count(step.id) > 1:
        raise ValueError(f"{name} needs an id that no other step has: short, with no slash.")
    if not step.task.strip():
        raise ValueError(f"{name} has no task.")
    if unknown := [need for need in step.needs if need not in ids]:
        raise ValueError(f"{name} needs {', '.join(unknown)}, which the plan does not have.")
    if step.profile and step.profile not in inputs.profiles:
        known = ", ".join(inputs.profiles) or "none"
        raise ValueError(f'{name} names the profile "{step.profile}". There are: {known}.')


def _validate_tools(step: PlanStep, tools: Collection[str], *, may_be_built: bool) -> None:
    unknown = [
        tool
        for tool in step.tools or ()
        if tool not in tools and not (may_be_built and tool.startswith(f"{MACRO_SERVER}__"))
    ]
    if unknown:
        raise ValueError(f'Step "{step.id}" names tools that do not exist: {", ".join(unknown)}.')
