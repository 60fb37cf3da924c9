"""The model keeps a program that worked as a new tool, once the user has approved its code."""

from vagus.agent.actor import Actor
from vagus.agent.programs.macros import FORMAT, SERVER, macro_file, parse_macro, write_macro
from vagus.agent.programs.tools import RUN_CODE
from vagus.agent.state import Call
from vagus.errors import VagusError
from vagus.events import ApprovalRequired
from vagus.guard.caller import Caller

_REASON = (
    "The model wants to keep this program as a tool for later runs. Its calls will be guarded like "
    "any others."
)


async def save_tool(actor: Actor, call: Call, name: str, description: str) -> str:
    scope = actor.scope
    if actor.caller.name != Caller().name and "admin" not in actor.caller.groups:
        raise VagusError("A saved tool is offered to everyone, so only an admin can save one.")
    program = _last_program(actor)
    inner = [
        each.sent.origin
        for each in scope.state.sent
        if each.sent and each.id.startswith(f"{program.id}/")
    ]
    schemas = {origin["id"]: origin["schema"] for origin in inner if origin["kind"] == "tool"}
    body = program.arguments["code"].strip()
    code = f"{description!r}\n\n{body}\n\n\nFORMAT = {FORMAT}\nSCHEMAS = {schemas!r}\n"
    try:
        parse_macro(name, code)
    except VagusError as error:
        raise VagusError(f"The program cannot be a tool: {error}") from None
    path = macro_file(name)
    if path.exists() and path.read_text(encoding="utf-8", errors="replace") != code:
        raise VagusError(f'There is a tool "{name}" already. Choose another name.')

    shown = {"name": name, "code": code}
    answer = await scope.insist(
        ApprovalRequired(call.id, call.tool, shown, _REASON, firm=True, step=call.step)
    )
    if not answer.approved:
        raise VagusError(f"The user denied it. {answer.reason}".strip())
    approved = shown | (answer.arguments or {})
    write_macro(str(approved["name"]), str(approved["code"]), replace=approved["name"] == name)
    return f"Saved as the tool {SERVER}__{approved['name']}."


def _last_program(actor: Actor) -> Call:
    for call in reversed(actor.scope.state.sent):
        if call.tool == RUN_CODE and call.result and not call.result.is_error:
            return call
    raise VagusError("Only a program that has worked can be saved. Try it with run_code first.")
