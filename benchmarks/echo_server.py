"""The least that is a stdio MCP server, so that what is timed is the client.

It speaks the handshake, which every peer does. `echo_server.py N` lists N tools.
"""

import json
import sys

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
COUNT = int(sys.argv[1]) if len(sys.argv) > 1 else 1
TOOLS = [
    {"name": f"echo{index or ''}", "description": "Return the text.", "inputSchema": SCHEMA}
    for index in range(COUNT)
]


def answer(method, params):
    if method == "tools/call":
        return {"content": [{"type": "text", "text": params["arguments"]["text"]}]}
    if method == "tools/list":
        return {"tools": TOOLS}
    if method == "initialize":
        return {
            "protocolVersion": min(params["protocolVersion"], "2025-11-25"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "echo", "version": "1"},
        }
    return {} if method == "ping" else None


def reply(line):
    request = json.loads(line)
    if "id" not in request:
        return ""
    result = answer(request["method"], request.get("params"))
    missing = {"error": {"code": -32601, "message": "Method not found"}}
    body = missing if result is None else {"result": result}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}) + "\n"


pending = b""
while chunk := sys.stdin.buffer.read1(2**16):
    *lines, pending = (pending + chunk).split(b"\n")
    sys.stdout.write("".join(reply(line) for line in lines if line.strip()))
    sys.stdout.flush()
