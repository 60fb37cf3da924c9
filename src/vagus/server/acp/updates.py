"""Renders a run's events as the session updates of the Agent Client Protocol."""

from collections.abc import Iterator
from typing import Literal

from acp import schema

from vagus import events
from vagus.protocol.content import result_text
from vagus.protocol.result import Json
from vagus.runs.diffs import diff_body, is_whole
from vagus.wording import shortened

MAX_RESULT_CHARACTERS = 20_000
MAX_TITLE_CHARACTERS = 200
MAX_FILES = 100

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AgentPlanUpdate
)
Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)
ToolKind = Literal["read", "edit", "delete", "move", "search", "execute", "fetch", "other"]

# By the first word of a tool's name. The editor only picks an icon by it.
_KINDS: dict[str, ToolKind] = {
    "read": "read",
    "list": "read",
    "describe": "read",
    "write": "edit",
    "edit": "edit",
    "create": "edit",
    "delete": "delete",
    "move": "move",
    "search": "search",
    "query": "search",
    "run": "execute",
    "fetch": "fetch",
}
_STEP_STATUS: dict[str, Literal["pending", "in_progress", "completed"]] = {
    "running": "in_progress",
    "done": "completed",
}


def update_for(event: events.Event) -> Update | None:
    """Return the update that shows an event, if the editor has a place for it."""
    match event:
        case events.Text(step=""):
            return schema.AgentMessageChunk(content=text_block(event.delta))
        case events.Notice():
            return schema.AgentThoughtChunk(content=text_block(f"{event.message}\n"))
        case events.ToolCall():
            return schema.ToolCallStart(
                tool_call_id=event.id,
                title=title_of(event.tool, event.arguments),
                kind=kind_of(event.tool),
                status="pending",
                raw_input=event.arguments,
            )
        case events.CallSent():
            return schema.ToolCallProgress(tool_call_id=event.id, status="in_progress")
        case events.Progress() if event.message:
            return schema.ToolCallProgress(tool_call_id=event.id, content=[literal(event.message)])
        case events.ToolResult():
            text = result_text(event.content, event.structured)
            if (hidden := len(text) - MAX_RESULT_CHARACTERS) > 0:
                text = f"{text[:MAX_RESULT_CHARACTERS]}\n… {hidden:,} more characters"
            paths = [*(each["path"] for each in event.changes), *event.read][:MAX_FILES]
            return schema.ToolCallProgress(
                tool_call_id=event.id,
                status="failed" if event.is_error else "completed",
                content=[literal(text), *diffs(event.changes)],
                locations=[schema.ToolCallLocation(path=path) for path in paths],
            )
        case events.Plan():
            entries = [
                schema.PlanEntry(
                    content=step.task,
                    priority="medium",
                    status=_STEP_STATUS.get(step.status, "pending"),
                )
                for step in event.steps
            ]
            return schema.AgentPlanUpdate(entries=entries)
    return None


def replayed_update_for(event: events.Event) -> Update | None:
    """Like `update_for`, for an earlier event: with the user's messages, and replies whole."""
    match event:
        case events.UserMessage(step="") if event.by != "vagus":
            return schema.UserMessageChunk(content=text_block(event.text))
        case events.Reply(step="") if event.text:
            return schema.AgentMessageChunk(content=text_block(event.text))
        case events.ToolCall() | events.ToolResult() | events.Plan():
            return update_for(event)
    return None


def diffs(changes: list[Json]) -> Iterator[Content]:
    """Yield each hunk of the changes as the editor's kind of diff: the text before and after."""
    for change in changes[:MAX_FILES]:
        hunks: list[list[str]] = []
        for line in diff_body(change):
            if line.startswith("@@"):
                hunks.append([])
            elif hunks:
                hunks[-1].append(line)
        for hunk in hunks:
            old, new = (
                "".join(f"{line[1:]}\n" for line in hunk if line[:1] in (" ", sign))
                for sign in "-+"
            )
            yield schema.FileEditToolCallContent(
                path=change["path"],
                old_text=None if change["action"] == "create" else old,
                new_text=new,
            )
        if not is_whole(change):
            yield literal(f"{change['action']} {change['path']} (not all of it can be shown)")
    if len(changes) > MAX_FILES:
        yield literal(f"… {len(changes) - MAX_FILES:,} more files")


def title_of(tool: str, arguments: Json) -> str:
    subject = next((arguments[key] for key in ("command", "path", "url") if key in arguments), "")
    return shortened(" ".join(f"{tool} {subject}".split()), MAX_TITLE_CHARACTERS)


def kind_of(tool: str) -> ToolKind:
    return _KINDS.get(tool.rpartition("__")[2].partition("_")[0], "other")


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


def literal(text: str) -> Content:
    """Return text as a code block, as an editor would render it as Markdown."""
    fence = "```"
    while fence in text:
        fence *= 2
    return schema.ContentToolCallContent(content=text_block(f"{fence}\n{text}\n{fence}"))
