"""Chooses the tools that a request lists: all of them, the two search tools, or the best few."""

from itertools import accumulate
from typing import Literal

from msgspec.structs import replace

from vagus.agent.context import tokens
from vagus.agent.context.instructions import is_roomy
from vagus.agent.context.preview import folder_preview
from vagus.agent.run_context import RunContext
from vagus.agent.state import DELEGATED
from vagus.agent.tool_specs import (
    LOAD_SKILL,
    MAIN_AGENT_TOOLS,
    ON_DEMAND,
    READ_WORKSPACE,
    RESOURCE_TOOLS,
    SAVE_TOOL,
    WRITE_WORKSPACE,
)
from vagus.config.settings import Config
from vagus.guard.caller import Caller
from vagus.hub.filtered import is_hidden, own_tool_names
from vagus.hub.search import search_mode_tools
from vagus.hub.shapes import result_shape
from vagus.macros.tools import RUN_CODE
from vagus.models.model import ModelCapabilities, ToolSpec
from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at

FEW_TOOLS = 8  # this many never need search, and a small model gets no more
RESERVED_TOOL_SLOTS = 12  # of the model's tool limit, reserved for the agent's own
MIN_CONTEXT_FOR_OWN_TOOLS = 8000
MAX_SHAPES_CHARACTERS = 4000

Mode = Literal["all", "search", "best"]


def choose_mode(tools: list[ToolSpec], config: Config, capabilities: ModelCapabilities) -> Mode:
    """Decide how to offer the tools, from their number and size and what the model can take."""
    share = sum(map(tokens.count_tool, tools)) / capabilities.context_tokens
    own = len(ON_DEMAND) + 1 if capabilities.small else RESERVED_TOOL_SLOTS
    over_limit = len(tools) + own > capabilities.max_tools or share > 0.6
    if not tools or (config.tool_search == "off" and not over_limit):
        return "all"
    if capabilities.small:
        return "best" if len(tools) > FEW_TOOLS or over_limit else "all"
    crowded = len(tools) > FEW_TOOLS and share > config.agent.tool_share
    return "search" if config.tool_search == "on" or crowded or over_limit else "all"


def to_tool_spec(tool: Json) -> ToolSpec:
    """Convert an MCP tool object to the form that models are given."""
    description = tool.get("description") or tool.get("title") or ""
    schema = tool.get("inputSchema")
    schema = schema if isinstance(schema, dict) else {}
    read_only = object_at(tool, "annotations").get("readOnlyHint") is True
    return ToolSpec(tool["name"], str(description), schema, read_only)


def brief_definition(tool: Json) -> Json:
    """Return a tool as a small model sees it: less what its `vagus/brief` says to leave out."""
    brief = object_at(object_at(tool, "_meta"), "vagus/brief")
    if brief.get("hidden"):
        return tool | {"_meta": {"vagus/hidden": True}}
    if not isinstance(omit := brief.get("omit"), list):
        return tool
    schema = object_at(tool, "inputSchema")
    kept = {key: value for key, value in object_at(schema, "properties").items() if key not in omit}
    if "$ref" not in str(kept):
        schema = {key: value for key, value in schema.items() if key != "$defs"}
    description = brief.get("description") or tool.get("description")
    return tool | {"description": description, "inputSchema": schema | {"properties": kept}}


def _with_shapes(run_code: ToolSpec, tools: list[Json]) -> ToolSpec:
    """Add what the tools return to the description of `run_code`."""
    names: dict[str, list[str]] = {}
    for tool in tools:
        if not is_hidden(tool) and (shape := result_shape(tool)):
            names.setdefault(shape, []).append(tool["name"])
    lines = [f"{', '.join(each)} -> {shape}" for shape, each in names.items()]
    sizes = accumulate(map(len, lines))
    kept = [line for line, size in zip(lines, sizes, strict=True) if size <= MAX_SHAPES_CHARACTERS]
    shapes = "\n".join([" Results are dicts of these shapes:", *kept]) if kept else ""
    return replace(run_code, description=run_code.description + shapes)


class Toolset:
    """The tools that one agent is offered."""

    def __init__(self, run: RunContext, caller: Caller, step: str) -> None:
        self.offered: tuple[ToolSpec, ...] = ()
        self.searched: list[str] = []  # the servers behind `search_tools`
        self.allowed: set[str] = set()  # the agent's own tools that no rule denies
        self.preview = ""  # of the folder at the start of the turn, for a small model
        self._run = run
        self._caller = caller
        self._step = step
        self._last_inputs: tuple[object, ...] = ()

    async def choose(self, tools: list[Json], capabilities: ModelCapabilities) -> None:
        """Choose the tools to offer from those that the caller may use.

        There may be thousands, so the last choice is kept if nothing has changed.
        """
        run, config = self._run, self._run.config
        thread = run.state.threads[self._step]
        inputs = (tools, capabilities, config, thread.task)
        if inputs == self._last_inputs:
            return
        shown = map(brief_definition, tools) if capabilities.small else tools
        specs = [to_tool_spec(config.secrets.mask(tool)) for tool in shown if not is_hidden(tool)]
        self.allowed = own_tool_names(tools)
        own = await self._own_tools(tools, capabilities) if specs else []
        if run.project.skills_for(capabilities) and LOAD_SKILL.name in self.allowed:
            own.append(LOAD_SKILL)
        request = "\n".join([*run.instructions_for(self._caller), thread.goal()])
        self.preview = (
            await folder_preview(run, self._caller, request) if capabilities.small and specs else ""
        )
        self.searched = []
        mode = choose_mode(specs, config, capabilities)
        if mode != "all" and config.tool_search == "off":
            run.notify_once(f"{len(specs)} tools are too many for the model, so tool search is on.")
        match mode:
            case "best":
                hits = await run.hub.search(self._caller, thread.goal(), FEW_TOOLS)
                specs = [spec for spec in specs if any(spec.name == hit["name"] for hit in hits)]
            case "search":
                names = (spec.name.partition("__") for spec in specs)
                self.searched = sorted({server for server, prefixed, _ in names if prefixed})
                specs = list(map(to_tool_spec, search_mode_tools(self.allowed)))
        if mode == "all" and is_roomy(capabilities):
            masked = config.secrets.mask(tools)
            own = [_with_shapes(spec, masked) if spec.name == RUN_CODE else spec for spec in own]
        self.offered, self._last_inputs = (*specs, *own), inputs

    async def _own_tools(
        self, tools: list[Json], capabilities: ModelCapabilities
    ) -> list[ToolSpec]:
        """Return those of the agent's own tools that are offered from the start."""
        if capabilities.small or capabilities.context_tokens < MIN_CONTEXT_FOR_OWN_TOOLS:
            return []  # it gets one when a result calls for it
        hub, caller = self._run.hub, self._caller
        own = [READ_WORKSPACE]
        if self._step:
            own.append(WRITE_WORKSPACE)
        if await hub.resources(caller) or await hub.templates(caller):
            own += RESOURCE_TOOLS
        code = [
            to_tool_spec(tool) for tool in tools if tool["name"] == RUN_CODE and is_hidden(tool)
        ]
        if code and (not self._step or self._is_step_that_may_save()):
            own.append(SAVE_TOOL)
        if is_roomy(capabilities) and not self._step:
            own += MAIN_AGENT_TOOLS
        return [spec for spec in own if spec.name in self.allowed] + code

    def _is_step_that_may_save(self) -> bool:
        lists = (profile.tools for profile in self._caller.profiles if profile.tools is not None)
        named = all(SAVE_TOOL.name in tools for tools in lists)
        return named and not self._step.startswith(DELEGATED)
