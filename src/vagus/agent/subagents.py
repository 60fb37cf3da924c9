"""Sub-agents that the model starts, and the profiles that narrow any sub-agent's rights.

A sub-agent has its own conversation, and shares the run's journal, budget and injection check.
Whatever outside content it reads is therefore outside content for the whole run.
"""

import glob
from collections.abc import Iterable
from contextlib import suppress

from vagus.agent.agent import Agent
from vagus.agent.state import DELEGATED
from vagus.agent.tool_specs import SAVE_TOOL
from vagus.config.sections import Profile, profile_named
from vagus.errors import VagusError
from vagus.events import UserMessage
from vagus.hub.filtered import is_hidden
from vagus.macros.files import MACRO_SERVER, read_macro
from vagus.macros.tools import RUN_CODE
from vagus.protocol.result import Json

_APPLYING = ("apply_changes", "write_back")  # the calls that carry out what a tool has held back
_ROLE = (
    "Another agent has handed you this task, and sees nothing but your answer. Put in it every "
    "fact that is needed, with paths and line numbers, and say what you changed, and what you "
    "could not do or check."
)


async def start_sub_agent(parent: Agent, call_id: str, arguments: Json) -> Agent:
    """Return the sub-agent of a `delegate` call. After a pause, it goes on where it stopped."""
    profiles = []
    if name := arguments.get("profile"):
        profiles.append(profile_named(name, parent.run.config.profiles))
    if arguments.get("read_only"):
        profiles.append(await read_only_profile(parent))
    if (names := arguments.get("tools")) is not None:
        known = {tool["name"] for tool in await parent.run.hub.tools(parent.caller)}
        if unknown := [name for name in names if name not in known]:
            raise VagusError(f"You have no tool named {', '.join(unknown)[:300]}.")
        profiles.append(await profile_of_tools(parent, names))
    agent = parent.sub_agent(f"{DELEGATED}{call_id}", *profiles, role=_ROLE)
    if not agent.thread.history:
        agent.post(UserMessage(arguments["task"], by="vagus"))  # these are not the user's words
    return agent


async def profile_of_tools(agent: Agent, names: Iterable[str]) -> Profile:
    """Return a profile with only these of an agent's tools, and `run_code` to combine them.

    A macro brings the tools that it calls. Whoever may save a tool may also call it.
    """
    listed = (await agent.run.hub.index(agent.caller)).tools
    tools = [listed[name].primitive for name in names if name in listed]
    ids = [tool.id for tool in tools]
    for macro in (tool for tool in tools if tool.server == MACRO_SERVER):
        with suppress(VagusError):  # calling it will say what is wrong
            ids += read_macro(macro.name).schemas
    acting = {tool.server for tool in tools if tool.bundled and not tool.read_only}
    ids += (f"{server}__{name}" for server in sorted(acting) for name in _APPLYING)
    macros = [f"{MACRO_SERVER}__*"] if SAVE_TOOL.name in ids else []
    return Profile(tools=(*map(glob.escape, ids), *macros, RUN_CODE))


async def read_only_profile(agent: Agent) -> Profile:
    """Return a profile with the tools that are trusted to only read. A claim is not enough."""
    listed = (await agent.run.hub.index(agent.caller)).tools
    names = (
        name
        for name, entry in listed.items()
        if entry.primitive.read_only and not is_hidden(entry.primitive.definition)
    )
    return await profile_of_tools(agent, names)
