"""The English words of the indexed documents, into which a Chinese query is translated."""

import math
import time

from vagus.retrieval.embedding import CachedEmbedder
from vagus.retrieval.lexical import Analyzer
from vagus.retrieval.translation import Translator, common_words
from vagus.toolbox.knowledge.indexing import ProgressCallback
from vagus.toolbox.knowledge.store import Store

_MAX_WORDS = 8000
_MAX_SAMPLED_CHUNKS = 10_000
_BATCH = 100


class Vocabulary:
    """Follows the store's most common words. Their vectors are kept only in the cache."""

    def __init__(self, store: Store, analyzer: Analyzer) -> None:
        self._store = store
        self._analyzer = analyzer
        self._complete: tuple[int, list[int], Translator] | None = None  # revision and sample

    def translator(
        self, model: CachedEmbedder, on_progress: ProgressCallback, deadline: float = math.inf
    ) -> tuple[Translator, int]:
        """Return a translator into the words embedded by the deadline, and how many are left."""
        revision, complete = self._store.revision(), self._complete
        if complete and complete[0] == revision:
            return complete[2], 0
        keys = sorted(self._store.keys())
        sample = keys[:: 1 + len(keys) // _MAX_SAMPLED_CHUNKS]
        if complete and complete[1] == sample:
            translator, left = complete[2], 0
        else:
            translator, left = self._build(sample, model, on_progress, deadline)
        if not left:
            self._complete = (revision, sample, translator)
        return translator, left

    def _build(
        self, keys: list[int], model: CachedEmbedder, on_progress: ProgressCallback, deadline: float
    ) -> tuple[Translator, int]:
        chunks = (passage.chunk for passage in self._store.passages(keys).values())
        texts = (f"{chunk.heading}\n{chunk.text}" for chunk in chunks)
        words = common_words(texts, self._analyzer, _MAX_WORDS)
        vectors = model.cached(words)
        missing = [word for word in words if word not in vectors]
        for start in range(0, len(missing), _BATCH):
            if time.monotonic() > deadline:
                break
            on_progress(0, f"Embedding word {start + 1} of {len(missing)}")
            batch = missing[start : start + _BATCH]
            vectors.update(zip(batch, model.embed(batch), strict=True))
        ready = [word for word in words if word in vectors]
        return Translator(ready, self._analyzer, model), len(words) - len(ready)
