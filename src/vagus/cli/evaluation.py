"""`vagus eval`: how well search finds the sources that a file of questions expects."""

import time
from pathlib import Path, PurePath
from statistics import mean
from typing import Annotated

import msgspec
from cyclopts import Parameter

from vagus.cli.common import AsJson, ConfigFile
from vagus.cli.knowledge import Collection, open_knowledge
from vagus.cli.output import note, print_json, print_table, warn
from vagus.errors import ConfigError
from vagus.protocol.result import Json
from vagus.retrieval.ranking import ndcg, percentile, recall

MAX_FILE_BYTES = 64 << 20
_MAX_PASSAGES = 100
_MISSES_SHOWN = 10


class EvalCase(msgspec.Struct, frozen=True):
    """One question, with the files that search should find and the answers that they hold."""

    query: Annotated[str, msgspec.Meta(min_length=1)]
    gold: Annotated[list[Annotated[str, msgspec.Meta(min_length=1)]], msgspec.Meta(min_length=1)]
    answers: list[str] = []


async def evaluate(
    questions: Annotated[
        Path, Parameter(help='JSON lines: {"query": ..., "gold": [FILE], "answers": [TEXT]}')
    ],
    /,
    *,
    k: Annotated[int, Parameter(help="How deep in each ranking to look.")] = 5,
    collection: Collection = "",
    json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    if not 1 <= k <= _MAX_PASSAGES:
        raise ConfigError(f"--k must be from 1 to {_MAX_PASSAGES}.")
    cases = _read_cases(questions)
    found, seconds, notices = [], [], set()
    async with open_knowledge(config) as knowledge:
        for case in (cases[0], *cases):  # the first search loads the index, and does not count
            started = time.perf_counter()
            arguments = {"query": case.query, "limit": _MAX_PASSAGES, "collection": collection}
            result = (await knowledge.call("search", arguments))["structuredContent"]
            seconds.append(time.perf_counter() - started)
            found.append(result["results"])
            notices.update(result["notices"])
    for notice in sorted(notices):
        warn(notice)
    metrics, missed = _measure(cases, found[1:], seconds[1:], k)
    if json:
        print_json(metrics | {"missed": missed})
        return
    print_table([(name, f"{value:g}") for name, value in metrics.items()])
    for query in missed[:_MISSES_SHOWN]:
        note(f"Missed: {query}")


def _read_cases(file: Path) -> list[EvalCase]:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{file} is over {MAX_FILE_BYTES >> 20} MiB.")
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"{file} cannot be read as UTF-8 text: {error}.") from None
    cases = []
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                cases.append(msgspec.json.decode(line, type=EvalCase))
        except (msgspec.DecodeError, RecursionError) as error:
            raise ConfigError(
                f'{file}, line {number}: {error}. Write {{"query": "...", "gold": ["a.pdf"]}}.'
            ) from None
    if not cases:
        raise ConfigError(f"{file} has no questions.")
    return cases


def _measure(
    cases: list[EvalCase], found: list[list[Json]], seconds: list[float], k: int
) -> tuple[Json, list[str]]:
    """Return the metrics, and the queries that found none of their sources."""
    recalls, gains, supported = [], [], []
    for case, hits in zip(cases, found, strict=True):
        ranked = list(dict.fromkeys(_gold_name(hit["source"], case.gold) for hit in hits))
        recalls.append(recall(ranked, set(case.gold), k))
        gains.append(ndcg(ranked, set(case.gold), k))
        if case.answers:
            cited = [hit for hit in hits[:k] if _gold_name(hit["source"], case.gold) in case.gold]
            texts = [_normalize(f"{hit['heading']} {hit['text']}") for hit in cited]
            supported.append(
                any(_normalize(each) in text for each in case.answers for text in texts)
            )
    metrics = {
        "questions": len(cases),
        f"recall@{k}": round(mean(recalls), 3),
        f"nDCG@{k}": round(mean(gains), 3),
        **({"citation_support": round(mean(supported), 3)} if supported else {}),
        "median_ms": round(percentile(seconds, 0.5) * 1000),
        "p95_ms": round(percentile(seconds, 0.95) * 1000),
    }
    return metrics, [case.query for case, share in zip(cases, recalls, strict=True) if not share]


def _gold_name(source: str, gold: list[str]) -> str:
    """Return the name in `gold` that this path ends with, or else the path itself.

    The name may leave out the file's extension.
    """
    spellings = [PurePath(source).parts, PurePath(source).with_suffix("").parts]
    for name in gold:
        ending = PurePath(name).parts
        if any(parts[-len(ending) :] == ending for parts in spellings):
            return name
    return source


def _normalize(text: str) -> str:
    return "".join(text.casefold().split())
