"""Ranking passages: words and meaning blended, several queries fused, the best reranked."""

import fnmatch
import os
from dataclasses import dataclass

from vagus.retrieval.embedding import Embedder
from vagus.retrieval.fusion import Scores, best_first, blend
from vagus.retrieval.reranking import Reranker
from vagus.toolbox.knowledge.store import Document, Store
from vagus.toolbox.knowledge.words import Words

_CANDIDATES = 200
_MEANING_WEIGHT = 0.6
_RERANKED = 20
_RERANKER_WEIGHT = 0.5


@dataclass(frozen=True)
class Filter:
    collections: tuple[str, ...] = ()
    path: str = ""  # a part of the file's path, with * as a wildcard
    since: str = ""
    until: str = ""

    def admits(self, document: Document) -> bool:
        source = document.source.replace(os.sep, "/").lower()
        pattern = self.path.lower().removeprefix("./").replace("[", "[[]")
        return (
            (not self.collections or document.collection in self.collections)
            and self.since <= document.date
            and document.date[: len(self.until)] <= self.until
            and (not pattern or fnmatch.fnmatchcase(source, f"*{pattern}*"))
        )


def hybrid(
    query: str, store: Store, words: Words, embedder: Embedder | None, among: list[int] | None
) -> Scores:
    by_words = words.search(query, _CANDIDATES, among)
    if embedder is None or not embedder.reads(query):
        return blend((1, by_words))
    [vector] = embedder.embed([query])
    by_meaning = store.likeness(embedder.identity, vector, _CANDIDATES, by_words, among)
    scores = blend((1 - _MEANING_WEIGHT, by_words), (_MEANING_WEIGHT, by_meaning))
    # A passage with no vector, such as a Chinese one under an English model, loses nothing by it.
    return scores | {
        key: score for key, score in blend((1, by_words)).items() if key not in by_meaning
    }


def reranked(query: str, scores: Scores, store: Store, reranker: Reranker) -> Scores:
    """The reranker's opinion is added to the first ranking's, which it does not overrule."""
    keys = best_first(scores)[:_RERANKED]
    texts = {
        key: f"{passage.chunk.heading}\n{passage.chunk.text}"
        for key, passage in store.passages(keys).items()
    }
    if not texts or not all(map(reranker.reads, [query, " ".join(texts.values())])):
        return scores
    relevance = {key: reranker.relevance(query, text) for key, text in texts.items()}
    least = min(relevance.values())
    lead = {key: value - least for key, value in relevance.items()}
    return blend((1 - _RERANKER_WEIGHT, scores), (_RERANKER_WEIGHT, lead))
