"""`vagus eval`: scores search, and the answers made from it, on a file of questions."""

import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath
from statistics import mean
from typing import Annotated

import msgspec
from cyclopts import Parameter

from vagus.cli.common import AsJson, ConfigFile, ModelName, open_host
from vagus.cli.grading import GradedAnswer, answer_metrics, grade
from vagus.cli.knowledge import Collection, knowledge_client, only_knowledge, open_knowledge
from vagus.cli.output import note, print_json, print_table, warn
from vagus.config.loading import load_config
from vagus.config.sections import ModelConfig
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
    points: list[str] | None = None  # all that a full answer says

    @property
    def expected_points(self) -> list[str]:
        """Its points, or else any one of its answers."""
        if self.points is not None:
            return self.points
        return [" OR ".join(self.answers)] if self.answers else []


@dataclass
class _Scores:
    """How one config did."""

    metrics: Json
    missed: list[str]
    answers: list[GradedAnswer] = field(default_factory=list)

    def to_json(self) -> Json:
        answers = {"answers": msgspec.to_builtins(self.answers)} if self.answers else {}
        return self.metrics | {"missed": self.missed} | answers

    def shortfalls(self) -> list[str]:
        lines = [f"Missed: {query}" for query in self.missed[:_MISSES_SHOWN]]
        faults = []
        for each in self.answers:
            faults += [f"{each.query} {each.problem}"] if each.problem else []
            faults += (f"{each.query} Unsupported: {claim}" for claim in each.unsupported)
            faults += (f"{each.query} Not covered: {point}" for point in each.uncovered)
        return lines + faults[:_MISSES_SHOWN]


async def evaluate(
    questions: Annotated[
        Path, Parameter(help='JSON lines: {"query": ..., "gold": [FILE], "answers": [TEXT]}')
    ],
    /,
    *,
    k: Annotated[int, Parameter(help="How deep in each ranking to look.")] = 5,
    collection: Collection = "",
    answers: Annotated[bool, Parameter(help="Also have a model answer, and score that.")] = False,
    model: ModelName = None,
    judge: Annotated[
        str | None, Parameter(help="The model that scores. By default, the one that answers.")
    ] = None,
    against: Annotated[Path | None, Parameter(help="Another config file to compare with.")] = None,
    json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    if not 1 <= k <= _MAX_PASSAGES:
        raise ConfigError(f"--k must be from 1 to {_MAX_PASSAGES}.")
    if (model or judge) and not answers:
        raise ConfigError("--model and --judge need --answers.")
    cases = _read_cases(questions)
    settings = [(config, model), *([(against, None)] if against else [])]
    for file, name in settings:  # so that a mistake in the second is not found an hour later
        load_config(file, model=name)
    judging = load_config(config, model=judge or model).model if answers else None
    results = []
    for file, name in settings:
        scores = await _score_search(cases, file, collection, k)
        if judging:
            scores.answers = await _score_answers(cases, file, name, collection, judging)
            scores.metrics |= answer_metrics(scores.answers)
        results.append(scores)
    first, *others = results
    if json:
        print_json(first.to_json() | ({"against": others[0].to_json()} if others else {}))
    elif others:
        _print_comparison(first, others[0], str(config or "this config"), str(against))
    else:
        print_table([(name, f"{value:.10g}") for name, value in first.metrics.items()])
        for line in first.shortfalls():
            note(line)


async def _score_search(
    cases: list[EvalCase], config: Path | None, collection: str, k: int
) -> _Scores:
    found, seconds, notices = [], [], set()
    async with open_knowledge(config) as knowledge:
        # This loads the index. Its limit differs, or the first question would come from the cache.
        await knowledge.call("search", {"query": cases[0].query, "collection": collection})
        for case in cases:
            started = time.perf_counter()
            arguments = {"query": case.query, "limit": _MAX_PASSAGES, "collection": collection}
            result = (await knowledge.call("search", arguments))["structuredContent"]
            seconds.append(time.perf_counter() - started)
            found.append(result["results"])
            notices.update(result["notices"])
    for notice in sorted(notices):
        warn(notice)
    return _Scores(*_measure(cases, found, seconds, k))


async def _score_answers(
    cases: list[EvalCase],
    config: Path | None,
    model: str | None,
    collection: str,
    judging: ModelConfig,
) -> list[GradedAnswer]:
    adapt = partial(only_knowledge, collection=collection)
    async with open_host(config, model=model, adapt=adapt) as host:
        judge = await host.models.get(judging)
        # Loading the model and the index is no part of an answer's time.
        await host.models.get(host.config.model)
        await knowledge_client(host).call("search", {"query": cases[0].query, "limit": 1})
        return [await grade(host, judge, case.query, case.expected_points) for case in cases]


def _print_comparison(first: _Scores, second: _Scores, first_name: str, second_name: str) -> None:
    rows: list[tuple[str, ...]] = [("", first_name, second_name, "change")]
    for name in first.metrics | second.metrics:
        one, other = first.metrics.get(name), second.metrics.get(name)
        change = "" if one is None or other is None else f"{round(other - one, 3):+.10g}"
        rows.append(
            (name, *("-" if each is None else f"{each:.10g}" for each in (one, other)), change)
        )
    print_table(rows)
    for name, scores in ((first_name, first), (second_name, second)):
        for line in scores.shortfalls():
            note(f"{name}: {line}")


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
