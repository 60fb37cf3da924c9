"""Checks each sentence of a report against the passages that it cites, without a model.

A claim is supported if those passages have all of its figures and most of its words. That catches
invented figures, names and citations. It does not catch a claim that reverses a passage's meaning
in the same words.
"""

import re
import unicodedata
from collections.abc import Sequence

from msgspec import Struct

from vagus.agent.research.evidence import Passage
from vagus.retrieval.lexical import HAN, Analyzer

MIN_SUPPORT_OVERLAP = 0.5  # of a claim's words
MIN_UNCITED_OVERLAP = 0.85  # of them, in a passage that the claim did not cite
MIN_CONFLICT_OVERLAP = 0.7  # of the words of two sentences that are about the same thing
MIN_CLAIM_WORDS = 3
QUOTED_CHARACTERS = 160

_CITED = r"[\[【]\d{1,4}(?:\s*[,，、]\s*\d{1,4})*[\]】]"
_CITATION = re.compile(rf" ?{_CITED}")
_FULL_STOP = rf"(?:[。！？]|(?<!\b[A-Z])(?<!\b[DMS][rt])[.!?](?=\s+[^\sa-z]|{_CITED}))"
_SENTENCE = re.compile(rf"\S.*?(?:{_FULL_STOP}(?: ?{_CITED})*|$)")
_LIST_MARKER = re.compile(r"\s*(?:[-*>]\s+|\d+[.)]\s+)*")
_FIGURE = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_YEAR = re.compile(r"(?:1\d|20)\d\d")
_CHINESE = re.compile(f"[{HAN}]")
# By whether the question is in Chinese.
_LABELS = {
    False: ("unsupported", "conflicts with", "Sources", "{} of {} claims are supported."),
    True: ("缺少依据", "与之矛盾", "来源", "{1} 条论断中有 {0} 条有依据。"),
}


class _Terms(Struct, frozen=True):
    """A text with the words and figures that it is compared by."""

    text: str
    words: frozenset[str]
    figures: frozenset[str]


def sentences(text: str) -> list[str]:
    """Split English or Chinese text into sentences, each with its trailing citations."""
    return [sentence for line in text.splitlines() for sentence in _SENTENCE.findall(line)]


def check_report(draft: str, passages: Sequence[Passage], question: str) -> str:
    """Return the draft with unsupported and conflicting claims marked, and a list of its sources.

    Citation `[n]` means `passages[n - 1]`. A wrong or missing citation is corrected if another
    passage clearly supports the claim.
    """
    return _Checker(passages, question).check(draft)


class _Checker:
    def __init__(self, passages: Sequence[Passage], question: str) -> None:
        self._analyzer = Analyzer()
        self._passages = dict(enumerate(passages, 1))
        self._passage_terms = {
            n: self._extract_terms(f"{p.source}\n{p.text}") for n, p in self._passages.items()
        }
        self._sentences = [
            (number, self._extract_terms(sentence))
            for number, passage in self._passages.items()
            for sentence in sentences(passage.text)
        ]
        self._question = self._extract_terms(question)
        self._labels = _LABELS[bool(_CHINESE.search(question))]
        self._cited: set[int] = set()
        self._verdicts: list[bool] = []

    def check(self, draft: str) -> str:
        body = "\n".join(map(self._check_line, draft.strip().splitlines()))
        _, _, heading, tally = self._labels
        sources = [
            f"- [{n}] {' '.join(self._passages[n].source.split())}" for n in sorted(self._cited)
        ]
        summary = tally.format(sum(self._verdicts), len(self._verdicts))
        return "\n\n".join(filter(None, [body, f"## {heading}", "\n".join(sources), summary]))

    def _check_line(self, line: str) -> str:
        is_label = line.rstrip("* ").endswith((":", "：")) or re.fullmatch(r"\*\*[^*]+\*\*", line)
        if line.startswith("#") or is_label:
            return line
        start = marker.end() if (marker := _LIST_MARKER.match(line)) else 0
        return line[:start] + _SENTENCE.sub(lambda found: self._check_claim(found[0]), line[start:])

    def _check_claim(self, sentence: str) -> str:
        claim = self._extract_terms(_CITATION.sub("", sentence))
        named = [int(n) for each in _CITATION.findall(sentence) for n in re.findall(r"\d+", each)]
        if not (named or claim.figures or len(claim.words) >= MIN_CLAIM_WORDS):
            return sentence
        cited = [number for number in dict.fromkeys(named) if number in self._passages]
        supported = self._supports(cited, claim)
        if not supported:  # the citation may be missing or wrong, and the claim still true
            shared = {n: len(claim.words & terms.words) for n, terms in self._passage_terms.items()}
            close = [
                n for n in shared if shared[n] >= max(1, MIN_UNCITED_OVERLAP * len(claim.words))
            ]
            if supporting := [number for number in close if self._supports([number], claim)]:
                cited, supported = [max(supporting, key=shared.__getitem__)], True
        self._verdicts.append(supported)
        self._cited.update(cited)
        mark = self._conflict_mark(claim, cited) if supported else f" **[{self._labels[0]}]**"
        if cited != named:
            sentence = f"{claim.text} {''.join(f'[{number}]' for number in cited)}".rstrip()
        return sentence + mark

    def _supports(self, cited: list[int], claim: _Terms) -> bool:
        cited_terms = [self._passage_terms[number] for number in cited]
        figures = {
            figure for terms in cited_terms for figure in terms.figures
        } | self._question.figures
        if not cited_terms or not all(
            any(_figures_match(claimed, f) for f in figures) for claimed in claim.figures
        ):
            return False
        # The question's words frame a claim, and words of another script cannot be compared.
        words = {word for terms in cited_terms for word in terms.words}
        scripts = {word.isascii() for word in words}
        comparable = {word for word in claim.words if word.isascii() in scripts}
        distinctive = comparable - self._question.words or comparable
        return len(distinctive & words) >= MIN_SUPPORT_OVERLAP * len(distinctive)

    def _conflict_mark(self, claim: _Terms, cited: list[int]) -> str:
        """Return a mark that quotes an uncited passage at odds with the claim, or "" if none is.

        Such a passage says nearly the same about the same time, but with another figure.
        """
        for number, other in self._sentences:
            only_in_claim, only_in_other = (
                claim.figures - other.figures,
                other.figures - claim.figures,
            )
            alike = len(claim.words & other.words) >= MIN_CONFLICT_OVERLAP * len(
                claim.words | other.words
            )
            years = {bool(_YEAR.fullmatch(figure)) for figure in only_in_claim | only_in_other}
            if (
                number not in cited
                and claim.words
                and alike
                and only_in_claim
                and only_in_other
                and len(years) == 1
            ):
                self._cited.add(number)
                return f" **[{self._labels[1]} [{number}]: “{other.text[:QUOTED_CHARACTERS]}”]**"
        return ""

    def _extract_terms(self, text: str) -> _Terms:
        plain = unicodedata.normalize("NFKC", text)
        words = frozenset(word for word in self._analyzer.terms(plain) if not word[0].isdigit())
        figures = frozenset(each.replace(",", "") for each in _FIGURE.findall(plain))
        return _Terms(text, words, figures)


def _figures_match(claimed: str, found: str) -> bool:
    """Return whether `claimed` is the figure `found`, perhaps rounded or as a percentage."""
    places = len(claimed.partition(".")[2])
    return float(claimed) in (round(float(found), places), round(float(found) * 100, places))
