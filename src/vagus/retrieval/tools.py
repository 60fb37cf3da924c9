"""The hybrid index over tool definitions."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from vagus.retrieval.embedding import CachedEmbedder, normalize
from vagus.retrieval.encoder import Vector
from vagus.retrieval.lexical import Analyzer, LexicalIndex
from vagus.retrieval.ranking import Scores, best_first, blend

_FIELD_WEIGHTS = {"text": 1.0, "name": 0.2, "parameters": 0.15}
_SEMANTIC_WEIGHT = 0.75
_VIEW_WEIGHTS = np.array([1, 0.5, 0.5], dtype=np.float32)
_DUPLICATE_SIMILARITY = 0.7
_DUPLICATE_DISCOUNT = 0.75
_CENTRE_SMOOTHING = 20  # shrinks the mean vector of a small catalog towards zero
_CANDIDATES = 500
_GIST_CHARACTERS = 400
_FIELD_CHARACTERS = 10_000
_EMBEDDING_BATCH = 8
_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。！？])")
_FILE_PATH = re.compile(r"(?<!\S)(?:~|\.{0,2}|[A-Z]:)[/\\]\S{0,300}?\.(\w{1,5})\b")


@dataclass(frozen=True)
class ToolText:
    """The searchable text of a tool definition."""

    name: str
    description: str
    parameters: str

    @classmethod
    def of(cls, tool: Mapping[str, Any]) -> Self:
        description = str(tool.get("description") or tool.get("title") or "")
        return cls(
            name=_words(tool["name"]),
            description=" ".join(description[:_FIELD_CHARACTERS].split()),
            parameters=_parameters(tool.get("inputSchema"))[:_FIELD_CHARACTERS],
        )

    @property
    def fields(self) -> dict[str, str]:
        text = f"{self.name} {self.description}"
        return {"text": text, "name": self.name, "parameters": self.parameters}

    @property
    def views(self) -> list[str]:
        """The texts to embed. The name and first sentence count again, as details dilute them."""
        gist = self.description[:_GIST_CHARACTERS]
        purpose = _SENTENCE_END.split(gist)[0][: _GIST_CHARACTERS // 2]
        return [f"{self.name}: {gist}", self.name, purpose or self.name]


class ToolIndex:
    """A search index of tools: by words at once, and by meaning for those embedded so far."""

    def __init__(self, tools: Sequence[Mapping[str, Any]]) -> None:
        self._names: list[str] = [tool["name"] for tool in tools]
        self._texts = [ToolText.of(tool) for tool in tools]
        self._lexical = LexicalIndex(_FIELD_WEIGHTS, Analyzer())
        self._lexical.add((key, 0, text.fields) for key, text in enumerate(self._texts))
        self._vectors: dict[int, Vector] = {}
        self._matrix = np.empty((0, 0), dtype=np.float32)
        self._centre = np.empty(0, dtype=np.float32)

    @property
    def unembedded(self) -> int:
        return len(self._texts) - len(self._vectors)

    def embed(self, embedder: CachedEmbedder, query: str, seconds: float) -> None:
        """Embed tools for up to `seconds`, starting with those that share words with the query."""
        deadline = time.monotonic() + seconds
        order = [*best_first(self._lexical.search(query, _CANDIDATES)), *range(len(self._texts))]
        views = {key: self._texts[key].views for key in order if key not in self._vectors}
        known = embedder.cached([view for each in views.values() for view in each])
        missing = [each for each in views.values() if not known.keys() >= set(each)]
        while missing and time.monotonic() < deadline:
            batch = [view for each in missing[:_EMBEDDING_BATCH] for view in each]
            known.update(zip(batch, embedder.embed(batch), strict=True))
            del missing[:_EMBEDDING_BATCH]
        for key, each in views.items():
            if known.keys() >= set(each):
                self._vectors[key] = normalize(
                    _VIEW_WEIGHTS @ np.array([known[view] for view in each])
                )
        if vectors := list(self._vectors.values()):
            # What all tools have in common says nothing about which one suits a request.
            self._centre = np.sum(vectors, axis=0) / np.float32(len(vectors) + _CENTRE_SMOOTHING)
            self._matrix = np.array([normalize(vector - self._centre) for vector in vectors])

    def search(self, query: str, embedder: CachedEmbedder | None, limit: int) -> list[str]:
        """Return the names of the best tools, ranking near-duplicates of a better one lower."""
        query = _FILE_PATH.sub(r"a \1 file", query)  # a file's name says little of the job
        lexical = self._lexical.search(query, _CANDIDATES)
        semantic = self._semantic_scores(query, embedder) if embedder else {}
        scores = blend((1 - _SEMANTIC_WEIGHT, lexical), (_SEMANTIC_WEIGHT, semantic))
        best = best_first(scores)[:limit]
        varied = {
            key: scores[key] * (_DUPLICATE_DISCOUNT if self._has_duplicate(key, best[:rank]) else 1)
            for rank, key in enumerate(best)
        }
        return [self._names[key] for key in best_first(varied)]

    def _semantic_scores(self, query: str, embedder: CachedEmbedder) -> Scores:
        if not self._vectors or not embedder.reads(query):
            return {}
        similarity = np.vecdot(self._matrix, embedder.model.embed([query])[0] - self._centre)
        return dict(zip(self._vectors, similarity.tolist(), strict=True))

    def _has_duplicate(self, key: int, others: list[int]) -> bool:
        """Return whether `others` has another server's tool of the same name and meaning."""
        name = self._names[key].rpartition("__")[2]
        return any(
            self._vectors[key] @ self._vectors[other] > _DUPLICATE_SIMILARITY
            for other in others
            if self._names[other].endswith(f"__{name}") and self._vectors.keys() >= {key, other}
        )


def _words(identifier: str) -> str:
    return _WORD_BOUNDARY.sub(" ", identifier).strip()


def _parameters(schema: object) -> str:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    if not isinstance(properties, dict):
        return ""
    return " ".join(
        f"{_words(name)} {entry.get('description', '') if isinstance(entry, dict) else ''}"
        for name, entry in properties.items()
    )
