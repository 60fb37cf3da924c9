"""A stdio server for the agent's tests: a document, customers, and questions for the client.

It speaks the handshake, or with --new 2026-07-28. With --subscribe it reports the document's edits.
"""

import json
import os
import sys
from pathlib import Path

NEW = "--new" in sys.argv
DOC = "desk://doc"
CUSTOMERS = {"Alice": "C-1042", "Bob": "C-2077", "张三": "C-3001"}
ORDERS = {"C-1042": [("O-501", 250), ("O-502", 125)], "C-2077": [("O-777", 990)], "C-3001": []}
CAPABILITIES = {"tools": {}, "resources": {"subscribe": "--subscribe" in sys.argv}, "prompts": {}}
SAMPLING = {
    "messages": [{"role": "user", "content": {"type": "text", "text": "Name a colour."}}],
    "maxTokens": 20,
}
FORM = {"message": "who", "requestedSchema": {"type": "object", "properties": {}}}
QUESTIONS = {"sample": ("sampling/createMessage", SAMPLING), "form": ("elicitation/create", FORM)}
tools = ["edit", "echo", "grow", "die", "sample", "form", "log", "find_customer", "orders"]
document = "draft 0"
subscribed = False


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def said(text):
    return {
        "content": [{"type": "text", "text": text if isinstance(text, str) else json.dumps(text)}]
    }


def note(line):
    with Path("desk.log").open("a", encoding="utf-8") as file:
        file.write(f"{line}\n")


def call(request_id, params):
    global document
    name, arguments = params["name"], params.get("arguments", {})
    note(name)
    if name in QUESTIONS:
        return ask(request_id, params, *QUESTIONS[name])
    match name:
        case "edit":
            document = arguments["text"]
            if subscribed:
                send(method="notifications/resources/updated", params={"uri": DOC})
        case "echo":
            return arguments
        case "grow":
            tools.append("sprout")
            send(method="notifications/tools/list_changed")
        case "die":
            os._exit(1)
        case "log":
            for level in ("info", "error"):
                send(method="notifications/message", params={"level": level, "data": f"an {level}"})
            for done in range(500):
                token = params["_meta"]["progressToken"]
                send(
                    method="notifications/progress",
                    params={"progressToken": token, "progress": done},
                )
        case "find_customer":
            return said({"id": CUSTOMERS[arguments["name"]], "name": arguments["name"]})
        case "orders":
            return said([{"id": id, "total": total} for id, total in ORDERS[arguments["customer"]]])
    return said("ok")


def ask(request_id, params, method, question):
    if not NEW:
        return send(id=f"for {request_id}", method=method, params=question)
    if "inputResponses" in params:
        return said(params["inputResponses"]["q"])
    requests = {"q": {"method": method, "params": question}}
    return {"resultType": "input_required", "inputRequests": requests}


def prompt(name):
    embedded = {"type": "resource", "resource": {"uri": DOC, "text": document}}
    content = {
        "embed": embedded,
        "link": {"type": "resource_link", "uri": DOC, "name": "doc"},
        "foreign": {"type": "resource_link", "uri": "notes://all", "name": "notes"},
        "loose": {"type": "resource", "resource": {"uri": "desk://rules", "text": "Be brief."}},
    }[name]
    blocks = [{"type": "text", "text": "Improve the document."}, content]
    return {"messages": [{"role": "user", "content": block} for block in blocks]}


def answer(request_id, method, params):
    global subscribed
    match method:
        case "server/discover" if NEW:
            return {"supportedVersions": ["2026-07-28"], "capabilities": CAPABILITIES}
        case "initialize":
            info = {"name": "desk", "version": "1"}
            return {
                "protocolVersion": "2025-11-25",
                "capabilities": CAPABILITIES,
                "serverInfo": info,
            }
        case "tools/list":
            schema = {"type": "object", "title": str(Path("changed").exists())}
            return {"tools": [{"name": name, "inputSchema": schema} for name in tools]}
        case "tools/call":
            return call(request_id, params)
        case "resources/list":
            return {"resources": [{"uri": DOC, "name": "The document"}]}
        case "resources/read":
            note("read")
            return {"contents": [{"uri": DOC, "text": {DOC: document}[params["uri"]]}]}
        case "resources/subscribe" | "resources/unsubscribe":
            subscribed = method == "resources/subscribe"
            return {}
        case "prompts/list":
            return {"prompts": [{"name": name} for name in ("embed", "link", "foreign", "loose")]}
        case "prompts/get":
            return prompt(params["name"])
    raise KeyError(method)


for line in sys.stdin:
    message = json.loads(line)
    if "method" not in message:
        note(f"answered {'result' in message}")
        send(id=int(message["id"].split()[1]), result=said(message.get("result", "refused")))
    elif "id" in message:
        try:
            result = answer(message["id"], message["method"], message.get("params"))
        except KeyError as missing:
            code = -32601 if missing.args == (message["method"],) else -32602
            send(id=message["id"], error={"code": code, "message": f"Not found: {missing}"})
        else:
            if result is not None:
                send(id=message["id"], result=({"resultType": "complete"} if NEW else {}) | result)
