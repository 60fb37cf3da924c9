import pytest

from vagus.hub.catalog import Catalog, NotFound
from vagus.sources.functions import FunctionSource, FunctionTool
from vagus.sources.source import Health


class Resting(FunctionSource):
    def health(self):
        return Health(state="idle")


async def test_a_tool_whose_server_is_removed_during_a_call_is_reported_as_gone():
    async def review(primitives):
        return []

    catalog = Catalog([Resting("a", [FunctionTool({"name": "b"}, None)])], review)
    entry = await catalog.tool("b")
    catalog.remove("a")

    with pytest.raises(NotFound, match="no longer offers"):
        await catalog.confirm(entry)
