"""A well-behaved stdio server that starts at once. It keeps notes in `notes.txt` in its folder.

It also writes its process id to `started.txt`, and each cancelled request to `cancelled.txt`.
"""

import json
import os
import sys
from pathlib import Path

NOTES = Path("notes.txt")
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
NOTHING = {"type": "object"}
FORM = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer", "minimum": 0}},
    "required": ["name"],
}
READ_ONLY = {"readOnlyHint": True}
TOOLS = [
    {"name": "add", "description": "Add a note.", "inputSchema": TEXT},
    {"name": "count", "description": "Count the notes.", "annotations": READ_ONLY},
    {"name": "sign", "description": "Ask who is signing."},
    {"name": "wait", "description": "Report progress, and finish when `go` is called."},
    {"name": "go", "description": "Let `wait` finish."},
]
TOPIC = {"name": "topic", "required": True}
LISTS = {
    "tools/list": {"tools": [{"inputSchema": NOTHING} | tool for tool in TOOLS]},
    "resources/list": {"resources": [{"uri": "notes://all", "name": "All notes"}]},
    "resources/templates/list": {
        "resourceTemplates": [{"uriTemplate": "notes://line/{number}", "name": "One note"}]
    },
    "prompts/list": {"prompts": [{"name": "review", "arguments": [TOPIC]}]},
}
waiting = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def said(text):
    return {"content": [{"type": "text", "text": text}]}


def append(path, line):
    with Path(path).open("a", encoding="utf-8") as file:
        file.write(f"{line}\n")


def notes():
    return NOTES.read_text(encoding="utf-8").splitlines() if NOTES.exists() else []


def call(request_id, params):
    match params["name"]:
        case "add":
            append(NOTES, params["arguments"]["text"])
            return said(f"Added {params['arguments']['text']}")
        case "count":
            return said(f"{len(notes())} notes")
        case "sign":
            question = {"message": "Who signs?", "requestedSchema": FORM}
            send(id=f"sign {request_id}", method="elicitation/create", params=question)
        case "wait":
            waiting.append(request_id)
            if token := params.get("_meta", {}).get("progressToken"):
                progress = {"progressToken": token, "progress": 1, "total": 4, "message": "begun"}
                send(method="notifications/progress", params=progress)
        case "go":
            while waiting:
                send(id=waiting.pop(), result=said("waited"))
            return said("gone")
    return None


def answer(request_id, method, params):
    match method:
        case "initialize":
            capabilities = {"tools": {}, "resources": {}, "prompts": {}, "completions": {}}
            info = {"name": "notes", "version": "1"}
            return {
                "protocolVersion": "2025-11-25",
                "capabilities": capabilities,
                "serverInfo": info,
            }
        case "tools/call":
            return call(request_id, params)
        case "resources/read":
            last = params["uri"].rpartition("/")[2]
            text = notes()[int(last) - 1] if last.isdigit() else "\n".join(notes())
            return {"contents": [{"uri": params["uri"], "text": text}]}
        case "prompts/get":
            text = f"Review the notes on {params['arguments']['topic']}."
            return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
        case "completion/complete":
            typed = params["argument"]["value"]
            values = [each for each in ("travel", "taxes", "work") if each.startswith(typed)]
            return {"completion": {"values": values}}
    return LISTS[method]


append("started.txt", os.getpid())
for line in sys.stdin:
    message = json.loads(line)
    if "method" not in message:
        send(id=int(message["id"].split()[1]), result=said(json.dumps(message["result"])))
    elif message["method"] == "notifications/cancelled":
        append("cancelled.txt", message["params"]["requestId"])
    elif "id" in message:
        try:
            if result := answer(message["id"], message["method"], message.get("params")):
                send(id=message["id"], result=result)
        except LookupError as missing:
            code = -32602 if message["method"].endswith(("/read", "/get")) else -32601
            send(id=message["id"], error={"code": code, "message": f"Not found: {missing}"})
