"""The API and the console on a loopback port, with a scripted model and the notes server."""

import json
import re
from contextlib import asynccontextmanager

from tests.support.command import NOTES
from tests.support.gateway import running
from tests.support.scripted_model import ScriptedServer

TOKEN = "console-token"


def rules(**actions):
    """Rules for the notes server's tools. The action "admin" asks an admin."""
    admin = {"action": "ask", "approver": "admin"}
    return {
        "rules": [
            {"tool": f"notes__{tool}", **(admin if action == "admin" else {"action": action})}
            for tool, action in actions.items()
        ]
    }


def last_said(request):
    return request["messages"][-1]["content"]


@asynccontextmanager
async def site(folder, script=(), tools=(), **config):
    """Gives the `Visitor` who has the console's token."""
    with ScriptedServer(script) as model:
        servers = {"notes": NOTES | {"cwd": str(folder)}} | config.pop("mcpServers", {})
        config = {"model": model.config, "mcpServers": servers} | config
        config["gateway"] = {"drainSeconds": 0.1} | config.get("gateway", {})
        async with running(config, tools, TOKEN) as served:
            served.model, served.notes = model, folder / "notes.txt"
            yield Visitor(served, TOKEN)


class Visitor:
    def __init__(self, served, token):
        self.served, self.token = served, token

    async def other(self, name, *groups):
        return Visitor(self.served, await self.served.host.store.keys.add(name, groups))

    def request(self, method, path, headers=(), **options):
        headers = {"Authorization": f"Bearer {self.token}", **dict(headers)}
        return self.served.http.request(method, self.served.url + path, headers=headers, **options)

    async def send(self, method, path, body=None, status=200, **options):
        async with self.request(method, f"/v1/{path}", json=body, **options) as response:
            assert response.status == status, await response.text()
            reply = await response.json()
        return reply if status == 200 else reply["error"]["message"]

    async def get(self, path, status=200):
        return await self.send("GET", path, status=status)

    async def post(self, path, status=200, /, **body):
        return await self.send("POST", path, body, status)

    async def start(self, task="Go.", **options):
        return (await self.post("runs", task=task, **options))["run_id"]

    async def events(self, run_id, until=None, **options):
        """Up to the end of the stream, or to the first of the type `until`."""
        events = []
        async with self.request("GET", f"/v1/runs/{run_id}/events", **options) as response:
            assert response.content_type == "text/event-stream"
            async for line in response.content:
                if line.startswith(b"data:"):
                    events.append(json.loads(line[5:]))
                    if events[-1]["type"] == until:
                        break
        return events

    async def end(self, run_id):
        await self.events(run_id)
        return await self.get(f"runs/{run_id}")

    async def waiting(self):
        return (await self.get("approvals"))["approvals"]

    async def upload(self, name, content, status=200):
        return await self.send("PUT", "uploads", status=status, data=content, params={"name": name})

    async def download(self, path):
        async with self.request("GET", f"/v1/{path}") as response:
            assert (response.status, response.content_type) == (200, "application/octet-stream")
            return await response.read()

    async def say(self, run_id, task, **options):
        """Take another turn, to its end."""
        await self.post(f"runs/{run_id}/messages", task=task, **options)
        return await self.end(run_id)


def bundled(name, root, **keys):
    """The entry of a bundled server that works in one folder."""
    root.mkdir(exist_ok=True)
    return {"builtin": name, "options": {"roots": [str(root)]} | keys.pop("options", {}), **keys}


def upload_path(request):
    """Where the last message says that its first upload is."""
    said = json.dumps([each for each in request["messages"] if each["role"] == "user"][-1])
    return re.search(r'uploads at \\"(.+?)\\"', said)[1].encode().decode("unicode_escape")
