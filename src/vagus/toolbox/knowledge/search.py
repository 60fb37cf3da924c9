"""Ranks passages: a BM25 index, blended with embeddings, fused and reranked."""

import fnmatch
import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from vagus.retrieval.embedding import Embedder
from vagus.retrieval.encoder import Reranker
from vagus.retrieval.lexical import Analyzer, LexicalIndex
from vagus.retrieval.ranking import Scores, best_first, blend
from vagus.toolbox.knowledge.store import Document, Passage, Store

_FORMAT = 1
_FIELD_WEIGHTS = {"text": 1.0, "title": 0.3}
_BATCH = 1000


_CANDIDATES = 200
_MEANING_WEIGHT = 0.6
_RERANKED = 20
_RERANKER_WEIGHT = 0.5


class Words:
    def __init__(self, store: Store, analyzer: Analyzer, parent: Path) -> None:
        self._store = store
        self._analyzer = analyzer
        name = hashlib.sha256("\n".join([store.identity, *analyzer.glossary]).encode())
        self._folder = parent / f"words-{_FORMAT}-{name.hexdigest()[:16]}"
        self._writing = FileLock(f"{self._folder}.lock")
        self._revision: int | None = None
        with self._writing:
            try:
                self._index = self._open()
            except ValueError:  # damaged, or of a format that tantivy no longer reads
                shutil.rmtree(self._folder)
                self._index = self._open()

    def search(self, query: str, limit: int, documents: Sequence[int] | None) -> Scores:
        self.catch_up()
        return self._index.search(query, limit, documents)

    def catch_up(self) -> None:
        if (revision := self._store.revision()) == self._revision:
            return
        with self._writing:
            mirrored, wanted = self._index.keys(), self._store.keys()
            if gone := mirrored - wanted:
                self._index.remove(list(gone))
            if new := wanted - mirrored:
                self._index.add(self._texts(sorted(new)))
            self._revision = revision

    def _open(self) -> LexicalIndex:
        self._folder.mkdir(exist_ok=True)
        return LexicalIndex(_FIELD_WEIGHTS, self._analyzer, self._folder)

    def _texts(self, keys: list[int]) -> Iterator[tuple[int, int, dict[str, str]]]:
        for start in range(0, len(keys), _BATCH):
            for key, passage in self._store.passages(keys[start : start + _BATCH]).items():
                yield key, passage.document_id, _fields(passage)


def _fields(passage: Passage) -> dict[str, str]:
    chunk = passage.chunk
    return {
        "text": f"{chunk.heading}\n{chunk.text}",
        "title": f"{Path(passage.document.source).stem}\n{chunk.heading}",
    }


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
