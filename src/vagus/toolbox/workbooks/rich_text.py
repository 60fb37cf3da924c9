"""Joins the runs of a cell's text. Raised digits stay raised, as 250 with note 1 is not 2501."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

# A run's position, numbered as in the fonts of .xls and .xlsb.
LEVEL, RAISED, LOWERED = 0, 1, 2
_RAISED_DIGITS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_LOWERED_DIGITS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def join_runs(runs: Iterable[tuple[str, int]]) -> str:
    """Return the text of runs with these positions. Lowered digits show only beside a figure."""
    runs = list(runs)
    texts = ["", *(text if position == LEVEL else "" for text, position in runs), ""]
    parts = []
    for (text, position), before, after in zip(runs, texts, texts[2:], strict=False):
        if position == RAISED:
            text = text.translate(_RAISED_DIGITS)
        elif position == LOWERED and (before[-1:].isdigit() or after[:1].isdigit()):
            text = text.translate(_LOWERED_DIGITS)
        parts.append(text)
    return "".join(parts)


def with_positions(text: str, starts: Sequence[tuple[int, int]]) -> str:
    """Return a text whose runs are given by where each starts, and by its position."""
    bounds = pairwise([(0, LEVEL), *starts, (len(text), LEVEL)])
    return join_runs((text[start:end], at) for (start, at), (end, _) in bounds if start < end)
