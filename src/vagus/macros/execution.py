"""What `run_code` and a macro do when they are called, in a run or from the gateway."""

import asyncio
import time
from contextlib import suppress
from contextvars import ContextVar
from typing import Protocol, runtime_checkable

import msgspec

from vagus.errors import VagusError
from vagus.hub.catalog import Catalog
from vagus.hub.undo import Effect, UndoReport, compensate
from vagus.macros.files import Macro, calls_main, find_main, parse_program, read_macro
from vagus.macros.interpreter import Nested, ProgramResult, interpret
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json, Result
from vagus.sources.primitive import schema_digest

MAX_DEPTH = 4  # of programs that call programs

_depth = ContextVar("depth", default=0)


@runtime_checkable
class JournaledCalls(Protocol):
    """How a program calls tools inside a run, whose journal lets it be resumed and undone."""

    @property
    def began(self) -> float | None:
        """When the program first began, in seconds since the epoch."""

    async def __call__(self, key: str, tool: str, arguments: Json) -> Result: ...

    async def undo(self) -> UndoReport:
        """Take back the calls that the program has made."""


async def run_code(code: str, arguments: Json, context: RequestContext) -> Result:
    try:
        module = parse_program(code)
    except VagusError as error:
        return Result.text(f"SyntaxError: {error}", is_error=True)
    assert context.nested  # the hub gives one to every function
    has_main = find_main(module) and not calls_main(module)
    ending = await _interpret(code, arguments if has_main else None, context.nested)
    if ending.error and ending.calls:
        made = f"It had made {ending.calls} calls, which are not undone. {ending.last_result}"
        return _result(ending, made)
    return _result(ending)


async def run_macro(
    name: str, arguments: Json, context: RequestContext, catalog: Catalog
) -> Result:
    """If it fails, what it has done is undone."""
    try:
        macro = read_macro(name)
    except VagusError as error:
        return Result.text(str(error), is_error=True)
    await _warn_of_changes(macro, catalog, context)
    nested = context.nested
    assert nested
    if isinstance(nested, JournaledCalls):
        ending = await _interpret(macro.code, arguments, nested)
        return _result(ending, str(await nested.undo()) if ending.error else "")

    effects: list[Effect] = []  # outside a run, there is no journal to find them in

    async def noting(key: str, tool: str, inner: Json) -> Result:
        result = await nested(key, tool, inner)
        with suppress(VagusError):
            if not (result.is_error or (await catalog.tool(tool)).primitive.read_only):
                effects.append(Effect(key, tool, inner, result))
        return result

    ending = await _interpret(macro.code, arguments, noting)
    return _result(ending, str(await compensate(catalog, effects, nested)) if ending.error else "")


async def _interpret(code: str, arguments: Json | None, nested: Nested) -> ProgramResult:
    if _depth.get() >= MAX_DEPTH:
        return ProgramResult(error=f"Programs may call programs only {MAX_DEPTH} deep.")
    began = nested.began if isinstance(nested, JournaledCalls) else None
    outer = _depth.set(_depth.get() + 1)
    try:
        return await interpret(code, arguments, nested, began or time.time())
    finally:
        _depth.reset(outer)


async def _warn_of_changes(macro: Macro, catalog: Catalog, context: RequestContext) -> None:
    async def warning(tool: str, recorded: str) -> str | None:
        try:
            entry = await catalog.confirm(await catalog.tool(tool))
        except VagusError as error:
            return str(error)
        if schema_digest(entry.primitive) == recorded:
            return None
        return f"The schema of {tool} has changed since this macro was recorded. Check its call."

    for text in await asyncio.gather(*(warning(*each) for each in macro.schemas.items())):
        if text and context.notify:
            context.notify("notifications/message", {"level": "warning", "data": text})


def _result(ending: ProgramResult, afterword: str = "") -> Result:
    value = ending.value
    shown = value if isinstance(value, str | None) else msgspec.json.encode(value).decode()
    text = "\n".join(filter(None, [ending.printed.rstrip("\n"), shown, ending.error, afterword]))
    result: Json = {"content": [{"type": "text", "text": text}], "isError": bool(ending.error)}
    if value is not None:
        result["structuredContent"] = value if isinstance(value, dict) else {"result": value}
    return Result.of(result)
