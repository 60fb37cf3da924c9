"""A gateway on a loopback port, and plain clients of both eras that show what is on the wire."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from itertools import count
from pathlib import Path

import aiohttp

from tests.support.command import VAGUS, write_config
from vagus import Gateway, Host
from vagus.server.app import Server
from vagus.server.listening import address_of, bind, serving

NEWEST = "2026-07-28"
KEY = "io.modelcontextprotocol/"
ASKABLE = {"elicitation": {}, "sampling": {}, "roots": {}}
UPSTREAM = Path(__file__).with_name("upstream.py")


def upstream(era="new", label=None, **options):
    return {"command": sys.executable, "args": ["-IS", str(UPSTREAM), era, label or era], **options}


def shop(folder, label="shop", *flags, **options):
    """The entry of the server that has an MCP App."""
    script = str(UPSTREAM.with_name("shop_server.py"))
    arguments = ["-IS", script, label, *flags]
    return {"command": sys.executable, "args": arguments, "cwd": str(folder), **options}


@contextmanager
def served(folder, *flags, env=None, **config):
    """`vagus serve` as a process, with its `url`. Its log is in the folder."""
    command = [VAGUS, "serve", "--port", "0", "--config", write_config(folder, **config), *flags]
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=env
        ) as process,
    ):
        try:
            process.url = process.stdout.readline().split()[-1].removesuffix("/mcp")
            yield process
        finally:
            process.terminate()


class Running:
    def __init__(self, url, http, host=None, gateway=None):
        self.url, self.http, self.host, self.gateway = url, http, host, gateway

    async def client(self, era="new", *, key=None, path="/mcp", headers=(), **options):
        headers = dict(headers) | ({"Authorization": f"Bearer {key}"} if key else {})
        client = Client(self.http, self.url + path, era, headers, **options)
        if era != "new":
            await client.initialize("2025-11-25" if era == "old" else era)
        return client

    async def keyed(self, name, *groups, era="new", **options):
        return await self.client(era, key=await self.host.store.keys.add(name, groups), **options)


@asynccontextmanager
async def running(config, tools=(), console_token=None, *, watch=False):
    """A gateway in this process. With a token, it has the API and the console too."""
    host = Host(config, tools=tools, bundled=False, watch=watch)
    with bind(host.config, "127.0.0.1", 0) as listener:
        url = address_of(host.config, "127.0.0.1", listener)
        gateway = Gateway(host, address=url)
        if console_token:
            gateway = Server(host, address=url, console_token=console_token)
        async with gateway, serving(gateway, host.config, listener):
            async with aiohttp.ClientSession() as http:
                yield Running(url, http, host, gateway)
            await gateway.drain()


class Client:
    def __init__(self, http, url, era, headers, capabilities=ASKABLE, answer=None):
        self.http, self.url, self.headers = http, url, headers
        self.new = era == "new"
        self.capabilities = capabilities
        self.answer = answer or (lambda _: {"action": "accept", "content": {"name": "Ada"}})
        self.heard = asyncio.Queue()  # notifications
        self.asked = []
        self._ids = count(1)

    async def initialize(self, revision):
        about = {"capabilities": self.capabilities, "clientInfo": {"name": "test", "version": "1"}}
        self.greeting = await self.result("initialize", protocolVersion=revision, **about)
        self.headers |= {"Mcp-Session-Id": self.response.headers["Mcp-Session-Id"]}

    def post(self, message, headers=()):
        body = message if isinstance(message, list) else {"jsonrpc": "2.0", **message}
        return self.http.post(self.url, json=body, headers=self.headers | dict(headers))

    async def send(self, method, *, id=None, headers=(), **params):
        """One request's response, or None if its stream ended with none."""
        if self.new:
            envelope = {
                KEY + "protocolVersion": NEWEST,
                KEY + "clientCapabilities": self.capabilities,
            }
            params["_meta"] = envelope | params.get("_meta", {})
            named = params.get("name") or params.get("uri") or params.get("taskId")
            standard = {"MCP-Protocol-Version": NEWEST, "Mcp-Method": method, "Mcp-Name": named}
            headers = {name: each for name, each in (standard | dict(headers)).items() if each}
        request = {"id": id or next(self._ids), "method": method, "params": params}
        async with self.post(request, headers) as response:
            self.response = response
            if response.content_type == "application/json":
                return await response.json()
            return await self._follow(response)

    async def result(self, method, **params):
        """Its result, after as many rounds of input as it takes."""
        more = {}
        while True:
            response = await self.send(method, **params, **more)
            assert "result" in response, response
            result = response["result"]
            if result.get("resultType") != "input_required":
                return result
            self.asked += result["inputRequests"].values()
            answers = {key: self.answer(each) for key, each in result["inputRequests"].items()}
            more = {"inputResponses": answers, "requestState": result["requestState"]}

    async def call(self, tool, **arguments):
        return await self.result("tools/call", name=tool, arguments=arguments)

    async def text(self, tool, **arguments):
        return (await self.call(tool, **arguments))["content"][0]["text"]

    async def inspect(self, server):
        return json.loads(await self.text(f"{server}__inspect_call"))

    async def names(self):
        return [tool["name"] for tool in (await self.result("tools/list"))["tools"]]

    async def hears(self, method):
        while (message := await self.heard.get())["method"] != f"notifications/{method}":
            pass
        return message["params"]

    @asynccontextmanager
    async def listening(self, *uris):
        """The task that reads its stream of changes."""
        if self.new:
            wanted = {"toolsListChanged": True, "resourceSubscriptions": uris}
            task = asyncio.create_task(self.send("subscriptions/listen", notifications=wanted))
            await self.hears("subscriptions/acknowledged")
        else:
            stream = await self.http.get(self.url, headers=self.headers)
            task = asyncio.create_task(self._follow(stream))
            for uri in uris:
                await self.result("resources/subscribe", uri=uri)
        try:
            yield task
        finally:
            task.cancel()

    async def _follow(self, response):
        async with response:
            async for line in response.content:
                if not line.startswith(b"data:"):
                    continue
                message = json.loads(line[5:])
                if "method" not in message:
                    return message
                if "id" not in message:
                    self.heard.put_nowait(message)
                    continue
                self.asked.append(message)
                answer = self.answer(message)
                reply = {"error" if "code" in answer else "result": answer}
                (await self.post({"id": message["id"], **reply})).release()
        return None


async def eventually(condition):
    """For what sends no event, such as the end of a process."""
    async with asyncio.timeout(60):
        while not (await found if asyncio.iscoroutine(found := condition()) else found):
            await asyncio.sleep(0.02)
