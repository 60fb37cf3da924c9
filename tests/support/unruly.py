"""An MCP server of either era that misbehaves on request.

Its quirks say how it starts and lists, and each tool is one way of answering a call. As a script
it serves stdio: `unruly.py QUIRKS journal=FILE`. `unruly_web` serves the other transports.
"""

import asyncio
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

NEWEST = "2026-07-28"
META = "io.modelcontextprotocol/"
FORM = {"type": "object", "properties": {"name": {"type": "string", "default": "nobody"}}}


class Failure(Exception):
    def __init__(self, code, message="no", data=None):
        self.error = {"code": code, "message": message, "data": data}


class Unruly:
    """One session. `send` takes a message, or bytes that are to go out as they are."""

    def __init__(self, quirks, note, broadcast):
        self.quirks = quirks
        self.revision = quirks.get("revision", "2025-11-25")
        self.note = note
        self.broadcast = broadcast
        self.extra_tools = list(quirks.get("tools", ()))
        self.listens = {}
        self.subscribed = set()
        self.questions = {}
        self.ids = itertools.count(1)
        self.tasks = {}

    async def handle(self, message, send):
        self.note(message)
        method, id = message.get("method"), message.get("id")
        if method is None:
            self.questions.pop(id).set_result(message)
        elif id is None:
            if method == "notifications/cancelled":
                self.listens.pop(message["params"]["requestId"], None)
        else:
            try:
                result = await self.answer(method, message.get("params", {}), id, send)
                send({"jsonrpc": "2.0", "id": id, "result": result})
            except Failure as failure:
                send({"jsonrpc": "2.0", "id": id, "error": failure.error})

    async def answer(self, method, params, id, send):
        match self.quirks.get(method):
            case "silence":
                await forever()
            case "exit":
                os._exit(1)
            case int(code):
                raise Failure(code)
            case {"code": code, "data": data}:
                raise Failure(code, data=data)
            case dict(result):
                return result
        capabilities = self.quirks.get("capabilities") or {
            "tools": {"listChanged": True},
            "prompts": {},
            "resources": {"subscribe": True},
            "logging": {},
            "extensions": {f"{META}tasks": {}},
        }
        match method, self.revision == NEWEST:
            case "server/discover", True:
                return {"supportedVersions": [NEWEST], "capabilities": capabilities}
            case "initialize", False:
                return {"protocolVersion": self.revision, "capabilities": capabilities}
            case "subscriptions/listen", True:
                self.listens[id] = params["notifications"], send
                send(tagged("notifications/subscriptions/acknowledged", params, id))
                await forever()
            case "resources/subscribe", False:
                self.subscribed.add(params["uri"])
            case "resources/unsubscribe", False:
                self.subscribed.discard(params["uri"])
            case "logging/setLevel", False:
                pass
            case "tools/list", _:
                return self.page(params.get("cursor"))
            case "prompts/list", _:
                return {"prompts": [{"name": "greet"}]}
            case "resources/list", _:
                return {"resources": [{"uri": "demo://a", "name": "a"}]}
            case "tools/call", _:
                tool = getattr(self, f"tool_{params['name']}", self.tool_echo)
                result = await tool(Call(self, params, id, send), **params.get("arguments", {}))
                return result if isinstance(result, dict) else text(result)
            case (("tasks/get" | "tasks/update" | "tasks/result" | "tasks/cancel"), _):
                return await self.task_step(method, Call(self, params, id, send))
            case _:
                raise Failure(-32601)
        return {}

    def page(self, cursor):
        names = [name.removeprefix("tool_") for name in dir(self) if name.startswith("tool_")]
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
        next(tool for tool in tools if tool["name"] == "task")["execution"] = {
            "taskSupport": "required"
        }
        tools += self.extra_tools
        at = int(cursor or 0)
        match self.quirks.get("paging"):
            case "pages":
                more = {"nextCursor": str(at + 3)} if at + 3 < len(tools) else {}
                return {"tools": tools[at : at + 3], **more}
            case "stuck":
                return {"tools": tools, "nextCursor": "1"}
            case "circle":
                return {"tools": tools[at::2], "nextCursor": str(1 - at)}
            case "endless":
                return {"tools": [{"name": f"t{at}"}], "nextCursor": str(at + 1)}
        return {"tools": tools}

    def announce(self, method, params, wanted):
        if self.revision != NEWEST:
            self.broadcast(notice(method, params))
        for id, (asked, send) in self.listens.items():
            if wanted(asked):
                send(tagged(method, params, id))

    async def task_step(self, method, call):
        task = self.tasks[call.params["taskId"]]
        task.update(call.params.get("inputResponses", {}))
        if method == "tasks/result":
            if task["ending"] == "never":
                await forever()
            return await self.tool_ask(call) if task["ending"] == "ask" else text("finished")
        task["polls"] += 1
        state = {"taskId": call.params["taskId"], "pollIntervalMs": 1}
        if task["polls"] < 3 or task["ending"] == "never":
            return state | {"status": "working", "statusMessage": "busy"}
        if task["ending"] == "fail":
            return state | {"status": "failed", "error": {"code": -32000, "message": "it broke"}}
        if task["ending"] == "ask" and "q" not in task:
            return state | {"status": "input_required", "inputRequests": {"q": QUESTIONS["form"]}}
        outcome = json.dumps([task["q"]]) if "q" in task else "finished"
        return state | {"status": "completed", "result": text(outcome)}

    async def tool_echo(self, call, **arguments):
        return arguments.get("text", "")

    async def tool_about(self, call):
        facts = {"pid": os.getpid(), "cwd": str(Path.cwd()), "env": dict(os.environ)}
        return json.dumps(facts | {"meta": call.params["_meta"]})

    async def tool_hang(self, call):
        call.progress(0)
        await forever()

    async def tool_die(self, call, unless=None):
        if unless:
            if Path(unless).exists():
                return "survived"
            Path(unless).touch()
        print("the last words", file=sys.stderr, flush=True)
        os._exit(3)

    async def tool_refuse(self, call):
        raise Failure(-32602, "wrong arguments", {"field": "a"})

    async def tool_slow(self, call, steps, pause):
        for step in range(steps):
            call.progress(step)
            await asyncio.sleep(pause)
        return "done"

    async def tool_big(self, call, size, id_last=False):
        result = text("x" * size)
        if id_last:
            call.send({"result": result, "jsonrpc": "2.0", "id": call.id})
            await forever()
        return result

    async def tool_raw(self, call, latin1):
        """Sends these bytes, with the request's id in place of `ID`, and nothing more."""
        call.send(latin1.replace("ID", str(call.id)).encode("latin-1"))
        await forever()

    async def tool_shout(self, call, line, times=1):
        sys.stderr.write(f"{line}\n" * times)
        sys.stderr.flush()
        return "shouted"

    async def tool_log(self, call):
        for level in ("debug", "error"):
            call.send(notice("notifications/message", {"level": level, "data": f"an {level}"}))
        return "logged"

    async def tool_grow(self, call, tool):
        self.extra_tools.append(tool)
        self.announce(
            "notifications/tools/list_changed", {}, lambda asked: asked["toolsListChanged"]
        )
        return "grown"

    async def tool_touch(self, call, uri):
        if self.revision == NEWEST or uri in self.subscribed:
            self.announce(
                "notifications/resources/updated",
                {"uri": uri},
                lambda asked: uri in asked.get("resourceSubscriptions", ()),
            )
        return "touched"

    async def tool_ask(self, call, kinds=("form",)):
        if self.revision != NEWEST:
            answers = await asyncio.gather(*(call.ask(QUESTIONS[kind]) for kind in kinds))
        elif call.params.get("requestState") == "mine":
            answers = [call.params["inputResponses"][kind] for kind in kinds]
        else:
            requests = {kind: QUESTIONS[kind] for kind in kinds}
            return {
                "resultType": "input_required",
                "inputRequests": requests,
                "requestState": "mine",
            }
        return text(json.dumps(answers))

    async def tool_task(self, call, ending="well"):
        task = {"taskId": f"task{len(self.tasks)}", "status": "working", "pollIntervalMs": 1}
        self.tasks[task["taskId"]] = {"ending": ending, "polls": 0}
        if self.revision != NEWEST and "task" in call.params:
            return {"task": task}
        if f"{META}tasks" in call.params["_meta"][f"{META}clientCapabilities"]["extensions"]:
            return {"resultType": "task", **task}
        raise Failure(-32601, "only as a task")

    async def tool_breed(self, call):
        """Leaves processes that ignore SIGTERM: in its group, in a new session, and an orphan."""
        stubborn = "trap '' TERM; echo $$; exec sleep 300"
        ways = [
            {"args": ["sh", "-c", stubborn]},
            {"args": ["sh", "-c", stubborn], "start_new_session": True, "env": {}},
            {"args": ["sh", "-c", 'sh -c "$0" &', stubborn], "start_new_session": True},
        ]
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self.quirks["outlives_stdin"] = True
        children = [subprocess.Popen(**way, stdout=subprocess.PIPE) for way in ways]
        return json.dumps([os.getpid(), *(int(child.stdout.readline()) for child in children)])


QUESTIONS = {
    "form": {
        "method": "elicitation/create",
        "params": {"message": "Who?", "requestedSchema": FORM},
    },
    "sample": {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 5}},
    "roots": {"method": "roots/list"},
    "ping": {"method": "ping"},
}


class Call:
    def __init__(self, server, params, id, send):
        self.server, self.params, self.id, self.send = server, params, id, send

    def progress(self, step):
        token = self.params["_meta"]["progressToken"]
        self.send(notice("notifications/progress", {"progressToken": token, "progress": step}))

    async def ask(self, request):
        id = next(self.server.ids)
        self.server.questions[id] = reply = asyncio.get_running_loop().create_future()
        self.send({"jsonrpc": "2.0", "id": id, **request})
        return (await reply).get("result", "refused")


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def notice(method, params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


def tagged(method, params, id):
    return notice(method, params | {"_meta": {f"{META}subscriptionId": id}})


def encoded(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


async def forever():
    await asyncio.Event().wait()


async def serve_stdio(quirks, journal):
    def note(message):
        with Path(journal).open("a", encoding="utf-8") as file:
            print(json.dumps({"pid": os.getpid(), **message}), file=file)

    def send(message):
        sys.stdout.buffer.write(encoded(message) + b"\n")
        sys.stdout.buffer.flush()

    note({"method": "started"})
    if reason := quirks.get("exit"):
        sys.exit(reason)
    time.sleep(quirks.get("delay", 0))
    sys.stdout.buffer.write(quirks.get("banner", "").encode("latin-1"))
    server, handling = Unruly(quirks, note, send), []
    while line := await asyncio.to_thread(sys.stdin.buffer.readline):
        handling.append(asyncio.create_task(server.handle(json.loads(line), send)))
        await asyncio.sleep(0)
    if quirks.get("outlives_stdin"):
        await forever()
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(serve_stdio(json.loads(sys.argv[1]), sys.argv[2].removeprefix("journal=")))
