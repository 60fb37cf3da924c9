"""Other people's clients, through the gateway to the reference server and to a newest one."""

import json
import os
import subprocess

import pytest

from tests.support.command import VAGUS
from tests.support.gateway import served, upstream
from tests.support.programs import NODE_BIN, NODE_MODULES, PROGRAMS, program

pytestmark = pytest.mark.full

TYPESCRIPT = """
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { WebSocketClientTransport } from "@modelcontextprotocol/sdk/client/websocket.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const url = process.argv[1];
for (const transport of [
  new StreamableHTTPClientTransport(new URL(`${url}/mcp`)),
  new SSEClientTransport(new URL(`${url}/sse`)),
  new WebSocketClientTransport(new URL(`${url.replace("http", "ws")}/ws`)),
]) {
  const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {} } });
  const answer = { action: "accept", content: { username: "ada" } };
  client.setRequestHandler(ElicitRequestSchema, () => answer);
  await client.connect(transport);
  const { tools } = await client.listTools();
  const sum = await client.callTool({ name: "everything__get-sum", arguments: { a: 1, b: 2 } });
  const asked = await client.callTool({ name: "new__test_elicitation" });
  console.log(JSON.stringify([tools.length, sum.content[0].text, asked.content[0].text]));
  await client.close();
}
"""
LANGCHAIN = """
import asyncio, sys
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_mcp_adapters.client import MultiServerMCPClient

class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self

async def main():
    client = MultiServerMCPClient({"vagus": {"url": sys.argv[1], "transport": "streamable_http"}})
    call = {"id": "1", "name": "everything__get-sum", "args": {"a": 1, "b": 2}}
    model = Scripted(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("Done.")]))
    state = await create_agent(model, await client.get_tools()).ainvoke({"messages": "Add."})
    print(state["messages"][2].text)

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    everything = {"command": program("node"), "args": [program("mcp-server-everything")]}
    servers = {"everything": everything, "new": upstream()}
    with served(
        folder, mcpServers=servers, env=os.environ | {"VAGUS_HOME": str(folder)}
    ) as process:
        process.config = folder / "vagus.json"
        yield process


def output(*command, home):
    env = {"PATH": f"{NODE_BIN}{os.pathsep}{os.environ['PATH']}", "HOME": str(home)}
    return subprocess.check_output(command, cwd=NODE_MODULES.parent, env=env, encoding="utf-8")


@pytest.mark.parametrize(("mode", "stdio"), [("auto", False), ("legacy", False), ("auto", True)])
async def test_the_python_sdk(gateway, home, mode, stdio):
    from mcp import Client, StdioServerParameters, types

    async def elicit(_context, _params):
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    async def report(done, *_):
        progress.append(done)

    progress, server = [], f"{gateway.url}/mcp"
    if stdio:
        words = ["serve", "--stdio", "--config", str(gateway.config)]
        server = StdioServerParameters(command=VAGUS, args=words, env={"VAGUS_HOME": str(home)})
    async with Client(server, mode=mode, elicitation_callback=elicit) as client:
        assert client.protocol_version == ("2026-07-28" if mode == "auto" else "2025-11-25")
        assert "everything__echo" in [tool.name for tool in (await client.list_tools()).tools]
        asked = await client.call_tool("everything__trigger-elicitation-request", {})
        assert "Ada" in asked.model_dump_json()
        await client.call_tool("new__test_tool_with_progress", {}, progress_callback=report)
        assert progress == [0, 50, 100]
        weather = await client.call_tool(
            "everything__get-structured-content", {"location": "Chicago"}
        )
        assert "temperature" in weather.structured_content
        assert (await client.read_resource("demo://resource/dynamic/text/1")).contents
        assert (await client.get_prompt("everything__simple-prompt")).messages


def test_the_typescript_sdk_over_each_transport(gateway, home):
    lines = output(program("node"), "--input-type=module", "-e", TYPESCRIPT, gateway.url, home=home)
    assert len(lines.splitlines()) == 3
    for tools, total, asked in map(json.loads, lines.splitlines()):
        assert tools > 40
        assert "is 3" in total
        assert "ada" in asked


def test_the_inspector(gateway, home):
    call = [
        "--method",
        "tools/call",
        "--tool-name",
        "everything__echo",
        "--tool-arg",
        "message=你好",
    ]
    shown = output(program("mcp-inspector"), "--cli", f"{gateway.url}/mcp", *call, home=home)
    assert json.loads(shown)["content"][0]["text"] == "Echo: 你好"


def test_a_langchain_agent(gateway, home):
    python = PROGRAMS / "langchain" / "bin" / "python"
    assert "is 3" in output(python, "-c", LANGCHAIN, f"{gateway.url}/mcp", home=home)
