"""Supervised `McpSource`s in front of unruly ones, and short ways to call them."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack

import psutil
import pytest

from tests.support import unruly
from tests.support.unruly_web import UnrulyWeb
from vagus.config.servers import Command, Remote, ServerConfig
from vagus.protocol.context import RequestContext
from vagus.sources.server import McpSource

OLD, NEW = "2025-11-25", "2026-07-28"
PATHS = {"http": "/mcp", "sse": "/sse", "websocket": "/ws"}
WAYS = [
    ("stdio", OLD),
    ("stdio", NEW),
    ("http", OLD),
    ("http", NEW),
    ("sse", OLD),
    ("websocket", NEW),
]
every_way = pytest.mark.parametrize(("transport", "revision"), WAYS)
both_eras = pytest.mark.parametrize("revision", [OLD, NEW])


class Rig(AsyncExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.journal = folder / "journal"
        self.web = None

    def command(self, quirks=None, **fields):
        args = ("-IS", unruly.__file__, json.dumps(quirks or {}), f"journal={self.journal}")
        return Command(
            **{"command": sys.executable, "args": args, "cwd": str(self.folder)} | fields
        )

    async def host(self, quirks=None, **options):
        self.web = await UnrulyWeb(quirks or {}).start(**options)
        self.push_async_callback(self.web.stop)
        return self.web

    def server(self, endpoint, *, name="unruly", given=None, **options):
        config = ServerConfig(name=name, endpoint=endpoint, **options)
        given = {"capabilities": {"elicitation": {}, "sampling": {}}} | (given or {})
        server = McpSource(config, **given)
        self.push_async_callback(server.close)
        return server

    async def over(self, transport, revision=OLD, quirks=None, **options):
        quirks = {"revision": revision} | (quirks or {})
        if transport == "stdio":
            return self.server(self.command(quirks), **options)
        url = (await self.host(quirks)).url + PATHS[transport]
        return self.server(Remote(url=url, transport=transport), **options)

    def heard(self, method):
        """The messages of that method that reached the server."""
        if self.web:
            messages = self.web.messages
        else:
            lines = (
                self.journal.read_text("utf-8").split("\n")[:-1] if self.journal.exists() else []
            )
            messages = map(json.loads, lines)
        return [message for message in messages if message.get("method") == method]

    def pids(self):
        return [message["pid"] for message in self.heard("started")]


@pytest.fixture
async def rig(tmp_path):
    async with Rig(tmp_path) as made:
        yield made


async def send(server, tool, context=None, /, **arguments):
    params = {"name": tool, "arguments": arguments}
    return await server.request("tools/call", params, context or RequestContext())


async def call(server, tool, context=None, /, **arguments):
    """The text of the result."""
    return text_of(await send(server, tool, context, **arguments))


async def hanging(server, owner=""):
    """The task of a call that the server has begun, and will never answer."""
    begun = asyncio.Event()
    context = RequestContext(owner=owner, notify=lambda *_: begun.set())
    task = asyncio.create_task(call(server, "hang", context))
    await begun.wait()
    return task


def text_of(result):
    return result.json()["content"][0]["text"]


def names(listing):
    return [tool["name"] for tool in listing.tools]


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def until(condition):
    """For what raises no event here, such as the end of another program's process."""
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)
