"""The two tools that stand in for all the others when tool search is on."""

import msgspec

from vagus.protocol.result import Json

SEARCH_TOOLS = "search_tools"
CALL_TOOL = "call_tool"
DEFAULT_HITS = 5
MAX_HITS = 50

SEARCH_SCHEMA: Json = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "What the tool should do", "maxLength": 4000},
        "limit": {"type": "integer", "minimum": 1, "default": DEFAULT_HITS},
    },
    "required": ["query"],
}
GENERIC_TOOLS: tuple[Json, ...] = (
    {
        "name": CALL_TOOL,
        "description": "Call a tool that search_tools found.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "name": {"type": "string"},
                "arguments": {"type": "object", "additionalProperties": True},
            },
            "required": ["name"],
        },
    },
    {
        "name": SEARCH_TOOLS,
        "description": "Find tools by what they do, best first. Then use one with call_tool.",
        "inputSchema": SEARCH_SCHEMA,
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
    },
)


class _Wrapped(msgspec.Struct):
    name: str
    arguments: Json | str | None = None


def unwrap(tool: str, arguments: Json) -> tuple[str, Json]:
    """The call inside `call_tool`, which is the one that rules, questions and logs are about.

    Any other call, and a `call_tool` that names none, is returned as it is.
    """
    while tool == CALL_TOOL:
        try:
            wrapped = msgspec.convert(arguments, _Wrapped)
            inner = wrapped.arguments or {}
            arguments = msgspec.json.decode(inner, type=Json) if isinstance(inner, str) else inner
        except (msgspec.DecodeError, RecursionError):
            break
        tool = wrapped.name
    return tool, arguments
