"""FastMCP's proxy at its fastest: one connected client for all calls, JSON replies, and uvloop."""

import sys

import uvloop
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy


async def main(port: str, command: str, *arguments: str) -> None:
    async with Client(StdioTransport(command, list(arguments)), mode="legacy") as client:
        await create_proxy(client).run_http_async(
            show_banner=False,
            host="127.0.0.1",
            port=int(port),
            log_level="error",
            json_response=True,
            uvicorn_config={"access_log": False},
        )


uvloop.run(main(*sys.argv[1:]))
