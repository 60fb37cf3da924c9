"""What every bundled server is built on: strict options, tool annotations and clear errors.

A tool raises `ToolError` for anything that its caller can correct. `PathRefused` and `OSError` are
converted to such errors automatically.
"""

import asyncio
import base64
import inspect
import os
from collections.abc import Callable
from itertools import count
from typing import Any, TypeVar

import msgspec
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp_types import (
    CallToolResult,
    ImageContent,
    InputRequiredResult,
    TextContent,
    Tool,
    ToolAnnotations,
)
from pydantic import BaseModel, ValidationError

from vagus.extras import explain_import_error
from vagus.sandbox.folders import scratchpad
from vagus.sandbox.roots import PathRefused, Roots, on_behalf_of, real
from vagus.toolbox.effects import Effects, PreviewEnded, recording
from vagus.toolbox.versions import mark_seen
from vagus.version import VERSION

Function = TypeVar("Function", bound=Callable[..., Any])

HIDDEN = {"vagus/hidden": True}  # the `_meta` of a tool that only the host calls

_PROGRESS_SECONDS = 5


class StartupError(Exception):
    """A server cannot start with these options or on this system. The message says what to fix."""


class ServerOptions(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="camel"
):
    """A server's `options` in the config."""


class RootedOptions(ServerOptions, frozen=True, kw_only=True):
    """The options of a server that takes paths."""

    roots: tuple[str, ...] = (".",)
    allow: tuple[str, ...] = ()  # `.env*`, `.ssh` and `.git` paths to use without asking

    def open_roots(self) -> Roots:
        """Return the folders that the server may use, after checking that each exists."""
        if not self.roots:
            raise StartupError('"roots" is empty. Name at least one folder.')
        protected = msgspec.json.decode(os.environ.get("VAGUS_PROTECTED") or "[]", type=list[str])
        roots = Roots.at(self.roots, protected=protected, allowed=self.allow)
        for folder in roots.folders:
            if not folder.is_dir():
                raise StartupError(f'the root {folder} is not a folder. Correct "roots".')
        return roots


class Server(MCPServer[None]):
    """An MCP server whose tools are registered with the `reads` and `acts` decorators.

    `outside` sets `openWorldHint`: the tool deals with the web, mail or indexed documents. A `slow`
    tool reports progress for as long as it runs, so that its client does not time out.

    A tool with `preview` can be asked what it would change. It then runs as usual, but
    `write_with_undo` writes nothing. It must skip any other action if `current_effects().preview`.
    """

    def __init__(self, name: str, **settings: Any) -> None:
        super().__init__(f"vagus-{name}", version=VERSION, log_level="WARNING", **settings)
        self._slow_tools: set[str] = set()
        self._read_only_tools: set[str] = set()
        self._previewable_tools: set[str] = set()

    def reads(
        self, *, outside: bool, slow: bool = False, meta: dict[str, Any] | None = None
    ) -> Callable[[Function], Function]:
        """Return a decorator that registers a read-only tool. `meta` is its `_meta`."""
        annotations = ToolAnnotations(read_only_hint=True, open_world_hint=outside)
        return self._register(annotations, meta, slow)

    def acts(
        self,
        *,
        outside: bool,
        destructive: bool,
        idempotent: bool = False,
        slow: bool = False,
        preview: bool = False,
        meta: dict[str, Any] | None = None,
    ) -> Callable[[Function], Function]:
        """Return a decorator that registers a tool with side effects. `meta` is its `_meta`."""
        annotations = ToolAnnotations(
            read_only_hint=False,
            destructive_hint=destructive,
            idempotent_hint=idempotent,
            open_world_hint=outside,
        )
        if preview:
            meta = {**(meta or {}), "vagus/preview": True}
        return self._register(annotations, meta, slow)

    def _register(
        self, annotations: ToolAnnotations, meta: dict[str, Any] | None, slow: bool
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            description = " ".join((inspect.getdoc(function) or "").split())
            self.add_tool(function, description=description, annotations=annotations, meta=meta)
            if slow:
                self._slow_tools.add(function.__name__)
            if annotations.read_only_hint:
                self._read_only_tools.add(function.__name__)
            if meta and meta.get("vagus/preview"):
                self._previewable_tools.add(function.__name__)
            return function

        return register

    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        for tool in tools:
            tool.input_schema["additionalProperties"] = False
        return tools

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[None, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        # The SDK would silently drop an unknown argument, such as a mail's `cc`.
        if (schema := self._tool_input_schema(name)) is not None:
            known = schema.get("properties", {})
            if unknown := ", ".join(sorted(arguments.keys() - known.keys())):
                raise ToolError(f"{name} has no argument {unknown}. It takes: {', '.join(known)}.")
        meta = (context.request_context.meta if context else None) or {}
        effects = Effects(bool(meta.get("vagus/preview")), str(meta.get("vagus/session") or ""))
        if (run_id := str(meta.get("vagus/run") or "")).isalnum():
            effects.scratchpad = real(scratchpad(run_id))
        if effects.preview and name not in self._previewable_tools:
            raise ToolError(f"{name} has no preview, and was not called.")
        try:
            with recording(effects), on_behalf_of(str(meta.get("vagus/caller") or "")):
                result = await self._run_tool(name, arguments, context)
        except ToolError as error:
            if isinstance(error.__cause__, PreviewEnded):
                result = CallToolResult(content=[])
            elif (message := _error_message(error)) is not None:
                result = CallToolResult(content=[TextContent(text=message)], is_error=True)
            else:
                raise
        if isinstance(result, InputRequiredResult):
            return result
        if name in self._read_only_tools and not result.is_error:
            for path, version in effects.opened.items():
                mark_seen(effects.session, path, version)
        return _with_effects(result, effects)

    async def _run_tool(
        self, name: str, arguments: dict[str, Any], context: Context[None, Any] | None
    ) -> CallToolResult | InputRequiredResult:
        heartbeat = (
            asyncio.create_task(_send_heartbeats(context))
            if context and name in self._slow_tools
            else None
        )
        try:
            return await super().call_tool(name, arguments, context)
        finally:
            if heartbeat:
                heartbeat.cancel()


def _with_effects(result: CallToolResult, effects: Effects) -> CallToolResult:
    """Add to a result what its call read and changed. A preview's result is only the changes."""
    if effects.preview:
        changes, effects.changes = msgspec.to_builtins(effects.changes), []
        if not result.is_error:
            text = TextContent(text="This is a preview. Nothing was changed.")
            return CallToolResult(
                content=[text], structured_content={"changes": changes}, _meta=result.meta
            )
    result.content += (TextContent(text=f"[{note}]") for note in dict.fromkeys(effects.notes))
    result.meta = {**effects.to_meta(), **(result.meta or {})} or None
    return result


async def _send_heartbeats(context: Context[None, Any]) -> None:
    for seconds in count(_PROGRESS_SECONDS, _PROGRESS_SECONDS):
        await asyncio.sleep(_PROGRESS_SECONDS)
        await context.report_progress(seconds, message=f"Working for {seconds} s")


def _error_message(error: ToolError) -> str | None:
    """Return a plain message for a failure that the caller can act on, or None for a bug."""
    match error.__cause__:
        case PathRefused() | ToolError() as cause:
            return str(cause)
        case ModuleNotFoundError() as cause:
            return explain_import_error(cause)
        case OSError() as cause:
            where = f"{cause.filename}: " if cause.filename else ""
            return f"{where}{cause.strerror or cause}."
        case ValidationError() as cause if not isinstance(error, UnexpectedToolError):
            return "; ".join(
                f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
                for problem in cause.errors()[:5]
            )
        case _:
            return None


def brief(*omit: str, description: str = "") -> dict[str, Any]:
    """Return the `_meta` that hides arguments from a small model, and shortens the description."""
    return {"vagus/brief": {"omit": list(omit), "description": description}}


def reply(text: str, data: BaseModel) -> CallToolResult:
    """Build a tool result with `text` for a model and structured `data` for a program.

    Annotate the tool's return type as `Annotated[CallToolResult, Data]` to publish its output
    schema.
    """
    return CallToolResult(
        content=[TextContent(type="text", text=text)],
        structured_content=data.model_dump(mode="json", by_alias=True),
    )


def picture(content: bytes, kind: str = "png") -> ImageContent:
    """Build the block that adds a picture to a result's `content`."""
    return ImageContent(data=base64.b64encode(content).decode(), mime_type=f"image/{kind}")


def unknown_outcome(text: str) -> CallToolResult:
    """Build the result of a tool that cannot tell whether it acted, so that it is not repeated."""
    result = CallToolResult(content=[TextContent(type="text", text=text)], is_error=True)
    result.meta = {"vagus/outcome": "unknown"}
    return result
