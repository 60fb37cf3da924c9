"""Recall on 2WikiMultiHopQA of one search, and of the research loop.

    python -m benchmarks.research DATA_FOLDER [--questions 20] [--model local]

The loop sees more passages than one search does, so one search of that many is shown too.
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from benchmarks.document_search import indexed, write_corpus
from benchmarks.tool_search import read_lines
from vagus.agent.frontend import Frontend
from vagus.agent.research.loop import SEARCH_LIMIT
from vagus.cli.research import STEPS_FOR_EACH_QUESTION
from vagus.host import Host
from vagus.runs.turns import TurnRequest


def ids(structured):
    return {Path(hit["source"]).stem for hit in (structured or {}).get("results", ())}


async def retrieved(host, question):
    spec = replace(
        host.run_spec(plan=True), kind="research", max_steps_each=STEPS_FOR_EACH_QUESTION
    )
    async with host.runs.hold(await host.runs.start(spec)) as run:
        turn = await host.runs.send(run.id, TurnRequest(message=question), Frontend())
        finished = await turn.wait()
    asked = [
        f"  {step.task} {step.result}" for plan in run.state.plans.values() for step in plan.steps
    ]
    print(f"\n{question}", *asked, finished.answer or finished.reason, sep="\n", flush=True)
    return {each for call in run.state.sent if call.result for each in ids(call.result.structured)}


async def measure(cases, model):
    recalls, sizes = defaultdict(list), []
    began = time.perf_counter()
    async with Host({"mcpServers": {"knowledge": {"builtin": "knowledge"}}}, model=model) as host:
        for case in cases:
            found = {"the research loop": await retrieved(host, case["query"])}
            sizes.append(len(found["the research loop"]))
            for name, limit in (
                (f"one search of {SEARCH_LIMIT}", SEARCH_LIMIT),
                ("one search of as many", sizes[-1]),
            ):
                arguments = {"query": case["query"], "limit": max(1, limit)}
                found[name] = ids(
                    (await host.call("knowledge__search", arguments))["structuredContent"]
                )
            for name, passages in found.items():
                recalls[name].append(len(passages & set(case["gold"])) / len(case["gold"]))
            print("Recall:", {name: shares[-1] for name, shares in recalls.items()}, flush=True)
    seconds = (time.perf_counter() - began) / len(cases)
    print(
        f"\n{len(cases)} questions, {seconds:.0f} s and {statistics.mean(sizes):.1f} passages each"
    )
    for name, shares in recalls.items():
        whole = statistics.mean(share == 1 for share in shares)
        print(f"  {name:22} recall {statistics.mean(shares):.3f}, all gold found {whole:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds multihop/")
    parser.add_argument("--questions", type=int, default=20, help="the last so many")
    parser.add_argument("--model", default="local")
    options = parser.parse_args()
    data = options.data.absolute() / "multihop"
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["VAGUS_HOME"] = f"{scratch}/home"
        folder = Path(scratch, "documents")
        write_corpus(read_lines(data / "corpus.jsonl"), folder)
        os.chdir(folder)
        indexed(folder)
        asyncio.run(
            measure(read_lines(data / "queries.jsonl")[-options.questions :], options.model)
        )
