"""Python functions in this process as a source of tools."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from msgspec import Struct

from vagus.config.servers import Functions, ServerConfig
from vagus.errors import ConfigError
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json, Result
from vagus.protocol.wire.errors import NotSent
from vagus.sources.primitive import OWN
from vagus.sources.source import Health, Listener, Listing


class FunctionTool(Struct, frozen=True):
    """A tool's definition, and the coroutine function that carries it out."""

    definition: Json  # an MCP tool object
    run: Callable[[Json, RequestContext], Awaitable[Result]]


class FunctionSource:
    """A source whose tools are functions in this process. It has no prompts or resources."""

    def __init__(self, name: str, tools: Sequence[FunctionTool], *, prefix: bool = False) -> None:
        self.config = ServerConfig(name=name, endpoint=Functions(), prefix=prefix, shared=True)
        self._listeners: list[Listener] = []
        self.set_tools(tools)

    def set_tools(self, tools: Sequence[FunctionTool]) -> None:
        """Replace the tools, and notify the listeners."""
        self._tools = {tool.definition["name"]: tool for tool in tools}
        self._listing = Listing(tools=tuple(tool.definition for tool in tools))
        for listener in self._listeners:
            listener("notifications/tools/list_changed", {})

    async def listing(self, *, fresh: bool = False) -> Listing:
        return self._listing

    async def request(
        self, method: str, params: Json, context: RequestContext, *, repeatable: bool = False
    ) -> Result:
        tool = self._tools.get(params.get("name")) if method == "tools/call" else None
        if tool is None:
            raise NotSent(f'"{self.config.name}" does not offer "{params.get("name", method)}".')
        return await tool.run(params["arguments"], context)

    def listen(self, listener: Listener) -> None:
        self._listeners.append(listener)

    async def subscribe(self, uri: str) -> bool:
        return False

    async def unsubscribe(self, uri: str) -> None:
        pass

    def health(self) -> Health:
        return Health(state="ready")

    async def close(self) -> None:
        pass


class OwnTools(FunctionSource):
    """Vagus's own tools. Each is carried out by the hub or the run in which it is called."""

    def __init__(self, name: str, definitions: Sequence[Json]) -> None:
        marked = [each | {"_meta": {OWN: True, "vagus/hidden": True}} for each in definitions]
        tools = [FunctionTool(each, partial(self._run, str(each["name"]))) for each in marked]
        super().__init__(name, tools)

    async def _run(self, name: str, arguments: Json, context: RequestContext) -> Result:
        assert context.own_tool  # the hub gives one to every function
        return await context.own_tool(name, arguments)


@dataclass(frozen=True)
class Tool:
    """A function, with what Vagus should know of it. A plain function is a `Tool` that acts."""

    function: Callable[..., Any]
    name: str | None = None  # by default, the function's
    description: str | None = None  # by default, its docstring
    read_only: bool = False  # the agent may call it without asking
    idempotent: bool = False  # it may be repeated when its outcome is unknown
    outside: bool = False  # it returns text that strangers wrote


def function_tool(given: Tool | Callable[..., Any]) -> FunctionTool:
    """Make a tool of a typed function, with an input schema derived from its signature."""
    from pydantic import PydanticUserError, create_model

    tool = given if isinstance(given, Tool) else Tool(given)
    name = tool.name or getattr(tool.function, "__name__", "")
    if not name.replace("-", "_").isidentifier():
        raise ConfigError(f"{tool.function!r} has no usable name. Give one: Tool(f, name=...).")
    try:
        parameters = _parameters(tool.function)
        # Fields have made-up names, so that a parameter may be called `schema` or `_id`.
        fields: Any = {f"p{index}": _field(each) for index, each in enumerate(parameters)}
        arguments = create_model(name, __config__={"extra": "forbid"}, **fields)
        schema = arguments.model_json_schema()
    except (PydanticUserError, NameError) as error:
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"The parameters of {name}() have no JSON Schema: {cause}") from error

    async def run(given: Json, _: RequestContext) -> Result:
        try:
            values = [value for _, value in arguments.model_validate(given)]
            return _to_result(await _call(tool.function, parameters, values))
        except Exception as error:
            return Result.text(f"{type(error).__name__}: {error}", is_error=True)

    hints = {
        "readOnlyHint": tool.read_only,
        "idempotentHint": tool.idempotent,
        "openWorldHint": tool.outside,
    }
    description = tool.description or inspect.getdoc(tool.function) or ""
    return FunctionTool(
        {"name": name, "description": description, "inputSchema": schema, "annotations": hints}, run
    )


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return [
        each
        for each in inspect.signature(function, eval_str=True).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    from pydantic import Field

    kind = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[kind, Field(alias=parameter.name)], default


async def _call(
    function: Callable[..., Any], parameters: list[inspect.Parameter], values: list[Any]
) -> Any:
    """Call a function with its validated arguments. A synchronous one runs in a thread."""
    given = list(zip(parameters, values, strict=True))
    positional = [value for each, value in given if each.kind is each.POSITIONAL_ONLY]
    named = {each.name: value for each, value in given[len(positional) :]}
    if inspect.iscoroutinefunction(function):
        return await function(*positional, **named)
    value = await asyncio.to_thread(function, *positional, **named)
    return await value if inspect.isawaitable(value) else value


def _to_result(value: Any) -> Result:
    """Convert a function's return value to an MCP result."""
    from pydantic_core import to_json, to_jsonable_python

    if isinstance(value, str):
        return Result.text(value)
    plain = to_jsonable_python(value, fallback=str, bytes_mode="base64")
    if isinstance(plain, dict):
        return Result.structured(plain)
    content = [{"type": "text", "text": to_json(plain).decode()}]
    return Result.of({"content": content, "structuredContent": {"result": plain}, "isError": False})
