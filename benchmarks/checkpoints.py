"""What a command's sandbox and checkpoint cost in a large tree: python -m benchmarks.checkpoints"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from vagus import Host

FILE_BYTES = 2000
FILES_PER_FOLDER = 50


def servers_seconds() -> float:
    """The processor time of the server and of the commands that it has run."""
    return sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children())


async def measure(folder: Path, files: int) -> None:
    for number in range(files):
        file = folder / f"part{number // FILES_PER_FOLDER}" / f"file{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{number:09}\n" * (FILE_BYTES // 10))
    subprocess.run("git init -q && git add --intent-to-add .", shell=True, cwd=folder, check=True)
    server = {"builtin": "shell", "options": {"roots": [str(folder)]}}
    async with Host({"mcpServers": {"shell": server}}) as host:
        await host.call("shell__read_job", {"job": "none"})  # starts the server
        seconds = []
        for _ in range(4):
            began = servers_seconds()
            await host.call("shell__run_command", {"command": "echo x >> part0/file0.txt"})
            seconds.append(servers_seconds() - began)
    assert (folder / "part0/file0.txt").read_text().endswith("x\n" * 4)
    print(
        f"{files:6} files: first {seconds[0]:.2f} s, later {statistics.median(seconds[1:]):.2f} s"
    )


def main() -> None:
    for files in map(int, sys.argv[1:] or (500, 50_000)):
        with tempfile.TemporaryDirectory() as name:
            os.environ["VAGUS_HOME"] = f"{name}/home"
            asyncio.run(measure(Path(name, "project"), files))


if __name__ == "__main__":
    main()
