"""An open connection to a server, as it looks from above in either era."""

from typing import Protocol

from vagus.protocol.exchange import Exchange
from vagus.protocol.link import Link
from vagus.protocol.result import Json, Result


class Connection(Protocol):
    link: Link
    revision: str
    capabilities: Json
    instructions: str

    async def request(self, method: str, params: Json, exchange: Exchange) -> Result:
        """A caller's request, and its result in the newest revision's terms."""

    async def ask(self, method: str, params: Json, patience: float) -> Json:
        """One of Vagus's own requests."""

    def learn(self, tools: list[Json]) -> list[Json]:
        """Note how its tools are to be called. Returns them as they are to be offered."""

    async def watch(self, uris: frozenset[str]) -> None:
        """From now on, hear of list changes and of updates to exactly these resources."""
