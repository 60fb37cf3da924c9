"""Combines several rankings into one, and measures how good a ranking is."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from typing import TypeAlias

Scores: TypeAlias = dict[int, float]
"""A score for each key. Higher is better."""

_RANK_DAMPING = 60  # the constant k of reciprocal rank fusion


def best_first(scores: Scores) -> list[int]:
    """Return the keys by descending score, and by key where scores are equal."""
    return sorted(scores, key=lambda key: (-scores[key], key))


def blend(*weighted: tuple[float, Scores]) -> Scores:
    """Return the weighted sum of scores, each scaled by its ranking's best.

    Unlike fusion by rank, this keeps how far ahead a clear winner is.
    """
    blended: Scores = defaultdict(float)
    for weight, scores in weighted:
        best = max(scores.values(), default=0)
        if weight > 0 and best > 0:
            for key, score in scores.items():
                blended[key] += weight * max(score, 0) / best
    return dict(blended)


def fuse_ranks(rankings: Iterable[Scores]) -> Scores:
    """Combine rankings by reciprocal rank fusion, for queries whose scores do not compare."""
    fused: Scores = defaultdict(float)
    for scores in rankings:
        for rank, key in enumerate(best_first(scores), start=1):
            fused[key] += 1 / (_RANK_DAMPING + rank)
    return dict(fused)


def recall(ranked: Sequence[str], right: Set[str], depth: int) -> float:
    """Return the share of the right items that are among the first `depth`."""
    return len(right & set(ranked[:depth])) / len(right)


def ndcg(ranked: Sequence[str], right: Set[str], depth: int) -> float:
    """Return the normalized discounted cumulative gain of the first `depth` items."""
    gains = [1 / math.log2(rank + 2) for rank in range(depth)]
    found = sum(gain for gain, item in zip(gains, ranked, strict=False) if item in right)
    return found / sum(gains[: len(right)])


def percentile(values: Sequence[float], share: float) -> float:
    """Return the nearest-rank percentile, for a `share` between 0 and 1."""
    return sorted(values)[math.ceil(share * len(values)) - 1]
