"""Passages cut down to what bears on a question, for a model that reads slowly."""

from collections.abc import Sequence

from vagus.agent.context import tokens
from vagus.agent.research.citations import sentences
from vagus.agent.research.evidence import Passage
from vagus.retrieval.terms import Analyzer

MAX_EXCERPTS = 3
EXCERPT_TOKENS = 120


def excerpts(passages: Sequence[Passage], question: str, analyzer: Analyzer) -> list[Passage]:
    return [_excerpt(passage, question, analyzer) for passage in passages[:MAX_EXCERPTS]]


def _excerpt(passage: Passage, question: str, analyzer: Analyzer) -> Passage:
    """Whole sentences, in their order. Words that the heading has do not tell them apart."""
    wanted = set(analyzer.terms(question)) - set(analyzer.terms(passage.source))
    parts = sentences(passage.text)
    scores = [len(wanted.intersection(analyzer.terms(part))) for part in parts]
    kept: dict[int, str] = {}
    room = EXCERPT_TOKENS
    for place in sorted(range(len(parts)), key=lambda place: -scores[place]):
        if not kept or tokens.count(parts[place]) <= room:
            kept[place] = tokens.head(parts[place], 2 * EXCERPT_TOKENS)
            room -= tokens.count(parts[place])
    return Passage(passage.source, " ".join(kept[place] for place in sorted(kept)))
