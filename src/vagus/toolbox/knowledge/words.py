"""The BM25 index. It only mirrors the store, so a kill or a lost folder costs nothing but time."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from vagus.retrieval.fusion import Scores
from vagus.retrieval.lexical import LexicalIndex
from vagus.retrieval.terms import Analyzer
from vagus.toolbox.knowledge.store import Passage, Store

_FORMAT = 1
_FIELD_WEIGHTS = {"text": 1.0, "title": 0.3}
_BATCH = 1000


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
