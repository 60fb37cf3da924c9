"""The tools that one agent is offered."""

from vagus.agent.context import offering
from vagus.agent.context.glance import glance
from vagus.agent.context.offering import choose_mode, spec_of
from vagus.agent.programs.tools import RUN_CODE
from vagus.agent.scope import Scope
from vagus.catalog.generic import GENERIC_TOOLS
from vagus.guard.caller import Caller
from vagus.models.model import Abilities, ToolSpec
from vagus.protocol.result import Json
from vagus.view import is_hidden

MIN_CONTEXT_FOR_OWN_TOOLS = 8000


class Toolset:
    def __init__(self, scope: Scope, caller: Caller, step: str) -> None:
        self.offered: tuple[ToolSpec, ...] = ()
        self.searched: list[str] = []  # the servers behind `search_tools`
        self.glance = ""  # the folder as the turn found it, for a small model
        self._scope = scope
        self._caller = caller
        self._step = step
        self._seen: tuple[object, ...] = ()

    async def choose(self, tools: list[Json], abilities: Abilities) -> None:
        """Only if something has changed, as there may be thousands."""
        scope, config = self._scope, self._scope.config
        thread = scope.state.threads[self._step]
        seen = (tools, abilities, config, thread.task)
        if seen == self._seen:
            return
        specs = [spec_of(config.secrets.mask(tool)) for tool in tools if not is_hidden(tool)]
        own = await self._own_tools(tools, abilities) if specs else []
        if scope.guidance.skills:
            own.append(offering.LOAD_SKILL)
        request = "\n".join([*scope.instructions_for(self._caller), thread.goal()])
        self.glance = (
            await glance(scope, self._caller, request) if abilities.small and specs else ""
        )
        self.searched = []
        mode = choose_mode(specs, config, abilities)
        if mode != "all" and config.tool_search == "off":
            scope.tell(f"{len(specs)} tools are too many for the model, so tool search is on.")
        match mode:
            case "best":
                hits = await scope.hub.search(self._caller, thread.goal(), offering.FEW)
                specs = [spec for spec in specs if any(spec.name == hit["name"] for hit in hits)]
            case "search":
                names = (spec.name.partition("__") for spec in specs)
                self.searched = sorted({server for server, prefixed, _ in names if prefixed})
                specs = list(map(spec_of, GENERIC_TOOLS))
        self.offered, self._seen = (*specs, *own), seen

    async def _own_tools(self, tools: list[Json], abilities: Abilities) -> list[ToolSpec]:
        if abilities.small or abilities.context_tokens < MIN_CONTEXT_FOR_OWN_TOOLS:
            return []  # it gets one when a result calls for it
        hub, caller = self._scope.hub, self._caller
        own = [offering.READ_WORKSPACE]
        if self._step:
            own.append(offering.WRITE_WORKSPACE)
        if await hub.resources(caller) or await hub.templates(caller):
            own += offering.RESOURCE_TOOLS
        code = [spec_of(tool) for tool in tools if tool["name"] == RUN_CODE and is_hidden(tool)]
        if code and not self._step:
            own.append(offering.SAVE_TOOL)
        taken = {tool["name"] for tool in tools}
        return [spec for spec in own if spec.name not in taken] + code
