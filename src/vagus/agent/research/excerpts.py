"""Passages cut down to what bears on a question, for a model that reads slowly."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from vagus.agent.context import tokens
from vagus.agent.research.citations import sentences
from vagus.agent.research.evidence import Passage
from vagus.retrieval.lexical import Analyzer

EXCERPT_TOKENS = 120


def excerpts(searches: Iterable[tuple[str, Sequence[Passage]]]) -> list[Passage]:
    """Each search's passages in turn, with no sentence twice. A later search only adds to them."""
    analyzer = Analyzer()
    shown: dict[Passage, set[int]] = defaultdict(set)
    found = []
    for question, passages in searches:
        for passage in passages:
            parts = sentences(passage.text)
            # Words that the heading has do not tell its sentences apart.
            wanted = set(analyzer.terms(question)) - set(analyzer.terms(passage.source))
            scores = {n: len(wanted & set(analyzer.terms(part))) for n, part in enumerate(parts)}
            if before := shown[passage]:
                scores = {n: score for n, score in scores.items() if score and n not in before}
            if places := _best(parts, scores):
                before.update(places)
                text = " ".join(parts[place] for place in places)
                found.append(Passage(passage.source, tokens.head(text, 2 * EXCERPT_TOKENS)))
    return found


def _best(parts: list[str], scores: dict[int, int]) -> list[int]:
    """The places of the best sentences that fit, in their order. The very best always fits."""
    places: list[int] = []
    room = EXCERPT_TOKENS
    for place in sorted(scores, key=lambda place: -scores[place]):
        if not places or tokens.count(parts[place]) <= room:
            places.append(place)
            room -= tokens.count(parts[place])
    return sorted(places)
