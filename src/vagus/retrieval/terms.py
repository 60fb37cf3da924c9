"""Text as the terms that BM25 counts: English stems and Chinese words."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

if TYPE_CHECKING:
    import rjieba

HAN = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0002ebef"
_HAN_RUN = re.compile(f"([{HAN}]+)")
_LONGEST_TERM_BYTES = 64

_STEMMER = (
    TextAnalyzerBuilder(Tokenizer.simple())
    .filter(Filter.remove_long(_LONGEST_TERM_BYTES))
    .filter(Filter.lowercase())
    .filter(Filter.ascii_fold())
    .filter(Filter.stopword("english"))
    .filter(Filter.stemmer("english"))
    .build()
)


class Analyzer:
    """Cuts text into terms. A Chinese term of the glossary is kept as one word."""

    def __init__(self, glossary: Iterable[str] = ()) -> None:
        self.glossary = sorted({_normal(term) for term in glossary})

    def terms(self, text: str) -> list[str]:
        terms: list[str] = []
        for position, run in enumerate(_HAN_RUN.split(_normal(text))):
            is_chinese = position % 2 == 1
            terms += self._segmenter.cut_for_search(run) if is_chinese else _STEMMER.analyze(run)
        return terms

    @cached_property
    def _segmenter(self) -> "rjieba.Jieba":
        """Loaded on the first Chinese text, as its dictionary takes a moment to read."""
        import rjieba

        segmenter = rjieba.Jieba()
        for term in self.glossary:
            for word in _HAN_RUN.findall(term):
                segmenter.add_word(word, None, None)
        return segmenter


def _normal(text: str) -> str:
    """Full-width letters and ligatures as plain ones, and no half of a surrogate pair."""
    return unicodedata.normalize("NFKC", text).encode(errors="replace").decode()
