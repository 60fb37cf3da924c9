"""Python functions in this process, as a source: a program's own tools, macros and `run_code`."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from vagus.config.servers import Functions, ServerConfig
from vagus.protocol.exchange import Exchange
from vagus.protocol.result import Json, Result
from vagus.sources.source import Health, Listener, Listing
from vagus.wire.failures import NotSent


class FunctionTool(Struct, frozen=True):
    definition: Json  # an MCP tool object
    run: Callable[[Json, Exchange], Awaitable[Result]]


class FunctionSource:
    def __init__(self, name: str, tools: Sequence[FunctionTool], *, prefix: bool = False) -> None:
        self.config = ServerConfig(name=name, endpoint=Functions(), prefix=prefix, shared=True)
        self._listeners: list[Listener] = []
        self.offer(tools)

    def offer(self, tools: Sequence[FunctionTool]) -> None:
        """Replace its tools."""
        self._tools = {tool.definition["name"]: tool for tool in tools}
        self._listing = Listing(tools=tuple(tool.definition for tool in tools))
        for listener in self._listeners:
            listener("notifications/tools/list_changed", {})

    async def listing(self, *, fresh: bool = False) -> Listing:
        return self._listing

    async def request(
        self, method: str, params: Json, exchange: Exchange, *, repeatable: bool = False
    ) -> Result:
        tool = self._tools.get(params.get("name")) if method == "tools/call" else None
        if tool is None:
            raise NotSent(f'"{self.config.name}" does not offer "{params.get("name", method)}".')
        return await tool.run(params["arguments"], exchange)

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
