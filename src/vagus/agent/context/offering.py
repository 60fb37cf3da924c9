"""Which tools a request lists: all of them, the two that search them, or the best few."""

from typing import Literal

from vagus.agent.context import tokens
from vagus.config.settings import Config
from vagus.models.model import Abilities, ToolSpec
from vagus.protocol.result import Json

FEW = 8
OWN_TOOLS = 9  # room that is kept for the agent's own

Mode = Literal["all", "search", "best"]


def choose_mode(tools: list[ToolSpec], config: Config, abilities: Abilities) -> Mode:
    share = sum(map(tokens.count_tool, tools)) / abilities.context_tokens
    own = len(ON_DEMAND) + 1 if abilities.small else OWN_TOOLS
    impossible = len(tools) + own > abilities.max_tools or share > 0.6
    if not tools or (config.tool_search == "off" and not impossible):
        return "all"
    if abilities.small:
        return "best" if len(tools) > FEW or impossible else "all"
    crowded = len(tools) > FEW and share > config.agent.tool_share
    return "search" if config.tool_search == "on" or crowded or impossible else "all"


def spec_of(tool: Json) -> ToolSpec:
    description = tool.get("description") or tool.get("title") or ""
    schema = tool.get("inputSchema")
    return ToolSpec(tool["name"], str(description), schema if isinstance(schema, dict) else {})


def own_spec(tool: str, about: str, *required: str, **parameters: Json) -> ToolSpec:
    schema = {"type": "object", "properties": parameters, "required": list(required)}
    return ToolSpec(tool, about, schema)


_TEXT: Json = {"type": "string"}

LIST_RESOURCES = own_spec(
    "list_resources", "List the servers' resources and URI templates.", search=_TEXT
)
READ_RESOURCE = own_spec("read_resource", "Read a resource once.", "uri", uri=_TEXT)
PIN_RESOURCE = own_spec(
    "pin_resource", "Keep a resource in view, always with its current text.", "uri", uri=_TEXT
)
UNPIN_RESOURCE = own_spec("unpin_resource", "Stop keeping a resource in view.", "uri", uri=_TEXT)
RESOURCE_TOOLS = (LIST_RESOURCES, READ_RESOURCE, PIN_RESOURCE, UNPIN_RESOURCE)
READ_WORKSPACE = own_spec(
    "read_workspace",
    "Page through or search a file of this run's workspace, such as a truncated result.",
    "name",
    name=_TEXT,
    offset={"type": "integer", "minimum": 0},
    search=_TEXT,
)
ON_DEMAND = (READ_WORKSPACE, READ_RESOURCE)  # offered once a truncation or a link names them
WRITE_WORKSPACE = own_spec(
    "write_workspace",
    "Save intermediate text for later steps. The user does not get these files.",
    "name",
    "content",
    name=_TEXT,
    content=_TEXT,
)
LOAD_SKILL = own_spec(
    "load_skill",
    "Read a skill's instructions, or a file that they name.",
    "name",
    name=_TEXT,
    file=_TEXT,
)
SAVE_TOOL = own_spec(
    "save_tool",
    "Only if the user wants it again: keep the last run_code program that worked as a new tool. "
    "It must define main(), whose parameters become the tool's.",
    "name",
    "description",
    name=_TEXT,
    description=_TEXT,
)
ASK_MODEL = own_spec("ask_model", "For macros: the model's answer.", "prompt", prompt=_TEXT)
