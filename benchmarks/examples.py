"""The examples on a real model: python -m benchmarks.examples [NAME...]

Each starts cold, in a copy of its folder and a new home. Weather, prices and mail come from local
servers, and every question is answered with yes. It needs what `scripts/test --full` installs.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.examples import JOBS, Example


def attempt(name: str, model: str, verbose: bool) -> str | None:
    """What was wrong, if anything."""
    with tempfile.TemporaryDirectory() as top, tempfile.TemporaryDirectory() as home:
        os.environ["VAGUS_HOME"] = home
        example = Example(name, Path(top), model)
        try:
            JOBS[name](example)
        except AssertionError as fault:
            return str(fault)
        finally:
            for event in example.events if verbose else ():
                if event["type"] in ("tool_call", "tool_result"):
                    print(
                        "   ",
                        event["tool"],
                        str(event.get("arguments") or event.get("content"))[:400],
                    )
                elif event["type"] == "run_finished":
                    print("   ", str(event["answer"])[:600])
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of: {', '.join(JOBS)}")
    parser.add_argument("--model", default="local")
    parser.add_argument("--times", type=int, default=3)
    parser.add_argument("--verbose", action="store_true", help="show each call and result")
    options = parser.parse_args()

    table = ["| Example | Passed | Median time |", "|---|---|---|"]
    for name in options.names or JOBS:
        passed, seconds = 0, []
        for _ in range(options.times):
            started = time.perf_counter()
            fault = attempt(name, options.model, options.verbose)
            seconds.append(time.perf_counter() - started)
            passed += fault is None
            print(f"{name} ({seconds[-1]:.0f} s): {fault or 'pass'}", flush=True)
        table.append(
            f"| {name} | {passed} of {len(seconds)} | {statistics.median(seconds):.0f} s |"
        )
    print("\n".join(table))


if __name__ == "__main__":
    main()
