"""The implementations of the agent's own tools: resources, scratchpad, skills, memory and more."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import Struct

from vagus.agent import memory, tool_specs
from vagus.agent.agent import Agent
from vagus.agent.context.pins import is_uri
from vagus.agent.plans import TODO_LIST
from vagus.agent.state import CallState
from vagus.agent.subagents import start_sub_agent
from vagus.errors import VagusError
from vagus.events import ApprovalRequired, Notice, Plan, PlanStep, Spent
from vagus.hub.hub import CallOptions
from vagus.macros.files import FORMAT, MACRO_SERVER, macro_path, parse_macro, write_macro
from vagus.macros.tools import RUN_CODE
from vagus.models.model import CompletionRequest, UserTurn
from vagus.protocol.result import Json, Result
from vagus.sandbox.folders import SCRATCH

_SAVE_REASON = (
    "The model wants to keep this program as a tool for later runs. Its calls will be guarded like "
    "any others."
)

PAGE_MARGIN_TOKENS = 40  # for the line that says how to go on


class _ToolUse(Struct, frozen=True):
    """One call of an agent's tool, after the hub has validated and allowed it."""

    agent: Agent
    call: CallState
    arguments: Json
    options: CallOptions  # for the resource reads that it makes in turn


async def use_agent_tool(
    agent: Agent, call: CallState, options: CallOptions, name: str, arguments: Json
) -> Result:
    """Carry out one of the agent's own tools. The hub calls this, through `CallOptions`."""
    try:
        if any(name == tool.name for tool in tool_specs.MAIN_AGENT_TOOLS) and (
            agent.step or not call.proposed
        ):
            raise VagusError(f"Only the main agent can call {name}, and not from a program.")
        answer = await _TOOLS[name](_ToolUse(agent, call, arguments, options))
    except VagusError as error:
        return Result.text(str(error), is_error=True)
    return Result.text(answer) if isinstance(answer, str) else answer


async def _list_resources(use: _ToolUse) -> str:
    hub, caller = use.agent.run.hub, use.agent.caller
    keys = ("uri", "uriTemplate", "name", "mimeType", "description")
    lines = [
        " | ".join(str(resource[key]) for key in keys if resource.get(key))
        for resource in await hub.resources(caller) + await hub.templates(caller)
    ]
    phrase = use.arguments.get("search", "").casefold()
    return "\n".join(line for line in lines if phrase in line.casefold()) or "No resources found."


async def _read_resource(use: _ToolUse) -> str | Result:
    run, uri = use.agent.run, use.arguments["uri"]
    if uri in run.state.pins:
        return f"{uri} is pinned, so its current text is already in view."
    outcome = await run.hub.read(use.agent.caller, uri, use.options)
    if outcome.status != "ok":
        return outcome.result
    contents = outcome.result.json().get("contents")
    parts = contents if isinstance(contents, list) else []
    blocks = [{"type": "resource", "resource": part} for part in parts]
    return Result.of({"content": blocks})


async def _pin_resource(use: _ToolUse) -> str:
    uri = use.arguments["uri"]
    if not is_uri(uri):
        raise VagusError(f"{uri} is not a resource's URI. list_resources shows them.")
    await use.agent.pins.add(uri, use.agent.caller, use.options)
    return f"Pinned {uri}."


async def _unpin_resource(use: _ToolUse) -> str:
    await use.agent.pins.remove(use.arguments["uri"])
    return f"Unpinned {use.arguments['uri']}."


async def _read_workspace(use: _ToolUse) -> str:
    scratchpad, name = use.agent.run.scratchpad, use.arguments["name"]
    offset = int(use.arguments.get("offset", 0))
    max_tokens = use.agent.builder.max_result_tokens - PAGE_MARGIN_TOKENS
    if phrase := use.arguments.get("search"):
        return scratchpad.search(name, phrase, offset, max_tokens)
    return scratchpad.page(name, offset, max_tokens)


async def _write_workspace(use: _ToolUse) -> str:
    name = use.arguments["name"].removeprefix(f"{SCRATCH}/")
    use.agent.run.scratchpad.write(name, use.arguments["content"].encode())
    return f"Saved. Tools and commands find it at {SCRATCH}/{name}"


async def _load_skill(use: _ToolUse) -> str:
    skills = use.agent.run.project.skills
    if skill := skills.get(use.arguments["name"]):
        return skill.read(use.arguments.get("file"))
    raise VagusError(f"There is no such skill. There are: {', '.join(skills) or 'none'}.")


async def _ask_model(use: _ToolUse) -> str:
    if use.call.proposed:
        raise VagusError("Only a macro or a program can call ask_model.")
    use.agent.run.check_budget()
    model = await use.agent.model()
    request = CompletionRequest(history=(UserTurn(use.arguments["prompt"]),))
    reply = await model.reply(request, lambda _: None, use.agent.run.notify)
    use.agent.post(Spent(reply.usage))
    return reply.text.strip()


async def _update_todos(use: _ToolUse) -> str:
    steps = tuple(
        PlanStep(str(number), todo["task"], status=todo["status"])
        for number, todo in enumerate(use.arguments["todos"], 1)
    )
    use.agent.post(Plan(TODO_LIST, use.agent.run.state.turns, steps))
    return f"{sum(step.status == 'done' for step in steps)} of {len(steps)} are done."


async def _delegate(use: _ToolUse) -> str:
    assert use.agent.run_loop  # a model's calls are made only by the loop
    agent = await start_sub_agent(use.agent, use.call.id, use.arguments)
    return await use.agent.run_loop(agent)


async def _remember(use: _ToolUse) -> str:
    """Change a memory file. After outside content, only a person can allow that."""
    agent, run = use.agent, use.agent.run
    arguments = run.config.secrets.mask(use.arguments)
    change = memory.MemoryChange.parse(arguments)
    change.revised(memory.memory_path(run.config, agent.caller, change.scope))  # before asking
    if source := run.taint.exposed_by:
        reason = (
            f"This would change the {change.scope} memory, which steers later runs, and this run "
            f"has read outside content from {source}."
        )
        change = memory.MemoryChange.parse(await _approved(use, arguments, reason) or arguments)
    path = memory.memory_path(run.config, agent.caller, change.scope)
    await asyncio.to_thread(change.save, path)
    done = f"Remembered in {path}: {change.note}" if change.note else f"Forgot a note in {path}."
    agent.post(Notice(done))
    return "It is saved."


async def _save_tool(use: _ToolUse) -> str:
    """Keep the last program that worked as a macro, once the user has approved its code."""
    agent, run = use.agent, use.agent.run
    name, description = use.arguments["name"], use.arguments["description"]
    if not (agent.caller.is_local or agent.caller.is_admin):
        raise VagusError("A saved tool is offered to everyone, so only an admin can save one.")
    program = _last_program(agent)
    inner = [
        each.sent.origin
        for each in run.state.sent
        if each.sent and each.id.startswith(f"{program.id}/")
    ]
    schemas = {origin["id"]: origin["schema"] for origin in inner if origin["kind"] == "tool"}
    body = program.arguments["code"].strip()
    code = f"{description!r}\n\n{body}\n\n\nFORMAT = {FORMAT}\nSCHEMAS = {schemas!r}\n"
    try:
        parse_macro(name, code)
    except VagusError as error:
        raise VagusError(f"The program cannot be a tool: {error}") from None
    path = macro_path(name)
    if path.exists() and path.read_text(encoding="utf-8", errors="replace") != code:
        raise VagusError(f'There is a tool "{name}" already. Choose another name.')

    shown = {"name": name, "code": code}
    approved = shown | await _approved(use, shown, _SAVE_REASON)
    write_macro(str(approved["name"]), str(approved["code"]), replace=approved["name"] == name)
    return f"Saved as the tool {MACRO_SERVER}__{approved['name']}."


async def _approved(use: _ToolUse, shown: Json, reason: str) -> Json:
    """Ask a person, and return the arguments if they edited them. Raises if they deny it."""
    call = use.call
    approval = ApprovalRequired(call.id, call.tool, shown, reason, firm=True, step=call.step)
    answer = await use.agent.run.require_answer(approval)
    if not answer.approved:
        raise VagusError(f"The user denied it. {answer.reason}".strip())
    return answer.arguments or {}


def _last_program(agent: Agent) -> CallState:
    """Return the agent's last program that worked, or else another step's."""
    own_last = sorted(agent.run.state.sent, key=lambda call: call.step == agent.step)
    for call in reversed(own_last):
        if call.tool == RUN_CODE and call.result and not call.result.is_error:
            return call
    raise VagusError("Only a program that has worked can be saved. Try it with run_code first.")


_TOOLS: dict[str, Callable[[_ToolUse], Awaitable[str | Result]]] = {
    tool_specs.LIST_RESOURCES.name: _list_resources,
    tool_specs.READ_RESOURCE.name: _read_resource,
    tool_specs.PIN_RESOURCE.name: _pin_resource,
    tool_specs.UNPIN_RESOURCE.name: _unpin_resource,
    tool_specs.READ_WORKSPACE.name: _read_workspace,
    tool_specs.WRITE_WORKSPACE.name: _write_workspace,
    tool_specs.LOAD_SKILL.name: _load_skill,
    tool_specs.ASK_MODEL.name: _ask_model,
    tool_specs.SAVE_TOOL.name: _save_tool,
    tool_specs.UPDATE_TODOS.name: _update_todos,
    tool_specs.DELEGATE.name: _delegate,
    tool_specs.REMEMBER.name: _remember,
}
