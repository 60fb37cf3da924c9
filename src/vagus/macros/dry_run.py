"""Runs a macro with only its reading calls made, to see what it would do."""

import time
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase

from vagus.errors import VagusError
from vagus.hub.catalog import Catalog
from vagus.macros.interpreter import ProgramResult, interpret
from vagus.protocol.result import Json, Result


async def dry_run(
    code: str,
    arguments: Json,
    catalog: Catalog,
    *,
    call: Callable[[str, Json], Awaitable[Result]],
    show: Callable[[str, Json], None],
    reading: Sequence[str] = (),
) -> ProgramResult:
    """Run a macro, passing each call that reads to `call` and each other one to `show`.

    A tool reads if Vagus believes its annotation, or if it matches one of the globs in `reading`.
    A call that is not made returns its own arguments, as a file's path is often all that is used.
    """

    async def read_or_show(_key: str, tool: str, inner: Json) -> Result:
        if tool == "ask_model":
            return Result.text("[The model would write this.]")
        try:
            primitive = (await catalog.tool(tool)).primitive
        except VagusError as error:
            return Result.text(str(error), is_error=True)
        is_named = any(fnmatchcase(primitive.id, glob) for glob in reading)
        if (primitive.read_only or is_named) and not primitive.is_program:
            return await call(tool, inner)
        show(tool, inner)
        return Result.structured(inner)

    return await interpret(code, arguments, read_or_show, time.time())
