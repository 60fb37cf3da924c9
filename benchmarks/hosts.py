"""Vagus beside other hosts, on one scripted HTTP model and one server: python -m benchmarks.hosts

Each figure is the median of whole processes, from launch to exit, taken in turns.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from benchmarks.peers import ECHO_SERVER, VAGUS, environment, peer
from tests.support.scripted_model import ScriptedServer, call

ANSWER = "All echoed."
LONG_RUN = 41  # calls
SCRIPTS = Path(__file__).with_name("peer_hosts")

Command = list[str | Path]


def script(calls: int) -> Callable[[dict], object]:
    """Call the echo tool that many times, one after another, and then answer."""

    def step(request: dict) -> object:
        results = [each for each in request["messages"] if each["role"] == "tool"]
        if results and f"word {len(results) - 1}" not in json.dumps(results[-1]):
            return f"The call failed: {results[-1]}"
        if len(results) >= calls:
            return ANSWER
        names = [tool["function"]["name"] for tool in request["tools"]]
        echo = next(name for name in names if name.endswith("echo"))
        return call(echo, text=f"word {len(results)}")

    return step


def vagus_config(folder: Path, model: dict | str = "local", **more: object) -> Path:
    server = {"command": ECHO_SERVER[0], "args": ECHO_SERVER[1:]}
    config = {"model": model, "mcpServers": {"echo": server}, "policy": {"default": "allow"}}
    path = folder / "vagus.json"
    path.write_text(json.dumps(config | more), encoding="utf-8")
    return path


def hosts(folder: Path, model: ScriptedServer) -> dict[str, Command]:
    config = vagus_config(folder, model.config)
    return {
        "vagus": [VAGUS, "run", "Echo.", "--config", config, "--max-steps", "10000"],
        "pydantic-ai": [
            *(peer("pydantic-ai") / "python", SCRIPTS / "with_pydantic_ai.py"),
            *(model.url, *ECHO_SERVER),
        ],
        "mcp-use": [
            *(peer("mcp-use") / "python", SCRIPTS / "with_mcp_use.py"),
            *(model.url, *ECHO_SERVER),
        ],
        "fast-agent": [
            *(peer("fast-agent") / "fast-agent", "--no-update-check", "go", "--quiet"),
            *("--model", "generic.scripted", "--base-url", model.url),
            *("--stdio", shlex.join(ECHO_SERVER), "--message", "Echo."),
        ],
    }


def callers(folder: Path) -> dict[str, Command]:
    arguments = json.dumps({"text": ANSWER})
    return {
        "vagus call": [VAGUS, "call", "echo__echo", arguments, "--config", vagus_config(folder)],
        "fastmcp call": [
            *(peer("fastmcp") / "fastmcp", "call", "--command", shlex.join(ECHO_SERVER)),
            *("--target", "echo", "--input-json", arguments),
        ],
    }


def run_once(name: str, command: Command, folder: Path) -> float:
    variables = environment(VAGUS_HOME=str(folder / "home"))
    start = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=variables, input="", capture_output=True, text=True
    )
    if ANSWER not in done.stdout:
        raise SystemExit(f"{name} did not answer:\n{done.stdout}\n{done.stderr}")
    return time.perf_counter() - start


def medians(commands: dict[str, Command], folder: Path, rounds: int) -> dict[str, float]:
    """Seconds for each command. A first round, not counted, warms every cache."""
    times = [
        {name: run_once(name, command, folder) for name, command in commands.items()}
        for _ in range(rounds + 1)
    ]
    return {name: statistics.median(each[name] for each in times[1:]) for name in commands}


def step_seconds(host: str, folder: Path) -> float:
    """The median time from one request to the next in a long run, as the model sees it."""
    arrivals, step = [], script(LONG_RUN)

    def timed(request: dict) -> object:
        arrivals.append(time.perf_counter())
        return step(request)

    with ScriptedServer(timed) as model:
        run_once(host, hosts(folder, model)[host], folder)
    return statistics.median(later - earlier for earlier, later in pairwise(arrivals))


def main(rounds: int = 7) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with ScriptedServer(script(1)) as model:
            short = medians(hosts(folder, model), folder, rounds)
        steps = {host: step_seconds(host, folder) for host in short}
        direct = medians(callers(folder), folder, rounds)

    print(f"{'':14}{'launch to answer':>18}{'each further step':>20}")
    for host, seconds in short.items():
        print(f"{host:14}{seconds:16.2f} s{steps[host] * 1000:17.1f} ms")
    fastest = min(seconds for host, seconds in short.items() if host != "vagus")
    print(f"Vagus takes {short['vagus'] / fastest:.2f} of the fastest other host's time.\n")
    for caller, seconds in direct.items():
        print(f"{caller:14}{seconds:16.2f} s")
    print(f"Vagus takes {direct['vagus call'] / direct['fastmcp call']:.2f} of the time.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    main(parser.parse_args().rounds)
