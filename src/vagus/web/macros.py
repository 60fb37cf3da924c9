"""`/v1/macros`. A macro is a tool for every caller, so only admins write or read its code."""

from msgspec import Struct, field

from vagus.agent.brief import Brief
from vagus.agent.orders import Order
from vagus.agent.programs.macros import SERVER, Macro, macro_file, read_macro, write_macro
from vagus.agent.programs.recording import record
from vagus.protocol.result import Json
from vagus.web.endpoints import Endpoints, Name, Refusal
from vagus.web.runs import Started, begin
from vagus.web.tools import Trial
from vagus.web.visitor import Visitor

endpoints = Endpoints()


class Listed(Struct):
    name: str
    description: str
    parameters: Json


class Macros(Struct):
    macros: list[Listed]


class NewMacro(Struct, forbid_unknown_fields=True):
    run_id: Name
    name: Name
    parameters: dict[str, str] = field(default_factory=dict)  # each with its value in the run
    model_steps: tuple[str, ...] = ()  # arguments that the model writes anew each time


class Saved(Struct):
    notes: list[str]


@endpoints.add("GET", "/v1/macros")
async def list_macros(visitor: Visitor) -> Macros:
    """List the macros, with their parameters as JSON Schemas."""
    async with visitor.hub() as hub:
        offers = [entry.offer for entry in (await hub.index(visitor.caller)).tools.values()]
    return Macros(
        [
            Listed(each.name, each.definition["description"], each.definition["inputSchema"])
            for each in offers
            if each.server == SERVER and hub.guard.shows(visitor.caller, each)
        ]
    )


@endpoints.add("POST", "/v1/macros")
async def save_macro(visitor: Visitor, body: NewMacro) -> Saved:
    """Save a run's successful calls as a macro. For admins."""
    visitor.require_admin()
    state = await visitor.site.state((await visitor.run(body.run_id)).id)
    recording = record(body.run_id, state, body.parameters, body.model_steps)
    write_macro(body.name, recording.code)
    return Saved(recording.notes)


@endpoints.add("GET", "/v1/macros/{name}")
async def show_macro(visitor: Visitor, name: Name) -> Macro:
    """Read a macro's code. For admins."""
    visitor.require_admin()
    return await _find(visitor, name)


@endpoints.add("DELETE", "/v1/macros/{name}")
async def delete_macro(visitor: Visitor, name: Name) -> Json:
    """Delete a macro. For admins."""
    macro_file((await show_macro(visitor, name)).name).unlink()
    return {}


@endpoints.add("POST", "/v1/macros/{name}/runs")
async def run_macro(visitor: Visitor, name: Name, body: Trial) -> Started:
    """Replay a macro as a run. Each of its calls passes the rules."""
    macro = await _find(visitor, name)
    brief = Brief(caller=visitor.as_agent).replaying(name, body.arguments, macro.code)
    run = await visitor.site.create(brief)
    message = " ".join([name, *(f"{key}={value}" for key, value in body.arguments.items())])
    return await begin(visitor, run, Order(message=message), body)


async def _find(visitor: Visitor, name: str) -> Macro:
    if name not in {each.name for each in (await list_macros(visitor)).macros}:
        raise Refusal(404, f'There is no macro "{name[:80]}".')
    return read_macro(name)
