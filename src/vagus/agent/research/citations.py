"""Holds each sentence of a report to the passages that it cites, with no model in the decision.

A claim is supported if those passages have all of its figures and most of its words. That catches
invented figures, names and citations. It does not catch a claim that turns a passage's words round.
"""

import re
import unicodedata
from collections.abc import Sequence

from msgspec import Struct

from vagus.agent.research.evidence import Passage
from vagus.retrieval.lexical import HAN, Analyzer

SUPPORTING_SHARE = 0.5  # of a claim's words
SAME_SHARE = 0.85  # of them, in a passage that the claim did not cite
RIVAL_SHARE = 0.7  # of the words of two sentences that are about the same thing
MIN_CLAIM_WORDS = 3
QUOTED_CHARACTERS = 160

_CITED = r"[\[【]\d{1,4}(?:\s*[,，、]\s*\d{1,4})*[\]】]"
_CITATION = re.compile(rf" ?{_CITED}")
_FULL_STOP = rf"(?:[。！？]|(?<!\b[A-Z])(?<!\b[DMS][rt])[.!?](?=\s+[^\sa-z]|{_CITED}))"
_SENTENCE = re.compile(rf"\S.*?(?:{_FULL_STOP}(?: ?{_CITED})*|$)")
_MARKER = re.compile(r"\s*(?:[-*>]\s+|\d+[.)]\s+)*")
_FIGURE = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_YEAR = re.compile(r"(?:1\d|20)\d\d")
_CHINESE = re.compile(f"[{HAN}]")
_LABELS = {
    False: ("unsupported", "conflicts with", "Sources", "{} of {} claims are supported."),
    True: ("缺少依据", "与之矛盾", "来源", "{1} 条论断中有 {0} 条有依据。"),
}


class _Gist(Struct, frozen=True):
    text: str
    words: frozenset[str]
    figures: frozenset[str]


def sentences(text: str) -> list[str]:
    return [sentence for line in text.splitlines() for sentence in _SENTENCE.findall(line)]


def checked_report(draft: str, passages: Sequence[Passage], question: str) -> str:
    """The draft with its marks, and then the sources that it cites."""
    return _Checker(passages, question).check(draft)


class _Checker:
    def __init__(self, passages: Sequence[Passage], question: str) -> None:
        self._analyzer = Analyzer()
        self._passages = dict(enumerate(passages, 1))
        self._gists = {n: self._gist(f"{p.source}\n{p.text}") for n, p in self._passages.items()}
        self._sentences = [
            (number, self._gist(sentence))
            for number, passage in self._passages.items()
            for sentence in sentences(passage.text)
        ]
        self._question = self._gist(question)
        self._labels = _LABELS[bool(_CHINESE.search(question))]
        self._cited: set[int] = set()
        self._verdicts: list[bool] = []

    def check(self, draft: str) -> str:
        body = "\n".join(map(self._line, draft.strip().splitlines()))
        _, _, heading, tally = self._labels
        sources = [
            f"- [{n}] {' '.join(self._passages[n].source.split())}" for n in sorted(self._cited)
        ]
        summary = tally.format(sum(self._verdicts), len(self._verdicts))
        return "\n\n".join(filter(None, [body, f"## {heading}", "\n".join(sources), summary]))

    def _line(self, line: str) -> str:
        is_label = line.rstrip("* ").endswith((":", "：")) or re.fullmatch(r"\*\*[^*]+\*\*", line)
        if line.startswith("#") or is_label:
            return line
        start = marker.end() if (marker := _MARKER.match(line)) else 0
        return line[:start] + _SENTENCE.sub(lambda found: self._claim(found[0]), line[start:])

    def _claim(self, sentence: str) -> str:
        claim = self._gist(_CITATION.sub("", sentence))
        named = [int(n) for each in _CITATION.findall(sentence) for n in re.findall(r"\d+", each)]
        if not (named or claim.figures or len(claim.words) >= MIN_CLAIM_WORDS):
            return sentence
        cited = [number for number in dict.fromkeys(named) if number in self._passages]
        supported = self._supports(cited, claim)
        if not supported:  # the citation may be missing or wrong, and the claim still true
            shared = {n: len(claim.words & gist.words) for n, gist in self._gists.items()}
            close = [n for n in shared if shared[n] >= max(1, SAME_SHARE * len(claim.words))]
            if able := [number for number in close if self._supports([number], claim)]:
                cited, supported = [max(able, key=shared.__getitem__)], True
        self._verdicts.append(supported)
        self._cited.update(cited)
        mark = self._conflict(claim, cited) if supported else f" **[{self._labels[0]}]**"
        if cited != named:
            sentence = f"{claim.text} {''.join(f'[{number}]' for number in cited)}".rstrip()
        return sentence + mark

    def _supports(self, cited: list[int], claim: _Gist) -> bool:
        gists = [self._gists[number] for number in cited]
        figures = {figure for gist in gists for figure in gist.figures} | self._question.figures
        if not gists or not all(any(_same(mine, f) for f in figures) for mine in claim.figures):
            return False
        # The question's words frame a claim, and words of another script cannot be compared.
        words = {word for gist in gists for word in gist.words}
        scripts = {word.isascii() for word in words}
        comparable = {word for word in claim.words if word.isascii() in scripts}
        own = comparable - self._question.words or comparable
        return len(own & words) >= SUPPORTING_SHARE * len(own)

    def _conflict(self, claim: _Gist, cited: list[int]) -> str:
        """Another passage that says nearly the same of the same time, with another figure."""
        for number, rival in self._sentences:
            mine, theirs = claim.figures - rival.figures, rival.figures - claim.figures
            alike = len(claim.words & rival.words) >= RIVAL_SHARE * len(claim.words | rival.words)
            years = {bool(_YEAR.fullmatch(figure)) for figure in mine | theirs}
            if (
                number not in cited
                and claim.words
                and alike
                and mine
                and theirs
                and len(years) == 1
            ):
                self._cited.add(number)
                return f" **[{self._labels[1]} [{number}]: “{rival.text[:QUOTED_CHARACTERS]}”]**"
        return ""

    def _gist(self, text: str) -> _Gist:
        plain = unicodedata.normalize("NFKC", text)
        words = frozenset(word for word in self._analyzer.terms(plain) if not word[0].isdigit())
        figures = frozenset(each.replace(",", "") for each in _FIGURE.findall(plain))
        return _Gist(text, words, figures)


def _same(claimed: str, found: str) -> bool:
    """Whether it is that figure, perhaps rounded or as a percentage."""
    places = len(claimed.partition(".")[2])
    return float(claimed) in (round(float(found), places), round(float(found) * 100, places))
