"""One task on a pydantic-ai agent: MODEL_URL SERVER_COMMAND..."""

import asyncio
import sys

from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


async def main(url, command, *arguments):
    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=url, api_key="none"))
    agent = Agent(model, toolsets=[MCPToolset(StdioTransport(command, list(arguments)))])
    async with agent:
        result = await agent.run("Echo.", usage_limits=UsageLimits(request_limit=10_000))
    print(result.output)


asyncio.run(main(*sys.argv[1:]))
