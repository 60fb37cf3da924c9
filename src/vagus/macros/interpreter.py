"""Runs a program in Monty, where calling a tool is its only way to the world.

It is resumed by being run again: its calls are numbered, and its clock and its random numbers
follow from when it first began.
"""

import ast
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

import msgspec
import pydantic_monty as monty
from msgspec import Struct

from vagus.macros.files import find_main, parse_program
from vagus.protocol.content import error_text, result_value
from vagus.protocol.result import Json, Result

MAX_CALLS = 10_000
MAX_SECONDS = 20  # of computing, as the wait for a tool does not count
MAX_MEMORY_BYTES = 256 << 20
MAX_OUTPUT_BYTES = 8 << 20
RECALLED_CHARACTERS = 400

_LIMITS: monty.ResourceLimits = {
    "max_feed_duration_secs": MAX_SECONDS,
    "max_memory": MAX_MEMORY_BYTES,
    "max_suspensions": MAX_CALLS,
    "max_total_sleep_secs": 300,
}

Nested = Callable[[str, str, Json], Awaitable[Result]]


class ProgramResult(Struct, frozen=True):
    value: Any = None  # JSON
    printed: str = ""
    error: str = ""
    calls: int = 0
    last_result: str = ""  # the start of it, which shows its shape


async def interpret(
    code: str, arguments: Json | None, nested: Nested, began: float
) -> ProgramResult:
    """With `arguments`, the program's `main` is called with them."""
    printed = monty.CollectString(MAX_OUTPUT_BYTES)
    tools = _Tools(nested)
    module = parse_program(code)
    if arguments is not None:
        wait = "await " if isinstance(find_main(module), ast.AsyncFunctionDef) else ""
        code += f"\n{wait}main(**__arguments__)"
    # Models often await a tool. To fail only after its call would make them send it again.
    awaits = any(isinstance(node, ast.Await) for node in ast.walk(module))
    settled: dict[int, monty.ExternalSettledResult] = {}
    policy: monty.OSPolicy = {
        "datetime": datetime.fromtimestamp(began).astimezone(),
        "random_start": {"seed": str(began)},
    }
    try:
        async with (
            monty.AsyncMonty(min_processes=0, max_processes=1) as pool,
            pool.checkout(limits=_LIMITS, os_policy=policy) as session,
        ):
            now = await session.feed_start(
                code,
                inputs={"__arguments__": arguments},
                print_callback=printed,
            )
            while not isinstance(now, monty.MontyComplete):
                if isinstance(now, monty.AsyncFunctionSnapshot) and not now.is_os_function:
                    result = await tools.use(now.function_name, now.args, now.kwargs)
                    if awaits:
                        settled[now.call_id] = result
                    now = await now.resume({"future": ...} if awaits else result)
                elif isinstance(now, monty.AsyncFutureSnapshot) and settled:
                    ready, settled = settled, {}
                    now = await now.resume(ready)
                else:
                    now = await now.resume_auto()  # which refuses files, imports and the like
            return ProgramResult(_json(now.output), printed.output, calls=tools.count)
    except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
        places = [f"In line {f.line}: {(f.source_line or '').strip()}" for f in error.traceback()]
        problem = "\n".join([error.display("type-msg"), *places[-1:]])
    except (monty.MontyError, _NotJson) as error:
        problem = str(error)
    return ProgramResult(None, printed.output, problem, tools.count, tools.last_result)


class _NotJson(Exception):
    pass


class _Tools:
    def __init__(self, nested: Nested) -> None:
        self.count = 0
        self.last_result = ""
        self._nested = nested

    async def use(
        self, tool: str, listed: tuple[Any, ...], named: Json
    ) -> monty.ExternalSettledResult:
        if tool == "call" and listed and isinstance(listed[0], str):
            tool, listed = listed[0], listed[1:]
        if tool == "ask_model" and len(listed) == 1 and isinstance(listed[0], str):
            listed = ({"prompt": listed[0]},)
        if len(listed) > 1 or (listed and not isinstance(listed[0], dict)):
            return {"exception": TypeError(f"Pass the arguments of {tool} by name.")}
        try:
            arguments = _json((listed[0] if listed else {}) | named)
        except _NotJson as error:
            return {"exception": TypeError(str(error))}

        self.count += 1
        result = await self._nested(str(self.count), tool, arguments)
        if result.is_error:
            return {"exception": RuntimeError(f"{tool} failed: {error_text(result)}")}
        value = result_value(result)
        self.last_result = f"{tool} returned {value!r}"[:RECALLED_CHARACTERS]
        return {"return_value": value}


def _json(value: Any) -> Any:
    try:
        encoded = msgspec.json.encode(value, enc_hook=str)
        if len(encoded) > MAX_OUTPUT_BYTES:
            raise _NotJson(f"The value is over {MAX_OUTPUT_BYTES >> 20} MiB as JSON.")
        return msgspec.json.decode(encoded)
    except (TypeError, ValueError, OverflowError, RecursionError, msgspec.MsgspecError) as error:
        raise _NotJson(f"The value cannot be written as JSON: {error}") from None
