"""Decides whether passages support a claim, by its figures and its words.

Across languages, where words cannot be compared, a multilingual embedding model stands in for
them. No language model takes part, so a claim that twists a passage in its own words may pass.
"""

import re
from collections.abc import Callable, Sequence
from enum import Enum
from typing import TypeAlias

from msgspec import Struct

from vagus.agent.research.figures import CitedFigure, find_figures, without_figures
from vagus.retrieval.lexical import HAN, Analyzer

Similarity: TypeAlias = Callable[[str, Sequence[str]], list[float] | None]
"""Gives a claim's cosine with each of some sentences, or None if there is no model for that."""

MIN_SUPPORT_OVERLAP = 0.5  # of a claim's words
MIN_SIMILARITY = 0.7  # to a sentence in another language
MIN_SIMILARITY_WITH_FIGURES = 0.45  # to one that also has the claim's figures
_CLOSE_SECOND = 0.1  # a sentence this far behind the most similar one is about something else
_MAX_WORDS_BESIDE_ROWS = 4  # that a claim may add to a query's result, which has few words

CHINESE = re.compile(f"[{HAN}]")
_CLAUSE_END = re.compile(r"[，；;]|,\s|\s(?:and|but|while)\s(?!\w+ty\b)")
_NEGATION = re.compile(r"\b(?:not|no|never|cannot)\b|n't|不(?![超少低到同仅断])|没有|未(?!来)|禁止")
_FUNCTION_WORDS = frozenset(
    "的 了 为 是 在 于 和 与 及 有 其 该 这 约 共 达 s were has have had its from about".split()  # noqa: SIM905
)


class SupportVerdict(Enum):
    SUPPORTED = "supported"
    UNSUPPORTED = "unsupported"
    NOT_CHECKED = "not checked"


class Statement(Struct, frozen=True):
    """A text with the words and figures that it is compared by."""

    text: str
    words: frozenset[str]
    figures: tuple[CitedFigure, ...]

    @classmethod
    def of(cls, text: str, analyzer: Analyzer) -> "Statement":
        words = frozenset(analyzer.terms(without_figures(text))) - _FUNCTION_WORDS
        return cls(text, words, tuple(find_figures(text)))

    @property
    def is_chinese(self) -> bool:
        return 2 * sum(not word.isascii() for word in self.words) >= max(1, len(self.words))

    def states(self, figure: CitedFigure) -> bool:
        return any(map(figure.restates, self.figures))


class CitedSource(Struct, frozen=True):
    """A passage as sentences or rows. Its title's figures, such as a year, hold for them all."""

    title: Statement
    sentences: tuple[Statement, ...]

    @property
    def words(self) -> frozenset[str]:
        return self.title.words.union(*(each.words for each in self.sentences))


def judge(
    claim: Statement, sources: Sequence[CitedSource], question: Statement, similarity: Similarity
) -> SupportVerdict:
    """Return what the sources say of a claim."""
    sentences = [each for source in sources for each in source.sentences]
    found = [f for each in (*sentences, *(s.title for s in sources)) for f in each.figures]
    claimed = [figure for figure in claim.figures if not figure.is_vague]
    missing = [figure for figure in claimed if not any(map(figure.restates, found))]
    if not sentences or not all(question.states(f) or f.follows_from(found) for f in missing):
        return SupportVerdict.UNSUPPORTED
    rows = [each for each in sentences if "|" in each.text]
    from_rows = bool(claimed and rows) and len(_new_words(claim, sources, question)) <= (
        _MAX_WORDS_BESIDE_ROWS
    )
    if from_rows or _shares_words(claim, sources, question):
        closeness = [len(claim.words & each.words) / (len(claim.words) or 1) for each in sentences]
        floor = 1e-9
    elif all(each.is_chinese == claim.is_chinese for each in sentences if each.words):
        return SupportVerdict.NOT_CHECKED if missing else SupportVerdict.UNSUPPORTED
    else:
        # A shared figure would make any two sentences look alike.
        wording, *others = (without_figures(each.text) for each in (claim, *sentences))
        closeness = similarity(wording, others) or [0] * len(sentences)
        needed = MIN_SIMILARITY_WITH_FIGURES if claimed else MIN_SIMILARITY
        if max(closeness) < needed:
            return SupportVerdict.NOT_CHECKED
        floor = max(closeness) - _CLOSE_SECOND
    related = [
        each
        for each, score in zip(sentences, closeness, strict=True)
        if (_is_named(each, claim, rows) if each in rows else score >= floor)
    ]
    closest = sentences[closeness.index(max(closeness))]
    if missing or _is_negated(claim) != _is_negated(closest):
        return SupportVerdict.NOT_CHECKED
    is_placed = _figures_in_place(claim, related, [source.title for source in sources])
    return SupportVerdict.SUPPORTED if is_placed else SupportVerdict.NOT_CHECKED


def _new_words(
    claim: Statement, sources: Sequence[CitedSource], question: Statement
) -> frozenset[str]:
    return claim.words.difference(question.words, *(source.words for source in sources))


def _shares_words(claim: Statement, sources: Sequence[CitedSource], question: Statement) -> bool:
    """Return whether the sources have enough of the words that the question did not supply."""
    words = frozenset().union(*(source.words for source in sources))
    distinctive = claim.words - question.words or claim.words
    return len(distinctive & words) >= MIN_SUPPORT_OVERLAP * len(distinctive)


def _is_named(row: Statement, claim: Statement, rows: list[Statement]) -> bool:
    """Return whether a claim is about this row of a table, as far as the row's labels tell."""

    def labels(statement: Statement) -> set[str]:
        cells = (cell.strip().casefold() for cell in statement.text.split("|"))
        return {cell for cell in cells if any(map(str.isalpha, without_figures(cell)))}

    data = [labels(each) for each in rows if each.figures] or [set()]
    named = [sum(label in claim.text.casefold() for label in each) for each in data]
    own = sum(label in claim.text.casefold() for label in labels(row))
    return own == max(named) and (own > 0 or all(each == data[0] for each in data))


def _is_negated(statement: Statement) -> bool:
    return bool(_NEGATION.search(statement.text.lower()))


def _figures_in_place(claim: Statement, related: list[Statement], titles: list[Statement]) -> bool:
    """Return whether each figure is in a related sentence, and with a neighbour from its clause.

    That tells "100 in 2022" from "120 in 2022", where the source has all three figures.
    """
    for clause in _CLAUSE_END.split(claim.text):
        figures = [
            figure
            for figure in find_figures(clause)
            if not figure.is_vague
            and (
                any(s.states(figure) for s in related) or not any(t.states(figure) for t in titles)
            )
        ]
        for position, figure in enumerate(figures):
            beside = figures[max(0, position - 1) : position] + figures[position + 1 : position + 2]
            if not any(
                each.states(figure) and (not beside or any(map(each.states, beside)))
                for each in related
            ):
                return False
    return True
