"""One task on an mcp-use agent: MODEL_URL SERVER_COMMAND..."""

import asyncio
import sys

from langchain_openai import ChatOpenAI
from mcp_use import MCPAgent, MCPClient


async def main(url, command, *arguments):
    client = MCPClient({"mcpServers": {"echo": {"command": command, "args": list(arguments)}}})
    model = ChatOpenAI(model="scripted", base_url=url, api_key="none")
    print(await MCPAgent(llm=model, client=client, max_steps=10_000).run("Echo."))
    await client.close_all_sessions()


asyncio.run(main(*sys.argv[1:]))
