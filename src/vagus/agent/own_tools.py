"""The tools that work on the run itself. Whatever of theirs reaches a server passes the hub."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from vagus.agent.actor import Actor
from vagus.agent.context import offering
from vagus.agent.context.pins import is_uri
from vagus.agent.state import Call
from vagus.catalog.arguments import ArgumentCheck, InvalidArguments
from vagus.errors import VagusError
from vagus.events import Spent
from vagus.hub import Outcome, Terms
from vagus.models.model import Request, ToolSpec, UserTurn
from vagus.protocol.result import Json, Result

PAGE_MARGIN_TOKENS = 40  # for the line that says how to go on


class Use(Struct, frozen=True):
    actor: Actor
    call: Call
    arguments: Json
    terms: Terms


class OwnTool(Struct, frozen=True):
    spec: ToolSpec
    run: Callable[[Use], Awaitable[str | Outcome]]

    async def use(self, actor: Actor, call: Call, terms: Terms) -> Outcome:
        try:
            arguments = ArgumentCheck(self.spec.schema).check(call.arguments, coerce=True)
            answer = await self.run(Use(actor, call, arguments, terms))
        except InvalidArguments as error:
            return Outcome("invalid", Result.text(str(error), is_error=True))
        except VagusError as error:
            return Outcome("error", Result.text(str(error), is_error=True))
        return Outcome("ok", Result.text(answer)) if isinstance(answer, str) else answer


async def find(actor: Actor, call: Call) -> OwnTool | None:
    """A server's tool of the same name comes first."""
    own = _TOOLS.get(call.tool)
    if own is None or (own.spec is offering.ASK_MODEL and call.proposed):
        return None
    index = await actor.scope.hub.catalog.load(())
    return None if call.tool in index.tools else own


async def _list_resources(use: Use) -> str:
    hub, caller = use.actor.scope.hub, use.actor.caller
    keys = ("uri", "uriTemplate", "name", "mimeType", "description")
    lines = [
        " | ".join(str(resource[key]) for key in keys if resource.get(key))
        for resource in await hub.resources(caller) + await hub.templates(caller)
    ]
    phrase = use.arguments.get("search", "").casefold()
    return "\n".join(line for line in lines if phrase in line.casefold()) or "No resources found."


async def _read_resource(use: Use) -> str | Outcome:
    scope, uri = use.actor.scope, use.arguments["uri"]
    if uri in scope.state.pins:
        return f"{uri} is pinned, so its current text is already in view."
    outcome = await scope.hub.read(use.actor.caller, uri, use.terms)
    if outcome.status != "ok":
        return outcome
    contents = outcome.result.json().get("contents")
    parts = contents if isinstance(contents, list) else []
    blocks = [{"type": "resource", "resource": part} for part in parts]
    return Outcome("ok", Result.of({"content": blocks}), outcome.offer)


async def _pin_resource(use: Use) -> str:
    uri = use.arguments["uri"]
    if not is_uri(uri):
        raise VagusError(f"{uri} is not a resource's URI. list_resources shows them.")
    await use.actor.pins.add(uri, use.actor.caller, use.terms)
    return f"Pinned {uri}."


async def _unpin_resource(use: Use) -> str:
    await use.actor.pins.remove(use.arguments["uri"])
    return f"Unpinned {use.arguments['uri']}."


async def _read_workspace(use: Use) -> str:
    workspace, name = use.actor.scope.workspace, use.arguments["name"]
    offset = int(use.arguments.get("offset", 0))
    room = use.actor.context.result_room - PAGE_MARGIN_TOKENS
    if phrase := use.arguments.get("search"):
        return workspace.search(name, phrase, offset, room)
    return workspace.page(name, offset, room)


async def _write_workspace(use: Use) -> str:
    name = use.arguments["name"]
    use.actor.scope.workspace.write(name, use.arguments["content"].encode())
    return f"Saved {name} in the workspace."


async def _load_skill(use: Use) -> str:
    skills = use.actor.scope.guidance.skills
    if skill := skills.get(use.arguments["name"]):
        return skill.read(use.arguments.get("file"))
    raise VagusError(f"There is no such skill. There are: {', '.join(skills) or 'none'}.")


async def _ask_model(use: Use) -> str:
    use.actor.scope.check_budget()
    model = await use.actor.model()
    request = Request(history=(UserTurn(use.arguments["prompt"]),))
    reply = await model.reply(request, lambda _: None)
    use.actor.post(Spent(reply.usage))
    return reply.text.strip()


async def _save_tool(use: Use) -> str:
    from vagus.agent.programs.saving import save_tool

    return await save_tool(use.actor, use.call, use.arguments["name"], use.arguments["description"])


_TOOLS = {
    tool.spec.name: tool
    for tool in (
        OwnTool(offering.LIST_RESOURCES, _list_resources),
        OwnTool(offering.READ_RESOURCE, _read_resource),
        OwnTool(offering.PIN_RESOURCE, _pin_resource),
        OwnTool(offering.UNPIN_RESOURCE, _unpin_resource),
        OwnTool(offering.READ_WORKSPACE, _read_workspace),
        OwnTool(offering.WRITE_WORKSPACE, _write_workspace),
        OwnTool(offering.LOAD_SKILL, _load_skill),
        OwnTool(offering.ASK_MODEL, _ask_model),
        OwnTool(offering.SAVE_TOOL, _save_tool),
    )
}
