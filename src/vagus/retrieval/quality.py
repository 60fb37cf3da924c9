"""How good a ranking is. Each measure takes the ranked items and the set of right ones."""

import math
from collections.abc import Sequence, Set


def recall(ranked: Sequence[str], right: Set[str], depth: int) -> float:
    return len(right & set(ranked[:depth])) / len(right)


def ndcg(ranked: Sequence[str], right: Set[str], depth: int) -> float:
    gains = [1 / math.log2(rank + 2) for rank in range(depth)]
    found = sum(gain for gain, item in zip(gains, ranked, strict=False) if item in right)
    return found / sum(gains[: len(right)])


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]
