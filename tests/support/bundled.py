"""Bundled servers in this process, called through the official client."""

import json

from mcp import Client
from mcp_types import CallToolRequest, CallToolRequestParams, CallToolResult

from vagus.toolbox.launch import load


class Bundled:
    def __init__(self, name, **options):
        self.server = load(name, json.dumps(options, default=str))

    def client(self, **settings):
        return Client(self.server, **settings)

    async def call(self, tool, /, **arguments):
        async with self.client() as client:
            return await client.call_tool(tool, arguments)

    async def call_with(self, meta, tool, /, **arguments):
        """A call with request `_meta`. As in the hub, the output schema is not enforced."""
        params = CallToolRequestParams(name=tool, arguments=arguments, _meta=meta)
        async with self.client() as client:
            return await client.session.send_request(CallToolRequest(params=params), CallToolResult)

    async def data(self, tool, /, **arguments):
        """The structured content of a call that must succeed."""
        result = await self.call(tool, **arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    async def error(self, tool, /, **arguments):
        """The message of a call that must fail."""
        result = await self.call(tool, **arguments)
        assert result.is_error, result.content
        return result.content[0].text
