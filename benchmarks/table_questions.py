"""A model's accuracy on WikiTableQuestions: python -m benchmarks.table_questions DATA_FOLDER

The model has the `tables` server alone. An answer is right if its last line holds every expected
value and little else, so a reply that lists the whole table earns nothing. It may reply four times.
"""

import argparse
import asyncio
import os
import re
import shutil
import tempfile
import time
import unicodedata
from pathlib import Path

import vagus
from benchmarks.tool_search import read_lines

_TASK = "Tell me from data.csv: {}"
_SPARE_WORDS = 15


def words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", errors="ignore").decode().lower()
    plain = re.sub(r"(?<=\d),(?=\d{3})|(?<=\d)\.0+\b", "", plain)
    return re.findall(r"\d+\.\d+|[a-z0-9]+", plain)


def is_right(answer: str, expected: list[str]) -> bool:
    given = words(answer.strip().rpartition("\n")[2])
    wanted = [words(value) for value in expected]
    return len(given) <= sum(map(len, wanted)) + _SPARE_WORDS and all(
        value and f" {' '.join(value)} " in f" {' '.join(given)} " for value in wanted
    )


async def measure(data: Path, skip: int, count: int, model: str, folder: Path) -> None:
    cases = read_lines(data / "questions.jsonl")[skip : skip + count]
    config = {"mcpServers": {"tables": {"builtin": "tables", "options": {"roots": [str(folder)]}}}}
    right, started = 0, time.perf_counter()
    async with vagus.Host.from_config(config, model=model) as host:
        for case in cases:
            shutil.copyfile(data / case["table"], folder / "data.csv")
            try:
                answer = (await host.run(_TASK.format(case["question"]), max_steps=4)).answer
            except vagus.RunFailed as error:
                answer = ""
                print(f"       {error}")
            right += (verdict := is_right(answer, case["answers"]))
            print(f"{'right' if verdict else 'wrong':6} {case['answers']} {answer!r}", flush=True)
    each = (time.perf_counter() - started) / len(cases)
    print(f"{right} of {len(cases)} right ({right / len(cases):.0%}), {each:.0f} s a question")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tables/")
    parser.add_argument("--skip", type=int, default=30, help="the prompt was tried on the first")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--model", default="local")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as work:
        os.environ["VAGUS_HOME"] = home
        data = arguments.data / "tables"
        asyncio.run(measure(data, arguments.skip, arguments.count, arguments.model, Path(work)))
