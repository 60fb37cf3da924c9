"""Vagus beside other hosts, on one scripted HTTP model and one server: python -m benchmarks.hosts

Each figure is a median over whole processes, which take turns.
"""

import argparse
import json
import re
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from pathlib import Path

import pexpect

from benchmarks.codex import codex
from benchmarks.peers import ECHO_SERVER, VAGUS, environment, peer
from tests.models.wire_formats import FORMATS, Turn
from tests.support.scripted_model import ScriptedServer, call

ANSWER = "All echoed."
LONG_RUN = 41  # calls
FEW_STEPS, MANY_STEPS = 20, 2_000
TYPED = "§"  # which neither host shows by itself
SCRIPTS = Path(__file__).with_name("peer_hosts")

Command = list[str | Path]


def script(calls: int) -> Callable[[dict], object]:
    """Call the echo tool that many times, one after another, and then answer."""

    def step(request: dict) -> object:
        if "tools" not in request:
            return "A summary."
        last = request["messages"][-1]
        echoed = re.search(r"word (\d+)", json.dumps(last))
        if last["role"] == "tool" and not echoed:
            return f"The call failed: {last}"
        done = int(echoed[1]) + 1 if echoed else 0
        if done >= calls:
            return ANSWER
        names = [tool["function"]["name"] for tool in request["tools"]]
        echo = next(name for name in names if name.endswith("echo"))
        return call(echo, text=f"word {done}")

    return step


def vagus_config(folder: Path, model: dict | str = "local", **more: object) -> Path:
    server = {"command": ECHO_SERVER[0], "args": ECHO_SERVER[1:]}
    config = {"model": model, "mcpServers": {"echo": server}, "policy": {"default": "allow"}}
    path = folder / "vagus.json"
    path.write_text(json.dumps(config | more), encoding="utf-8")
    return path


def vagus(folder: Path, model: ScriptedServer) -> Command:
    config = vagus_config(folder, model.config)
    return [VAGUS, "run", "Echo.", "--config", config, "--max-steps", "10000"]


def hosts(folder: Path, model: ScriptedServer) -> dict[str, Command]:
    return {
        "vagus": vagus(folder, model),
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


def answer_in_kind(request: dict) -> object:
    """Answer at once, in the wire format of the request."""
    wire = FORMATS["responses" if "input" in request else "anthropic"]
    return wire.stream(Turn(ANSWER))


def serverless(folder: Path, model: ScriptedServer, *words: str) -> dict[str, Command]:
    """Vagus with no server, for each of these providers."""
    urls = {"openai:gpt-5": model.url, "anthropic:claude-sonnet-4-6": model.origin}
    if words == ("chat",):
        urls |= {"openai-chat:scripted": model.url, "google:gemini-2.5-flash": model.origin}
    commands = {}
    for name, url in urls.items():
        kind = name.partition(":")[0]
        config = folder / f"{kind}.json"
        config.write_text(json.dumps({"model": {"name": name, "baseUrl": url}}), encoding="utf-8")
        commands[f"{kind}:"] = [VAGUS, *words, "--config", config]
    return commands


def run_once(name: str, command: Command, folder: Path) -> float:
    variables = environment(VAGUS_HOME=str(folder / "home"))
    start = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=variables, input="", capture_output=True, text=True
    )
    if ANSWER not in done.stdout:
        raise SystemExit(f"{name} did not answer:\n{done.stdout}\n{done.stderr}")
    return time.perf_counter() - start


def until_typed(name: str, command: Command, folder: Path, *, editor: bool = False) -> float:
    """The time until a chat has shown its prompt, and then a key that was pressed.

    Vagus shows a plain prompt first, and its line editor after a greeting. With `editor`, this is
    the time until that shows the key, which was pressed at the first.
    """
    variables = environment(VAGUS_HOME=str(folder / "home"), TERM="xterm-256color")
    program, *arguments = map(str, command)
    replies = {"\x1b[6n": "\x1b[1;1R", "\x1b[c": "\x1b[?62c"}  # to what a terminal is asked
    start = time.perf_counter()
    terminal = pexpect.spawn(program, arguments, cwd=folder, env=variables, encoding="utf-8")
    terminal.delaybeforesend = None

    def wait_for(text: str) -> None:
        while asked := terminal.expect_exact([text, *replies], timeout=60):
            terminal.send(list(replies.values())[asked - 1])

    try:
        wait_for("›" if name == "codex" else "> ")
        terminal.send(TYPED)
        for text in (TYPED, "Ctrl-D leaves", TYPED) if editor else (TYPED,):
            wait_for(text)
        return time.perf_counter() - start
    finally:
        terminal.close(force=True)


def medians(
    commands: dict[str, Command], folder: Path, rounds: int, measure: Callable = run_once
) -> dict[str, float]:
    """Seconds for each command. A first round, not counted, warms every cache."""
    times = [
        {name: measure(name, command, folder) for name, command in commands.items()}
        for _ in range(rounds + 1)
    ]
    return {name: statistics.median(each[name] for each in times[1:]) for name in commands}


def steps(host: str, folder: Path, calls: int) -> list[float]:
    """The times from each reply to the next request in one run, as the model sees them."""
    moments, step = [], script(calls)

    def timed(request: dict) -> object:
        model.requests.clear()
        reply = step(request)
        moments.append((model.last_arrival, time.perf_counter()))
        return reply

    with ScriptedServer(timed) as model:
        command = vagus(folder, model) if host == "vagus" else hosts(folder, model)[host]
        run_once(host, command, folder)
    return [asked - answered for (_, answered), (asked, _) in pairwise(moments)]


def compare(title: str, seconds: dict[str, float], peers: list[str]) -> None:
    """Print each time, and Vagus's as a multiple of the fastest peer's."""
    print(title)
    fastest = min(seconds[each] for each in peers)
    for name, each in seconds.items():
        ratio = "" if name in peers else f"  x{each / fastest:.2f}"
        print(f"  {name:14}{each:6.2f} s{ratio}")


def beside_codex(folder: Path, rounds: int) -> None:
    with ScriptedServer(answer_in_kind) as model:
        peer_command = codex(folder, model.origin)
        runs = serverless(folder, model, "run", "Echo.")
        first = {name: run_once(name, command, folder) for name, command in runs.items()}
        runs["codex"] = [*peer_command, "exec", "--skip-git-repo-check", "Echo."]
        compare("Launch to answer, with no server", medians(runs, folder, rounds), ["codex"])
        print("  The first launch:", *(f"{name} {each:.2f} s" for name, each in first.items()))
        chats = serverless(folder, model, "chat")
        both = chats | {"codex": [*peer_command, "--no-daemon"]}
        prompts = medians(both, folder, rounds, until_typed)
        compare("Until the chat's prompt takes keys", prompts, ["codex"])
        editors = medians(chats, folder, 1, partial(until_typed, editor=True))
        print(f"  Vagus's line editor has them after {statistics.median(editors.values()):.2f} s")


def beside_python_hosts(folder: Path, rounds: int) -> None:
    rounds = (rounds + 1) // 2  # the peers take seconds each
    with ScriptedServer(script(1)) as model:
        seconds = medians(hosts(folder, model), folder, rounds)
    others = [each for each in seconds if each != "vagus"]
    compare("Launch to answer, with openai-chat: and one call", seconds, others)
    print(f"One step, in a run of {LONG_RUN}")
    for host in seconds:
        print(f"  {host:14}{statistics.median(steps(host, folder, LONG_RUN)) * 1000:6.1f} ms")
    compare("One call, with no model", medians(callers(folder), folder, rounds), ["fastmcp call"])


def long_run(folder: Path, rounds: int) -> None:
    """Short runs come before and after the long one. A run's first step starts the server."""

    def short_runs() -> list[float]:
        return [each for _ in range(rounds) for each in steps("vagus", folder, FEW_STEPS)[1:]]

    before, many, after = short_runs(), steps("vagus", folder, MANY_STEPS)[1:], short_runs()
    few = statistics.mean(before + after)
    print(f"A step, on average\n  in a run of {FEW_STEPS:<8}{few * 1000:6.1f} ms")
    for label, times in ((f"in a run of {MANY_STEPS}", many), ("in its last 100", many[-100:])):
        mean = statistics.mean(times)
        print(f"  {label:20}{mean * 1000:6.1f} ms  x{mean / few:.2f}")


PARTS = {"codex": beside_codex, "python": beside_python_hosts, "steps": long_run}


def main(rounds: int = 5, parts: Iterable[str] = PARTS) -> None:
    for part in parts:
        with tempfile.TemporaryDirectory() as name:
            PARTS[part](Path(name).resolve(), rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    options = parser.parse_args()
    main(options.rounds, options.only)
