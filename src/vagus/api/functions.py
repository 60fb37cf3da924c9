"""A program's typed functions, as tools."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from vagus.errors import ConfigError
from vagus.protocol.exchange import Exchange
from vagus.protocol.result import Json, Result
from vagus.sources.functions import FunctionTool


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

    async def run(given: Json, _: Exchange) -> Result:
        try:
            values = [value for _, value in arguments.model_validate(given)]
            return _result(await _call(tool.function, parameters, values))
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
    given = list(zip(parameters, values, strict=True))
    placed = [value for each, value in given if each.kind is each.POSITIONAL_ONLY]
    named = {each.name: value for each, value in given[len(placed) :]}
    if inspect.iscoroutinefunction(function):
        return await function(*placed, **named)
    value = await asyncio.to_thread(function, *placed, **named)
    return await value if inspect.isawaitable(value) else value


def _result(value: Any) -> Result:
    from pydantic_core import to_json, to_jsonable_python

    if isinstance(value, str):
        return Result.text(value)
    plain = to_jsonable_python(value, fallback=str, bytes_mode="base64")
    if isinstance(plain, dict):
        return Result.structured(plain)
    content = [{"type": "text", "text": to_json(plain).decode()}]
    return Result.of({"content": content, "structuredContent": {"result": plain}, "isError": False})
