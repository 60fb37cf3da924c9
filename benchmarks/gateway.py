"""The gateway beside mcp-proxy and FastMCP's proxy: python -m benchmarks.gateway

Each relays to the same stdio echo server, and every answer is checked. Vagus validates the
arguments, applies rules and writes its audit log.
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

import psutil
import uvloop

from benchmarks.load import Connection, free_port, listening
from benchmarks.peers import ECHO_SERVER, VAGUS, environment, peer

CONNECTIONS = 32
PEERS = ("mcp-proxy", "fastmcp")
OURS = ("vagus", "vagus-keys", "vagus-newest")
RULES = [
    {"tool": "echo__*", "action": "allow"},
    {"tool": "*", "who": ["mallory"], "action": "deny"},
]


def vagus_command(folder: Path, port: int, auth: str = "none") -> list[str | Path]:
    config = {
        "mcpServers": {"echo": {"command": ECHO_SERVER[0], "args": ECHO_SERVER[1:]}},
        "policy": {"default": "deny", "rules": RULES},
        "gateway": {"auth": auth},
    }
    (folder / "vagus.json").write_text(json.dumps(config), encoding="utf-8")
    return [VAGUS, "serve", "--port", str(port), "--config", folder / "vagus.json"]


def command_of(name: str, folder: Path, port: int) -> list[str | Path]:
    if name == "fastmcp":
        script = Path(__file__).with_name("peer_hosts") / "fastmcp_proxy.py"
        return [peer(name) / "python", script, str(port), *ECHO_SERVER]
    if name == "mcp-proxy":  # its own command does not use uvloop
        main = "import uvloop; uvloop.install(); from mcp_proxy.__main__ import main; main()"
        flags = ["--log-level", "ERROR", "--port", str(port)]
        return [peer(name) / "python", "-c", main, *flags, "--", *ECHO_SERVER]
    return vagus_command(folder, port, "keys" if name == "vagus-keys" else "none")


async def timed(connections: list[Connection], seconds: float) -> list[float]:
    """The time that each call took."""
    times: list[float] = []
    end = time.perf_counter() + seconds

    async def keep_calling(number: int, connection: Connection) -> None:
        for id in count(1):
            if (began := time.perf_counter()) > end:
                return
            if not await connection.echo(id, f"{number} {id}"):
                raise RuntimeError("A call failed.")
            times.append(time.perf_counter() - began)

    await asyncio.gather(*(keep_calling(*each) for each in enumerate(connections)))
    return times


async def measure(name: str, seconds: float) -> dict[str, float]:
    port, key = free_port(), None
    with tempfile.TemporaryDirectory() as folder:
        if name == "vagus-keys":
            add = [VAGUS, "keys", "add", "load"]
            key = subprocess.check_output(
                add, env=environment(VAGUS_HOME=folder), text=True
            ).strip()
        with listening(command_of(name, Path(folder), port), port, Path(folder)) as started:
            tool = "echo" if name in PEERS else "echo__echo"
            connections = [
                await Connection.open(port, tool, newest=name == "vagus-newest", key=key)
                for _ in range(CONNECTIONS)
            ]
            await timed(connections, 1)  # to warm up
            alone = await timed(connections[:1], seconds / 2)
            process = psutil.Process(started.pid)
            cpu, began = sum(process.cpu_times()[:2]), time.perf_counter()
            calls = len(await timed(connections, seconds))
            figures = {
                "calls/s": calls / (time.perf_counter() - began),
                "median ms": statistics.median(alone) * 1e3,
                "CPU µs/call": (sum(process.cpu_times()[:2]) - cpu) / calls * 1e6,
                "resident MB": process.memory_info().rss / 1e6,
            }
            for connection in connections:
                connection.transport.close()
            await asyncio.sleep(0)
    return figures


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--rounds", type=int, default=3, help="taken in turns; the median is shown")
    parser.add_argument("--only", nargs="+", choices=OURS + PEERS, default=OURS + PEERS)
    options = parser.parse_args()
    rounds = [
        {name: await measure(name, options.seconds) for name in options.only}
        for _ in range(options.rounds)
    ]
    columns = list(rounds[0][options.only[0]])
    table = {
        name: {key: statistics.median(each[name][key] for each in rounds) for key in columns}
        for name in options.only
    }
    print(" " * 14 + "".join(f"{column:>14}" for column in columns))
    for name, figures in table.items():
        print(f"{name:14}" + "".join(f"{figure:14,.2f}" for figure in figures.values()))
    peers = [table[name] for name in PEERS if name in table]
    for name in (name for name in OURS if peers and name in table):
        rate = table[name]["calls/s"] / max(each["calls/s"] for each in peers)
        latency = table[name]["median ms"] / min(each["median ms"] for each in peers)
        print(f"{name}: {rate:.1f} times the faster peer's calls/s, {latency:.2f} of its latency")


if __name__ == "__main__":
    uvloop.run(main())
