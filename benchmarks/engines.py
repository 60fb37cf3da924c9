"""What a call and a step cost on each engine: python -m benchmarks.engines

A call goes through `vagus serve` to an echo server. A step is a reply of a model that takes no
time and one call that acts, in a run begun by `POST /v1/runs`. CPU time is given for Vagus's own
processes and for each service.
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import aiohttp
import psutil
import uvloop

from benchmarks.gateway import CONNECTIONS, timed
from benchmarks.load import Connection
from benchmarks.peers import ECHO_SERVER
from tests.support.cluster import Cluster, worker
from tests.support.command import vagus, write_config
from tests.support.gateway import served
from tests.support.scripted_model import ScriptedServer, call
from vagus.config.secrets import Secrets
from vagus.store.audit import Intent
from vagus.store.store import Store

ECHO = {"echo": {"command": ECHO_SERVER[0], "args": ECHO_SERVER[1:]}}
STEPS = 10  # of a long run


def cpu_seconds(cluster, processes):
    used = Counter(vagus=sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in processes))
    for file in cluster.folder.glob("*.pid"):
        main = psutil.Process(int(file.read_text(encoding="utf-8")))
        for process in (main, *main.children()):
            with suppress(psutil.NoSuchProcess):
                used[file.stem] += sum(process.cpu_times()[:4])
    return used


async def calls(cluster, folder, settings, seconds):
    config, key = write_config(folder, **settings), None
    if "gateway" in settings:
        key = vagus("keys", "add", "load", "--config", config).stdout.strip()
    with served(folder, mcpServers=ECHO, **settings) as gateway:
        port = int(gateway.url.rpartition(":")[2])
        connections = [
            await Connection.open(port, "echo__echo", newest=True, key=key)
            for _ in range(CONNECTIONS)
        ]
        await timed(connections, seconds / 5)  # to warm up
        alone = await timed(connections[:1], seconds / 2)
        before = cpu_seconds(cluster, [gateway])
        count = len(await timed(connections, seconds))
        used = cpu_seconds(cluster, [gateway]) - before
        for connection in connections:
            connection.transport.close()
        await asyncio.sleep(0)
    figures = {"calls/s": count / seconds, "median ms": statistics.median(alone) * 1e3}
    parties = ("vagus", "postgres", "valkey")
    return figures | {f"{name} µs": used[name] / count * 1e6 for name in parties}


def model(request):
    wanted = int(next(m["content"] for m in request["messages"] if m["role"] == "user"))
    done = sum(message["role"] == "tool" for message in request["messages"])
    return call("echo__echo", text=str(done)) if done < wanted else "Done."


async def steps(cluster, folder, settings, runs):
    """Runs with no call give the cost of a turn, and what longer ones add to it that of a step."""

    async def run(length):
        began = time.perf_counter()
        async with http.post("/v1/runs", json={"task": str(length)}) as response:
            run_id = (await response.json())["run_id"]
        async with http.get(f"/v1/runs/{run_id}/events") as response:
            assert '"answer":"Done."' in await response.text()
        return time.perf_counter() - began

    async def cost(length):
        before = cpu_seconds(cluster, processes)
        median = statistics.median([await run(length) for _ in range(runs)])
        used = cpu_seconds(cluster, processes) - before
        each = {f"{name} ms": used[name] / runs for name in ("vagus", "postgres", "temporal")}
        return {name: seconds * 1e3 for name, seconds in ({"median ms": median} | each).items()}

    with ScriptedServer(model) as scripted, ExitStack() as exits:
        settings |= {"model": scripted.config, "mcpServers": ECHO, "policy": {"default": "allow"}}
        env = os.environ | {"VAGUS_TOKEN": "trial"}
        processes = [exits.enter_context(served(folder, env=env, **settings))]
        if "cluster" in settings:
            processes.append(exits.enter_context(worker(folder / "vagus.json")))
        headers = {"Authorization": "Bearer trial"}
        async with aiohttp.ClientSession(processes[0].url, headers=headers) as http:
            await run(STEPS)  # to warm up
            turn, long = await cost(0), await cost(STEPS)
    return turn, {name: (long[name] - turn[name]) / STEPS for name in turn}


async def chain(url, seconds):
    """Records a second in groups of a thousand. Only one writer at a time extends the chain."""
    intent = Intent("load", "tool", "echo__echo", {"text": "some words"}, "allow", "default")
    async with await Store.open(url, Secrets()) as store:
        count, began = 0, time.perf_counter()
        while time.perf_counter() - began < seconds:
            count += len(
                await asyncio.gather(*(store.audit.record_intent(intent) for _ in range(1000)))
            )
        return {"records/s": count / (time.perf_counter() - began)}


async def trial(cluster, home, seconds, runs):
    """Each row of figures as it is measured, with its name."""

    def place(*services):
        folder, all_of = Path(tempfile.mkdtemp(dir=home)), cluster.deployment()
        store = all_of["store"] if "postgres" in services else f"sqlite:///{folder}/vagus.db"
        shared = {key: all_of["cluster"][key] for key in services if key != "postgres"}
        named = {"cluster": shared | {"name": all_of["cluster"]["name"]}} if shared else {}
        return folder, {"store": store} | named

    keys = {"gateway": {"auth": "keys"}}
    limited = keys | {"policy": {"limits": [{"tool": "*", "rate": "1000000/minute"}]}}
    for name, services, more in (
        ("SQLite", (), {}),
        ("PostgreSQL", ("postgres",), {}),
        ("PostgreSQL, key", ("postgres",), keys),
        ("PostgreSQL, key, Valkey rate", ("postgres", "valkey"), limited),
    ):
        folder, settings = place(*services)
        yield f"call: {name}", await calls(cluster, folder, settings | more, seconds)
    for name, services in (
        ("SQLite", ()),
        ("PostgreSQL", ("postgres",)),
        ("PostgreSQL, Temporal", ("postgres", "temporal")),
    ):
        turn, step = await steps(cluster, *place(*services), runs)
        yield f"turn: {name}", turn
        yield f"step: {name}", step
    yield "audit chain: PostgreSQL", await chain(cluster.deployment()["store"], seconds)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="of calls, on each engine")
    parser.add_argument("--runs", type=int, default=20, help="of each length, on each engine")
    options = parser.parse_args()
    with Cluster() as cluster, tempfile.TemporaryDirectory() as home:
        os.environ["VAGUS_HOME"] = home
        async for name, figures in trial(cluster, home, options.seconds, options.runs):
            print(f"{name:36}", *(f"{each:9,.1f} {key}" for key, each in figures.items()))


if __name__ == "__main__":
    uvloop.run(main())
