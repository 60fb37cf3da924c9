"""Offers `run_code` and the macros as tools.

Every host lists these, so the interpreter is imported only when one is called.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from vagus.config.settings import Config
from vagus.errors import VagusError
from vagus.hub.catalog import Catalog
from vagus.macros.files import MACRO_SERVER, macro_files, read_macro
from vagus.protocol.context import RequestContext
from vagus.protocol.result import Json, Result
from vagus.sources.functions import FunctionSource, FunctionTool
from vagus.sources.primitive import PROGRAM
from vagus.sources.source import Listing

RUN_CODE = "run_code"

_RUN_CODE_DEFINITION: Json = {
    "name": RUN_CODE,
    "description": (
        "Run a short Python program that calls the other tools, for work over many items or large "
        "results. Call a tool as a plain function, with named arguments: tool_name(x=1), or "
        'call("tool-name", {"x": 1}). It returns its structured or JSON result, or else text, and '
        "raises RuntimeError if it fails. You get back only what is printed and the value of the "
        "last line, or of main(**arguments) if the program defines main and does not call it. No "
        "files or network; only basic modules such as json, re, math and datetime."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "code": {"type": "string"},
            "arguments": {"type": "object", "additionalProperties": True},
        },
        "required": ["code"],
    },
    # It is for Vagus's own agent: other hosts have their own ways to run code.
    "_meta": {PROGRAM: True, "vagus/hidden": True},
}


def program_sources(catalog: Catalog, config: Callable[[], Config]) -> list[FunctionSource]:
    """Return the hub's two sources of programs: `run_code` and the macros."""
    return [_CodeSource(config), _MacroSource(catalog)]


class _CodeSource(FunctionSource):
    """The source of `run_code`, which is listed only while code mode is on."""

    def __init__(self, config: Callable[[], Config]) -> None:
        super().__init__("code", [FunctionTool(_RUN_CODE_DEFINITION, self._run)])
        self._settings = config
        self._empty_listing = Listing()

    async def listing(self, *, fresh: bool = False) -> Listing:
        return await super().listing() if self._settings().agent.code_mode else self._empty_listing

    async def _run(self, arguments: Json, context: RequestContext) -> Result:
        from vagus.macros.execution import run_code

        return await run_code(arguments["code"], arguments.get("arguments") or {}, context)


class _MacroSource(FunctionSource):
    """The source of the macros.

    Each listing checks the folder, as a macro may be saved or edited while a host is running.
    """

    def __init__(self, catalog: Catalog) -> None:
        super().__init__(MACRO_SERVER, [], prefix=True)
        self._catalog = catalog
        self._files: dict[str, tuple[int, int]] = {}

    async def listing(self, *, fresh: bool = False) -> Listing:
        files = {}
        with suppress(OSError):
            for path in macro_files():
                status = path.stat()
                files[path.stem] = (status.st_mtime_ns, status.st_size)
        if files != self._files:
            self._files = files
            self.set_tools([tool for name in files if (tool := self._tool(name))])
        return await super().listing()

    def _tool(self, name: str) -> FunctionTool | None:
        try:
            macro = read_macro(name)
        except VagusError as error:
            self._catalog.notices.append(f"A macro is left out: {error}")
            return None
        definition = {
            "name": name,
            "description": macro.description,
            "inputSchema": macro.parameters,
            "_meta": {PROGRAM: True},
        }
        return FunctionTool(definition, partial(self._run, name))

    async def _run(self, name: str, arguments: Json, context: RequestContext) -> Result:
        from vagus.macros.execution import run_macro

        return await run_macro(name, arguments, context, self._catalog)
