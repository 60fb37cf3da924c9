"""Executes a call to `run_code` or to a macro, in a run or from the gateway."""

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
from vagus.macros.interpreter import CallTool, ProgramResult, interpret
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json, Result
from vagus.sources.primitive import schema_digest

MAX_DEPTH = 4  # of programs that call programs

_depth = ContextVar("depth", default=0)


@runtime_checkable
class JournaledCalls(Protocol):
    """A program's way to call tools within a run, whose journal allows resuming and undoing."""

    @property
    def started_at(self) -> float | None:
        """When the program was first started, in seconds since the epoch."""

    async def __call__(self, key: str, tool: str, arguments: Json) -> Result: ...

    async def undo(self) -> UndoReport:
        """Undo the calls that the program has made."""


async def run_code(code: str, arguments: Json, context: RequestContext) -> Result:
    """Run a program that the model wrote. If it fails, its calls are not undone."""
    try:
        module = parse_program(code)
    except VagusError as error:
        return Result.text(f"SyntaxError: {error}", is_error=True)
    assert context.nested  # the hub gives one to every function
    has_main = find_main(module) and not calls_main(module)
    outcome = await _interpret(code, arguments if has_main else None, context.nested)
    if outcome.error and outcome.calls:
        calls = "1 call, which is" if outcome.calls == 1 else f"{outcome.calls} calls, which are"
        return _to_result(outcome, f"It had made {calls} not undone. {outcome.last_result}")
    return _to_result(outcome)


async def run_macro(
    name: str, arguments: Json, context: RequestContext, catalog: Catalog
) -> Result:
    """Run a saved macro. If it fails, its calls are undone."""
    try:
        macro = read_macro(name)
    except VagusError as error:
        return Result.text(str(error), is_error=True)
    await _warn_of_changes(macro, catalog, context)
    nested = context.nested
    assert nested
    if isinstance(nested, JournaledCalls):
        outcome = await _interpret(macro.code, arguments, nested)
        return _to_result(outcome, str(await nested.undo()) if outcome.error else "")

    effects: list[Effect] = []  # outside a run, there is no journal to find them in

    async def call_and_track(key: str, tool: str, inner: Json) -> Result:
        result = await nested(key, tool, inner)
        with suppress(VagusError):
            if not (result.is_error or (await catalog.tool(tool)).primitive.read_only):
                effects.append(Effect(key, tool, inner, result))
        return result

    outcome = await _interpret(macro.code, arguments, call_and_track)
    return _to_result(
        outcome, str(await compensate(catalog, effects, nested)) if outcome.error else ""
    )


async def _interpret(code: str, arguments: Json | None, nested: CallTool) -> ProgramResult:
    if _depth.get() >= MAX_DEPTH:
        return ProgramResult(error=f"Programs may call programs only {MAX_DEPTH} deep.")
    started_at = nested.started_at if isinstance(nested, JournaledCalls) else None
    token = _depth.set(_depth.get() + 1)
    try:
        return await interpret(code, arguments, nested, started_at or time.time())
    finally:
        _depth.reset(token)


async def _warn_of_changes(macro: Macro, catalog: Catalog, context: RequestContext) -> None:
    """Warn of each tool that is gone, or whose schema has changed since the recording."""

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


def _to_result(outcome: ProgramResult, note: str = "") -> Result:
    value = outcome.value
    shown = value if isinstance(value, str | None) else msgspec.json.encode(value).decode()
    text = "\n".join(filter(None, [outcome.printed.rstrip("\n"), shown, outcome.error, note]))
    result: Json = {"content": [{"type": "text", "text": text}], "isError": bool(outcome.error)}
    if value is not None:
        result["structuredContent"] = value if isinstance(value, dict) else {"result": value}
    return Result.of(result)
