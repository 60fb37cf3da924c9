"""What one call costs in the client alone: `McpSource.request` to a minimal stdio echo server.

python -m benchmarks.client
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time

import uvloop

from vagus.config.servers import Command, ServerConfig
from vagus.protocol.context import RequestContext
from vagus.sources.server import McpSource

CALLS = 32_000
ECHO = """
import json, sys
fixed = {
    "server/discover": {"supportedVersions": [sys.argv[1]], "capabilities": {"tools": {}}},
    "initialize": {"protocolVersion": sys.argv[1], "capabilities": {"tools": {}}},
    "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
}
for line in sys.stdin.buffer:
    request = json.loads(line)
    if "id" in request:
        result = fixed.get(request["method"]) or {
            "content": [{"type": "text", "text": request["params"]["arguments"]["text"]}]
        }
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


async def caller(server: McpSource, calls: int, latencies: list[float]) -> None:
    params, context = {"name": "echo", "arguments": {"text": "hello"}}, RequestContext()
    for _ in range(calls):
        began = time.perf_counter()
        await server.request("tools/call", params, context)
        latencies.append(time.perf_counter() - began)


async def measure(revision: str, callers: int, folder: str) -> str:
    endpoint = Command(command=sys.executable, args=("-c", ECHO, revision), cwd=folder)
    server = McpSource(ServerConfig(name="echo", endpoint=endpoint))
    try:
        await server.listing(fresh=True)
        latencies: list[float] = []
        began, cpu = time.perf_counter(), time.process_time()
        await asyncio.gather(*(caller(server, CALLS // callers, latencies) for _ in range(callers)))
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    finally:
        await server.close()
    return (
        f"| {revision} | {callers} | {CALLS / seconds:,.0f} "
        f"| {statistics.median(latencies) * 1e3:.3f} | {cpu / CALLS * 1e6:.0f} |"
    )


async def main() -> None:
    print(
        "| Revision | Callers | Calls/s | Median ms | Client CPU µs a call |\n|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VAGUS_HOME"] = folder
        for revision in ("2026-07-28", "2025-11-25"):
            for callers in (1, 32):
                print(await measure(revision, callers, folder))


if __name__ == "__main__":
    uvloop.run(main())
