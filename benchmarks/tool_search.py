"""Recall@5 and warm latency of tool search: python -m benchmarks.tool_search DATA_FOLDER"""

import argparse
import asyncio
import json
import statistics
import time
import zlib
from collections import defaultdict
from pathlib import Path

from vagus.hub.search import ToolSearch


def read_lines(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def in_chinese(name: str, cases: list[dict]) -> list[tuple[dict, dict]]:
    """Each case of a data set that has a model-labelled translation, paired with that."""
    queries = json.loads(Path(__file__).with_name("chinese_queries.json").read_bytes()).get(
        name, {}
    )
    return [
        (case, case | {"query": queries[case["id"]]}) for case in cases if case["id"] in queries
    ]


def by_half(scores: list[tuple[str, float]]) -> str:
    """The mean of scores by id, then that of the half to study and of the half to keep unseen."""
    halves = [
        [score for name, score in scores if zlib.crc32(name.encode()) % 2 == half]
        for half in (0, 1)
    ]
    groups = zip(("all", "studied", "unseen"), [halves[0] + halves[1], *halves], strict=True)
    return "  ".join(f"{label} {statistics.mean(each):.3f} ({len(each)})" for label, each in groups)


def listed(corpus: list[dict]) -> tuple[list[dict], dict[str, str]]:
    """The tools as a host lists them, and the corpus id of each listed name."""
    tools, ids = [], {}
    for entry in corpus:
        server = entry["server"]
        while f"{server}__{entry['name']}" in ids:  # the same server in another catalogue
            server += "-"
        name = f"{server}__{entry['name']}"
        ids[name] = entry["id"]
        tools.append({**entry, "name": name})
    return tools, ids


def recall_at_5(case: dict, found: list[str]) -> float:
    return statistics.mean(not set(found[:5]).isdisjoint(group) for group in case["gold"])


async def finish_embedding(search: ToolSearch, query: str, tools: list[dict]) -> None:
    await search.rank(query, tools)
    while search.notice:
        if "Each search embeds more" not in search.notice and "downloading" not in search.notice:
            raise SystemExit(search.notice)
        await asyncio.sleep(0.1)
        await search.rank(query, tools)


async def measure(folder: Path, model: str | None) -> None:
    tools, ids = listed(read_lines(folder / "corpus.jsonl"))
    search = ToolSearch(model)
    started = time.perf_counter()
    await search.rank("warm up", tools)
    print(f"first search over {len(tools)} tools: {time.perf_counter() - started:.1f} s")
    await finish_embedding(search, "warm up", tools)
    print(f"all embedded after {time.perf_counter() - started:.1f} s")

    recalls, seconds, cpu = defaultdict(list), [], time.process_time()
    for case in read_lines(folder / "queries.jsonl"):
        started = time.perf_counter()
        names = await search.rank(case["query"], tools)
        seconds.append(time.perf_counter() - started)
        recall = recall_at_5(case, [ids[name] for name in names])
        recalls[case["source"]].append((case["id"], recall))
        recalls["all"].append((case["id"], recall))
    for source, values in sorted(recalls.items()):
        print(f"recall@5 {source:9} {by_half(values)}")
    print(f"CPU time: {(time.process_time() - cpu) / len(seconds) * 1000:.1f} ms a search")
    cuts = statistics.quantiles(seconds, n=20)
    print(f"warm search: median {cuts[9] * 1000:.1f} ms, p95 {cuts[18] * 1000:.1f} ms")

    await finish_embedding(search, "预热", tools)
    pairs = in_chinese(folder.name, read_lines(folder / "queries.jsonl"))
    for language, cases in zip(("English", "Chinese"), zip(*pairs, strict=True), strict=True):
        values = [
            recall_at_5(case, [ids[name] for name in await search.rank(case["query"], tools)])
            for case in cases
        ]
        print(f"recall@5 in {language} {statistics.mean(values):.3f}  ({len(values)} queries)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tool-search/")
    parser.add_argument("--model", help="an embedding model's hub name or folder")
    arguments = parser.parse_args()
    asyncio.run(measure(arguments.data / "tool-search", arguments.model))
