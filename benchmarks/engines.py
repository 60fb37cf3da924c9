"""What a step of a run costs on each engine: python -m benchmarks.engines

A step is a reply of a model that takes no time and one call that acts, in a run begun by
`POST /v1/runs`. CPU time is given for Vagus's own processes and for each service.
"""

import argparse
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

from benchmarks.peers import ECHO_SERVER
from tests.support.cluster import Cluster, worker
from tests.support.gateway import served
from tests.support.scripted_model import ScriptedServer, call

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


async def trial(cluster, home, runs):
    """Each row of figures as it is measured, with its name."""

    def place(*services):
        folder, all_of = Path(tempfile.mkdtemp(dir=home)), cluster.deployment()
        store = all_of["store"] if "postgres" in services else f"sqlite:///{folder}/vagus.db"
        shared = {key: all_of["cluster"][key] for key in services if key != "postgres"}
        named = {"cluster": shared | {"name": all_of["cluster"]["name"]}} if shared else {}
        return folder, {"store": store} | named

    for name, services in (
        ("SQLite", ()),
        ("PostgreSQL", ("postgres",)),
        ("PostgreSQL, Temporal", ("postgres", "temporal")),
    ):
        turn, step = await steps(cluster, *place(*services), runs)
        yield f"turn: {name}", turn
        yield f"step: {name}", step


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20, help="of each length, on each engine")
    options = parser.parse_args()
    with Cluster() as cluster, tempfile.TemporaryDirectory() as home:
        os.environ["VAGUS_HOME"] = home
        async for name, figures in trial(cluster, home, options.runs):
            print(f"{name:36}", *(f"{each:9,.1f} {key}" for key, each in figures.items()))


if __name__ == "__main__":
    uvloop.run(main())
