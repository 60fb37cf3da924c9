"""The least that is a stdio MCP server, so that what is timed is the client.

It speaks the handshake, which every peer does. `echo_server.py N` lists N tools.
"""

import json
import os
import sys

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
COUNT = int(sys.argv[1]) if len(sys.argv) > 1 else 1
TOOLS = [
    {"name": f"echo{index or ''}", "description": "Return the text.", "inputSchema": SCHEMA}
    for index in range(COUNT)
]
decode, encode = json.JSONDecoder().decode, json.JSONEncoder(check_circular=False).encode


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
    request = decode(line)
    if "id" not in request:
        return ""
    result = answer(request["method"], request.get("params"))
    missing = {"error": {"code": -32601, "message": "Method not found"}}
    body = missing if result is None else {"result": result}
    return encode({"jsonrpc": "2.0", "id": request["id"], **body}) + "\n"


pending = b""
while chunk := os.read(0, 2**16):
    whole, _, pending = (pending + chunk).rpartition(b"\n")
    answers = "".join(map(reply, filter(str.strip, whole.decode().split("\n")))).encode()
    while answers:
        answers = answers[os.write(1, answers) :]
