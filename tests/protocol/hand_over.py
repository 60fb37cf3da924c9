"""The conformance suite's client command. It hands its scenario to the test, and waits."""

import json
import os
import socket
import sys

port, url = sys.argv[1:]
scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT") or "{}")
with socket.create_connection(("127.0.0.1", int(port))) as test:
    test.sendall(json.dumps([url, scenario, context]).encode() + b"\n")
    test.recv(1)
