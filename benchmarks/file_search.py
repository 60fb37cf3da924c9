"""Compares `files__search_files` with ripgrep, on 50,000 copies of installed Python files."""

import argparse
import itertools
import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from vagus.sandbox.roots import Roots
from vagus.toolbox.files import search

FILES = 50_000
MAX_FILE_BYTES = 60_000
QUERIES = {"zebra_unicorn": False, r"def \w+_zebra\(": True}  # absent, so every file is read


def fill(folder: Path) -> int:
    installed = sorted(Path(sysconfig.get_path("purelib")).rglob("*.py"))
    sources = [path for path in installed if path.stat().st_size < MAX_FILE_BYTES]
    size = 0
    for number, source in zip(range(FILES), itertools.cycle(sources)):
        target = folder / f"{number // 1000}/{number // 20}/{number}.py"
        target.parent.mkdir(parents=True, exist_ok=True)
        size += target.write_bytes(source.read_bytes())
    return size


def cpu_seconds(work: Callable[[], object]) -> float:
    """Return the least processor time of three runs, counting child processes."""
    times = []
    for _ in range(3):
        before = sum(os.times()[:4])
        work()
        times.append(sum(os.times()[:4]) - before)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rg", default=shutil.which("rg"), help="the ripgrep program")
    ripgrep = parser.parse_args().rg
    search.MAX_SECONDS = 600  # a busy machine must not cut a search short
    with tempfile.TemporaryDirectory() as name:
        print(f"{FILES:,} files, {fill(Path(name)) >> 20} MiB")
        for text, is_regex in QUERIES.items():
            query = search.Query(text, is_regex, "", 0, "")
            ours = cpu_seconds(partial(search.search, Roots.at([name]), ".", query))
            print(f"{text}: {ours:.2f} s of CPU")
            if ripgrep:
                theirs = cpu_seconds(partial(subprocess.run, [ripgrep, "-iq", text, name]))
                print(f"  ripgrep: {theirs:.2f} s")


if __name__ == "__main__":
    main()
