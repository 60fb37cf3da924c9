"""Tasks of two to four tool calls through `vagus run`: python -m benchmarks.main_job SET [TASK...]

Each starts cold, in a new folder and a new home, with the default servers. It passes if the run
ends well, its result matches, and no other file was made or changed.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path


def run(task: dict, folder: Path, home: Path) -> list[dict]:
    for name, text in task["files"].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", newline="")
    command = [sys.executable, "-m", "vagus", "run", task["task"], "--json"]
    finished = subprocess.run(
        [*command, "--allow", "files__write_file", "--max-steps", "8"],
        cwd=folder,
        env=os.environ | {"VAGUS_HOME": str(home)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        check=False,
    )
    return [json.loads(line) for line in finished.stdout.splitlines()]


def find_fault(task: dict, folder: Path, events: list[dict]) -> str | None:
    last = events[-1] if events else {}
    if last.get("status") != "done":
        return f"ended as {last.get('status')}: {last.get('reason')}"
    files = {
        path.relative_to(folder).as_posix(): path.read_text("utf-8")
        for path in folder.rglob("*")
        if path.is_file()
    }
    result = files.pop(task["saved"], None) if "saved" in task else last["answer"]
    if result is None:
        return f"{task['saved']} was not written"
    if files != task["files"]:
        return "other files were made or changed"
    wrong = [pattern for pattern in task["has"] if not re.search(pattern, result)]
    wrong += [pattern for pattern in task.get("lacks", ()) if re.search(pattern, result)]
    return f"{result!r} fails {wrong}" if wrong else None


def show(events: list[dict]) -> None:
    for event in events:
        if event["type"] == "reply":
            print("   ", event["opaque"], event["text"], event["usage"])
        elif event["type"] == "notice":
            print("   ", event["message"])
        elif event["type"] == "tool_call":
            print("   ", event["tool"], event["arguments"])
        elif event["type"] == "tool_result":
            print("     ", repr("".join(part.get("text", "") for part in event["content"])[:200]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=["practice", "held_out"])
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--model", default="local")
    parser.add_argument("--threads", type=int, help="for the embedded model")
    parser.add_argument("--tool-format", choices=["builtin", "template"], help="likewise")
    parser.add_argument("--verbose", action="store_true", help="show each step")
    options = parser.parse_args()
    tasks = tomllib.loads(Path(__file__).with_name(f"{options.set}.toml").read_text("utf-8"))
    given = {"threads": options.threads, "tool_format": options.tool_format}
    settings = {key: value for key, value in given.items() if value}
    config = json.dumps({"model": {"name": options.model, "settings": settings}})

    passed, seconds = 0, []
    for name in options.tasks or tasks:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
            Path(home, "vagus.json").write_text(config, encoding="utf-8")
            started = time.perf_counter()
            events = run(tasks[name], Path(folder), Path(home))
            seconds.append(time.perf_counter() - started)
            fault = find_fault(tasks[name], Path(folder), events)
        if options.verbose:
            show(events)
        passed += fault is None
        print(f"{name} ({seconds[-1]:.0f} s): {f'FAIL, {fault}' if fault else 'pass'}", flush=True)
    print(f"{passed} of {len(seconds)} passed; median {statistics.median(seconds):.0f} s")


if __name__ == "__main__":
    main()
