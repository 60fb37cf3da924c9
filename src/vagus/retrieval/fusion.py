"""Several rankings made into one."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

Scores: TypeAlias = dict[int, float]
"""A score for each key. Higher is better."""

_RANK_DAMPING = 60


def best_first(scores: Scores) -> list[int]:
    return sorted(scores, key=lambda key: (-scores[key], key))


def blend(*weighted: tuple[float, Scores]) -> Scores:
    """The weighted sum of scores, each scaled by its ranking's best.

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
    """Reciprocal rank fusion, for the answers to different queries, whose scores do not compare."""
    fused: Scores = defaultdict(float)
    for scores in rankings:
        for rank, key in enumerate(best_first(scores), start=1):
            fused[key] += 1 / (_RANK_DAMPING + rank)
    return dict(fused)
