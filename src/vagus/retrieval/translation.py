"""Puts a Chinese query into the English words of the texts that it is likely to be about.

A multilingual model finds roughly the right texts, but blurs terms such as "key" and "secret".
Word by word it is sharper, and English words can be searched for with BM25.
"""

import re
from collections.abc import Iterable

import numpy as np

from vagus.retrieval.embedding import Embedder, is_foreign
from vagus.retrieval.lexical import Analyzer

_MAX_VOCABULARY = 300
_MAX_QUERY_WORDS = 60
_MIN_SIMILARITY = 0.7
_MIN_LEAD = 0.35
_ENGLISH_WORD = re.compile(r"\b[a-z]{3,20}\b")


def gloss(query: str, texts: Iterable[str], analyzer: Analyzer, embedder: Embedder) -> str:
    """Return the query with each Chinese word replaced by the nearest in `texts`, or left out.

    The texts come best first, as only their first few hundred different words are used.
    """
    found = dict.fromkeys(word for text in texts for word in _ENGLISH_WORD.findall(text.lower()))
    vocabulary = [word for word in found if analyzer.terms(word)][:_MAX_VOCABULARY]
    words = analyzer.words(query)[:_MAX_QUERY_WORDS]
    foreign = [word for word in dict.fromkeys(words) if is_foreign(word) and len(word) > 1]
    english: dict[str, str] = {}
    if vocabulary and foreign:
        matrix = np.array(embedder.embed(vocabulary))
        # A word that the model hardly knows, such as "git", is close to every other word.
        to_any_word = np.vecdot(matrix, matrix.mean(axis=0))
        for word, vector in zip(foreign, embedder.embed(foreign), strict=True):
            similarities = np.vecdot(matrix, vector)
            similarities[similarities - to_any_word < _MIN_LEAD] = 0
            if similarities.max() >= _MIN_SIMILARITY:
                english[word] = vocabulary[similarities.argmax()]
    return " ".join(filter(None, (english.get(w) if is_foreign(w) else w for w in words)))
